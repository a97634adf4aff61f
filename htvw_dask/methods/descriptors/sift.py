"""SIFT: 4×4 cells of 8 orientations, stored as [row, column, orientation].

With cells b pixels apart, and the gradient of the plane smoothed by σ = b/6 having length m and
angle a (in eighths of a turn, from +x towards +y, which is down):

    cell(p, t) = Σ_q Λ((q_x − p_x)/b) · Λ((q_y − p_y)/b) · m(q) · Λ(a(q) − t) / b²,  Λ(u) = max(0, 1 − |u|)
    d(i, j, t) = w_i · w_j · cell(p_ij, t)

where a is rounded to 1/64, a − t wraps around, and w is the mean over a cell's reach of a Gaussian
window of 1.5 b. Then, in order: zeros if the weighted mean of m is under MIN_GRADIENT; clip at
0.2 ‖d‖₂; divide by the L2 norm, or for RootSIFT by the L1 norm and take square roots;
min(255, round(gain · d)).

A triangle of half-width b is a sum of narrower triangles on any lattice whose pitch divides b. So
each pixel is added to only its four nearest nodes, and the rest is filtering on the lattice.
"""

from functools import cache

import numpy as np

from htvw_dask.methods.arrays import Array
from htvw_dask.methods.descriptors.channels import plane
from htvw_dask.methods.descriptors.describe import DecodedPhoto
from htvw_dask.methods.descriptors.filters import convolve, eighths, smooth
from htvw_dask.methods.descriptors.grid import Grid
from htvw_dask.methods.descriptors.local import SCALE
from htvw_dask.methods.descriptors.spec import DescriptorSpec
from htvw_dask.methods.simd.lanes import (
    F,
    absolute,
    halves,
    kernel,
    least,
    load,
    load_halves,
    spread,
    square_root,
    store,
    total,
)

#: In grey levels (of 255) a pixel.
MIN_GRADIENT = 0.25
#: A tile is one patch, resampled with its cells at pixels 4, 8, 12 and 16. Its last 3 columns are unused.
TILE_HEIGHT, TILE_WIDTH = 21, 24
#: In a mirrored patch the columns of cells swap sides, and orientation t becomes 4 − t (mod 8).
MIRRORED = np.arange(128).reshape(4, 4, 8)[:, ::-1, (4 - np.arange(8)) % 8].ravel()
#: Angles are rounded to this many steps between two orientations.
_STEPS = 64
_ANGLES = np.arange(8 * _STEPS + 1) / _STEPS
#: Λ(a − t) for each angle a and orientation t.
_SHARES = np.maximum(abs(abs(_ANGLES[:, None] - np.arange(8)) - 4) - 3, 0).astype(F)


@kernel
def _gradient(image: Array, y: int, lengths: Array, angles: Array) -> None:
    """Row y's gradient by central differences (one-sided at the edges), as lengths and rows of _SHARES."""
    height, width = image.shape
    row, above, below = image[y], image[max(y - 1, 0)], image[min(y + 1, height - 1)]
    for x in range(width - 2):
        lengths[x + 1] = F(0.5) * (row[x + 2] - row[x])
    lengths[0], lengths[width - 1] = row[1] - row[0], row[width - 1] - row[width - 2]
    half = F(0.5) if 0 < y < height - 1 else F(1)
    for x in range(width):
        dx, dy = lengths[x], half * (below[x] - above[x])
        lengths[x] = np.sqrt(dx * dx + dy * dy)
        angles[x] = np.int32(eighths(dx, dy) * F(_STEPS) + F(0.5))


