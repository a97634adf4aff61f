"""The two codes that solve a small problem for each point.

LLC, over the k nearest words, with C_ab = ⟨c_a - x, c_b - x⟩:

    (C + ridge · trace(C) I) w = 1,  then  w ← w / Σ w

Sparse coding, over all words as atoms b_j of length 1, by Lawson and Hanson's active set:

    minimise  |x - Σ w_j b_j|² / 2 + λ Σ w_j   subject to  w ≥ 0
"""

import numpy as np

from htvw_dask.methods.arrays import Array
from htvw_dask.methods.simd.jit import njit

MAX_ATOMS = 32


@njit(nogil=True, cache=True, error_model="numpy")
def _solve(matrix: Array, vector: Array, size: int) -> None:
    """Solve the leading `size` equations by Cholesky, in place. Only the lower triangle is read."""
    for a in range(size):
        for b in range(a + 1):
            rest = matrix[a, b]
            for c in range(b):
                rest -= matrix[a, c] * matrix[b, c]
            matrix[a, b] = rest / matrix[b, b] if b < a else np.sqrt(max(rest, 1e-12))
        for c in range(a):
            vector[a] -= matrix[a, c] * vector[c]
        vector[a] /= matrix[a, a]
    for a in range(size - 1, -1, -1):
        for c in range(a + 1, size):
            vector[a] -= matrix[c, a] * vector[c]
        vector[a] /= matrix[a, a]


@njit(nogil=True, cache=True, error_model="numpy", fastmath={"reassoc", "contract"})
def llc_weights(points: Array, centres: Array, words: Array, ridge: float) -> Array:
    """Solve for the LLC weights, float32 (n, k), of each point's `words` (n, k)."""
    (n_points, k), n_values = words.shape, points.shape[1]
    weights = np.empty((n_points, k), np.float32)
    shifted, matrix, solution = np.empty((k, n_values), np.float32), np.empty((k, k)), np.empty(k)
    for row in range(n_points):
        trace = 0.0
        for a in range(k):
            word = words[row, a]
            for i in range(n_values):
                shifted[a, i] = centres[word, i] - points[row, i]
            for b in range(a + 1):
                product = np.float32(0)
                for i in range(n_values):
                    product += shifted[a, i] * shifted[b, i]
                matrix[a, b] = product
            trace += matrix[a, a]
        for a in range(k):
            matrix[a, a] += ridge * trace
            solution[a] = 1
        _solve(matrix, solution, k)
        total = solution.sum()
        for a in range(k):
            weights[row, a] = solution[a] / total
    return weights


@njit(nogil=True, cache=True, error_model="numpy", fastmath={"contract"})
def sparse_codes(gains: Array, gram: Array, tolerance: float) -> tuple[Array, Array, Array]:
    """Rows, words and weights, from `gains` (n, n_words) = x·b_j - λ and the atoms' Gram matrix."""
    n_points, n_words = gains.shape
    size = n_points * MAX_ATOMS
    rows, words, weights = np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size, np.float32)
    active, current, optimum = np.empty(MAX_ATOMS, np.int64), np.empty(MAX_ATOMS), np.empty(MAX_ATOMS)
    matrix, slopes = np.empty((MAX_ATOMS, MAX_ATOMS)), np.empty(n_words, np.float32)
    bits = slopes.view(np.int32)  # positive floats rank as their bits do, and integer maxima vectorise
    count = 0
    for row in range(n_points):
        n_active = 0
        for _ in range(3 * MAX_ATOMS):
            for j in range(n_words):
                slopes[j] = gains[row, j]
            for a in range(n_active):
                word, weight = active[a], np.float32(current[a])
                for j in range(n_words):
                    slopes[j] -= weight * gram[word, j]
            top = np.int32(0)
            for j in range(n_words):
                top = max(top, bits[j])
            steepest = 0
            for j in range(n_words):
                steepest = max(steepest, j if bits[j] == top else 0)
            if slopes[steepest] <= tolerance or n_active == MAX_ATOMS:
                break
            active[n_active], current[n_active] = steepest, 0.0
            n_active = _settle(gains[row], gram, active, current, n_active + 1, matrix, optimum)
        for a in range(n_active):
            rows[count], words[count], weights[count] = row, active[a], current[a]
            count += 1
    return rows[:count], words[:count], weights[:count]


@njit(nogil=True, cache=True, error_model="numpy")
def _settle(
    gains: Array, gram: Array, active: Array, current: Array, n_active: int, matrix: Array, optimum: Array
) -> int:
    """Move `current` to the optimum over the active atoms, dropping each that reaches 0 on the way."""
    while True:
        for a in range(n_active):
            optimum[a] = gains[active[a]]
            for b in range(a + 1):
                matrix[a, b] = gram[active[a], active[b]]
        _solve(matrix, optimum, n_active)
        step, blocking = 1.0, -1
        for a in range(n_active):
            if optimum[a] < 0 and current[a] / (current[a] - optimum[a]) < step:
                step, blocking = current[a] / (current[a] - optimum[a]), a
        for a in range(n_active):
            current[a] = max(current[a] + step * (optimum[a] - current[a]), 0.0)
        if blocking < 0:
            return n_active
        n_active -= 1
        active[blocking], current[blocking] = active[n_active], current[n_active]
