"""Harris-Laplace keypoints, and their patches turned upright.

With L the standardised grey plane smoothed by σ_D, and σ = √2 σ_D running from √2 in quarter octaves:

    M = σ_D² · G(σ) * (∇L ∇Lᵀ),  R = det M − 0.06 (trace M)²

A keypoint is a peak of R over its 8 neighbours and over THRESHOLD, at which |σ² ΔL(σ)| is greater
than a quarter octave below and above. Parabolas refine its place and scale. Its angle is the peak
of a 36-bin histogram of gradients under a Gaussian of 1.5 σ; every other peak that reaches 0.8 of
the highest gives a keypoint too. Its patch has a side of 12 σ.
"""

from collections.abc import Iterator

import numpy as np

from htvw_dask.methods.arrays import Array
from htvw_dask.methods.descriptors.channels import plane
from htvw_dask.methods.descriptors.filters import eighths, smooth
from htvw_dask.methods.descriptors.keypoints import peaks, standardised, strongest, vertex
from htvw_dask.methods.descriptors.sift import TILE_HEIGHT, TILE_WIDTH
from htvw_dask.methods.simd.lanes import F, kernel

THRESHOLD = 1e-8
_SIDE = 12
#: The blur that a decoded photo is taken to have.
_CAMERA_SIGMA = 0.5
_MIN_OCTAVE_SIDE = 12


def _octaves(image: Array, n_steps: int, n_levels: int) -> Iterator[tuple[int, list[Array]]]:
    """Each octave's pixel pitch and levels, of which the k-th has σ = 2^(k/n_steps) in its own pixels."""
    pitch, base = 1, smooth(image, (1 - _CAMERA_SIGMA**2) ** 0.5)
    while min(base.shape[:2]) >= _MIN_OCTAVE_SIDE:
        levels = [base]
        for k in range(1, n_levels):
            levels.append(smooth(levels[-1], (4 ** (k / n_steps) - 4 ** ((k - 1) / n_steps)) ** 0.5))
        yield pitch, levels
        pitch, base = 2 * pitch, levels[n_steps][::2, ::2].copy()


@kernel
def _products(level: Array) -> Array:
    """Lx², Lx Ly and Ly² (3, height, width); zeros at the edge."""
    height, width = level.shape
    out = np.zeros((3, height, width), F)
    for y in range(1, height - 1):
        above, row, below = level[y - 1], level[y], level[y + 1]
        xx, xy, yy = out[0, y], out[1, y], out[2, y]
        for x in range(width - 2):
            dx, dy = F(0.5) * (row[x + 2] - row[x]), F(0.5) * (below[x + 1] - above[x + 1])
            xx[x + 1], xy[x + 1], yy[x + 1] = dx * dx, dx * dy, dy * dy
    return out


def cornerness(level: Array, sigma_d: float) -> Array:
    """Compute the Harris response R (height, width), from the plane smoothed by sigma_d."""
    xx, xy, yy = (smooth(product, 2**0.5 * sigma_d) for product in _products(level))
    return (xx * yy - xy * xy - 0.06 * (xx + yy) ** 2) * sigma_d**4


@kernel
def _laplacian(level: Array, y: int, x: int) -> float:
    return abs(level[y - 1, x] + level[y + 1, x] + level[y, x - 1] + level[y, x + 1] - F(4) * level[y, x])


@kernel
def _directions(level: Array, x: float, y: float, sigma: float) -> Array:
    """The smoothed histogram (36,) of the gradients around a point."""
    height, width = level.shape
    radius = 4.5 * sigma
    left, right = max(int(x - radius + 1), 1), min(int(x + radius + 1), width - 1)
    across = np.empty(right - left, F)
    for j in range(left, right):
        across[j - left] = np.exp(-0.5 * ((j - x) / (1.5 * sigma)) ** 2)
    votes = np.zeros(38, F)
    for i in range(max(int(y - radius + 1), 1), min(int(y + radius + 1), height - 1)):
        down = F(np.exp(-0.5 * ((i - y) / (1.5 * sigma)) ** 2))
        for j in range(left, right):
            dx, dy = level[i, j + 1] - level[i, j - 1], level[i + 1, j] - level[i - 1, j]
            weight, place = np.sqrt(dx * dx + dy * dy) * down * across[j - left], F(4.5) * eighths(dx, dy)
            t = int(place)
            votes[t] += weight * (F(t + 1) - place)
            votes[t + 1] += weight * (place - F(t))
    votes[0] += votes[36]
    smoothed = np.zeros(36, F)
    for t in range(36):
        for k in range(-3, 4):
            smoothed[t] += (4 - abs(k)) * votes[(t + k) % 36]
    return smoothed


