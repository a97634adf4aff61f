"""Calibrate the heads, and set their thresholds as the settings wish."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from htvw_dask.index.run import OpenedRun
from htvw_dask.learn.model import CANNOT_REACH
from htvw_dask.learn.stored_heads import read_head, write_head
from htvw_dask.methods.arrays import Array
from htvw_dask.methods.learning.precision import Posterior, calibrate
from htvw_dask.methods.learning.scorer import Scorer
from htvw_dask.methods.statistics.thresholds import UNREACHABLE, thresholds_for
from htvw_dask.runtime.execution.progress import Journal
from htvw_dask.runtime.settings.schema import Concept, Settings
from htvw_dask.runtime.storage import store
from htvw_dask.sources.rows import fold, named_few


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


def _with_wishes(settings: Settings, concepts: Sequence[str], head: Scorer) -> Scorer:
    assert head.precision_cuts is not None
    columns = zip(concepts, head.thresholds, head.precision_cuts.T, strict=True)
    return replace(
        head,
        thresholds=np.array(
            [threshold_of(settings, name, usual, cuts.copy) for name, usual, cuts in columns]
        ),
    )


def _notice_unreachable(settings: Settings, journal: Journal, concepts: Sequence[str], head: Scorer) -> None:
    missed = [concepts[c] for c in np.flatnonzero(head.thresholds == UNREACHABLE).tolist()]
    for precision in dict.fromkeys(_wish(settings, concept)[1] for concept in missed):
        names = [concept for concept in missed if _wish(settings, concept)[1] == precision]
        journal.notice(CANNOT_REACH.format(precision, named_few(names)))


def calibrate_heads(
    run: OpenedRun,
    concepts: Sequence[str],
    urls: Sequence[str],
    posteriors: Sequence[Posterior],
    lines: Array,
) -> tuple[list[str], Array]:
    """Return the calibrated heads' URLs, and the thresholds, which they share."""
    aligned = (read_head(url).rescaled(*line) for url, line in zip(urls, lines, strict=True))
    heads = [_with_wishes(run.settings, concepts, calibrate(head, posteriors)) for head in aligned]
    _notice_unreachable(run.settings, run.journal, concepts, heads[0])
    stored = []
    for url, head in zip(urls, heads, strict=True):
        stored.append(
            run.cache.url("heads", run.cache.name(url), head.sigmoids, head.thresholds, head.precision_cuts)
        )
        if store.find(stored[-1]) is None:
            write_head(stored[-1], head)
    return stored, heads[0].thresholds
