"""float32 to float16 and back, bit for bit as NumPy converts them, in loops that vectorise on any CPU.

A float16 is a float32 with its exponent's bias lowered by 112 and 13 bits fewer, rounded to even.
Subnormal numbers are shifted into place by adding or subtracting a power of two.
"""

import numpy as np

from htvw_dask.methods.arrays import Array
from htvw_dask.methods.simd.jit import njit


@njit(nogil=True, cache=True)
def _narrow(bits: Array, halves: Array) -> None:
    for i in range(len(bits)):
        size = np.int32(bits[i] & 0x7FFFFFFF)
        normal = np.int32(np.int32(size - (112 << 23) + 0xFFF + ((size >> 13) & 1)) >> 13)
        tiny = np.int32(np.float32(np.int32(size).view(np.float32) + np.float32(0.5)).view(np.int32))
        half = tiny if size < 113 << 23 else min(normal, np.int32(0x7C00))
        halves[i] = (np.int32(0x7E00) if size > 255 << 23 else half) | ((bits[i] >> 16) & 0x8000)


@njit(inline="always")
def _wide_bits(half: np.uint16) -> np.int32:
    size = np.int32((half & 0x7FFF) << 13)
    normal = np.int32(size + ((224 << 23) if size >= 31 << 23 else (112 << 23)))
    tiny = np.float32(np.int32(size + (113 << 23)).view(np.float32) - np.float32(2.0**-14)).view(np.int32)
    return np.int32((tiny if size < 1 << 23 else normal) | np.int32((half & 0x8000) << 16))


@njit(nogil=True, cache=True)
def _widen(halves: Array, bits: Array) -> None:
    for i in range(len(halves)):
        bits[i] = _wide_bits(halves[i])


@njit(nogil=True, cache=True, fastmath={"reassoc", "contract"})
def _dots(halves: Array, vector: Array, sums: Array) -> None:
    for row in range(len(halves)):
        total = np.float32(0)
        for i in range(len(vector)):
            total += np.int32(_wide_bits(halves[row, i])).view(np.float32) * vector[i]
        sums[row] = total


def half_dots(rows: Array, vector: Array) -> Array:
    """Multiply float16 rows by one float32 vector, without widening them in memory."""
    sums = np.empty(len(rows), np.float32)
    _dots(np.ascontiguousarray(rows).view(np.uint16), np.ascontiguousarray(vector, np.float32), sums)
    return sums


def to_half(rows: Array) -> Array:
    if rows.dtype != np.float32:
        return rows.astype(np.float16, copy=False)
    halves = np.empty(rows.shape, np.float16)
    _narrow(rows.ravel().view(np.int32), halves.ravel().view(np.uint16))
    return halves


def from_half(rows: Array) -> Array:
    if rows.dtype != np.float16:
        return rows.astype(np.float32, copy=False)
    floats = np.empty(rows.shape, np.float32)
    _widen(rows.ravel().view(np.uint16), floats.ravel().view(np.int32))
    return floats
