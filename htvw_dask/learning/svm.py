"""Linear SVMs with the squared hinge loss, solved in the dual on a Gram matrix that concepts share.

    minimise ½ (|w|² + b²) + C Σ max(0, 1 − y_i (w·x_i + b))²

With K = X Xᵀ + 1 the solution is w = Xᵀa, b = Σa, where a_i y_i ≥ 0 and, wherever a_i ≠ 0,
(K a)_i + a_i / 2C = y_i. Coordinate descent keeps K a for every row, so rows that take no part in a
fit (unknown, or held out) get their decision values for nothing.
"""

from collections.abc import Sequence

import numpy as np
from numba import njit

from htvw_dask.arrays import NEGATIVE, POSITIVE, Array

TOLERANCE = 2e-4
MAX_EPOCHS = 2000


@njit(nogil=True, cache=True, fastmath=True)
def _descend(kernel: Array, signs: Array, rows: Array, c: float, duals: Array, decisions: Array) -> None:
    ridge = 0.5 / c
    state = np.uint64(1)
    for _ in range(MAX_EPOCHS):
        for position in range(len(rows) - 1, 0, -1):
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            other = np.int64(state >> np.uint64(33)) % (position + 1)
            rows[position], rows[other] = rows[other], rows[position]
        settled = True
        for i in rows:
            curvature = kernel[i, i] + ridge
            target = duals[i] + (signs[i] - decisions[i] - ridge * duals[i]) / curvature
            step = (target if target * signs[i] > 0 else 0.0) - duals[i]
            if abs(step) * curvature > TOLERANCE:
                settled = False
                duals[i] += step
                row, step32 = kernel[i], np.float32(step)
                for j in range(len(row)):
                    decisions[j] += step32 * row[j]
        if settled:
            return


def centre(gram: Array) -> Array:
    """Make a Gram matrix that of the centred rows, in place. Returns each row's product with the mean."""
    means = gram.mean(axis=1, dtype=np.float64).astype(gram.dtype)
    gram -= means[:, None]
    gram -= means[None, :] - means.mean()
    return means


def solve(kernel: Array, labels: Array, costs: Sequence[float]) -> tuple[Array, Array]:
    """Fit one concept at each cost, each fit starting from the one before.

    `kernel` is float32 (n, n) with the bias's 1 already added, and `labels` is (n,) and three-valued.
    Returns the duals and the decision values, both (n_costs, n).
    """
    signs = (labels == POSITIVE).astype(np.float64) - (labels == NEGATIVE)
    duals, decisions = np.zeros(len(signs)), np.zeros(len(signs), np.float32)
    all_duals, all_decisions = [], []
    for c in costs:
        _descend(kernel, signs, np.flatnonzero(signs), float(c), duals, decisions)
        all_duals.append(duals.copy())
        all_decisions.append(decisions.copy())
    return np.array(all_duals), np.array(all_decisions)
