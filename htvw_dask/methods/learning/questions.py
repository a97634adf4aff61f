"""Choose the photos to ask a person about, and tell when more answers would gain little."""

from typing import NamedTuple

import numpy as np

from htvw_dask.methods.arrays import UNKNOWN, Array
from htvw_dask.methods.learning.precision import ASKED, DRAWN, PrecisionPosterior

#: One question in so many is drawn at random from the finds.
DRAWN_EVERY = 5
#: A photo of this score teaches most.
MOST_TEACHING = 0.5
MIN_ANSWERS, SETTLED_WIDTH = 10, 0.2


class Questions(NamedTuple):
    rows: Array
    origins: Array  # ASKED or DRAWN


def choose_questions(
    finds: PrecisionPosterior, values: Array, labels: Array, count: int, cut: float | None = None
) -> Questions:
    """Choose up to `count` rows whose label is unknown. The same answers give the same questions."""
    candidates = np.flatnonzero(labels == UNKNOWN)
    scores, count = finds.scores(values[candidates]), min(count, len(candidates))
    found = candidates[scores >= (finds.best_cut() if cut is None else cut)]
    n_drawn = (finds.checked + count) // DRAWN_EVERY - finds.checked // DRAWN_EVERY
    drawn = np.random.default_rng(finds.checked).choice(found, min(n_drawn, len(found)), replace=False)
    distances = np.where(np.isin(candidates, drawn), np.inf, abs(scores - MOST_TEACHING))
    near = np.flatnonzero(distances <= np.partition(distances, count - 1)[count - 1]) if count else drawn
    asked = candidates[near[np.argsort(distances[near], kind="stable")[: count - len(drawn)]]]
    return Questions(np.append(asked, drawn), np.repeat([ASKED, DRAWN], [len(asked), len(drawn)]))


def is_settled(finds: PrecisionPosterior, cut: float | None = None) -> bool:
    """Tell whether more answers would gain little."""
    estimate = finds.at(finds.best_cut() if cut is None else cut)
    return finds.checked >= MIN_ANSWERS and estimate.high - estimate.low <= SETTLED_WIDTH
