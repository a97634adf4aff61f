"""Append a person's actions to a folder's log of answers, and undo them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from htvw_dask.sources.answers.log import AnswerLog, Change, Undo
from htvw_dask.sources.answers.replay import Answers


class Acting(ABC):
    answers: Answers

    def __init__(self, folder: str) -> None:
        self.folder, self.log, self._action_id = folder, AnswerLog(folder), ""

    @abstractmethod
    def sync(self) -> None:
        """Take in what other programs have done in the folder."""

    def _replay(self, *, by_caller: bool) -> None:
        self.answers = Answers.replay(self.log)

    def _record(self, changes: Sequence[Change]) -> str:
        action = self.log.append(changes, self._action_id)
        self._replay(by_caller=True)
        return action

    @contextmanager
    def acting_as(self, action_id: str) -> Iterator[None]:
        """Record the one action that is made inside under an id of the caller's."""
        self._action_id = action_id
        try:
            yield
        finally:
            self._action_id = ""

    def undo(self, action: str) -> None:
        """Take back an action, by its name or its id, whatever was done after it."""
        self.sync()
        if (action := self.log.names.get(action, action)) in self.log.in_force():
            self._record([Undo(action=action)])