@kernel
def pool(image: Array, pitch: int, margin: int) -> Array:
    """Pool gradients in cells (n_down, n_across, 8) of half-width pitch. Pixel 0 is at node `margin`."""
    height, width = image.shape
    n_down, n_across = (height - 1) // pitch + 2 * margin + 1, (width - 1) // pitch + 2 * margin + 1
    n_across += n_across % 2  # nodes are taken in pairs
    cells = np.empty((n_down, n_across, 8), F)
    pad = margin * pitch
    lengths, angles = np.empty(n_across * pitch, F), np.empty(n_across * pitch, np.int32)
    inner_lengths, inner_angles = lengths[pad:], angles[pad:]
    shares = (np.arange(pitch) / pitch).astype(F)
    # The votes of the pitch × pitch pixels below and right of each node of one row, weighted by
    # 1, x, y and xy, where x and y are a pixel's shares for the next node across and down.
    moments = np.zeros((n_across // 2, 4, 16), F)
    # What those pixels give to that node and the next across, in this row and the next.
    stay, move = np.zeros(n_across * 8, F), np.zeros(n_across * 8 + 8, F)
    stay_below, move_below = np.zeros(n_across * 8, F), np.zeros(n_across * 8, F)
    zero, area = spread(0), spread(1 / pitch**2)
    for row in range(n_down):
        for k in range(pitch):
            y = row * pitch + k
            if y == 0 or pad < y < pad + height:
                _gradient(image, max(y - pad, 0), inner_lengths, inner_angles)
                for x in range(pad):
                    lengths[x], angles[x] = lengths[pad], angles[pad]
                for x in range(pad + width, len(lengths)):
                    lengths[x], angles[x] = lengths[x - 1], angles[x - 1]
            lower = spread(shares[k])
            for pair in range(n_across // 2):
                whole = onward = zero
                for i in range(pitch):
                    a, b = np.uint64(2 * pair * pitch + i), np.uint64((2 * pair + 1) * pitch + i)
                    share = load_halves(_SHARES, 8 * angles[a], 8 * angles[b])
                    votes = share * halves(spread(lengths[a]), spread(lengths[b]))
                    whole, onward = whole + votes, onward + votes * spread(shares[i])
                at = 64 * pair
                store(moments, at, load(moments, at) + whole)
                store(moments, at + 16, load(moments, at + 16) + onward)
                store(moments, at + 32, load(moments, at + 32) + whole * lower)
                store(moments, at + 48, load(moments, at + 48) + onward * lower)
        for pair in range(n_across // 2):
            at, to = 64 * pair, 16 * pair
            one, across = load(moments, at), load(moments, at + 16)
            down, both = load(moments, at + 32), load(moments, at + 48)
            for k in range(4):
                store(moments, at + 16 * k, zero)
            store(stay, to, load(stay_below, to) + one - across - down + both)
            store(move, to + 8, load(move_below, to) + across - both)
            store(stay_below, to, down - both)
            store(move_below, to, both)
        for at in range(0, n_across * 8, 16):
            store(cells, row * n_across * 8 + at, (load(stay, at) + load(move, at)) * area)
    return cells


@kernel
def normalise(
    cells: Array, firsts: Array, hop: int, weights: Array, root: bool, gain: float, out: Array, column: int
) -> int:
    """Write out[:, column:column + 128] for the patches that start at nodes ``firsts`` (n,).

    A patch's cells lie ``hop`` nodes apart, and ``window`` gives the weights.
    Returns how many are not zeros.
    """
    down, across = hop * cells.shape[1] * 8, hop * 8
    n_described = 0
    # Each pass runs over a short batch, so that one patch's sums need not wait for another's roots.
    batch, limits, factors = np.empty(16 * 128, F), np.zeros(16, F), np.zeros(16, F)
    for start in range(0, len(firsts), 16):
        n = min(16, len(firsts) - start)
        for p in range(n):
            sums = squares = spread(0)
            for k in range(8):
                at = firsts[start + p] * 8 + (k >> 1) * down + (k & 1) * 2 * across
                d = absolute(load_halves(cells, at, at + across)) * load(weights, 16 * k)
                store(batch, 128 * p + 16 * k, d)
                sums, squares = sums + d, squares + d * d
            limits[p], factors[p] = total(squares), total(sums)
        store(limits, 0, spread(0.2) * square_root(load(limits, 0)))
        for p in range(n):
            sums = spread(0)
            for k in range(8):
                d = least(load(batch, 128 * p + 16 * k), spread(limits[p]))
                sums = sums + (d if root else d * d)
            described = factors[p] >= MIN_GRADIENT
            factors[p] = F(gain) / np.sqrt(total(sums)) if described else F(0)
            n_described += described
        for p in range(n):
            limit, factor, to = spread(limits[p]), spread(factors[p]), (start + p) * out.shape[1] + column
            for k in range(8):
                d = least(load(batch, 128 * p + 16 * k), limit)
                d = square_root(d) if root else d
                store(out, to + 16 * k, least(d * factor + spread(0.5), spread(255)))
    return n_described


@cache
def window(size: int) -> Array:
    """Return a weight for each value (128,), scaled so that the 16 cells' weights sum to 1."""
    offsets = np.arange(1 - size, size) + size * (np.arange(4)[:, None] - 1.5)
    means = np.exp(-0.5 * (offsets / (1.5 * size)) ** 2).mean(axis=1)
    return (np.outer(means, means).repeat(8) / means.sum() ** 2).astype(F)


def _gain(spec: DescriptorSpec, share: float) -> float:
    """Return the factor for each plane's unit vector, so that together they have `share` of SCALE²."""
    return float(SCALE * (share / len(spec.kind.planes)) ** 0.5)


def on_grid(photo: DecodedPhoto, spec: DescriptorSpec, grid: Grid, out: Array, share: float = 1) -> bool:
    hop, gain, n_described = grid.size // grid.pitch, _gain(spec, share), 0
    for i, name in enumerate(spec.kind.planes):
        cells = pool(smooth(photo.cached(plane, name), grid.size / 6), grid.pitch, hop)
        if hop > 1:
            cells = convolve(cells, ((hop - np.abs(np.arange(1 - hop, hop))) / hop**2).astype(F))
        firsts = grid.first_nodes(cells.shape[1]) + hop * (cells.shape[1] + 1)
        n_described += normalise(cells, firsts, hop, window(grid.size), spec.root, gain, out, 128 * i)
    return n_described > 0


def tile_sift(tiles: Array, root: bool, gain: float, out: Array, column: int) -> int:
    """Describe smoothed tiles (TILE_HEIGHT, n · TILE_WIDTH) into out (n, n_dims) as ``normalise`` does."""
    cells = pool(tiles, 4, 0)
    firsts = np.arange(len(out)) * (TILE_WIDTH // 4) + cells.shape[1] + 1
    return normalise(cells, firsts, 1, window(4), root, gain, out, column)


def at_keypoints(photo: DecodedPhoto, spec: DescriptorSpec, share: float = 1) -> tuple[Array, Array]:
    """Describe the Harris-Laplace keypoints, each from its upright tile."""
    from htvw_dask.methods.descriptors.harris import patches_and_tiles

    patches, tiles = photo.cached(patches_and_tiles)
    values = np.zeros((len(patches), spec.kind.n_dims), np.uint8)
    for i, name in enumerate(spec.kind.planes if len(patches) else ()):
        tile_sift(plane(tiles, name), spec.root, _gain(spec, share), values, 128 * i)
    return values, patches
