"""Scale pictures of more than 8 bits, which seldom say how many of their bits they use."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from htvw_dask.methods.arrays import Array

_TOP = 2**16 - 1
#: Fewer bits than this are a dark picture, and not a sensor's whole range.
_LEAST_BITS = 6
#: At most this share of the pixels may lie far above all others, as dead rows and burnt-in text do.
_STRAYS = 0.02
#: Measurements are stretched if, without this share at each end, they fill less than so much of their range.
_TAIL, _LEAST_FILLED = 0.001, 0.4


class Levels(NamedTuple):
    black: float
    span: float

    def to_8_bits(self, values: Array) -> Array:
        levels = _finite(values.astype(np.float32))
        levels -= self.black
        levels *= 255 / self.span
        return np.rint(levels.clip(0, 255, out=levels), out=levels).astype(np.uint8)


def levels_of(strips: Callable[[], Iterable[Array]], *, from_sensor: bool) -> Levels:
    """Find black and white in a picture's strips.

    White is the top of the smallest usual range that holds the values: 0 to 1, or 8, 12 or 16 bits. A
    picture `from_sensor` may have any number of bits, stray bright pixels, and a raised black.
    """
    low = high = np.float32(0)
    for values in map(_finite, strips()):
        low, high = min(low, np.float32(values.min())), max(high, np.float32(values.max()))
    black, peak = float(low), float(high - low)
    if values.dtype.kind == "f" and peak < 16:
        return Levels(black, max(peak, 1))  # Highlights may overshoot 1.
    if not from_sensor or peak > _TOP:
        return Levels(black, next((top for top in (255, 4095, _TOP) if peak <= top), peak))
    counts = np.zeros(_TOP + 1, np.int64)
    for values in map(_finite, strips()):
        # A level counts if two neighbours reach it, which a hot pixel or column does not.
        reached = np.minimum(values[:, 1:], values[:, :-1]) if values.shape[1] > 1 else values
        counts += np.bincount((reached - low).astype(np.uint16).ravel(), minlength=_TOP + 1)
    floor, span = _sensor_range(counts)
    return Levels(black + floor, span)


def levels_of_bands(bands: Sequence[Array]) -> Levels:
    """Measurements, such as degrees or reflectances, fill little of any usual range, and are stretched."""
    usual = levels_of(lambda: bands, from_sensor=True)
    if bands[0].dtype == np.uint16:
        return usual
    sample = np.concatenate([band.ravel()[:: band.size // 10**6 + 1] for band in bands]).astype(float)
    low, high = np.quantile(sample, [_TAIL, 1 - _TAIL]).tolist()
    return Levels(low, high - low) if 0 < high - low < _LEAST_FILLED * usual.span else usual


def _sensor_range(counts: Array) -> tuple[int, int]:
    """Return the lowest level and the span of the range that a histogram fills."""
    used, total = np.flatnonzero(counts), counts.cumsum()
    if not (used % 257).any():  # 8 bits, spread over 16
        return 0, _TOP
    bulk = np.searchsorted(total, (1 - _STRAYS) * total[-1])
    before_gaps = used[:-1][(used[:-1] >= max(bulk, 2**_LEAST_BITS)) & (used[1:] > 2 * used[:-1])]
    peak = int(before_gaps[0] if before_gaps.size else used[-1])
    floor = int(np.searchsorted(total, total[-1] // 1000, "right"))
    if not 0 < 2 * (peak - floor) <= floor:  # Only a narrow band far above zero has a raised black.
        floor = 0
    return floor, 2 ** max((peak - floor).bit_length(), _LEAST_BITS) - 1


def _finite(values: Array) -> Array:
    return np.nan_to_num(values, posinf=0, neginf=0) if values.dtype.kind == "f" else values
