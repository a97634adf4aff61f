"""Time Algorithm 1 beside testing every combination of words for a constellation."""

import math
import time
from collections.abc import Iterator

import numpy as np
from numba import njit

from htvw_dask.methods.arrays import Array, unit_rows
from htvw_dask.methods.encoding.related import related_words
from htvw_dask.methods.encoding.spec import TopologySpec

#: More combinations than this are counted and not timed.
MAX_COMBINATIONS = 2e10


@njit(cache=True)
def count_apart(apart: Array, size: int) -> int:
    """How many sets of 2 or 3 edges are all apart from each other, by looking at every set."""
    count = 0
    for a in range(len(apart)):
        for b in range(a):
            if size == 2:
                count += apart[a, b]
            else:
                for c in range(b):
                    count += apart[a, b] & apart[a, c] & apart[b, c]
    return count


def enumerate_constellations(centres: Array, order: int, angle: float) -> int:
    count = 0
    for word, centre in enumerate(centres):
        directions = unit_rows(np.delete(centres, word, axis=0) - centre)
        apart = directions @ directions.T < np.cos(np.radians(angle))
        count += count_apart(apart.view(np.uint8), order - 1)
    return count


def timings(points: Array, sizes: list[int]) -> Iterator[str]:
    """A table's lines. The words are a sample of real descriptors, as only their number matters here."""
    spec = TopologySpec()
    related_words(points[:16], spec, 0), enumerate_constellations(points[:16], 3, spec.angle)  # compiles
    yield "| words | Algorithm 1, any order | enumeration, order 3 | order 4 | order 5 |"
    yield "|---" * 5 + "|"
    for size in sizes:
        start = time.thread_time()
        related_words(points[:size], spec, 0)
        ours = time.thread_time() - start
        cells = [str(size), f"{ours:.3f} s"]
        for order in (3, 4, 5):
            cells.append(f"{(n_combinations := size * math.comb(size - 1, order - 1)):.0e} sets")
            if order < 5 and n_combinations <= MAX_COMBINATIONS:
                start = time.thread_time()
                enumerate_constellations(points[:size], order, spec.angle)
                seconds = time.thread_time() - start
                cells[-1] += f", {seconds:.2f} s ({seconds / ours:.0f}×)"
        yield f"| {' | '.join(cells)} |"
