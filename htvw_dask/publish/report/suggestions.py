"""Choose which photos to show of one concept."""

from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from htvw_dask.methods.arrays import NEGATIVE, POSITIVE, Array
from htvw_dask.publish.report.quality import MIN_EXAMPLES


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


def doubtful(
    scores: Array, decisions: Array, labels: Array, may_doubt: Array, photos: Array, count: int
) -> list[int]:
    """Pick labelled rows whose out-of-fold score is like those of the other side, from both sides in turn.

    A low score alone is no sign, since a rare or hard concept gives low scores to its true positives too.
    """
    positive, negative = labels == POSITIVE, labels == NEGATIVE
    if min(positive.sum(), negative.sum()) < MIN_EXAMPLES:
        return []
    low, high = scores[negative].mean(), scores[positive].mean()
    margin = (high - low) / 4
    unlike = may_doubt & positive & ~decisions & (scores < min(low + margin, 0.25))
    alike = may_doubt & negative & decisions & (scores > max(high - margin, 0.75))
    sides = (
        _lowest(keys, np.flatnonzero(side), photos, count)
        for keys, side in ((scores, unlike), (-scores, alike))
    )
    return [row for pair in zip_longest(*sides) for row in pair if row is not None][:count]
