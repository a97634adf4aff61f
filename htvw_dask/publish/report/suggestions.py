"""Choose which photos to show of one concept."""

from typing import NamedTuple

import numpy as np

from htvw_dask.methods.arrays import Array


class Suggestions(NamedTuple):
    """The rows of each gallery."""

    sample: list[int]
    closest: list[int]
    doubtful: list[int]


def _lowest(keys: Array, rows: Array, photos: Array, count: int) -> list[int]:
    """The `count` rows with the lowest keys, one for each photo. Ties go by photo, not by row order."""
    pool = 8 * count + 1
    while True:
        near = rows[keys[rows] <= np.partition(keys[rows], pool)[pool]] if pool < len(rows) else rows
        near = near[np.lexsort((photos[near], keys[near]))]
        firsts = np.sort(np.unique(photos[near], return_index=True)[1])
        if len(firsts) >= count or len(near) == len(rows):
            return list(near[firsts[:count]].tolist())
        pool *= 8


def finds_and_misses(
    scores: Array, predicted: Array, is_open: Array, photos: Array, count: int
) -> tuple[list[int], list[int]]:
    """Pick a fair sample of the finds, best first, and half as many open rows that only just missed.

    `photos` numbers each row's picture by its hash, which is a random order.
    """
    sample = _lowest(photos, np.flatnonzero(predicted), photos, count)
    missed = np.flatnonzero(is_open & ~predicted)
    return sorted(sample, key=lambda row: -scores[row]), _lowest(-scores, missed, photos, count // 2)
