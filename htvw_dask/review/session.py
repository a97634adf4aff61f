"""A review of one run, as both the page and `open_run` use it."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar

import numpy as np

from htvw_dask.errors import DamagedError
from htvw_dask.index.repair import repairing
from htvw_dask.index.run import OpenedRun
from htvw_dask.learn.answered import with_answers
from htvw_dask.methods.arrays import UNKNOWN
from htvw_dask.publish.result import Result
from htvw_dask.publish.step import learn_and_publish
from htvw_dask.review.learning import Learning
from htvw_dask.review.outcome import Outcome, Standing
from htvw_dask.review.recording import Recorder
from htvw_dask.runtime.cache import latest
from htvw_dask.runtime.execution.progress import Journal
from htvw_dask.runtime.execution.tasks import Runner
from htvw_dask.runtime.storage import files
from htvw_dask.runtime.storage.claim import claimed
from htvw_dask.sources.answers.log import Origin
from htvw_dask.sources.answers.replay import Answers

T = TypeVar("T")


class Session(Recorder):
    """Keeps each concept's outcome up to date with what is recorded, and saves it."""

    _learning_now: Learning | None = None

    @property
    def _learning(self) -> Learning:
        if self._learning_now is None or self._learning_now.gallery is not self.gallery:
            self._learning_now = Learning(self.gallery)
        return self._learning_now

    def _learned(self, step: Callable[[Learning, Answers, str], T], concept: str) -> T:
        concept = self.spelled(concept)
        with suppress(DamagedError):  # `clean` may have dropped what was gathered for learning
            return step(self._learning, self.answers, concept)
        self._learning_now = None
        return step(self._learning, self.answers, concept)

    def outcome(self, concept: str) -> Outcome:
        """Learn a concept again if its labels have changed, and return every row's result."""
        return self._learned(Learning.outcome, concept)

    def standing(self, concept: str) -> Standing | None:
        """Return a concept's figures at once, or None if it must be learned again first."""
        return self._learning.standing(self.answers, concept)

    def refine(self, concept: str) -> None:
        """Do a small part of the work that turns an estimated outcome into the exact one."""
        self._learned(Learning.refine, concept)

    def questions(self, concept: str, count: int, passed: Iterable[str] = ()) -> list[tuple[int, Origin]]:
        """Choose rows to ask about, but for the `passed` digests, and say how each was chosen."""
        outcome, gallery = self.outcome(concept), self.gallery
        closed = np.zeros(len(gallery.run.index.items), bool)
        closed[gallery.items[outcome.labels.known != UNKNOWN]] = True
        closed[gallery.items[[row for digest in passed for row in gallery.rows_with(digest)]]] = True
        closed[gallery.items[gallery.is_usable & ~gallery.is_scored]] = True
        chosen = outcome.questions(gallery.distinct, closed[gallery.items[gallery.distinct]], count)
        concept_id = self.answers.id_of(self.spelled(concept))
        self._origins |= {(gallery.digest(row), concept_id): origin for row, origin in chosen}
        self._learning.expect(self.answers, [row for row, _ in chosen])
        return chosen

    @property
    def unsaved(self) -> bool:
        """Whether `save` would change the results."""
        with suppress(FileNotFoundError, ValueError, KeyError):
            saved = files.read_json(files.join(self.folder, "run.json"))
            return saved["answers"] != self.answers.key or not self._indexed <= set(saved["store"])
        return bool(self._names)

    @property
    def _indexed(self) -> set[str]:
        return set(latest(self.folder, "index").get("store", ()))

    def save(self) -> Result:
        """Write the tables, the metrics, the model and the report anew, from all answers so far."""
        journal = Journal(quiet=True)
        with claimed(self.folder, journal.notice) as claim:
            self.sync()
            run = OpenedRun.of(self.folder, self.gallery.run.settings, Runner(journal))
            run.cache.used, run.index = self._indexed, self.gallery.run.index
            run = with_answers(run, self.answers)
            return repairing(run.cache, claim, lambda: learn_and_publish(run, claim))
