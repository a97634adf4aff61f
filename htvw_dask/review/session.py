"""A review of one run: what the page does, without the page."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Self, TypeVar

import numpy as np
import pandas as pd

from htvw_dask.errors import DamagedError, InputError
from htvw_dask.index.repair import repairing
from htvw_dask.index.run import OpenedRun
from htvw_dask.learn.answered import with_answers
from htvw_dask.methods.arrays import UNKNOWN
from htvw_dask.publish.exports.frames import labels_frame, scores_frame, skipped_frame
from htvw_dask.publish.exports.labels import labels_of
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


class Review(Recorder):
    """An opened run that takes answers. `open_run` makes one, and describes it."""

    _learning_now: Learning | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Every answer is on disk already. Only `save` writes results."""
        self._wait_for_copies()

    @property
    def _learning(self) -> Learning:
        if self._learning_now is None or self._learning_now.archive is not self.archive:
            self._learning_now = Learning(self.archive)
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
        outcome, archive = self.outcome(concept), self.archive
        closed = np.zeros(len(archive.run.index.items), bool)
        closed[archive.items[outcome.labels.known != UNKNOWN]] = True
        closed[archive.items[[row for digest in passed for row in archive.rows_with(digest)]]] = True
        closed[archive.items[archive.is_usable & ~archive.is_scored]] = True
        chosen = outcome.questions(archive.distinct, closed[archive.items[archive.distinct]], count)
        concept_id = self.answers.id_of(self.spelled(concept))
        self._origins |= {(archive.digest(row), concept_id): origin for row, origin in chosen}
        self._learning.expect(self.answers, [row for row, _ in chosen])
        return chosen

    def ask(self, concept: str, count: int = 5) -> list[str]:
        """Return the paths of the photos that are most worth an answer now.

        Some teach, and some are finds drawn at random, which measure the precision.
        """
        if count < 1:
            raise InputError(f"count: must be at least 1, got {count}")
        self.sync()
        return [self.archive.rows[row].path for row, _ in self.questions(concept, count)]

    def found(self, concept: str) -> list[str]:
        """Return the paths of a concept's finds, best first: those answered Yes, then the predicted ones."""
        rows = self._exact(concept).found_rows()
        return list(self.archive.rows[rows].paths())

    @property
    def scores(self) -> pd.DataFrame:
        """Each concept's probability, by path, after all answers so far. A concept without examples has 0."""
        self.sync()
        rows, concepts = np.flatnonzero(self.archive.is_scored), self.concepts
        columns = np.reshape([self._exact(name).scores(rows) for name in concepts], (-1, len(rows)))
        return scores_frame(self.archive.rows[rows].paths(), concepts, columns.T)

    @property
    def labels(self) -> pd.DataFrame:
        """What `save` would write into labels.csv."""
        scores, archive, concepts = self.scores.to_numpy(), self.archive, self.concepts
        numbers, answered = np.flatnonzero(archive.is_scored), archive.labels_after(self.answers)
        rows = archive.rows.with_labels(answered)[numbers]
        predicted = np.reshape(
            [self._exact(name).predicted[numbers] for name in concepts], (-1, len(numbers))
        )
        return labels_frame(labels_of(rows, concepts, scores, predicted.T))

    @property
    def skipped(self) -> pd.DataFrame:
        rows, reasons = self.archive.index.listed()
        return skipped_frame((path, why) for path, why in zip(rows.paths(), reasons, strict=True) if why)

    def precision_range(self, concept: str) -> tuple[float, float]:
        """Return a 90% range for the share of `found` that is right."""
        outcome = self._exact(concept)
        return outcome.summary(outcome.predicted)[1:]

    def _exact(self, concept: str) -> Outcome:
        self.sync()
        while (outcome := self.outcome(concept)).is_estimate:
            self.refine(concept)
        return outcome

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
            run = OpenedRun.of(self.folder, self.archive.run.settings, Runner(journal))
            run.cache.used, run.index = self._indexed, self.archive.run.index
            run = with_answers(run, self.answers)
            return repairing(run.cache, claim, lambda: learn_and_publish(run, claim))
