"""The page's calls that a run and a folder of predictions share.

Each public method takes the fields of a JSON object, and returns one. The page knows a concept by its handle,
which outlasts renaming.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field, validate_call

from htvw_dask.errors import InputError
from htvw_dask.redaction import redact
from htvw_dask.review.concept_names import BY_ID
from htvw_dask.review.measuring import Measurer
from htvw_dask.review.page_actions import Action, Add, description_of
from htvw_dask.runtime.storage import store

Json = dict[str, Any]
PageSize = Annotated[int, Field(ge=1, le=100)]
N_UNDOABLE = 200


class CommonApi(ABC):
    _review: Measurer

    @abstractmethod
    def _apply(self, action: Action) -> None: ...

    def _handle(self, name: str) -> str:
        return BY_ID + self._review.answers.id_of(name)

    def _act(self, actions: Sequence[Action]) -> Json:
        """Record actions in order. Say, by id, why any was refused, and which concept any has added."""
        review, refused, added = self._review, {}, {}
        for action in actions:
            try:
                if action.id not in review.log.names:
                    with review.acting_as(action.id):
                        self._apply(action)
                if isinstance(action, Add):
                    added[action.id] = self._handle(review.spelled(action.name))
            except InputError as error:
                refused[action.id] = redact(str(error))
        return {"refused": refused, "added": added}

    @validate_call
    def opening(self) -> Json:
        """Name the run, and list what a new tab can undo."""
        last = list(self._review.log.in_force().items())[-N_UNDOABLE:]
        described = (
            {"id": name, "description": description_of(changes), "shows": {}} for name, changes in last
        )
        undoable = [action for action in described if action["description"]]
        return {"id": store.fingerprint(self._review.folder), "undoable": undoable}
