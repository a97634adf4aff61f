"""Refine rough k-means centres by Lloyd's steps."""

import numpy as np
from scipy import sparse

from htvw_dask.methods.arrays import Array
from htvw_dask.methods.encoding.search import euclidean, nearest, squared_distances

LLOYD_STEPS = 12
#: Each step but the last goes past the cell's mean, as the border will follow.
OVERSHOOT = 1.8


def assign(points: Array, centres: Array, k: int = 1) -> tuple[Array, Array]:
    """Find the k nearest centres of each point, int32 (n, k), and the squared distances to them."""
    scorer = euclidean(centres)
    words, best = np.empty((len(points), k), np.int32), np.empty((len(points), k), np.float32)
    for block in scorer.blocks(len(points)):
        words[block], best[block] = nearest(*scorer(points[block]), k)
    return words, squared_distances(points, best)


def cell_means(values: Array, cells: Array, n_cells: int) -> tuple[Array, Array]:
    """Average the rows of `values` (n, d) in each cell, with zeros in an empty one, and count them."""
    n_points = len(values)
    members = sparse.csc_array(
        (np.ones(n_points, np.float32), cells, np.arange(n_points + 1)), shape=(n_cells, n_points)
    )
    counts = np.bincount(cells, minlength=n_cells)
    return (members @ values / np.maximum(counts, 1)[:, None]).astype(np.float32), counts


def refine(points: Array, centres: Array, n_steps: int = LLOYD_STEPS) -> Array:
    """Run Lloyd's steps. A centre without points moves to one of the points furthest from their centres."""
    for step in range(n_steps):
        words, distances = assign(points, centres)
        means, counts = cell_means(points, words[:, 0], len(centres))
        if step < n_steps - 1:
            means = centres + np.float32(OVERSHOOT) * (means - centres)
        centres = np.where(counts[:, None] > 0, means, centres)
        empty = np.flatnonzero(counts == 0)[: len(points)]
        if len(empty):
            centres[empty] = points[np.argsort(-distances[:, 0], kind="stable")[: len(empty)]]
    return centres
