"""The planes that SIFT describes, each scaled so that its differences count in grey levels."""

import numpy as np

from htvw_dask.methods.arrays import Array
from htvw_dask.methods.simd.lanes import F, kernel

#: A photo is blank if none of R, G and B spans this many levels.
MIN_RANGE = 8
_HSV = ("hue", "saturation", "value")
_MIXES = {
    "grey": (0.299, 0.587, 0.114),
    "red": (1, 0, 0),
    "green": (0, 1, 0),
    "blue": (0, 0, 1),
    "red-green": (2**-0.5, -(2**-0.5), 0),
    "yellow-blue": (6**-0.5, 6**-0.5, -2 * 6**-0.5),
    "intensity": (3**-0.5, 3**-0.5, 3**-0.5),
}


@kernel
def is_blank(rgb: Array) -> bool:
    pixels = rgb.reshape(-1, 3)
    for c in range(3):
        lowest = highest = pixels[0, c]
        for value in pixels[:, c]:
            lowest, highest = min(lowest, value), max(highest, value)
            if highest - lowest >= MIN_RANGE:
                return False
    return True


@kernel
def _mix(rgb: Array, weights: Array, share: bool) -> Array:
    out = np.empty(len(rgb) // 3, F)
    wr, wg, wb = weights[0], weights[1], weights[2]
    for i in range(len(out)):
        r, g, b = F(rgb[3 * i]), F(rgb[3 * i + 1]), F(rgb[3 * i + 2])
        value = wr * r + wg * g + wb * b
        # One level more in each channel makes black as neutral as any grey.
        out[i] = F(255) * (value + (wr + wg + wb)) / (r + g + b + F(3)) if share else value
    return out


@kernel
def _hsv(rgb: Array, index: int) -> Array:
    out = np.empty(len(rgb) // 3, F)
    for i in range(len(out)):
        r, g, b = F(rgb[3 * i]), F(rgb[3 * i + 1]), F(rgb[3 * i + 2])
        value = max(r, max(g, b))
        chroma = value - min(r, min(g, b))
        turn = g - b if value == r else b - r + F(2) * chroma if value == g else r - g + F(4) * chroma
        turn = turn + F(6) * chroma if turn < 0 else turn
        numerator = F(42.5) * turn if index == 0 else F(255) * chroma if index == 1 else value
        denominator = chroma if index == 0 else value if index == 1 else F(1)
        out[i] = numerator / max(denominator, F(1))
    return out


def plane(rgb: Array, name: str) -> Array:
    """Compute the named plane, float32 (height, width), from uint8 or float32 (height, width, 3)."""
    if name in _HSV:
        flat = _hsv(rgb.reshape(-1), _HSV.index(name))
    else:
        flat = _mix(rgb.reshape(-1), np.array(_MIXES[name.removesuffix(" share")], F), name not in _MIXES)
    return flat.reshape(rgb.shape[:2])
