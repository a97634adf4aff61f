"""The files of a person's answers: the one part of a run folder that cannot be computed again.

Each action is a new file in answers/, and no file is ever changed or removed. So a kill loses nothing that
was confirmed, several programs can write at once, and it works in object storage. A file's name starts with
a number above all that its writer had seen, which orders the actions without a clock.
"""

import re
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from htvw_dask.errors import InputError
from htvw_dask.methods.regions.cells import Box
from htvw_dask.runtime.storage import files, writing

FOLDER, VERSION = "answers", 3
#: It has a small JPEG of each answered picture, without a suffix, so that nothing lists it as a photo.
COPIES = "taught"
_NAME = re.compile(r"\d{8}-[0-9a-f]{8}\.json")

#: How a photo came to be answered: the person chose it, or htvw asked about it, or drew it from the finds to
#: ask about. One that was sampled in order to measure teaches nothing.
Origin = Literal["chosen", "asked", "drawn", "sampled"]


class OfConcept(BaseModel):
    #: The concept's first name, followed by |2, |3 and so on where another concept has had that.
    id: str = ""
    #: Its name at the time. Version 1 has no ids, and knows a concept by this.
    concept: str | None


class OfPhoto(OfConcept):
    photo: str  # its digest in the catalog
    picture: str = ""  # see images/identity.py; "" in version 1, and where a run opens no photos
    path: str  # where it lay, for people to read


class Answer(OfPhoto):
    do: Literal["answer"] = "answer"
    value: bool | None  # None takes an answer back
    origin: Origin = "chosen"
    #: Where the concept is: x, y, width and height, as shares of the upright photo's size.
    boxes: tuple[Box, ...] = ()
    #: The run that it was taken over from, or "" if it was given here.
    source: str = ""
    time: str = ""  # in ISO 8601; "" in version 1


class Example(BaseModel):
    """A photo that another run's collection labelled. The names are those of this run at the time."""

    do: Literal["example"] = "example"
    photo: str
    picture: str
    path: str
    positives: list[str]
    negatives: list[str]
    unknowns: list[str]
    listed: bool
    incomplete: bool
    tags: list[str]
    boxes: list[tuple[str, float, float, float, float]]  # relative


class Rename(OfConcept):
    """A concept is added from None, and removed to None."""

    do: Literal["rename"] = "rename"
    to: str | None
    #: The folded names in the collection and the settings that stand for it. None changes nothing.
    sources: list[str] | None = None


class Merge(OfConcept):
    do: Literal["merge"] = "merge"
    into: str  # an id
    sources: list[str]


class Cut(OfConcept):
    do: Literal["cut"] = "cut"
    threshold: float | None  # None leaves it to the learner


class Describe(OfConcept):
    do: Literal["describe"] = "describe"
    description: str | None  # None leaves it to its examples and its name


class Frame(OfConcept):
    """More photos are stratified. Their strata are numbered on from those of the concept's earlier frames."""

    do: Literal["frame"] = "frame"
    file: str  # see frames.py
    sizes: list[int]


class Draw(OfPhoto):
    do: Literal["draw"] = "draw"
    unit: str  # its id in the frame, in hexadecimal
    stratum: int
    probability: float  # of inclusion, once this action's photos are drawn


class Restart(OfConcept):
    """The sample is given up, and its answers teach."""

    do: Literal["restart"] = "restart"


class Identify(BaseModel):
    """A job has found that the earlier answers for a digest or a picture belong to this picture."""

    do: Literal["identify"] = "identify"
    photo: str
    picture: str


class Undo(BaseModel):
    do: Literal["undo"] = "undo"
    action: str


Change = Annotated[
    Answer | Example | Rename | Merge | Cut | Describe | Frame | Draw | Restart | Identify | Undo,
    Field(discriminator="do"),
]


class _Action(BaseModel):
    htvw_answers: int = VERSION
    #: Chosen by a page, which may send an action again if it hears no reply.
    id: str = ""
    changes: list[Change]


def _read(location: str) -> _Action:
    try:
        content = files.read_json(location)
        if (version := content["htvw_answers"]) <= VERSION:
            return _Action.model_validate(content)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{location} holds answers and is damaged; restore it, or move it away to go on without them"
        ) from error
    raise InputError(f"{location} has answers of format {version}, which needs a newer htvw")


class AnswerLog:
    def __init__(self, run_folder: str) -> None:
        self._folder = files.join(run_folder, FOLDER)
        self._actions: dict[str, list[Change]] = {}
        #: The names of the actions that have an id.
        self.names: dict[str, str] = {}
        self.refresh()

    def refresh(self) -> bool:
        """Read what other programs have added, and say whether there was any."""
        new = [name for name in files.children(self._folder) if name not in self._actions]
        if new := list(filter(_NAME.fullmatch, new)):
            with ThreadPoolExecutor(16 if files.is_url(self._folder) else 1) as pool:
                read = pool.map(_read, [files.join(self._folder, name) for name in new])
                for name, action in zip(new, read, strict=True):
                    self._keep(name, action)
        return bool(new)

    def _keep(self, name: str, action: _Action) -> None:
        self._actions[name] = action.changes
        if action.id:
            self.names[action.id] = name

    def append(self, changes: Sequence[Change], action_id: str = "") -> str:
        """Write one action, which outlasts a power cut once this returns, and return its name."""
        number = int(max(self._actions, default="0")[:8]) + 1
        name = f"{number:08}-{uuid.uuid4().hex[:8]}.json"
        data = writing.json_bytes((action := _Action(id=action_id, changes=list(changes))).model_dump())
        writing.write(files.join(self._folder, name), data, lambda _: False, durable=True)
        self._keep(name, action)
        return name

    def changes(self) -> list[Change]:
        """List all that was ever written."""
        return [change for changes in self._actions.values() for change in changes]

    def undone(self) -> dict[str, list[Change]]:
        names = (change.action for change in self.changes() if isinstance(change, Undo))
        return {name: self._actions.get(name, []) for name in sorted(names)}

    def in_force(self) -> dict[str, list[Change]]:
        """Return the actions in order, without the undone ones and the undoing."""
        undone = self.undone()
        return {
            name: changes
            for name, changes in sorted(self._actions.items())
            if name not in undone and not any(isinstance(change, Undo) for change in changes)
        }
