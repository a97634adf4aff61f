"""One concept's sample, laid over the photos and the model as they are now.

Its answers never train, so it can judge any later model and any cut. A photo that came after the drawing is
in no stratum, and counts as unknown until the next draw gives it one.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from htvw_dask.errors import InputError
from htvw_dask.learn.measuring.population import Population, UnitIds
from htvw_dask.methods.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array
from htvw_dask.methods.survey import design, intervals
from htvw_dask.methods.survey.intervals import Cells, Interval, Settled, Units
from htvw_dask.sources.answers import frames
from htvw_dask.sources.answers.replay import Sample
from htvw_dask.sources.details import Grouping

#: With fewer answers a concept does not count as measured, unless they leave nothing unknown.
MIN_MEASURED = 10


class Measurement(NamedTuple):
    """What a random sample shows of the photos without given labels. The ranges are 95% ranges."""

    measured: bool
    estimate: float  # of the count
    count_range: tuple[int, int]
    precision_range: Interval
    recall_range: Interval
    #: The sample's photos with an answer, and those that were passed over.
    n_measured: int
    n_unjudged: int
    #: Photos that came after the sample was drawn. The ranges allow for anything in them.
    n_out_of_date: int

    def as_metrics(self) -> dict[str, Any]:
        if not self.measured:
            return {"measured": False}
        fields = {name: list(v) if isinstance(v, tuple) else v for name, v in self._asdict().items()}
        return fields | {"guess": False}


class Guarantee(NamedTuple):
    #: The cut that the sample supports, if any.
    threshold: float | None
    #: A forecast of the further answers that would support one. None if 5,000 would not.
    answers_needed: int | None


class Count(NamedTuple):
    """Of one group, with its given labels."""

    group: str
    photos: int
    given: int
    labelled: int
    estimate: float  # the last three are NaN until the concept is measured
    low: float
    high: float


class Drawn(NamedTuple):
    photo: int
    stratum: int
    probability: float


class Survey:
    def __init__(self, population: Population, ids: UnitIds, sample: Sample) -> None:
        self.population, self.ids, self.sample = population, ids, sample
        drawn, labels = ids.find(np.array(sample.units, np.uint64)), population.stated.labels
        is_sampled = np.zeros(len(labels) + 1, bool)
        is_sampled[drawn[: sample.n_seen]] = True
        self.units = Units(ids.strata(sample), is_sampled[:-1], labels, population.scores)
        #: Drawn, and not yet looked at.
        self.waiting = [at for at in dict.fromkeys(drawn[sample.n_seen :].tolist()) if at >= 0]

    def _cells(self, units: Units) -> Cells:
        return Cells.of(units, self.population.is_decided, 2)

    def _settled(self, among: Array) -> Settled:
        labels, has_label = self.units.labels[among], self.population.has_label[among]
        kinds = (POSITIVE, True), (NEGATIVE, True), (POSITIVE, False)
        return Settled(*(int(((labels == label) & (has_label == has)).sum()) for label, has in kinds))

    @cached_property
    def _answered(self) -> Settled:
        return self._settled(~self.population.stated.is_given & (self.units.labels != UNKNOWN))

    @cached_property
    def measurement(self) -> Measurement:
        """A label that was given unasked is no find, so it counts for the recall and not the precision."""
        cells, n_yes = self._cells(self.units), self._answered.right + self._answered.missed
        low, high = intervals.hidden_interval(cells.whole)
        n_unjudged = int(cells.sampled[..., UNKNOWN].sum())
        n_measured = int(cells.sampled.sum()) - n_unjudged
        return Measurement(
            n_measured >= MIN_MEASURED or (n_measured > 0 and low == high),
            round(n_yes + float(intervals.hidden_estimates(cells.whole)[0].clip(low, high)), 1),
            (n_yes + int(low), n_yes + int(high)),
            intervals.precision_interval(cells[1], self._settled(self.population.stated.is_asked)),
            intervals.recall_interval(cells[0], cells[1], self._answered),
            n_measured,
            n_unjudged,
            int(cells.unsampled[:, 0, UNKNOWN].sum()) if self.sample.frames else 0,
        )

    @property
    def unjudged(self) -> Array:
        return self.units.is_sampled & (self.units.labels == UNKNOWN)

    def counts(self, grouping: Grouping) -> list[Count]:
        def tally(marks: Array) -> Array:
            return np.bincount(grouping.of_row[marks], minlength=len(grouping.names))

        is_yes, figures = self.units.labels == POSITIVE, np.full((len(grouping.names), 3), np.nan)
        if self.measurement.measured:
            cells = Cells.of(self.units, grouping.of_row, len(grouping.names))
            ends = intervals.domain_intervals(cells)
            figures = tally(is_yes)[:, None] + np.c_[intervals.hidden_estimates(cells).clip(*ends.T), ends]
        is_given, everywhere = self.population.stated.is_given, np.ones(len(is_yes), bool)
        known = (
            tally(marks).tolist() for marks in (everywhere, is_yes & is_given, self.population.has_label)
        )
        return list(map(Count, grouping.names, *known, *figures.round(1).T.tolist()))

    @cached_property
    def _new_strata(self) -> tuple[Array, Array, Array]:
        """Stratify the photos that are unknown and in no frame. Give their ids, numbers and strata."""
        ids, order = self.ids.rising
        is_new = ((self.units.strata == 0) & (self.units.labels == UNKNOWN))[order]
        new = order[is_new]
        return ids[is_new], new, design.stratify(self.units.scores[new], self.population.is_decided[new])

    def new_frame(self) -> tuple[bytes, list[int]]:
        """Give the frame that the next draw adds, and its strata's sizes. Both may be empty."""
        ids, _, strata = self._new_strata
        return frames.packed(ids, strata), np.bincount(strata).tolist()

    @cached_property
    def _planned(self) -> Units:
        strata, (_, new, of_new) = self.units.strata.copy(), self._new_strata
        strata[new] = of_new.astype(strata.dtype) + sum(self.sample.frames.values()) + 1
        return self.units._replace(strata=strata)

    def draw(self, count: int, aim: design.Aim, seed: str) -> list[Drawn]:
        """Draw until `count` photos without a label wait, or none is left."""
        units, drawn = self._planned._replace(is_sampled=self.units.is_sampled.copy()), list[int]()
        units.is_sampled[self.waiting] = True
        rng = np.random.default_rng([len(self.sample.units), *seed.encode()])
        while (lacking := count - int((units.labels[self.waiting + drawn] == UNKNOWN).sum())) > 0:
            if not len(more := design.draw(units, design.allocate(self._cells(units), lacking, aim), rng)):
                break
            units.is_sampled[more], drawn = True, drawn + more.tolist()
        shares = np.bincount(units.strata, units.is_sampled) / np.bincount(units.strata).clip(1)
        return [Drawn(at, int(units.strata[at]), float(shares[units.strata[at]])) for at in drawn]

    def answers_for_width(self, width: float) -> int | None:
        if not width > 0:
            raise InputError(f"width: must be above 0, such as 0.5 for half of the count, got {width}")
        n_yes = self._answered.right + self._answered.missed
        return design.answers_for_width(self._cells(self._planned), width, n_yes)

    def guarantee(self, threshold: float, goal: design.Goal, level: float) -> Guarantee:
        """`threshold` is the present cut."""
        if not 0 < level < 1:
            raise InputError(f"{goal}: must lie between 0 and 1, such as 0.95, got {level}")
        settled = self._answered if goal == "recall" else self._settled(self.population.stated.is_asked)
        wish = threshold, goal, level, settled.right
        if self.measurement.measured and (cut := design.supported_cut(self.units, *wish)) is not None:
            return Guarantee(cut, 0)
        return Guarantee(None, design.answers_for_cut(self._planned, *wish))
