"""Pool codes over a spatial pyramid, and normalise.

With w a descriptor's share in a cell, and z = (x - c) · r its scaled offset from the cell's word,
a region pools up to three terms for each cell:

    w  (the mass),     w z  (the first moment),     w (z² - 1)  (the second)

by their sum, or by max(0, terms) + min(0, terms), which is the maximum where none is negative.

The borders of all levels cut a photo into tiles. A descriptor is pooled once, into its tile, and
regions are merged from tiles. Then, in this order: sign(v) |v|^power; L2 for each region; L2.
"""

from fractions import Fraction

import numpy as np
from numba import njit

from htvw_dask.arrays import Array, unit_rows
from htvw_dask.encoding.search import Codes
from htvw_dask.lanes import LANES, greatest, load, spread, store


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

    def merge(self, pooled: Array, combine: np.ufunc) -> Array:
        """(n_tiles, ...) to (n_regions, ...). Regions go level by level, then row by row."""
        if self.n_regions == 1:
            return pooled
        merged = np.zeros((self.n_regions, *pooled.shape[1:]), np.float32)
        for level in self._regions:
            for tile, region in enumerate(level):
                combine(merged[region], pooled[tile], out=merged[region])
        return merged


class Pool:
    """One photo's running statistics. Max pooling keeps two sides: the maxima of v and of -v."""

    def __init__(
        self, pyramid: Pyramid, n_words: int, n_cells: int, n_moments: int, n_values: int, use_max: bool
    ) -> None:
        """`n_cells` is for each word."""
        self._pyramid, self._n_cells = pyramid, n_cells
        shape = (1 + use_max, pyramid.n_tiles, n_words)
        self._masses = np.zeros((*shape, 1 if n_cells == 1 else n_cells + -n_cells % LANES), np.float32)
        self._moments = np.zeros((*shape, n_cells, n_moments, n_values), np.float32)

    def add(
        self, tiles: Array, codes: Codes, shares: Array, points: Array, centres: Array, scales: Array
    ) -> None:
        """`shares` is (n_entries, 1), or (n_entries, n_cells) padded to whole lanes."""
        _add_masses(self._masses, tiles, codes.rows, codes.words, shares)
        if self._moments.size:
            _add_moments(self._moments, tiles, codes.rows, codes.words, shares, points, centres, scales)

    def masses(self) -> Array:
        """(n_regions, n_words, n_cells)"""
        return np.ascontiguousarray(self._merge(self._masses)[..., : self._n_cells])

    def moments(self) -> Array:
        """(n_regions, n_words, n_cells, n_moments, d)"""
        return self._merge(self._moments)

    def _merge(self, sides: Array) -> Array:
        if len(sides) == 1:
            return self._pyramid.merge(sides[0], np.add)
        return self._pyramid.merge(sides[0], np.maximum) - self._pyramid.merge(sides[1], np.maximum)


@njit(nogil=True, cache=True)
def _add_masses(pooled: Array, tiles: Array, rows: Array, words: Array, shares: Array) -> None:
    n_sides, n_tiles, n_words, width = pooled.shape
    if width == 1:
        for entry in range(len(rows)):
            tile, word, share = tiles[rows[entry]], words[entry], shares[entry, 0]
            if n_sides == 1:
                pooled[0, tile, word, 0] += share
            else:
                pooled[0, tile, word, 0] = max(pooled[0, tile, word, 0], share)
                pooled[1, tile, word, 0] = max(pooled[1, tile, word, 0], -share)
        return
    for entry in range(len(rows)):
        for start in range(0, width, LANES):
            terms = load(shares, entry * width + start)
            at = (tiles[rows[entry]] * n_words + words[entry]) * width + start
            if n_sides == 1:
                store(pooled, at, load(pooled, at) + terms)
            else:
                store(pooled, at, greatest(load(pooled, at), terms))
                at += n_tiles * n_words * width
                store(pooled, at, greatest(load(pooled, at), spread(0) - terms))


@njit(nogil=True, cache=True, fastmath={"contract", "nnan", "nsz"})
def _add_moments(
    pooled: Array,
    tiles: Array,
    rows: Array,
    words: Array,
    shares: Array,
    points: Array,
    centres: Array,
    scales: Array,
) -> None:
    n_sides, n_tiles, n_words, n_cells, n_moments, n_values = pooled.shape
    length, flat = n_moments * n_values, pooled.reshape(pooled.size)
    terms = np.empty(length, np.float32)
    in_lanes = n_values - n_values % LANES
    for entry in range(len(rows)):
        row, word = rows[entry], words[entry]
        for i in range(0, in_lanes, LANES):
            at = word * n_values + i
            z = (load(points, row * n_values + i) - load(centres, at)) * load(scales, at)
            store(terms, i, z)
            if n_moments == 2:
                store(terms, n_values + i, z * z - spread(1))
        for i in range(in_lanes, n_values):
            terms[i] = (points[row, i] - centres[word, i]) * scales[word, i]
            if n_moments == 2:
                terms[n_values + i] = terms[i] * terms[i] - np.float32(1)
        for cell in range(n_cells):
            share = shares[entry, cell]
            if share == 0:
                continue
            for side in range(n_sides):
                first = (((side * n_tiles + tiles[row]) * n_words + word) * n_cells + cell) * length
                for start in range(0, length, n_values):
                    for i in range(start, start + in_lanes, LANES):
                        held, new = load(flat, first + i), load(terms, i) * spread(share)
                        store(flat, first + i, held + new if n_sides == 1 else greatest(held, new))
                    for i in range(start + in_lanes, start + n_values):
                        held_one, new_one = flat[first + i], terms[i] * share
                        flat[first + i] = held_one + new_one if n_sides == 1 else max(held_one, new_one)
                share = -share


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
