"""Separable smoothing of float32 planes, which continue unchanged past their edges, and a quick atan2."""

import math
from functools import cache

import numpy as np

from htvw_dask.methods.arrays import Array
from htvw_dask.methods.simd.lanes import F, kernel, load, spread, store


@kernel
def _weigh(source: Array, starts: Array, taps: Array, out: Array, at: int, n: int) -> None:
    """out[at + x] = Σ taps[k] · source[starts[k] + x] for x < n, on flat arrays."""
    if n < 16:
        for x in range(n):
            value = F(0)
            for k in range(len(taps)):
                value += taps[k] * source[starts[k] + x]
            out[at + x] = value
        return
    for x in range(0, n - 63, 64):
        a = b = c = d = spread(0)
        for k in range(len(taps)):
            tap, i = spread(taps[k]), starts[k] + x
            a = a + tap * load(source, i)
            b = b + tap * load(source, i + 16)
            c = c + tap * load(source, i + 32)
            d = d + tap * load(source, i + 48)
        store(out, at + x, a)
        store(out, at + x + 16, b)
        store(out, at + x + 32, c)
        store(out, at + x + 48, d)
    for rest in range(n // 64 * 64, n, 16):
        x, a = min(rest, n - 16), spread(0)
        for k in range(len(taps)):
            a = a + spread(taps[k]) * load(source, starts[k] + x)
        store(out, at + x, a)


@kernel
def convolve(image: Array, taps: Array) -> Array:
    """Filter image (height, width, n_channels) down and across by an odd number of symmetric taps."""
    height, width, n_channels = image.shape
    radius, n = len(taps) // 2, width * n_channels
    out = np.empty(image.shape, F)
    source, target = image.reshape(-1), out.reshape(-1)
    margin = radius * n_channels
    row = np.empty(n + 2 * margin, F)
    down, across = np.empty(len(taps), np.int64), np.arange(len(taps)) * n_channels
    for y in range(height):
        for k in range(len(taps)):
            down[k] = min(max(y + k - radius, 0), height - 1) * n
        _weigh(source, down, taps, row, margin, n)
        for i in range(margin):
            row[margin - 1 - i] = row[margin - 1 - i + n_channels]
            row[margin + n + i] = row[margin + n + i - n_channels]
        _weigh(row, across, taps, target, y * n, n)
    return out


@cache
def _gaussian(sigma: float) -> Array:
    radius = math.ceil(3 * sigma)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return (taps / taps.sum()).astype(F)


def smooth(image: Array, sigma: float) -> Array:
    """Blur a plane (height, width), or (height, width, n_channels), by a Gaussian cut at 3σ."""
    return convolve(image.reshape(*image.shape[:2], -1), _gaussian(sigma)).reshape(image.shape)


@kernel
def eighths(dx: float, dy: float) -> float:
    """Approximate the angle of (dx, dy) in eighths of a turn, in [0, 8], to within 0.1°."""
    ax, ay = abs(dx), abs(dy)
    ratio = min(ax, ay) / max(max(ax, ay), F(1e-20))
    angle = ratio + ratio * (F(1) - ratio) * (F(0.3116) + F(0.0844) * ratio)
    angle = F(2) - angle if ay > ax else angle
    angle = F(4) - angle if dx < 0 else angle
    return F(8) - angle if dy < 0 else angle
