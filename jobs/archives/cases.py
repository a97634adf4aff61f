"""Learn drawn archives' concepts, and measure their finds and the stated ranges."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from htvw_dask.methods.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array
from htvw_dask.methods.learning.evidence import ASKED, GIVEN, IMPLIED, Evidence
from htvw_dask.methods.learning.learner import Method, Sample, fit_concept
from htvw_dask.methods.learning.precision import Posterior
from htvw_dask.methods.learning.prior import Network
from htvw_dask.methods.learning.questions import choose_questions
from htvw_dask.methods.statistics.metrics import average_precision
from htvw_dask.methods.statistics.thresholds import thresholds_for
from jobs.archives.collection import Collection
from jobs.archives.drawing import Archive

PAGE = 5


class Case(NamedTuple):
    """One concept in one archive, after it was learned."""

    values: Array
    labels: Array
    origins: Array
    method: Method
    truth: Array


def learned(collection: Collection, archive: Archive, n_answers: int = 0) -> Iterator[Case]:
    """Learn each concept, and answer so many of its questions truly. One without examples is described."""
    sample = Sample.of(collection.short_vectors(archive.blend), archive.groups, archive.labels)
    for c, (concept, truth) in enumerate(zip(archive.concepts, archive.truth.T, strict=True)):
        labels, described = archive.labels[:, c].copy(), not (archive.labels == POSITIVE).any()
        origins = np.where(labels == NEGATIVE, IMPLIED, GIVEN)
        matches = None if collection.matches is None else archive.blend @ collection.matches[:, concept]
        evidence = Evidence(labels, origins, None, matches, described)
        fit = fit_concept(sample, evidence, classes=[c])
        for _ in range(n_answers // PAGE):
            posterior, unasked = (
                Posterior(fit.held_out, labels, origins, fit.method),
                np.flatnonzero(labels == UNKNOWN),
            )
            places, how = choose_questions(posterior, fit.held_out[unasked], PAGE, posterior.best_cut)
            labels[unasked[places]], origins[unasked[places]] = truth[unasked[places]], how
            fit = fit_concept(sample, evidence, classes=[c])
        yield Case(fit.held_out, labels, origins, fit.method, truth)


def measure(case: Case, network: Network | None = None) -> dict[str, float]:
    posterior, is_open = Posterior(*case[:4], network), case.labels == UNKNOWN
    counted = is_open | (case.origins >= ASKED)
    scores, truth = (
        np.where(is_open, posterior.scores(case.values), case.labels)[counted],
        case.truth[counted],
    )
    found, strict = (
        scores >= cut for cut in (posterior.best_cut, thresholds_for(posterior.precision_cuts(), 0.9))
    )
    stated = posterior.estimate(
        case.values[counted][found & is_open[counted]], (found & ~is_open[counted]).sum()
    )
    precision = truth[found].mean() if found.any() else np.nan
    return {
        "examples": ((case.labels == POSITIVE) & ~counted).sum(),
        "photos": len(truth),
        "true": truth.sum(),
        "found": found.sum(),
        "right": truth[found].sum(),
        "AP": average_precision(scores, truth.astype(np.int8)) if truth.any() else np.nan,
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
