"""Stratify by score, allocate the next draws, and forecast what more answers would give.

Cells here have two domains: the units that were passed over, and the decided ones.
"""

from collections.abc import Iterable
from typing import Literal

import numpy as np

from htvw_dask.methods.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array
from htvw_dask.methods.survey.intervals import (
    Cells,
    Settled,
    Units,
    hidden_estimates,
    hidden_interval,
    precision_interval,
    recall_interval,
)

#: What the draws are to narrow most. Those for the count serve the recall too.
Aim = Literal["count", "precision"]
Goal = Literal["precision", "recall"]

#: So few finds are checked in full.
CENSUS = 50
#: The near misses are as many as the finds, and at least so many.
MIN_STRATUM = 20
#: A stratum's mean score counts as so many answers.
PRIOR_WEIGHT = 4
#: Of the precision's variance, beside the count's relative variance.
PRECISION_WEIGHT = 2
#: The numbers of further answers that a forecast tries.
HORIZON = (12, 24, 50, 75, 100, 150, 200, 300, 400, 600, 800, 1200, 1600, 2400, 3600, 5000)
#: A guarantee is sought again after each page, among several cuts, so each try may err only this often.
GUARANTEE_TAIL = 0.005
#: The cuts that are tried give these multiples of the present number of decided units.
CUT_SIZES = (0.25, 0.5, 0.7, 0.85, 1, 1.2, 1.5, 2, 3, 5, 10)


