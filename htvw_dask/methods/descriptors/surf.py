"""SURF: box-filter Hessian keypoints and 64 sums of Haar responses, on the standardised grey plane.

A filter of side 3l (l = 3, 5, 7, 9; then 5, 9, 13, 17 at every second pixel; and so on for four
octaves) gives (Dxx Dyy − 0.81 Dxy²) / (3l)⁴. A keypoint is a peak over its 26 neighbours and over
THRESHOLD, refined by parabolas, and has scale s = 0.4 l. Its angle is that of the longest sum, in a
window of 60° that moves by 5°, of Haar responses of side 4s within 6s, under a Gaussian of 2s.

Its patch of side 20s holds 20×20 Haar responses of side 2s, turned with the patch, under a Gaussian
of 3.3s. Each of 4×4 cells gives Σdx, Σdy, Σ|dx|, Σ|dy|. Then: L2 norm; round(128 + GAIN v), clipped.
"""

import numpy as np

from htvw_dask.methods.arrays import Array
from htvw_dask.methods.descriptors.channels import plane
from htvw_dask.methods.descriptors.describe import DecodedPhoto
from htvw_dask.methods.descriptors.filters import eighths
from htvw_dask.methods.descriptors.keypoints import peaks, standardised, strongest, vertex
from htvw_dask.methods.descriptors.spec import DescriptorSpec
from htvw_dask.methods.simd.lanes import F, kernel

THRESHOLD = 1e-4
GAIN = 200
_ANGLE_WINDOW = np.exp(-0.5 * (np.arange(-6, 7) / 2) ** 2)
_PATCH_WINDOW = np.exp(-0.5 * ((np.arange(20) - 9.5) / 3.3) ** 2)


@kernel
def summed_area(grey: Array) -> Array:
    """Build the summed-area table, float64 (height + 1, width + 1)."""
    table = np.zeros((grey.shape[0] + 1, grey.shape[1] + 1))
    for y in range(grey.shape[0]):
        running = 0.0
        for x in range(grey.shape[1]):
            running += grey[y, x]
            table[y + 1, x + 1] = table[y, x + 1] + running
    return table


