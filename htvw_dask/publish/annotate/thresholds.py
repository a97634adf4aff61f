"""Calibrate the heads on the archive, set their thresholds, and say how right the finds are."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from htvw_dask.index.run import OpenedRun
from htvw_dask.learn.model import CANNOT_REACH
from htvw_dask.learn.stored_heads import read_head, write_head
from htvw_dask.learn.train.labels import Training
from htvw_dask.learn.train.prompts import described_among
from htvw_dask.learn.train.sample import labels_of
from htvw_dask.methods.arrays import Array
from htvw_dask.methods.learning.heads import Head
from htvw_dask.methods.learning.learner import calibrate
from htvw_dask.methods.learning.precision import GIVEN, PrecisionPosterior
from htvw_dask.methods.learning.shift import have_one_class
from htvw_dask.methods.statistics.calibration import UNREACHABLE, thresholds_for
from htvw_dask.methods.statistics.metrics import class_accuracy
from htvw_dask.runtime.execution.progress import Journal
from htvw_dask.runtime.settings.schema import Concept, Settings
from htvw_dask.runtime.storage import store
from htvw_dask.sources.rows import fold, named_few


class Calibrated(NamedTuple):
    urls: list[str]
    heads: list[Head]
    finds: list[PrecisionPosterior]


def _wish(settings: Settings, concept: str) -> tuple[float | None, float | None]:
    """Give the threshold or else the precision that the settings ask of a concept."""
    wish = next((wish for name, wish in settings.concepts.items() if fold(name) == fold(concept)), Concept())
    return wish.threshold, wish.precision or settings.learner.precision


def threshold_of(settings: Settings, concept: str, usual: float, cuts: Callable[[], Array]) -> float:
    """Apply `concepts.NAME.threshold` or `.precision`, or else `learner.precision`, to a concept's `cuts`."""
    threshold, precision = _wish(settings, concept)
    if threshold is not None:
        return threshold
    return float(thresholds_for(cuts(), precision)) if precision else usual


def _with_wishes(settings: Settings, concepts: Sequence[str], head: Head) -> Head:
    assert head.precision_cuts is not None
    columns = zip(concepts, head.thresholds, head.precision_cuts.T, strict=True)
    return replace(
        head,
        thresholds=np.array(
            [threshold_of(settings, name, usual, cuts.copy) for name, usual, cuts in columns]
        ),
    )


def _notice_unreachable(settings: Settings, journal: Journal, concepts: Sequence[str], head: Head) -> None:
    missed = [concepts[c] for c in np.flatnonzero(head.thresholds == UNREACHABLE).tolist()]
    for precision in dict.fromkeys(_wish(settings, concept)[1] for concept in missed):
        names = [concept for concept in missed if _wish(settings, concept)[1] == precision]
        journal.notice(CANNOT_REACH.format(precision, named_few(names)))


def calibrate_heads(
    run: OpenedRun,
    training: Training,
    urls: Sequence[str],
    held_out: Array,
    values: Callable[[Array, int], Array],
) -> Calibrated:
    """`values` gives some items' log-odds for a concept, held out where the label is known.

    `held_out` has the last head's probabilities for the training rows.
    """
    items, single = np.union1d(training.items, training.others), have_one_class(training.given)
    heads = [read_head(url) for url in urls]
    right = (
        class_accuracy(held_out[single], training.given[single]) if heads[-1].chosen.get("guesses") else None
    )
    estimate = partial(PrecisionPosterior, alike=training.alike, guessed_right=right)
    described, finds = described_among(run.settings, training.concepts), []
    for c in range(len(training.concepts)):
        labels, origins = (
            labels_of(items, training.items, said[:, [c]])[:, 0]
            for said in (training.given, training.origins)
        )
        finds.append(estimate(values(items, c), labels, origins.clip(GIVEN), described=c in described))
    heads = [calibrate(head, finds) if training.positive_unlabelled else head for head in heads]
    heads = [_with_wishes(run.settings, training.concepts, head) for head in heads]
    _notice_unreachable(run.settings, run.journal, training.concepts, heads[0])
    stored = []
    for url, head in zip(urls, heads, strict=True):
        stored.append(
            run.cache.url("heads", run.cache.name(url), head.sigmoids, head.thresholds, head.precision_cuts)
        )
        if store.find(stored[-1]) is None:
            write_head(stored[-1], head)
    return Calibrated(stored, heads, finds)


def archive_metrics(
    finds: Sequence[PrecisionPosterior], found: Iterable[Array], confirmed: Array, concepts: Sequence[str]
) -> dict[str, Any]:
    """Compose `archive` of metrics.json. Each concept has its finds' values, and its count of Yes."""
    per_concept = {}
    for c, (concept, values) in enumerate(zip(concepts, found, strict=True)):
        estimate = finds[c].among(values, int(confirmed[c]))
        per_concept[concept] = {
            "found": estimate.found,
            "checked": finds[c].checked,
            "precision_range": [round(estimate.low, 3), round(estimate.high, 3)],
        }
    return {"per_concept": per_concept}