def stratify(scores: Array, is_decided: Array) -> Array:
    """Number the strata from 0: the better and the worse finds, the near misses, and the rest.

    More strata made the intervals wider.
    """
    n_finds = int(is_decided.sum())
    n_near = min(max(n_finds, MIN_STRATUM), (len(scores) - n_finds) // 2)
    ends = sorted({n_finds // 2 * (n_finds > 2 * CENSUS), n_finds, n_finds + n_near} - {0, len(scores)})
    strata = np.empty(len(scores), np.uint8)
    order = np.argpartition(-scores - 2 * is_decided, ends) if ends else np.arange(len(scores))
    strata[order] = np.repeat(np.arange(len(ends) + 1), np.diff([0, *ends, len(scores)]))
    return strata


def _rates(cells: Cells) -> Array:
    """Guess each cell's share of positives."""
    prior, judged = cells.score_sums / cells.sizes.clip(1), cells.sampled[..., :UNKNOWN].sum(axis=-1)
    return np.asarray((cells.sampled[..., POSITIVE] + PRIOR_WEIGHT * prior) / (judged + PRIOR_WEIGHT))


def allocate(cells: Cells, count: int, aim: Aim = "count") -> Array:
    """Share draws among the strata, each where it lowers the variance most: Neyman allocation, by steps."""
    whole, finds = cells.whole, cells.sizes[1]
    sizes, rates, n = whole.sizes[0], _rates(whole)[0], whole.sampled[0].sum(axis=1)
    room = np.where(whole.unsampled[0, :, UNKNOWN] > 0, sizes - n, 0)
    room[0] = 0
    weights = PRECISION_WEIGHT * finds * sizes / max(finds.sum(), 1) ** 2
    weights = weights + (sizes / max(sizes @ rates, 1)) ** 2 * (1 if aim == "count" else 1e-9)
    after = n[:, None] + np.arange(count + 1) + 0.5
    variances = ((rates * (1 - rates))[:, None] + 1 / after) / after  # the second term is the pseudo-count's
    gains = -np.diff(variances) * weights[:, None]
    gains[(n == 0) & (aim == "count"), 0] = np.inf
    if 0 < finds.sum() <= CENSUS:
        gains[2 * finds > sizes, : (count + 1) // 2] = np.inf
    gains[np.arange(count) >= room[:, None]] = -1
    best = np.argsort(-gains, axis=None, kind="stable")[: min(count, room.sum())]
    return np.bincount(best // count, minlength=len(sizes))


def draw(units: Units, allocation: Array, rng: np.random.Generator) -> Array:
    """Draw so many more units from each stratum, and shuffle them, so that the order tells nothing."""
    strata = np.where(units.is_sampled, 0, units.strata)
    drawn = [
        rng.choice(np.flatnonzero(strata == stratum), count, replace=False)
        for stratum, count in enumerate(allocation)
        if count
    ]
    return rng.permutation(np.concatenate([np.empty(0, int), *drawn]))


def _after(cells: Cells, draws: Array) -> Cells:
    """Give the cells that are to be expected after so many more answers in each stratum."""
    left = cells.unsampled[..., UNKNOWN]
    moved = np.rint(left * (draws / left.sum(axis=0).clip(1)).clip(max=1)).astype(int)
    sampled, unsampled, positives = (
        cells.sampled.copy(),
        cells.unsampled.copy(),
        np.rint(moved * _rates(cells)),
    )
    sampled[..., POSITIVE] += positives.astype(int)
    sampled[..., NEGATIVE] += moved - positives.astype(int)
    unsampled[..., UNKNOWN] -= moved
    return Cells(sampled, unsampled, cells.score_sums)


def _forecast(enough: Iterable[int], cells: Cells) -> int | None:
    """Give the first number of answers that is enough, but no more than there are units without one."""
    return next((min(count, int(cells.unsampled[..., UNKNOWN].sum())) for count in enough), None)


def answers_for_width(cells: Cells, width: float, n_known: int) -> int | None:
    """Forecast the further answers after which the count's interval is at most `width` times the count."""

    def is_narrow(count: int) -> bool:
        future = (_after(cells, allocate(cells, count)) if count else cells).whole
        low, high = hidden_interval(future)
        known = n_known + future.n_with(POSITIVE) - cells.n_with(POSITIVE)
        return bool(high - low <= width * (known + hidden_estimates(future)[0]))

    return _forecast(filter(is_narrow, (0, *HORIZON)), cells)


def _candidate_cuts(units: Units, threshold: float) -> tuple[Array, Cells]:
    """Give rising cuts, and the cells of the bands of scores that they part."""
    n_decided = max(int((units.scores >= threshold).sum()), MIN_STRATUM // 2)
    ranks = np.rint(np.multiply(CUT_SIZES, n_decided)).clip(1, len(units.scores)).astype(int) - 1
    cuts = np.unique([threshold, *-np.partition(-units.scores, ranks)[ranks]])
    return cuts, Cells.of(units, np.searchsorted(cuts, units.scores, "right"), len(cuts) + 1)


def _parted(bands: Cells, cut: int) -> Cells:
    return bands.joined(slice(cut + 1), slice(cut + 1, None))


def _best_cut(bands: Cells, goal: Goal, level: float, settled: Settled) -> int | None:
    """Number the lowest cut with a `level` of precision, or the highest with that recall."""

    def is_supported(cut: int) -> bool:
        cells = _parted(bands, cut)
        if goal == "recall":
            return recall_interval(cells[0], cells[1], settled, GUARANTEE_TAIL)[0] >= level
        return precision_interval(cells[1], settled, GUARANTEE_TAIL)[0] >= level

    return next(filter(is_supported, range(len(bands.sampled) - 1)[:: -1 if goal == "recall" else 1]), None)


def supported_cut(units: Units, threshold: float, goal: Goal, level: float, n_right: int) -> float | None:
    """Find a cut, near `threshold`, with a guarantee. `n_right` positives count as found at any cut."""
    cuts, bands = _candidate_cuts(units, threshold)
    return None if (best := _best_cut(bands, goal, level, Settled(n_right))) is None else float(cuts[best])


def answers_for_cut(units: Units, threshold: float, goal: Goal, level: float, n_right: int) -> int | None:
    """Forecast the further answers after which `supported_cut` finds one."""
    cuts, bands = _candidate_cuts(units, threshold)
    now = _parted(bands, int(np.searchsorted(cuts, threshold)))

    def is_supported(count: int) -> bool:
        future = _after(bands, allocate(now, count, "count" if goal == "recall" else goal))
        right = n_right + future.n_with(POSITIVE) - bands.n_with(POSITIVE)
        return _best_cut(future, goal, level, Settled(right)) is not None

    return _forecast(filter(is_supported, HORIZON), now)
