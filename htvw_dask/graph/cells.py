"""Approximate neighbour search: divide the points into k-means cells, and probe each query's nearest cells.

A query takes cells in the order of their centres' similarity until it has used up its budget of comparisons,
which counts the centres too. Centres lie on the projection's grid, so every similarity is exact and a
query's neighbours depend on no other query, block size or BLAS.
"""

from dataclasses import dataclass
from math import isqrt

import numpy as np
from scipy import sparse

from htvw_dask.arrays import Array, unit_rows
from htvw_dask.graph.neighbours import Search, nearest
from htvw_dask.graph.projection import GRID
from htvw_dask.half import from_half

#: n points get CELLS √n cells, and a query COMPARISONS √n comparisons or a tenth of n, whichever is less.
CELLS, COMPARISONS = 3, 30
#: Whatever n is, a query may make so many comparisons for each neighbour that it wants.
COMPARISONS_A_NEIGHBOUR = 30
N_STEPS, SAMPLE_A_CELL = 8, 64
#: A cell with more than so many times the mean number of points, such as a crowd of equal ones, is cut up.
MAX_CROWDING = 4


def budget(n_points: int, k: int) -> int:
    """The most comparisons that one query makes."""
    return max(min(COMPARISONS * isqrt(n_points), n_points // 10), COMPARISONS_A_NEIGHBOUR * k)


def _assign(points: Array, centres: Array) -> Array:
    blocks = (from_half(points[start : start + 2048]) for start in range(0, len(points), 2048))
    return np.concatenate([(block @ centres.T).argmax(axis=1) for block in blocks])


@dataclass(frozen=True)
class Cells:
    centres: Array  # (n_cells, n_dims)
    starts: Array  # (n_cells + 1,) where each cell's points begin
    numbers: Array  # (n_points,) the points' numbers, cell by cell
    points: Array  # (n_points, n_dims) in that order, float16 or float32

    @classmethod
    def fit(cls, points: Array, seed: int) -> "Cells":
        """Spherical k-means on a sample of the (n_points, n_dims) points."""
        n_cells = min(CELLS * isqrt(len(points)), len(points))
        chosen = np.random.default_rng(seed).permutation(len(points))[: SAMPLE_A_CELL * n_cells]
        sample = from_half(points[chosen])
        centres = sample[:n_cells]
        for _ in range(N_STEPS):
            _, cells = np.unique(_assign(sample, centres), return_inverse=True)
            members = sparse.csc_array((np.ones(len(cells), np.float32), cells, np.arange(len(cells) + 1)))
            centres = np.round(unit_rows(members @ sample) * GRID) / GRID
        cells = _assign(points, centres)
        numbers = np.argsort(cells, kind="stable")
        bounds = np.searchsorted(cells[numbers], np.arange(len(centres) + 1))
        largest = MAX_CROWDING * len(points) // n_cells
        starts = np.concatenate([np.arange(bounds[c], bounds[c + 1], largest) for c in range(len(centres))])
        return cls(centres[cells[numbers[starts]]], np.append(starts, len(points)), numbers, points[numbers])

    def probes(self, queries: Array, k: int) -> Array:
        """Each query's cells, the nearest first, padded with −1."""
        sizes = np.diff(self.starts)
        allowed = max(budget(len(self.numbers), k) - len(sizes), k + sizes.max())
        most = min(int(1.5 * allowed / sizes.mean()) + 1, len(sizes))
        cells, _ = nearest(queries, self.centres, most)
        return np.where(sizes[cells].cumsum(axis=1) <= allowed, cells, -1)

    def offer(self, search: Search) -> int:
        """Show each query of the search its cells. Returns the number of comparisons."""
        probes = self.probes(search.queries, search.k)
        order = np.argsort(probes, axis=None, kind="stable")
        bounds = np.searchsorted(probes.ravel()[order], np.arange(len(self.starts)))
        order //= probes.shape[1]
        for cell in np.flatnonzero(np.diff(bounds)):
            own = slice(self.starts[cell], self.starts[cell + 1])
            search.scan(
                from_half(self.points[own]), self.numbers[own], order[bounds[cell] : bounds[cell + 1]]
            )
        return int(np.diff(bounds) @ np.diff(self.starts)) + len(probes) * len(self.centres)
