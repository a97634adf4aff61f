"""Score a block of points against every word with one matrix product, and pick the best.

    s_j = x·c_j - |c_j|²/2,  so that  |x - c_j|² = |x|² - 2 s_j

The search is exact. Words are padded to a multiple of 16 with ones that never win.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numba import njit

from htvw_dask.arrays import Array
from htvw_dask.lanes import LANES, at_least, count_bits, greatest, load, lowest_bit, spread, store

_NEVER = -1e30
_BLOCK_SCORES = 2**18


class Codes(NamedTuple):
    """The entries of a sparse (points × words) matrix."""

    rows: Array  # int32 (n_entries,)
    words: Array  # int32 (n_entries,)
    weights: Array  # float32 (n_entries,)


class Scores(NamedTuple):
    values: Array  # float32 (n, n_padded)
    maxima: Array  # float32 (n, 16): the largest of every 16th value, from each of the first 16


class Scorer:
    """The affine map from `inputs` (n, d) to inputs · weightsᵀ + bias."""

    def __init__(self, weights: Array, bias: Array) -> None:
        self.n_words = len(weights)
        padding = -self.n_words % LANES
        self._weights = np.ascontiguousarray(np.pad(weights, ((0, padding), (0, 0))).T, np.float32)
        self._bias = np.pad(bias, (0, padding), constant_values=_NEVER).astype(np.float32)

    @classmethod
    def euclidean(cls, centres: Array) -> "Scorer":
        return cls(centres, -0.5 * np.square(centres, dtype=np.float64).sum(axis=1))

    def __call__(self, inputs: Array) -> Scores:
        values = inputs @ self._weights
        return Scores(values, _add_bias(values, self._bias))

    def blocks(self, n_points: int) -> Iterator[slice]:
        """Even runs of points whose scores stay in the processor's cache."""
        longest = min(max(_BLOCK_SCORES // len(self._bias), 128), 768)
        n_blocks = -(-n_points // longest)
        return (slice(n_points * i // n_blocks, n_points * (i + 1) // n_blocks) for i in range(n_blocks))


@njit(nogil=True, cache=True)
def _add_bias(values: Array, bias: Array) -> Array:
    maxima = np.empty((len(values), LANES), np.float32)
    for row in range(len(values)):
        largest = spread(-np.inf)
        for start in range(0, len(bias), LANES):
            scores = load(values, row * len(bias) + start) + load(bias, start)
            store(values, row * len(bias) + start, scores)
            largest = greatest(largest, scores)
        store(maxima, row * LANES, largest)
    return maxima


@njit(nogil=True, cache=True)
def _reaching(values: Array, start: int, count: int, floor: np.float32) -> int:
    """A bit for each of up to 64 scores that is at least `floor`. Long masks make few branches."""
    mask = 0
    for shift in range(0, count, LANES):
        mask |= at_least(load(values, start + shift), spread(floor)) << shift
    return mask


@njit(nogil=True, cache=True)
def nearest(values: Array, maxima: Array, k: int) -> tuple[Array, Array]:
    """Each row's k best words, int32 (n, k), best first, and their scores. Ties go to the lower word."""
    n_points, width = values.shape
    words = np.zeros((n_points, k), np.int32)
    best = np.full((n_points, k), -np.inf, np.float32)
    for row in range(n_points):
        # The k-th largest lane maximum is reached by k scores, and seldom by many more.
        floor = np.float32(-np.inf)
        for lane in range(LANES):
            value = maxima[row, lane]
            enough = count_bits(at_least(load(maxima, row * LANES), spread(value))) >= k
            floor = max(floor, value if enough else floor)
        for start in range(0, width, 64):
            mask = _reaching(values, row * width + start, min(64, width - start), floor)
            while mask:
                word = start + lowest_bit(mask)
                mask &= mask - 1
                value = values[row, word]
                if value > best[row, k - 1]:
                    place = k - 1
                    while place > 0 and best[row, place - 1] < value:
                        best[row, place], words[row, place] = best[row, place - 1], words[row, place - 1]
                        place -= 1
                    best[row, place], words[row, place] = value, word
    return words, best


def softmax(scores: Scores, sharpness: float, negligible: float) -> Codes:
    """Weights ∝ exp(sharpness · score). Those under `negligible` times a row's largest are dropped,
    and the rest sum to 1."""
    rows, words, gaps = _near_best(*scores, np.float32(-np.log(negligible) / sharpness))
    weights = np.exp(gaps * np.float32(sharpness))
    _normalise(rows, weights, len(scores.values))
    return Codes(rows, words, weights)


@njit(nogil=True, cache=True)
def _near_best(values: Array, maxima: Array, reach: np.float32) -> tuple[Array, Array, Array]:
    n_points, width = values.shape
    rows, words = np.empty(values.size, np.int32), np.empty(values.size, np.int32)
    gaps = np.empty(values.size, np.float32)
    count = 0
    for row in range(n_points):
        best = maxima[row, 0]
        for lane in range(1, LANES):
            best = max(best, maxima[row, lane])
        for start in range(0, width, 64):
            mask = _reaching(values, row * width + start, min(64, width - start), best - reach)
            while mask:
                word = start + lowest_bit(mask)
                mask &= mask - 1
                rows[count], words[count], gaps[count] = row, word, values[row, word] - best
                count += 1
    return rows[:count], words[:count], gaps[:count]


@njit(nogil=True, cache=True)
def _normalise(rows: Array, weights: Array, n_points: int) -> None:
    totals = np.zeros(n_points, np.float32)
    for entry in range(len(rows)):
        totals[rows[entry]] += weights[entry]
    for entry in range(len(rows)):
        weights[entry] /= totals[rows[entry]]


def flatten(words: Array, weights: Array) -> Codes:
    """Codes from k words a point: both arrays are (n, k)."""
    rows = np.arange(len(words), dtype=np.int32).repeat(words.shape[1])
    return Codes(rows, words.ravel(), weights.astype(np.float32, copy=False).ravel())


def squared_distances(points: Array, best: Array) -> Array:
    """From the Euclidean scores (n, k) of points (n, d)."""
    return np.maximum(np.einsum("ij,ij->i", points, points)[:, None] - 2 * best, 0)
