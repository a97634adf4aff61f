"""Calibrate the heads on the archive, set their thresholds, and say how right the finds are."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from htvw_dask.index.run import OpenedRun
from htvw_dask.learn.model import CANNOT_REACH, load_head
from htvw_dask.learn.train.labels import Training
from htvw_dask.learn.train.prompts import described_among
from htvw_dask.learn.train.sample import labels_of
from htvw_dask.methods.arrays import Array
from htvw_dask.methods.learning.finds import GIVEN, Finds
from htvw_dask.methods.learning.heads import Head
from htvw_dask.methods.learning.learner import calibrate
from htvw_dask.methods.learning.shift import have_one_class
from htvw_dask.methods.statistics.calibration import PRECISIONS, cuts_at, precision_cuts
from htvw_dask.methods.statistics.metrics import class_accuracy
from htvw_dask.runtime.settings.schema import Concept, Settings
from htvw_dask.sources.rows import fold, named_few


class Calibrated(NamedTuple):
    urls: list[str]
    heads: list[Head]
    finds: list[Finds]


def _wish(settings: Settings, concept: str) -> tuple[float | None, float | None]:
    """Give the threshold or else the precision that the settings ask of a concept."""
    wish = next((wish for name, wish in settings.concepts.items() if fold(name) == fold(concept)), Concept())
    return wish.threshold, wish.precision or settings.learner.precision


def threshold_in_archive(settings: Settings, concept: str, finds: Finds) -> float:
    """Give the threshold that `calibrate_heads` would give one concept of an archive."""
    threshold, precision = _wish(settings, concept)
    if threshold is None and precision:
        return float(np.nan_to_num(cuts_at(finds.cuts_for(PRECISIONS), precision), nan=1))
    return finds.best_cut() if threshold is None else threshold


def with_wishes(run: OpenedRun, concepts: Sequence[str], head: Head, *, announce: bool) -> Head:
    """Apply `concepts.NAME.threshold` or `.precision`, or else `learner.precision`."""
    thresholds = head.arrays["thresholds"].copy()
    missed: dict[float, list[str]] = {}
    for c, concept in enumerate(concepts):
        threshold, precision = _wish(run.settings, concept)
        if threshold is not None:
            thresholds[c] = threshold
        elif precision:
            cut = cuts_at(head.arrays["precision_cuts"], precision)[c]
            thresholds[c] = np.nan_to_num(cut, nan=1)
            if np.isnan(cut):
                missed.setdefault(precision, []).append(concept)
    for precision, names in missed.items() if announce else ():
        run.journal.notice(CANNOT_REACH.format(precision, named_few(names)))
    return Head(head.meta, {**head.arrays, "thresholds": thresholds})


def calibrate_heads(
    run: OpenedRun,
    training: Training,
    urls: Sequence[str],
    held_out: Sequence[Array],
    values: Callable[[Array, int], Array],
) -> Calibrated:
    """`values` gives some items' log-odds for a concept, held out where the label is known.

    `held_out` has each head's probabilities for the training rows.
    """
    items, single = np.union1d(training.items, training.others), have_one_class(training.given)
    heads = [load_head(url) for url in urls]
    right = (
        class_accuracy(held_out[-1][single], training.given[single])
        if heads[-1].meta.get("guesses")
        else None
    )
    estimate = partial(Finds, alike=training.alike, guessed_right=right)
    described, finds = described_among(run.settings, training.concepts), []
    for c in range(len(training.concepts)):
        labels, origins = (
            labels_of(items, training.items, said[:, [c]])[:, 0]
            for said in (training.given, training.origins)
        )
        finds.append(estimate(values(items, c), labels, origins.clip(GIVEN), described=c in described))
    if training.in_archive:
        heads = [calibrate(head, finds) for head in heads]
    else:
        heads = [
            Head(head.meta, {**head.arrays, "precision_cuts": precision_cuts(scores, training.labels)})
            for head, scores in zip(heads, held_out, strict=True)
        ]
    heads = [with_wishes(run, training.concepts, head, announce=head is heads[0]) for head in heads]
    stored = []
    for url, head in zip(urls, heads, strict=True):
        changed = {name: head.arrays[name] for name in ("sigmoids", "thresholds", "precision_cuts")}
        stored.append(run.put(run.url("heads", run.name(url), changed), dict(head.arrays), head.meta))
    return Calibrated(stored, heads, finds)


def archive_metrics(
    finds: Sequence[Finds], found: Iterable[Array], confirmed: Array, concepts: Sequence[str]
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
