"""Where one concept stands after it was learned. Every array has an entry for each row of the index."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from htvw_dask.methods.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array
from htvw_dask.methods.learning.precision import ASKED, PrecisionPosterior
from htvw_dask.methods.learning.questions import choose_questions, is_settled
from htvw_dask.sources.answers.log import Origin


class Labels(NamedTuple):
    """What a person has said of one concept. Test rows and skipped ones have no label here."""

    known: Array  # POSITIVE, NEGATIVE or UNKNOWN
    judged: Array  # the label is an answer
    is_open: Array  # the row may be predicted
    is_free: Array  # the collection does not label the row, so it can count as a find


class Standing(NamedTuple):
    """A concept's figures, which are small enough to keep for any number of concepts."""

    learned: bool
    found: int
    low: float
    high: float
    threshold: float
    is_estimate: bool
    settled: bool
    given: int
    answers: int


@dataclass
class Outcome:
    labels: Labels
    values: Array
    #: None for a concept without examples.
    finds: PrecisionPosterior | None = None
    to_scores: Callable[[Array], Array] = expit
    threshold: float = 1.0
    #: The rows that get the concept, where the threshold alone does not decide that.
    decided: Array | None = None
    #: Some values are guessed from shorter vectors, and will be worked out soon.
    is_estimate: bool = False

    def scores(self, rows: Any = slice(None)) -> Array:
        return self.to_scores(self.values[rows]) if self.finds else np.zeros_like(self.values[rows])

    def predicted_from(self, threshold: float) -> Array:
        return self.labels.is_open & (self.scores() >= threshold) & bool(self.finds)

    @cached_property
    def predicted(self) -> Array:
        return self.predicted_from(self.threshold) if self.decided is None else self.decided

    def _confirmed(self) -> Array:
        return (self.labels.known == POSITIVE) & self.labels.is_free

    def summary(self, predicted: Array) -> tuple[int, float, float]:
        """Count the finds and give their precision range, as metrics.json would."""
        if not self.finds:
            return 0, 0.0, 1.0
        estimate = self.finds.among(
            self.values[predicted & self.labels.is_free], int(self._confirmed().sum())
        )
        return estimate.found, round(estimate.low, 3), round(estimate.high, 3)

    def standing(self) -> Standing:
        known, judged = self.labels.known, self.labels.judged
        return Standing(
            bool(self.finds),
            *self.summary(self.predicted),
            self.threshold,
            self.is_estimate,
            settled=bool(self.finds and is_settled(self.finds, self.threshold)),
            given=int(((known == POSITIVE) & ~judged).sum()),
            answers=int(judged.sum()),
        )

    def found_rows(self) -> Array:
        """List the finds: those answered Yes and then the predicted ones, each by falling score."""
        rows = np.flatnonzero((confirmed := self._confirmed()) | (self.predicted & self.labels.is_free))
        return rows[np.lexsort((-self.values[rows], ~confirmed[rows]))]

    def questions(self, rows: Array, closed: Array, count: int) -> list[tuple[int, Origin]]:
        """Choose among `rows`, which are in a random order, but for the `closed` ones."""
        if not self.finds:
            return [(row, "chosen") for row in rows[~closed][:count].tolist()]
        labels = np.where(closed, np.int8(NEGATIVE), np.int8(UNKNOWN))
        places, origins = choose_questions(self.finds, self.values[rows], labels, count, self.threshold)
        # The order must not tell which photos were drawn from the finds.
        chosen = sorted(zip(places.tolist(), origins.tolist(), strict=True))
        return [(int(rows[place]), "asked" if origin == ASKED else "drawn") for place, origin in chosen]