@kernel
def hessian(table: Array, lobe: int, pitch: int) -> Array:
    """Compute the response at every pitch-th pixel, float32; zeros where the filter does not fit."""
    height, width = table.shape[0] - 1, table.shape[1] - 1
    out = np.zeros(((height - 1) // pitch + 1, (width - 1) // pitch + 1), F)
    half, reach = lobe // 2, 3 * lobe // 2
    first = (reach + pitch - 1) // pitch
    for_xx, for_yy, for_xy = np.empty(width + 1), np.empty(width + 1), np.empty(width + 1)
    u, area = np.uint64, 1 / (3.0 * lobe) ** 4
    for i in range(first, (height - 1 - reach) // pitch + 1):
        y = i * pitch
        for x in range(width + 1):  # the filters are separable: down first
            for_xx[x] = table[y + lobe, x] - table[y - lobe + 1, x]
        for x in range(width + 1):
            middle = table[y + half + 1, x] - table[y - half, x]
            for_yy[x] = table[y + reach + 1, x] - table[y - reach, x] - 3 * middle
        for x in range(width + 1):
            for_xy[x] = table[y + lobe + 1, x] - table[y + 1, x] - table[y, x] + table[y - lobe, x]
        for j in range(first, (width - 1 - reach) // pitch + 1):
            x = j * pitch
            middle = for_xx[u(x + half + 1)] - for_xx[u(x - half)]
            xx = for_xx[u(x + reach + 1)] - for_xx[u(x - reach)] - 3 * middle
            yy = for_yy[u(x + lobe)] - for_yy[u(x - lobe + 1)]
            xy = for_xy[u(x + lobe + 1)] - for_xy[u(x + 1)] - for_xy[u(x)] + for_xy[u(x - lobe)]
            out[i, u(j)] = (xx * yy - 0.81 * xy * xy) * area
    return out


@kernel
def _select(finer: Array, layer: Array, coarser: Array, blobs: Array, lobe: int, pitch: int) -> Array:
    """Keypoints (n, 5), as yet upright, at those blobs that are stronger than both neighbouring layers."""
    found = np.zeros((len(blobs), 5), F)
    margin = (3 * (lobe + 2 * pitch) // 2 + pitch - 1) // pitch + 1  # the coarser filter must fit
    n = 0
    for b in range(len(blobs)):
        i, j = blobs[b, 0], blobs[b, 1]
        if min(i, j, layer.shape[0] - 1 - i, layer.shape[1] - 1 - j) < margin:
            continue
        peak, rival = layer[i, j], F(0)
        for y in range(i - 1, i + 2):
            for x in range(j - 1, j + 2):
                rival = max(rival, finer[y, x], coarser[y, x])
        if peak > rival:
            found[n, 0] = (j + vertex(layer[i, j - 1], peak, layer[i, j + 1])) * pitch
            found[n, 1] = (i + vertex(layer[i - 1, j], peak, layer[i + 1, j])) * pitch
            found[n, 2] = 20 * 0.4 * (lobe + 2 * pitch * vertex(finer[i, j], peak, coarser[i, j]))
            found[n, 4] = peak
            n += 1
    return found[:n]


@kernel
def _haar(table: Array, x: float, y: float, half: int) -> tuple[float, float]:
    """Right minus left and lower minus upper, around the pixel corner nearest (x, y); zeros at the edge."""
    column, row = int(x + 1), int(y + 1)
    if min(column, row) < half or column + half >= table.shape[1] or row + half >= table.shape[0]:
        return 0.0, 0.0
    left, j, right = np.uint64(column - half), np.uint64(column), np.uint64(column + half)
    top, i, bottom = np.uint64(row - half), np.uint64(row), np.uint64(row + half)
    falling, rising = table[bottom, right] - table[top, left], table[bottom, left] - table[top, right]
    dx = falling + rising - 2 * (table[bottom, j] - table[top, j])
    return dx, falling - rising - 2 * (table[i, right] - table[i, left])


@kernel
def _orient(table: Array, patches: Array) -> None:
    sums = np.empty((72, 2))
    for p in range(len(patches)):
        x, y, s = patches[p, 0], patches[p, 1], patches[p, 2] / 20
        sums[:] = 0
        for i in range(-6, 7):
            for j in range(-6, 7):
                if i * i + j * j <= 36:
                    dx, dy = _haar(table, x + j * s, y + i * s, int(2 * s + 0.5))
                    t = int(9 * eighths(F(dx), F(dy))) % 72
                    weight = _ANGLE_WINDOW[i + 6] * _ANGLE_WINDOW[j + 6]
                    sums[t, 0] += weight * dx
                    sums[t, 1] += weight * dy
        dx = dy = best_x = best_y = 0.0
        for t in range(72 + 11):
            dx, dy = dx + sums[t % 72, 0], dy + sums[t % 72, 1]
            if t >= 11:
                if dx * dx + dy * dy > best_x * best_x + best_y * best_y:
                    best_x, best_y = dx, dy
                dx, dy = dx - sums[t - 11, 0], dy - sums[t - 11, 1]
        patches[p, 3] = np.arctan2(best_y, best_x)


@kernel
def describe_patches(table: Array, patches: Array) -> Array:
    """Compute the descriptors, uint8 (n, 64), of patches (n, 4)."""
    out, sums = np.empty((len(patches), 64), np.uint8), np.empty(64)
    for p in range(len(patches)):
        x, y, s = patches[p, 0], patches[p, 1], patches[p, 2] / 20
        cos, sin, half = np.cos(patches[p, 3]), np.sin(patches[p, 3]), max(int(s + 0.5), 1)
        squares = 0.0
        for cell in range(16):
            a = b = c = d = 0.0
            for i in range(5 * (cell >> 2), 5 * (cell >> 2) + 5):
                for j in range(5 * (cell & 3), 5 * (cell & 3) + 5):
                    u, v, weight = (j - 9.5) * s, (i - 9.5) * s, _PATCH_WINDOW[i] * _PATCH_WINDOW[j]
                    dx, dy = _haar(table, x + u * cos - v * sin, y + u * sin + v * cos, half)
                    du, dv = weight * (dx * cos + dy * sin), weight * (dy * cos - dx * sin)
                    a, b, c, d = a + du, b + dv, c + abs(du), d + abs(dv)
            sums[4 * cell], sums[4 * cell + 1], sums[4 * cell + 2], sums[4 * cell + 3] = a, b, c, d
            squares += a * a + b * b + c * c + d * d
        factor = GAIN / max(np.sqrt(squares), 1e-12)
        for k in range(64):
            out[p, k] = int(min(max(128.5 + factor * sums[k], 0), 255))
    return out


def at_keypoints(photo: DecodedPhoto, spec: DescriptorSpec) -> tuple[Array, Array]:
    """Detect and describe blobs, the strongest first: values, uint8 (n, 64), and patches (n, 4)."""
    grey = photo.cached(plane, "grey")
    table = summed_area(standardised(grey))
    found = []
    layers = [hessian(table, lobe, 1) for lobe in (3, 5)]
    for pitch in (1, 2, 4, 8):
        lobes = [1 + 2 * pitch * k for k in (1, 2, 3, 4)]
        layers += [hessian(table, lobe, pitch) for lobe in lobes[2:]]
        for k in (1, 2):
            found.append(_select(*layers[k - 1 : k + 2], peaks(layers[k], THRESHOLD), lobes[k], pitch))
        layers = [layer[::2, ::2].copy() for layer in layers[1::2]]  # the next octave's first two
    patches = strongest(found, grey.size)
    _orient(table, patches)
    return describe_patches(table, patches), patches
