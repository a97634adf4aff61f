"""A descriptor of raw pixels, which keep the signs and fine detail that histograms of gradients lose.

A patch of the grid covers 3 b pixels with 6×6 boxes of side ⌊b/2⌋. With v a box's mean grey level, and m
and s the mean and deviation of the 36, the values are

    128 + 40 (v − m) / (s + 4)  for each box, row by row;   0.3 m;   40 ln(1 + s)

rounded and clipped to a byte. The 4 keeps noise in a flat patch from being stretched to full contrast.
"""

import numpy as np

from htvw_dask.methods.arrays import Array
from htvw_dask.methods.descriptors.channels import plane
from htvw_dask.methods.descriptors.describe import DecodedPhoto
from htvw_dask.methods.descriptors.grid import Grid
from htvw_dask.methods.descriptors.spec import DescriptorSpec
from htvw_dask.methods.simd.lanes import F, kernel

SIDE = 6
N_DIMS = SIDE * SIDE + 2
MIRRORED = np.arange(SIDE * SIDE).reshape(SIDE, SIDE)[:, ::-1].ravel()


@kernel
def _box_means(grey: Array, side: int) -> Array:
    """The mean of the box whose top left pixel is each pixel, where the box fits."""
    height, width = grey.shape
    means, columns = np.zeros((height - side + 1, width - side + 1), F), np.empty(width, F)
    for y in range(len(means)):
        columns[:] = 0
        for k in range(side):
            row = grey[y + k]
            for x in range(width):
                columns[x] += row[x] * F(1 / side**2)
        for k in range(side):
            row, shifted = means[y], columns[k:]
            for x in range(len(row)):
                row[x] += shifted[x]
    return means


@kernel
def _describe(means: Array, size: int, step: int, n_columns: int, out: Array) -> None:
    """Describe a row of patches at a time, so that the inner loops over its patches vectorise."""
    boxes = np.empty((SIDE * SIDE, n_columns), F)
    mean, deviation, gain = np.empty(n_columns, F), np.empty(n_columns, F), np.empty(n_columns, F)
    for row in range(len(out) // n_columns):
        mean[:], deviation[:] = 0, 0
        for k in range(SIDE * SIDE):
            line = means[row * step + k // SIDE * size // 2, k % SIDE * size // 2 :]
            for p in range(n_columns):
                boxes[k, p] = line[np.uint64(p * step)]
                mean[p] += boxes[k, p] * F(1 / SIDE**2)
        for k in range(SIDE * SIDE):
            for p in range(n_columns):
                boxes[k, p] -= mean[p]
                deviation[p] += boxes[k, p] * boxes[k, p]
        row_out = out[row * n_columns :]
        for p in range(n_columns):
            spread = np.sqrt(deviation[p]) / F(SIDE)
            gain[p] = F(40) / (spread + F(4))
            row_out[p, N_DIMS - 2] = np.int32(F(0.3) * mean[p] + F(0.5))
            row_out[p, N_DIMS - 1] = np.int32(F(40) * np.log(F(1) + spread) + F(0.5))
        for k in range(SIDE * SIDE):
            for p in range(n_columns):
                row_out[p, k] = np.int32(min(max(F(128.5) + gain[p] * boxes[k, p], F(0)), F(255)))


def on_grid(photo: DecodedPhoto, spec: DescriptorSpec, grid: Grid, out: Array) -> bool:
    grey = photo.cached(plane, "grey")
    means = grey if grid.size < 4 else _box_means(grey, grid.size // 2)
    _describe(means, grid.size, grid.step, grid.n_columns, out)
    return True
