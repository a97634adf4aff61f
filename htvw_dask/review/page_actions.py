"""The actions that the page sends. Each has an id, so one that arrives twice is recorded once."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from htvw_dask.errors import InputError
from htvw_dask.review.gallery import Gallery
from htvw_dask.review.session import Session
from htvw_dask.sources.answers import log
from htvw_dask.sources.rows import named_few

Share = Annotated[float, Field(ge=0, le=1)]
RelativeBox = tuple[Share, Share, Share, Share]


class Shown(BaseModel):
    """A photo as the page showed it."""

    path: str
    digest: str
    origin: log.Origin | None = None
    box: RelativeBox | None = None

    def row_in(self, gallery: Gallery) -> int:
        """A job may have moved the photo since, or put another in its place."""
        if not (rows := gallery.rows_with(self.digest)):
            raise InputError(f"{self.path!r} has left the run since the page showed it")
        return next((row for row in rows if gallery.rows[row].path == self.path), rows[0])


class _Action(BaseModel):
    id: Annotated[str, Field(min_length=1, max_length=64)]


class Answer(_Action):
    do: Literal["answer"]
    photos: list[Shown]
    values: list[tuple[str, bool | None]]
    #: It leaves the photos alone that have an answer by now.
    only_open: bool = False

    def apply(self, review: Session) -> None:
        gallery, answers = review.gallery, []
        for photo in self.photos:
            said = gallery.answers_for(row := photo.row_in(gallery), review.answers)
            answers += [
                (row, concept, value, photo.origin)
                for concept, value in self.values
                if not (self.only_open and review.spelled(concept) in said)
            ]
        review.answer_all(answers, {photo.row_in(gallery): photo.box for photo in self.photos if photo.box})


class Add(_Action):
    do: Literal["add"]
    name: str
    description: str | None

    def apply(self, review: Session) -> None:
        review.add_concept(self.name, self.description)


class Rename(_Action):
    do: Literal["rename"]
    concept: str
    name: str

    def apply(self, review: Session) -> None:
        review.rename_concept(self.concept, self.name)


class Describe(_Action):
    do: Literal["describe"]
    concept: str
    description: str | None

    def apply(self, review: Session) -> None:
        review.describe_concept(self.concept, self.description)


class Merge(_Action):
    do: Literal["merge"]
    concept: str
    into: str

    def apply(self, review: Session) -> None:
        review.merge_concepts(self.concept, self.into)


class Remove(_Action):
    do: Literal["remove"]
    concept: str

    def apply(self, review: Session) -> None:
        review.remove_concept(self.concept)


class Cut(_Action):
    do: Literal["cut"]
    concept: str
    threshold: float | None

    def apply(self, review: Session) -> None:
        review.set_threshold(self.concept, self.threshold)


class Restart(_Action):
    do: Literal["restart"]
    concept: str

    def apply(self, review: Session) -> None:
        review.restart_sample(self.concept)


class Undo(_Action):
    do: Literal["undo"]
    action: str

    def apply(self, review: Session) -> None:
        review.undo(self.action)


Action = Annotated[
    Answer | Add | Rename | Describe | Merge | Remove | Cut | Restart | Undo, Field(discriminator="do")
]


def description_of(changes: list[log.Change]) -> str:
    """Say what a person did in a logged action. A job's own action has no description."""
    match changes[-1] if changes else None:
        case log.Answer(source=source) if source:
            return ""
        case log.Answer():
            answers = [change for change in changes if isinstance(change, log.Answer)]
            concepts = named_few(sorted({answer.concept or "" for answer in answers}))
            n_photos = len({answer.photo for answer in answers})
            return f"Answering for {concepts}, {n_photos:,} photo{'s' * (n_photos > 1)}"
        case log.Draw() | log.Frame():
            return ""
        case log.Restart(concept=name):
            return f"Giving up the sample of {name}"
        case log.Rename(concept=None, to=name):
            return f"Adding {name}"
        case log.Rename(concept=name, to=None):
            return f"Removing {name}"
        case log.OfConcept(concept=name) as change:
            doing = {"rename": "Renaming", "merge": "Merging", "describe": "Describing"}
            return f"{doing.get(change.do, 'Moving the cut of')} {name}"
    return ""
