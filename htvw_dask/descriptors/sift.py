"""SIFT: 4×4 cells of 8 orientations, stored as [row, column, orientation].

With cells b pixels apart, and the gradient of the plane smoothed by σ = b/6 having length m and
angle a (in eighths of a turn, from +x towards +y, which is down):

    cell(p, t) = Σ_q Λ((q_x − p_x)/b) · Λ((q_y − p_y)/b) · m(q) · Λ(a(q) − t) / b²,  Λ(u) = max(0, 1 − |u|)
    d(i, j, t) = w_i · w_j · cell(p_ij, t)

where a − t wraps around, and w is the mean over a cell's reach of a Gaussian window of 1.5 b.
Then, in order: zeros if the weighted mean of m is under MIN_GRADIENT; clip at 0.2 ‖d‖₂; divide by
the L2 norm, or for RootSIFT by the L1 norm and take square roots; min(255, round(gain · d)).

A triangle of half-width b is a sum of narrower triangles on any lattice whose pitch divides b. So
each pixel is added to only its four nearest nodes, and the rest is filtering on the lattice.
"""

from functools import cache

import numpy as np

from htvw_dask.arrays import Array
from htvw_dask.descriptors.filters import convolve, polar_gradient, smooth
from htvw_dask.descriptors.grid import Grid
from htvw_dask.descriptors.lanes import (
    F,
    absolute,
    greatest,
    kernel,
    least,
    load,
    spread,
    square_root,
    store,
    total,
)

N_DIMS = 128
#: In grey levels (of 255) a pixel.
MIN_GRADIENT = 0.25
#: A tile is one patch, resampled with its cells at pixels 4, 8, 12 and 16. Its last 3 columns are unused.
TILE_HEIGHT, TILE_WIDTH = 21, 24


@kernel
def pool(plane: Array, pitch: int, margin: int) -> Array:
    """Cells of half-width ``pitch``: (n_down, n_across, 8), with pixel (0, 0) at node (margin, margin)."""
    height, width = plane.shape
    n_down, n_across = (height - 1) // pitch + 2 * margin + 1, (width - 1) // pitch + 2 * margin + 1
    cells = np.zeros((n_down, n_across, 8), F)
    pad = margin * pitch
    lengths, angles = np.empty(n_across * pitch, F), np.empty(n_across * pitch, F)
    inner_lengths, inner_angles = lengths[pad:], angles[pad:]
    shares = (np.arange(pitch) / pitch).astype(F)
    orientations = load(np.arange(8).astype(F), 0)
    zero, three, four = spread(0), spread(3), spread(4)
    for y in range((n_down - 1) * pitch):
        if y == 0 or pad < y < pad + height:
            polar_gradient(plane, max(y - pad, 0), inner_lengths, inner_angles)
            for x in range(pad):
                lengths[x], angles[x] = lengths[pad], angles[pad]
            for x in range(pad + width, len(lengths)):
                lengths[x], angles[x] = lengths[x - 1], angles[x - 1]
        lower = spread(shares[y % pitch] / F(pitch * pitch))
        upper = spread(F(1) / F(pitch * pitch)) - lower
        at, carried = y // pitch * n_across * 8, zero
        for node in range(n_across):
            whole = onward = zero
            for i in range(pitch):
                j = np.uint64(node * pitch + i)
                near = absolute(absolute(spread(angles[j]) - orientations) - four) - three
                votes = greatest(near, zero) * spread(lengths[j])
                whole = whole + votes
                onward = onward + votes * spread(shares[i])
            value, carried = carried + (whole - onward), onward
            store(cells, at, load(cells, at) + value * upper)
            store(cells, at + n_across * 8, load(cells, at + n_across * 8) + value * lower)
            at += 8
    return cells


@kernel
def normalise(
    cells: Array, firsts: Array, hop: int, weights: Array, root: bool, gain: float, out: Array, column: int
) -> int:
    """Write out[:, column:column + 128] for the patches that start at nodes ``firsts`` (n,).

    A patch's cells lie ``hop`` nodes apart, and weights (16,) sum to 1. Returns how many are not zeros.
    """
    down, across = hop * cells.shape[1] * 8, hop * 8
    n_described = 0
    # Each pass runs over a short batch, so that one patch's sums need not wait for another's roots.
    limits, factors = np.empty(32, F), np.empty(32, F)
    for start in range(0, len(firsts), 32):
        n = min(32, len(firsts) - start)
        for p in range(n):
            at = firsts[start + p] * 8
            sums = squares = spread(0)
            for k in range(16):
                d = load(cells, at + (k >> 2) * down + (k & 3) * across) * spread(weights[k])
                sums, squares = sums + d, squares + d * d
            limits[p] = F(0.2) * np.sqrt(total(squares))
            factors[p] = total(sums)
        for p in range(n):
            at, limit = firsts[start + p] * 8, spread(limits[p])
            sums = spread(0)
            for k in range(16):
                d = least(load(cells, at + (k >> 2) * down + (k & 3) * across) * spread(weights[k]), limit)
                sums = sums + (d if root else d * d)
            described = factors[p] >= MIN_GRADIENT
            factors[p] = F(gain) / np.sqrt(total(sums)) if described else F(0)
            n_described += described
        for p in range(n):
            at, limit, factor = firsts[start + p] * 8, spread(limits[p]), spread(factors[p])
            to = (start + p) * out.shape[1] + column
            for k in range(16):
                d = least(load(cells, at + (k >> 2) * down + (k & 3) * across) * spread(weights[k]), limit)
                d = square_root(absolute(d)) if root else d
                store(out, to + 8 * k, least(d * factor + spread(0.5), spread(255)))
    return n_described


@cache
def window(size: int) -> Array:
    """The weights (16,) of the cells, scaled to sum to 1."""
    offsets = np.arange(1 - size, size) + size * (np.arange(4)[:, None] - 1.5)
    means = np.exp(-0.5 * (offsets / (1.5 * size)) ** 2).mean(axis=1)
    return (np.outer(means, means).ravel() / means.sum() ** 2).astype(F)


def dense_sift(plane: Array, grid: Grid, root: bool, gain: float, out: Array, column: int) -> int:
    """Describe plane (height, width) into out (n_patches, n_dims) as ``normalise`` does."""
    hop = grid.size // grid.pitch
    cells = pool(smooth(plane, grid.size / 6), grid.pitch, hop)
    if hop > 1:
        cells = convolve(cells, ((hop - np.abs(np.arange(1 - hop, hop))) / hop**2).astype(F))
    firsts = grid.first_nodes(cells.shape[1]) + hop * (cells.shape[1] + 1)
    return normalise(cells, firsts, hop, window(grid.size), root, gain, out, column)


def tile_sift(tiles: Array, root: bool, gain: float, out: Array, column: int) -> int:
    """Describe smoothed tiles (TILE_HEIGHT, n · TILE_WIDTH) into out (n, n_dims) as ``normalise`` does."""
    cells = pool(tiles, 4, 0)
    firsts = np.arange(len(out)) * (TILE_WIDTH // 4) + cells.shape[1] + 1
    return normalise(cells, firsts, 1, window(4), root, gain, out, column)
