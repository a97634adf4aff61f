"""Approximate neighbour search: divide the points into k-means cells, and probe each query's nearest cells.

A query takes cells in the order of their centres' similarity until it has used up its budget of comparisons,
which counts the centres too. Centres lie on the projection's grid, so every similarity is exact and a
query's neighbours depend on no other query, block size or BLAS.

How far a budget goes depends on the data, so it is measured: it rises until a sample of the points finds
enough of its exact neighbours.
"""

from dataclasses import dataclass, replace
from math import isqrt

import numpy as np
from scipy import sparse

from htvw_dask.methods.arrays import Array, unit_rows
from htvw_dask.methods.graph.neighbours import Search, nearest, unpack
from htvw_dask.methods.graph.projection import GRID
from htvw_dask.methods.simd.half import from_half

#: n points get CELLS √n cells.
CELLS = 3
N_STEPS, SAMPLE_A_CELL = 6, 64
#: A cell with more than so many times the mean number of points, such as a crowd of equal ones, is cut up.
MAX_CROWDING = 4
#: The budget rises to the higher recall within a tenth of the points, and to the lower at any cost.
GOOD_RECALL, LEAST_RECALL, USUAL_SHARE = 0.97, 0.91, 0.1
N_TRIALS = 1000
_ROWS_AT_ONCE = 2048


def _assign(points: Array, centres: Array) -> Array:
    blocks = np.split(points, range(_ROWS_AT_ONCE, len(points), _ROWS_AT_ONCE))
    return np.concatenate([(from_half(block) @ centres.T).argmax(axis=1) for block in blocks])


def recall(found: Array, exact: Array) -> float:
    """Return the share of found keys (n, k) that are at least as similar as the exact k-th neighbour."""
    return float((unpack(found)[1] >= unpack(exact)[1][:, -1:]).mean())


@dataclass(frozen=True)
class Cells:
    centres: Array  # (n_cells, n_dims)
    starts: Array  # (n_cells + 1,) where each cell's points begin
    numbers: Array  # (n_points,) the points' numbers, cell by cell
    points: Array  # (n_points, n_dims) in that order, float16 or float32
    budget: int = 0  # the most comparisons that one query makes, unless it needs more to fill its list

    def arrays(self) -> dict[str, Array]:
        return vars(self) | {"budget": np.array([self.budget])}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> "Cells":
        budget = int(arrays["budget"][0])
        return cls(arrays["centres"], arrays["starts"], arrays["numbers"], arrays["points"], budget)

    @classmethod
    def fit(cls, points: Array, seed: int) -> "Cells":
        """Run spherical k-means on a sample of the (n_points, n_dims) points."""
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

    def budgeted(self, k: int, seed: int) -> tuple["Cells", float]:
        """Measure the budget that k neighbours need. Returns cells with it, and its recall on a sample."""
        n_points = len(self.numbers)
        trials = np.random.default_rng(seed).permutation(n_points)[:N_TRIALS]
        queries, numbers = from_half(self.points[trials]), self.numbers[trials]
        exact = Search(queries, numbers, k)
        self.offer_all(exact)
        for share in USUAL_SHARE * 2 ** (np.arange(-12, 15) / 3):
            cells, search = replace(self, budget=int(share * n_points)), Search(queries, numbers, k)
            cells.offer(search)
            found = recall(search.keys(), exact.keys())
            if found >= (GOOD_RECALL if share < USUAL_SHARE else LEAST_RECALL):
                break
        return cells, found

    def offer_all(self, search: Search) -> None:
        for start in range(0, len(self.numbers), _ROWS_AT_ONCE):
            block = slice(start, start + _ROWS_AT_ONCE)
            search.scan(from_half(self.points[block]), self.numbers[block])

    def probes(self, queries: Array, k: int) -> Array:
        """Choose each query's cells, the nearest first, padded with −1."""
        sizes = np.diff(self.starts)
        allowed = max(self.budget - len(sizes), k + sizes.max())
        most = min(max(int(1.5 * allowed / sizes.mean()), k) + 1, len(sizes))
        cells, _ = nearest(queries, self.centres, most)
        return np.where(sizes[cells].cumsum(axis=1) <= allowed, cells, -1)

    def offer(self, search: Search) -> int:
        """Compare each query with the points of its nearest cells. Returns the number of comparisons."""
        probes = self.probes(search.queries, search.k)
        order = np.argsort(probes, axis=None, kind="stable")
        bounds = np.searchsorted(probes.ravel()[order], np.arange(len(self.starts)))
        order //= probes.shape[1]
        for cell in np.flatnonzero(np.diff(bounds)):
            members = slice(self.starts[cell], self.starts[cell + 1])
            probing = order[bounds[cell] : bounds[cell + 1]]
            search.scan(from_half(self.points[members]), self.numbers[members], probing)
        return int(np.diff(bounds) @ np.diff(self.starts)) + len(probes) * len(self.centres)
