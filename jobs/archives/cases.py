"""Learn drawn archives' concepts, and measure their finds and the stated ranges."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from htvw_dask.methods.arrays import POSITIVE, UNKNOWN, Array
from htvw_dask.methods.learning.positive_unlabelled import SideInformation, fit_concept, ridges_for
from htvw_dask.methods.learning.precision import GIVEN, PrecisionPosterior
from htvw_dask.methods.learning.questions import choose_questions
from htvw_dask.methods.solvers.ridge import RidgeSystem
from htvw_dask.methods.statistics.calibration import thresholds_for
from htvw_dask.methods.statistics.metrics import average_precisions
from jobs.archives.drawing import Archive

PAGE = 5


@dataclass(frozen=True)
class Case:
    """One concept in one archive, after it was learned."""

    values: Array
    labels: Array
    origins: Array
    truth: Array
    described: bool = False

    @property
    def finds(self) -> PrecisionPosterior:
        return PrecisionPosterior(self.values, self.labels, self.origins, described=self.described)


def learned(
    archive: Archive,
    kernel: Array,
    n_answers: int = 0,
    matches: Array | None = None,
    *,
    described: bool = False,
) -> Iterator[Case]:
    """Learn each concept, and answer so many of its questions truly. A `described` one gets no examples."""
    kept = (archive.labels == UNKNOWN).all(axis=1) | (not described)
    system = RidgeSystem.from_kernel(kernel[np.ix_(kept, kept)], ridges_for(given := archive.labels[kept]))
    for c, (labels, truth) in enumerate(zip(given.T.copy(), archive.truth[kept].T, strict=True)):
        side = SideInformation(None, None if matches is None else matches[kept, c], described)
        values = fit_concept(system, labels, None, side).held_out
        case = Case(values, labels, np.full(len(labels), GIVEN), truth, described)
        for _ in range(n_answers // PAGE):
            rows, origins = choose_questions(case.finds, case.values, labels, PAGE)
            labels[rows], case.origins[rows] = truth[rows], origins
            case = replace(case, values=fit_concept(system, labels, None, side).held_out)
        yield case


def measure(case: Case) -> dict[str, float]:
    finds, free = case.finds, (case.labels == UNKNOWN) | (case.origins != GIVEN)
    scores = np.where(case.labels == UNKNOWN, finds.scores(case.values), case.labels)[free]
    truth, found, stated = case.truth[free], scores >= finds.best_cut(), finds.at(finds.best_cut())
    precision = truth[found].mean() if found.any() else np.nan
    strict = scores >= thresholds_for(finds.precision_cuts(), 0.9)
    return {
        "examples": ((case.labels == POSITIVE) & ~free).sum(),
        "photos": len(truth),
        "true": truth.sum(),
        "found": found.sum(),
        "right": truth[found].sum(),
        "AP": average_precisions(scores[:, None], truth[:, None].astype(np.int8))[0],
        "hold": stated.low - 1e-3 <= precision <= stated.high + 1e-3 if found.any() else np.nan,
        "width": stated.high - stated.low if found.any() else np.nan,
        "asked 0.9": truth[strict].mean() if strict.any() else np.nan,
    }


def summarise(cases: pd.DataFrame, by: str) -> pd.DataFrame:
    """Precision and F1 are pooled over an archive's concepts, and then averaged over the archives."""
    sums = cases.groupby([by, "archive"], observed=True)[["true", "found", "right", "photos"]].sum()
    pooled = pd.DataFrame(
        {
            "precision": sums.right / sums.found,
            "F1": 2 * sums.right / (sums.found + sums.true).where(sums.true > 0),
            "labelled": sums.found / sums.photos,
        }
    )
    means = cases.groupby(by, observed=True)[["AP", "hold", "width", "asked 0.9"]].mean()
    return pooled.groupby(by, observed=True).mean().join(means).astype(float).round(3)
