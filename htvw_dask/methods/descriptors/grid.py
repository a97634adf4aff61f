"""The dense grid: patches of 4×4 cells, whose centres lie ``size`` pixels apart.

The first cell's centre is the first pixel, patches lie ``step`` pixels apart in rows from the top,
and the last cell's centre stays inside the photo. So every cell's centre is a node of a lattice
whose pitch is gcd(size, step), and a cell is computed once for all the patches that hold it.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from htvw_dask.methods.arrays import Array
from htvw_dask.methods.descriptors.local import relative_frames


class Grid(NamedTuple):
    size: int
    step: int
    n_rows: int
    n_columns: int

    @property
    def n_patches(self) -> int:
        return self.n_rows * self.n_columns

    @property
    def pitch(self) -> int:
        return math.gcd(self.size, self.step)

    def patches(self) -> Array:
        """The upright patches, float32 (n_patches, 4): x, y, side and angle."""
        patches = np.zeros((self.n_rows, self.n_columns, 4), np.float32)
        patches[..., 0] = np.arange(self.n_columns) * self.step + 1.5 * self.size
        patches[..., 1] = np.arange(self.n_rows)[:, None] * self.step + 1.5 * self.size
        patches[..., 2] = 4 * self.size
        return patches.reshape(-1, 4)

    def first_nodes(self, n_nodes_across: int) -> Array:
        """The flat index of each patch's first cell in a lattice of that width: int64 (n_patches,)."""
        hop = self.step // self.pitch
        rows, columns = np.arange(self.n_rows) * (hop * n_nodes_across), np.arange(self.n_columns) * hop
        return np.add.outer(rows, columns).ravel()


def grids(sizes: tuple[int, ...], step: int, height: int, width: int) -> list[Grid]:
    """Lay out a grid for each cell size that fits."""
    return [
        Grid(size, step, (height - 1 - 3 * size) // step + 1, (width - 1 - 3 * size) // step + 1)
        for size in sizes
        if 3 * size < min(height, width)
    ]


@lru_cache(maxsize=8)
def dense_patches(sizes: tuple[int, ...], step: int, height: int, width: int) -> tuple[Array, Array]:
    """List all grids' upright patches (n, 4) and their frames (n, 3), shared by photos of one shape."""
    patches = np.concatenate([grid.patches() for grid in grids(sizes, step, height, width)])
    return patches, relative_frames(patches, height, width)
