"""HueSIFT: SIFT of the grey plane, followed by a hue histogram.

With O1 = (R − G)/√2 and O2 = (R + G − 2B)/√6, a pixel has hue atan2(O1, O2) and saturation
√(O1² + O2²). It shares its saturation between the two nearest of 37 bins. A patch is the upright
square around its centre, rounded to blocks of 2×2 pixels. Then, in order: zeros if its mean
saturation is under one level; divide by the L2 norm, or for ``root`` by the L1 norm and take
square roots; min(255, round(256 v)).
"""

import numpy as np

from htvw_dask.methods.arrays import Array
from htvw_dask.methods.descriptors import sift
from htvw_dask.methods.descriptors.colour import span
from htvw_dask.methods.descriptors.describe import DecodedPhoto
from htvw_dask.methods.descriptors.filters import eighths
from htvw_dask.methods.descriptors.grid import Grid
from htvw_dask.methods.descriptors.spec import DescriptorSpec
from htvw_dask.methods.simd.lanes import F, kernel

N_BINS = 37
#: Votes are whole numbers of this part of a level. The table's sums may wrap around: a patch's
#: own sum is still exact up to five million pixels.
_PARTS = 4
#: Of the descriptor's squared length. The histogram has the rest.
_SIFT_SHARE = 3 / 4
MIRRORED = sift.MIRRORED


@kernel
def summed_hues(rgb: Array) -> Array:
    """Build the summed-area table of blocks' histograms: uint32 (⌈height/2⌉ + 1, ⌈width/2⌉ + 1, 40)."""
    height, width, _ = rgb.shape
    table = np.zeros(((height + 1) // 2 + 1, (width + 1) // 2 + 1, 40), np.uint32)
    running = np.empty(40, np.uint32)
    for y in range(height):
        for x in range(width):
            r, g, b = F(rgb[y, x, 0]), F(rgb[y, x, 1]), F(rgb[y, x, 2])
            o1, o2 = (r - g) * F(2**-0.5), (r + g - F(2) * b) * F(6**-0.5)
            weight, place = F(_PARTS) * np.sqrt(o1 * o1 + o2 * o2), eighths(o2, o1) * F(N_BINS / 8)
            t = min(int(place), N_BINS - 1)
            onward = weight * (place - F(t))
            table[y // 2 + 1, x // 2 + 1, t] += np.uint32(weight - onward + F(0.5))
            table[y // 2 + 1, x // 2 + 1, (t + 1) % N_BINS] += np.uint32(onward + F(0.5))
    for i in range(table.shape[0] - 1):
        running[:] = 0
        for j in range(table.shape[1]):
            for t in range(40):
                running[t] += table[i + 1, j, t]
            for t in range(40):
                table[i + 1, j, t] = table[i, j, t] + running[t]
    return table


@kernel
def hue_histograms(table: Array, patches: Array, root: bool, out: Array, column: int) -> None:
    """Write out[:, column:column + 37] for patches (n, 4)."""
    votes = np.empty(40, F)
    for p in range(len(patches)):
        left, right = span(patches[p, 0] / 2 - 0.25, patches[p, 2] / 2, table.shape[1] - 1)
        top, bottom = span(patches[p, 1] / 2 - 0.25, patches[p, 2] / 2, table.shape[0] - 1)
        mass = np.uint64(0)
        for t in range(40):
            vote = np.uint32(
                table[bottom, right, t] - table[bottom, left, t] - table[top, right, t] + table[top, left, t]
            )
            votes[t] = vote
            mass += vote
        norm = F(mass)
        if root:
            for t in range(40):
                votes[t] = np.sqrt(votes[t])
        else:
            norm = F(0)
            for t in range(40):
                norm += votes[t] * votes[t]
        factor = F(256) / np.sqrt(norm) if mass >= _PARTS * 4 * (bottom - top) * (right - left) else F(0)
        for t in range(N_BINS):
            out[p, np.uint64(column + t)] = np.int32(min(votes[t] * factor + F(0.5), F(255)))


def on_grid(photo: DecodedPhoto, spec: DescriptorSpec, grid: Grid, out: Array) -> bool:
    hue_histograms(photo.cached(summed_hues), grid.patches(), spec.root, out, 128)
    return sift.on_grid(photo, spec, grid, out, _SIFT_SHARE)


def at_keypoints(photo: DecodedPhoto, spec: DescriptorSpec) -> tuple[Array, Array]:
    values, patches = sift.at_keypoints(photo, spec, _SIFT_SHARE)
    if values.any():
        hue_histograms(photo.cached(summed_hues), patches, spec.root, values, 128)
    return values, patches
