"""Pool codes over a spatial pyramid, and normalise.

A cell of a region holds the sum, or the maximum (at least 0), over the region's descriptors of

    w                        order 0
    w z,  z = (x - a) · r    order 1, with the cell's anchor a and scale r
    w (z² - 1)               order 2

The borders of all levels cut a photo into tiles. A descriptor is pooled once, into its tile, and
regions are merged from tiles. Then, in this order: sign(v) |v|^power; L2 for each region; L2.
"""

from fractions import Fraction

import numpy as np
from numba import njit

from htvw_dask.arrays import Array, unit_rows


class Pyramid:
    def __init__(self, levels: tuple[tuple[int, int], ...]) -> None:
        # Where each row and each column of tiles starts.
        tops, lefts = (
            sorted({Fraction(i, level[axis]) for level in levels for i in range(level[axis])})
            for axis in (0, 1)
        )
        self._row_borders, self._column_borders = np.array(tops[1:], float), np.array(lefts[1:], float)
        self.n_tiles = len(tops) * len(lefts)
        self.n_regions = 0
        regions = []
        for n_rows, n_columns in levels:
            inside = [int(top * n_rows) * n_columns + int(left * n_columns) for top in tops for left in lefts]
            regions.append(self.n_regions + np.array(inside))
            self.n_regions += n_rows * n_columns
        self._regions = np.array(regions)  # (n_levels, n_tiles)

    def tiles(self, frames: Array) -> Array:
        """The tile of each frame, int64 (n,)."""
        if self.n_tiles == 1:
            return np.zeros(len(frames), np.int64)
        rows = self._row_borders.searchsorted(frames[:, 1], "right")
        columns = self._column_borders.searchsorted(frames[:, 0], "right")
        return rows * (len(self._column_borders) + 1) + columns

    def merge(self, pooled: Array, use_max: bool) -> Array:
        """(n_tiles, ...) to (n_regions, ...). Regions go level by level, then row by row."""
        merged = np.zeros((self.n_regions, *pooled.shape[1:]), np.float32)
        combine = np.maximum if use_max else np.add
        for level in self._regions:
            for tile, region in enumerate(level):
                combine(merged[region], pooled[tile], out=merged[region])
        return merged


@njit(nogil=True, cache=True)
def pool_weights(
    pooled: Array, tiles: Array, rows: Array, cells: Array, weights: Array, use_max: bool
) -> None:
    """Order 0, into `pooled` (n_tiles, n_cells)."""
    for entry in range(len(rows)):
        tile, cell = tiles[rows[entry]], cells[entry]
        held = pooled[tile, cell]
        pooled[tile, cell] = max(held, weights[entry]) if use_max else held + weights[entry]


@njit(nogil=True, cache=True, fastmath={"contract", "nnan", "nsz"})
def pool_moments(
    pooled: Array,
    tiles: Array,
    rows: Array,
    cells: Array,
    weights: Array,
    use_max: bool,
    points: Array,
    anchors: Array,
    scales: Array,
) -> None:
    """Order 1, or orders 1 and 2, into `pooled` (n_tiles, n_cells, 1 or 2, d)."""
    n_values, second = points.shape[1], pooled.shape[2] == 2
    one = np.float32(1)
    for entry in range(len(rows)):
        row, cell, weight = rows[entry], cells[entry], weights[entry]
        tile = tiles[row]
        if use_max:
            for i in range(n_values):
                z = (points[row, i] - anchors[cell, i]) * scales[cell, i]
                pooled[tile, cell, 0, i] = max(pooled[tile, cell, 0, i], weight * z)
                if second:
                    pooled[tile, cell, 1, i] = max(pooled[tile, cell, 1, i], weight * (z * z - one))
        elif second:
            for i in range(n_values):
                z = (points[row, i] - anchors[cell, i]) * scales[cell, i]
                pooled[tile, cell, 0, i] += weight * z
                pooled[tile, cell, 1, i] += weight * (z * z - one)
        else:
            for i in range(n_values):
                pooled[tile, cell, 0, i] += weight * (points[row, i] - anchors[cell, i]) * scales[cell, i]


def normalise(regions: Array, power: float) -> Array:
    """(n_regions, n_values) to one vector of length 1, or of zeros."""
    magnitudes = np.abs(regions)
    if power == 0.5:
        np.sqrt(magnitudes, out=magnitudes)
    else:
        magnitudes = unit_rows(magnitudes)
        np.power(magnitudes, np.float32(power), out=magnitudes, where=magnitudes > 0)
    np.copysign(magnitudes, regions, out=magnitudes)
    lengths = np.sqrt(np.vecdot(magnitudes, magnitudes))
    lengths *= np.float32(np.sqrt(np.count_nonzero(lengths)))
    magnitudes /= np.where(lengths > 0, lengths, 1)[:, None]
    return magnitudes.ravel()
