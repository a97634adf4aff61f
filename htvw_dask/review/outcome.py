"""Where one concept stands after it was learned. Every array has an entry for each row of the index."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from htvw_dask.learn.measuring.population import Population, Stated
from htvw_dask.learn.measuring.survey import Measurement
from htvw_dask.methods.arrays import POSITIVE, Array
from htvw_dask.methods.learning.evidence import ASKED
from htvw_dask.methods.learning.precision import Estimate, Posterior
from htvw_dask.methods.learning.questions import choose_questions, is_settled
from htvw_dask.publish.report.grades import advice, grade
from htvw_dask.sources.answers.log import Origin


class Labels(NamedTuple):
    """What a person has said of one concept. Test rows and skipped ones have no label here."""

    known: Array  # POSITIVE, NEGATIVE or UNKNOWN
    judged: Array  # the label is an answer
    is_open: Array  # the row may be predicted
    is_scored: Array
    confirmed: Array  # the row is a find by a Yes to a question


class Counts(NamedTuple):
    given: int  # examples in the collection
    answers: int


class Standing(NamedTuple):
    """A concept's figures, which are small enough to keep for any number of concepts."""

    found: int
    low: float
    high: float
    is_guess: bool
    learned: bool
    threshold: float
    is_estimate: bool
    settled: bool
    advice: str
    grade: str
    #: Once a sample has measured the concept, `low` and `high` are its.
    measurement: Measurement | None


@dataclass
class Outcome:
    labels: Labels
    values: Array
    #: None for a concept without examples.
    posterior: Posterior | None = None
    threshold: float = 1.0
    #: The model's decisions, where the threshold alone does not make them.
    decided: Array | None = None
    #: Some values are guessed from shorter vectors, and will be worked out soon.
    is_estimate: bool = False

    def scores(self, rows: Any = slice(None)) -> Array:
        return (
            self.posterior.scores(self.values[rows]) if self.posterior else np.zeros_like(self.values[rows])
        )

    def predicted_from(self, threshold: float) -> Array:
        return self.labels.is_open & (self.scores() >= threshold) & bool(self.posterior)

    @cached_property
    def predicted(self) -> Array:
        return (
            self.predicted_from(self.threshold)
            if self.decided is None
            else self.decided & self.labels.is_open
        )

    def estimate(self, predicted: Array) -> Estimate:
        """Count the finds and give their precision range, as metrics.json would."""
        if not self.posterior:
            return Estimate(0, 0.0, 1.0, is_guess=True)
        return self.posterior.estimate(self.values[predicted], int(self.labels.confirmed.sum()))

    def population(self, stated: Stated, rows: Array) -> Population:
        scores = self.scores(rows)
        decisions = (
            (scores >= self.threshold) & bool(self.posterior) if self.decided is None else self.decided[rows]
        )
        return Population.corrected(stated, scores, decisions, self.predicted[rows])

    def standing(self, measurement: Measurement | None) -> Standing:
        estimate, posterior = self.estimate(self.predicted), self.posterior
        is_enough = bool(posterior and is_settled(posterior, estimate))
        if measurement:
            estimate = Estimate(estimate.found, *measurement.precision_range, is_guess=False)
        return Standing(
            *estimate,
            bool(posterior),
            self.threshold,
            self.is_estimate,
            settled=is_enough,
            advice=advice(posterior.method, estimate.found) if posterior else "",
            grade=grade(*estimate[:3], measurement.recall_range if measurement else None),
            measurement=measurement,
        )

    def found_rows(self) -> Array:
        """List the rows that were answered Yes and then the predicted ones, each by falling score."""
        rows = np.flatnonzero(
            self.labels.judged & self.labels.is_scored & (self.labels.known == POSITIVE) | self.predicted
        )
        return rows[np.lexsort((-self.values[rows], self.labels.known[rows] != POSITIVE))]

    def questions(self, rows: Array, signatures: Array, count: int) -> list[tuple[int, Origin]]:
        """Choose among `rows`, which are in a random order."""
        if not self.posterior:
            return [(row, "chosen") for row in rows[:count].tolist()]
        places, origins = choose_questions(
            self.posterior, self.values[rows], count, self.threshold, signatures
        )
        # The order must not tell which photos were drawn from the finds.
        chosen = sorted(zip(places.tolist(), origins.tolist(), strict=True))
        return [(int(rows[place]), "asked" if origin == ASKED else "drawn") for place, origin in chosen]
