"""How well one concept is learned, measured on labelled photos that were kept out of its training."""

from dataclasses import dataclass

import numpy as np

from htvw_dask.methods.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array
from htvw_dask.methods.statistics.metrics import average_precision, ranking_curve

#: With fewer positives or negatives than this, the figures are mostly luck.
MIN_EXAMPLES = 5
CURVE_POINTS = 40


@dataclass(frozen=True)
class Quality:
    on_test: bool
    n_positives: int
    n_negatives: int
    n_right: int  # of the photos that were given the concept
    n_wrong: int
    ap: float
    curve: list[tuple[float, float]]  # (recall, precision)

    @property
    def precision(self) -> float:
        return self.n_right / max(self.n_right + self.n_wrong, 1)

    @property
    def recall(self) -> float:
        return self.n_right / max(self.n_positives, 1)

    @property
    def chance(self) -> float:
        return self.n_positives / max(self.n_positives + self.n_negatives, 1)

    @property
    def skill(self) -> float | None:
        """0 for guessing and 1 for a perfect ranking, however common the concept is."""
        if min(self.n_positives, self.n_negatives) < MIN_EXAMPLES:
            return None
        return max(self.ap - self.chance, 0) / (1 - self.chance)


def assess(scores: Array, decisions: Array, labels: Array, *, on_test: bool) -> Quality:
    """Measure one concept's quality. One from words alone may have no positive to measure on."""
    known, positive, negative = labels != UNKNOWN, labels == POSITIVE, labels == NEGATIVE
    if not positive.any():
        return Quality(on_test, 0, int(negative.sum()), 0, 0, 0, [])
    _, n_taken, n_hits = ranking_curve(scores[known], positive[known])
    steps = np.unique(np.searchsorted(n_hits, np.linspace(1, n_hits[-1], CURVE_POINTS).round()))
    curve = list(zip((n_hits / n_hits[-1])[steps].tolist(), (n_hits / n_taken)[steps].tolist(), strict=True))
    counts = (int(mask.sum()) for mask in (positive, negative, decisions & positive, decisions & negative))
    n_positives, n_negatives, n_right, n_wrong = counts
    ap = average_precision(scores, labels)
    return Quality(on_test, n_positives, n_negatives, n_right, n_wrong, ap, [(0, curve[0][1]), *curve])
