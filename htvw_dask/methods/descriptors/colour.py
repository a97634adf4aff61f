"""Colour in boxes, from one summed-area table of R, G, B and their squares.

Statistics (96 values): for each of 4×4 square cells, the means of R, G and B, then twice their
standard deviations. Layout (12 values, appended to another descriptor): for each of 2×2 cells,
128 + (R − G)/√2, 128 + (R + G − 2B)/√6 and (R + G + B)/6 of its mean colour.
Boxes are cut at the photo's edges, and values are rounded and clipped to a byte.
"""

import numpy as np

from htvw_dask.methods.arrays import Array
from htvw_dask.methods.descriptors.describe import DecodedPhoto
from htvw_dask.methods.descriptors.grid import Grid
from htvw_dask.methods.descriptors.spec import DescriptorSpec
from htvw_dask.methods.simd.lanes import kernel

MIRRORED = np.arange(96).reshape(4, 4, 6)[:, ::-1].ravel()


@kernel
def summed_colours(rgb: Array) -> Array:
    """Build the summed-area table, int64 (height + 1, width + 1, 6), of uint8 (height, width, 3)."""
    height, width, _ = rgb.shape
    table = np.empty((height + 1, width + 1, 6), np.int64)
    table[0] = 0
    table[:, 0] = 0
    for y in range(height):
        r = g = b = rr = gg = bb = np.int64(0)
        for x in range(width):
            red, green, blue = np.int64(rgb[y, x, 0]), np.int64(rgb[y, x, 1]), np.int64(rgb[y, x, 2])
            r, g, b = r + red, g + green, b + blue
            rr, gg, bb = rr + red * red, gg + green * green, bb + blue * blue
            sums = (r, g, b, rr, gg, bb)
            for c in range(6):
                table[y + 1, x + 1, c] = table[y, x + 1, c] + sums[c]
    return table


@kernel
def span(centre: float, side: float, n: int) -> tuple[np.uint64, np.uint64]:
    """Return the first and past-the-last of the n pixels that a box covers; at least one."""
    first = min(max(int(centre - side / 2 + 1), 0), n - 1)
    return np.uint64(first), np.uint64(min(max(int(centre + side / 2 + 1), first + 1), n))


@kernel
def _cells(table: Array, size: int, pitch: int) -> Array:
    height, width = table.shape[0] - 1, table.shape[1] - 1
    cells = np.empty(((height - 1) // pitch + 1, (width - 1) // pitch + 1, 6), np.uint8)
    for i in range(cells.shape[0]):
        top, bottom = span(float(i * pitch), float(size), height)
        for j in range(cells.shape[1]):
            left, right = span(float(j * pitch), float(size), width)
            share = 1 / ((bottom - top) * (right - left))
            for c in range(3):
                s = table[bottom, right, c] - table[bottom, left, c] - table[top, right, c]
                mean = (s + table[top, left, c]) * share
                s = table[bottom, right, c + 3] - table[bottom, left, c + 3] - table[top, right, c + 3]
                variance = np.float32((s + table[top, left, c + 3]) * share - mean * mean)
                cells[i, j, c] = int(mean + 0.5)
                cells[i, j, c + 3] = int(2 * np.sqrt(abs(variance)) + 0.5)
    return cells


@kernel
def _gather(cells: Array, firsts: Array, down: int, across: int, out: Array) -> None:
    for p in range(len(firsts)):
        for k in range(16):
            node = np.uint64(firsts[p] + (k >> 2) * down + (k & 3) * across)
            for c in range(3):
                out[p, 3 * k + c] = cells[node, c]


def on_grid(photo: DecodedPhoto, spec: DescriptorSpec, grid: Grid, out: Array) -> bool:
    cells = _cells(photo.cached(summed_colours), grid.size, grid.pitch)
    hop, n_across = grid.size // grid.pitch, cells.shape[1]
    pairs = cells.reshape(-1, 6).view(np.uint16)  # copied two bytes at a time
    _gather(pairs, grid.first_nodes(n_across), hop * n_across, hop, out.view(np.uint16))
    return True


@kernel
def layout(table: Array, patches: Array, out: Array, column: int) -> None:
    """Write out[:, column:column + 12]. The cells' centres turn with the patch; their boxes stay upright."""
    height, width = table.shape[0] - 1, table.shape[1] - 1
    for p in range(len(patches)):
        x, y, side, angle = patches[p, 0], patches[p, 1], patches[p, 2], patches[p, 3]
        cos, sin = (np.cos(angle) * side, np.sin(angle) * side) if angle else (side, angle)
        for k in range(4):
            u, v = (k & 1) / 2 - 0.25, (k >> 1) / 2 - 0.25
            left, right = span(x + u * cos - v * sin, side / 2, width)
            top, bottom = span(y + u * sin + v * cos, side / 2, height)
            share = 1 / ((bottom - top) * (right - left))
            r = table[bottom, right, 0] - table[bottom, left, 0] - table[top, right, 0] + table[top, left, 0]
            g = table[bottom, right, 1] - table[bottom, left, 1] - table[top, right, 1] + table[top, left, 1]
            b = table[bottom, right, 2] - table[bottom, left, 2] - table[top, right, 2] + table[top, left, 2]
            at = column + 3 * k
            out[p, at] = int(min(max(128.5 + (r - g) * share * 2**-0.5, 0), 255))
            out[p, at + 1] = int(min(max(128.5 + (r + g - 2 * b) * share * 6**-0.5, 0), 255))
            out[p, at + 2] = int(0.5 + (r + g + b) * share * (1 / 6))
