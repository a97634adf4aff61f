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

from htvw_dask.methods.arrays import Array, unit_rows
from htvw_dask.methods.encoding.search import Codes
from htvw_dask.methods.simd.lanes import LANES, greatest, kernel, load, spread, store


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
        """Find the tile of each frame, int64 (n,)."""
        if self.n_tiles == 1:
            return np.zeros(len(frames), np.int64)
        rows = self._row_borders.searchsorted(frames[:, 1], "right")
        columns = self._column_borders.searchsorted(frames[:, 0], "right")
        return rows * (len(self._column_borders) + 1) + columns

    def merge(self, pooled: Array, combine: np.ufunc) -> Array:
        """Merge (n_tiles, ...) into (n_regions, ...). Regions go level by level, then row by row."""
        if self.n_regions == 1:
            return pooled
        merged = np.zeros((self.n_regions, *pooled.shape[1:]), np.float32)
        for level in self._regions:
            for tile, region in enumerate(level):
                combine(merged[region], pooled[tile], out=merged[region])
        return merged


class Frame:
    """Each word's centre c and scales r, (n_words, d), padded to whole lanes."""

    def __init__(self, centres: Array, scales: Array) -> None:
        self.n_values = centres.shape[1]
        padding = (0, 0), (0, -self.n_values % LANES)
        self.centres, self.scales = np.pad(centres, padding), np.pad(scales, padding)


class Pool:
    """One photo's running statistics. Max pooling keeps two sides: the maxima of v and of -v."""

    def __init__(self, pyramid: Pyramid, frame: Frame, n_cells: int, n_moments: int, use_max: bool) -> None:
        """`n_cells` is for each word."""
        self._pyramid, self._frame, self._n_cells = pyramid, frame, n_cells
        n_words, width = frame.centres.shape
        shape = (1 + use_max, pyramid.n_tiles, n_words)
        self._masses = np.zeros((*shape, 1 if n_cells == 1 else n_cells + -n_cells % LANES), np.float32)
        self._moments = np.zeros((*shape, n_cells, n_moments, width), np.float32)

    def add(self, tiles: Array, codes: Codes, shares: Array, points: Array) -> None:
        """Pool a block of codes. `shares` is (n_entries, 1), or (n_entries, n_cells) padded to lanes."""
        _add_masses(self._masses, tiles, codes.rows, codes.words, shares)
        if self._moments.size:
            points, frame = np.ascontiguousarray(points), self._frame
            _add_moments(self._moments, tiles, *codes[:2], shares, points, frame.centres, frame.scales)

    def masses(self) -> Array:
        """The pooled masses, (n_regions, n_words, n_cells)."""
        return np.ascontiguousarray(self._merge(self._masses)[..., : self._n_cells])

    def moments(self) -> Array:
        """The pooled moments, (n_regions, n_words, n_cells, n_moments, d)."""
        return self._merge(self._moments)[..., : self._frame.n_values]

    def _merge(self, sides: Array) -> Array:
        if len(sides) == 1:
            return self._pyramid.merge(sides[0], np.add)
        return self._pyramid.merge(sides[0], np.maximum) - self._pyramid.merge(sides[1], np.maximum)


@kernel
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


@kernel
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
    """Add the moments. `pooled` and `scales` are padded to lanes: what lies past a point is scaled by 0."""
    n_sides, _, n_words, n_cells, n_moments, width = pooled.shape
    n_values, other_side, zero = points.shape[1], pooled.size // 2, spread(0)
    last = np.zeros(width, np.float32)  # the points are not padded, so nothing may be read past the last
    for entry in range(len(rows)):
        row, word = np.int64(rows[entry]), np.int64(words[entry])
        near_end = row * n_values + width > points.size
        if near_end:
            last[:n_values] = points[row]
        for cell in range(n_cells):
            if shares[entry, cell] == 0:
                continue
            share = spread(shares[entry, cell])
            first = ((tiles[np.uint64(row)] * n_words + word) * n_cells + cell) * n_moments * width
            for i in range(0, width, LANES):
                point = load(last, i) if near_end else load(points, row * n_values + i)
                z = (point - load(centres, word * width + i)) * load(scales, word * width + i)
                one, two, at = share * z, share * (z * z - spread(1)), first + i
                if n_sides == 1:
                    store(pooled, at, load(pooled, at) + one)
                    if n_moments == 2:
                        store(pooled, at + width, load(pooled, at + width) + two)
                    continue
                for _ in range(n_moments):
                    store(pooled, at, greatest(load(pooled, at), one))
                    store(pooled, at + other_side, greatest(load(pooled, at + other_side), zero - one))
                    one, at = two, at + width


def normalise(regions: Array, power: float) -> Array:
    """Normalise (n_regions, n_values) into one vector of length 1, or of zeros."""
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