@kernel
def _select(
    response: Array, corners: Array, finer: Array, level: Array, coarser: Array, sigma: float
) -> Array:
    """Keypoints (n, 5) at those corners where the normalised Laplacian peaks at ``level``."""
    found = np.empty((18 * len(corners), 5), F)
    n = 0
    for c in range(len(corners)):
        i, j = corners[c, 0], corners[c, 1]
        below, here = _laplacian(finer, i, j) * F(2**-0.5), _laplacian(level, i, j)
        above = _laplacian(coarser, i, j) * F(2**0.5)
        if here <= below or here <= above:
            continue
        x = j + vertex(response[i, j - 1], response[i, j], response[i, j + 1])
        y = i + vertex(response[i - 1, j], response[i, j], response[i + 1, j])
        scale = sigma * 2 ** (vertex(below, here, above) / 4)
        votes = _directions(finer, x, y, scale)
        enough = 0.8 * votes.max()
        for t in range(36):
            before, after = votes[t - 1], votes[(t + 1) % 36]
            if votes[t] >= enough and votes[t] >= before and votes[t] > after:
                found[n, 0], found[n, 1], found[n, 2] = x, y, _SIDE * scale
                found[n, 3], found[n, 4] = (t + vertex(before, votes[t], after)) * np.pi / 18, response[i, j]
                n += 1
    return found[:n]


def harris_laplace(grey: Array) -> Array:
    """Detect keypoints, the strongest first, as patches, float32 (n, 4): x, y, side and angle."""
    found = []
    for pitch, levels in _octaves(standardised(grey), n_steps=4, n_levels=7):
        for k in range(4):
            response = cornerness(levels[k], 2 ** (k / 4))
            corners = peaks(response, THRESHOLD)
            found.append(_select(response, corners, *levels[k + 1 : k + 4], 2 ** ((k + 2) / 4)))
            found[-1][:, :3] *= pitch
    return strongest(found, grey.size)


@kernel
def _sample(level: Array, pitch: int, patches: Array, chosen: Array, tiles: Array) -> None:
    """Fill the chosen tiles of (tile height, n, tile width, 3) by bilinear interpolation."""
    height, width, _ = level.shape
    pixels, side = level.reshape(-1), tiles.shape[0]
    for p in chosen:
        x, y, spacing = patches[p, 0] / F(pitch), patches[p, 1] / F(pitch), patches[p, 2] / F(16 * pitch)
        cos, sin = spacing * np.cos(patches[p, 3]), spacing * np.sin(patches[p, 3])
        for i in range(side):
            for j in range(side):
                u, v = F(j - side // 2), F(i - side // 2)
                px = min(max(x + u * cos - v * sin, F(0)), F(width - 1))
                py = min(max(y + u * sin + v * cos, F(0)), F(height - 1))
                left, top = min(int(px), width - 2), min(int(py), height - 2)
                fx, fy = px - F(left), py - F(top)
                for c in range(3):
                    at = 3 * (top * width + left) + c
                    nw, ne = pixels[np.uint64(at)], pixels[np.uint64(at + 3)]
                    sw, se = pixels[np.uint64(at + 3 * width)], pixels[np.uint64(at + 3 * width + 3)]
                    north = nw + fx * (ne - nw)
                    tiles[i, p, j, c] = north + fy * (sw + fx * (se - sw) - north)


def upright_tiles(rgb: Array, patches: Array) -> Array:
    """Resample the patches side by side for ``sift.tile_sift``: float32 (TILE_HEIGHT, n · TILE_WIDTH, 3).

    Each comes from the level whose blur is nearest to a sixth of its cell, in half octaves from 1 pixel.
    """
    levels = [(pitch, level) for pitch, octave in _octaves(rgb.astype(F), 2, 3) for level in octave[:2]]
    nearest = np.clip(np.rint(2 * np.log2(patches[:, 2] / 24)), 0, len(levels) - 1)
    tiles = np.zeros((TILE_HEIGHT, len(patches), TILE_WIDTH, 3), F)
    for k, (pitch, level) in enumerate(levels):
        _sample(level, pitch, patches, np.flatnonzero(nearest == k), tiles)
    return tiles.reshape(TILE_HEIGHT, -1, 3)


def patches_and_tiles(rgb: Array) -> tuple[Array, Array | None]:
    """Find a photo's keypoints, and their upright tiles if there are any."""
    patches = harris_laplace(plane(rgb, "grey"))
    return patches, upright_tiles(rgb, patches) if len(patches) else None
