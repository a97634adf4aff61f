"""Pick the best words of a block of points, from the scores of one matrix product.

    s_j = x·c_j - |c_j|²/2,  so that  |x - c_j|² = |x|² - 2 s_j

The search is exact.
"""

from typing import NamedTuple

import numpy as np

from htvw_dask.methods.arrays import Array
from htvw_dask.methods.encoding.affine import Affine, Scores
from htvw_dask.methods.simd.lanes import LANES, at_least, count_bits, kernel, load, lowest_bit, spread, store


class Codes(NamedTuple):
    """The entries of a sparse (points × words) matrix."""

    rows: Array  # int32 (n_entries,)
    words: Array  # int32 (n_entries,)
    weights: Array  # float32 (n_entries,)


def euclidean(centres: Array) -> Affine:
    return Affine(centres, -0.5 * np.square(centres, dtype=np.float64).sum(axis=1))


@kernel
def _floors(maxima: Array, k: int) -> Array:
    """Each row's k-th largest lane maximum, which k scores reach, and seldom many more."""
    floors = np.empty(len(maxima), np.float32)
    for row in range(len(maxima)):
        floor = np.float32(-np.inf)
        for lane in range(LANES):
            value = maxima[row, lane]
            enough = count_bits(at_least(load(maxima, row * LANES), spread(value))) >= k
            floor = max(floor, value if enough else np.float32(-np.inf))
        floors[row] = floor
    return floors


@kernel
def _reaching(values: Array, floors: Array) -> tuple[Array, Array]:
    """The words whose score is at least their row's floor, row after row, and where each row's start.

    A run of 64 words seldom holds more than two, so two are written, even if absent, to save a branch.
    """
    n_points, width = values.shape
    words, starts = np.empty(values.size + 2, np.int32), np.zeros(n_points + 1, np.int64)
    count, end = np.uint64(0), np.int64(-(2**63))
    for row in range(n_points):
        floor = spread(floors[row])
        for start in range(0, width, 64):
            mask, at = 0, row * width + start
            if start + 64 <= width:
                for shift in range(0, 64, LANES):
                    mask |= at_least(load(values, at + shift), floor) << shift
            else:
                for shift in range(0, width - start, LANES):
                    mask |= at_least(load(values, at + shift), floor) << shift
            place, count = count, count + np.uint64(count_bits(mask))
            while True:
                for _ in range(2):
                    words[place] = start + lowest_bit(mask | end)
                    mask, place = mask & (mask - 1), place + np.uint64(1)
                if not mask:
                    break
        starts[row + 1] = count
    return words, starts


def nearest(values: Array, maxima: Array, k: int) -> tuple[Array, Array]:
    """Pick each row's k best words, int32 (n, k), best first, and their scores. Ties go to the lower word."""
    floors = _floors(maxima, k) if k <= LANES else np.partition(values, -k, axis=1)[:, -k].copy()
    return _rank(values, floors, k)


@kernel
def _rank(values: Array, floors: Array, k: int) -> tuple[Array, Array]:
    candidates, starts = _reaching(values, floors)
    words, best = np.zeros((len(values), k), np.int32), np.full((len(values), k), -np.inf, np.float32)
    found = np.empty(starts[-1] + LANES, np.float32)
    store(found, starts[-1], spread(0))
    for row in range(len(values)):
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            found[entry] = values[row, np.uint32(candidates[entry])]
    ranked = np.zeros(k + 1, np.int64)
    for row in range(len(values)):
        first, stop = starts[row], starts[row + 1]
        for entry in range(first, stop):
            score, rank = spread(found[np.uint64(entry)]), 0
            for start in range(first, stop, LANES):
                others = load(found, start)
                real = (1 << min(stop - start, LANES)) - 1
                earlier = (1 << min(max(entry - start, 0), LANES)) - 1
                rank += count_bits(at_least(others, score) & (~at_least(score, others) | earlier) & real)
            ranked[np.uint64(min(rank, k))] = entry
        for place in range(min(k, stop - first)):
            chosen = np.uint64(ranked[place])
            words[row, place], best[row, place] = candidates[chosen], found[chosen]
    return words, best


def softmax(scores: Scores, sharpness: float, negligible: float) -> Codes:
    """Weigh words by exp(sharpness · score), to sum to 1. Drop those under `negligible` times the largest."""
    max_gap = np.float32(-np.log(negligible) / sharpness)
    return _exponential_codes(*_near_best(*scores, np.float32(sharpness), max_gap))


def softmax_of(words: Array, best: Array, sharpness: float) -> Codes:
    """Apply the softmax to the (n, k) results of `nearest`."""
    starts = np.arange(0, words.size + 1, words.shape[1])
    return _exponential_codes(starts, words.ravel(), ((best - best[:, :1]) * np.float32(sharpness)).ravel())


def _exponential_codes(starts: Array, words: Array, exponents: Array) -> Codes:
    weights = np.exp(exponents, out=exponents)
    return Codes(_normalise(starts, weights), words, weights)


@kernel
def _near_best(
    values: Array, maxima: Array, sharpness: np.float32, reach: np.float32
) -> tuple[Array, Array, Array]:
    best = maxima[:, 0].copy()
    for lane in range(1, LANES):
        for row in range(len(values)):
            best[row] = max(best[row], maxima[row, lane])
    words, starts = _reaching(values, best - reach)
    exponents = np.empty(starts[-1], np.float32)
    for row in range(len(values)):
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            exponents[entry] = (values[row, np.uint32(words[entry])] - best[row]) * sharpness
    return starts, words[: starts[-1]], exponents


@kernel
def _normalise(starts: Array, weights: Array) -> Array:
    """Make each row's weights sum to 1. Returns each entry's row."""
    rows = np.empty(len(weights), np.int32)
    for row in range(len(starts) - 1):
        entries, total = range(np.uint64(starts[row]), np.uint64(starts[row + 1])), np.float32(0)
        for entry in entries:
            total += weights[entry]
        for entry in entries:
            weights[entry], rows[entry] = weights[entry] / total, row
    return rows


def flatten(words: Array, weights: Array) -> Codes:
    """Codes from k words a point: both arrays are (n, k)."""
    rows = np.arange(len(words), dtype=np.int32).repeat(words.shape[1])
    return Codes(rows, words.ravel(), weights.astype(np.float32, copy=False).ravel())


def squared_distances(points: Array, best: Array) -> Array:
    """Turn the Euclidean scores (n, k) of points (n, d) into squared distances."""
    return np.maximum(np.einsum("ij,ij->i", points, points)[:, None] - 2 * best, 0)
