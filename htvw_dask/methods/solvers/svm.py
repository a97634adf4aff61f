"""Linear SVMs with the squared hinge loss, solved in the dual on a Gram matrix that concepts share.

    minimise ½ (|w|² + b²) + C Σ max(0, 1 − y_i (w·x_i + b))²

With K = X Xᵀ + 1 the solution is w = Xᵀa, b = Σa, where a_i y_i ≥ 0 and, wherever a_i ≠ 0,
(K a)_i + a_i / 2C = y_i. Coordinate descent keeps K a for every row, so rows that take no part in a
fit (unknown, or held out) get their decision values for nothing.
"""

from collections.abc import Sequence

import numpy as np

from htvw_dask.methods.arrays import NEGATIVE, POSITIVE, Array
from htvw_dask.methods.simd.jit import njit

TOLERANCE = 2e-4
MAX_EPOCHS = 2000
#: The decision values of the fits that advance together.
CACHED_VALUES = 2**16


@njit(nogil=True, cache=True, fastmath=True)
def _descend(kernel: Array, signs: Array, c: float, duals: Array, decisions: Array) -> None:
    """Run coordinate descent on many fits at once, so that each row of the kernel is read once for all."""
    ridge, rows, unconverged = 0.5 / c, np.arange(len(kernel)), np.arange(len(signs))
    state = np.uint64(1)
    for _ in range(MAX_EPOCHS):
        for position in range(len(rows) - 1, 0, -1):
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            other = np.int64(state >> np.uint64(33)) % (position + 1)
            rows[position], rows[other] = rows[other], rows[position]
        moved = np.zeros(len(signs), np.bool_)
        for i in rows:
            row, curvature = kernel[i], kernel[i, i] + ridge
            for fit in unconverged:
                sign, dual = signs[fit, i], duals[fit, i]
                target = dual + (sign - decisions[fit, i] - ridge * dual) / curvature
                step = (target if target * sign > 0 else 0.0) - dual
                if abs(step) * curvature > TOLERANCE:
                    moved[fit] = True
                    duals[fit, i] += step
                    fit_decisions, step32 = decisions[fit], np.float32(step)
                    for j in range(len(row)):
                        fit_decisions[j] += step32 * row[j]
        unconverged = np.flatnonzero(moved)
        if not len(unconverged):
            return


def centre(gram: Array) -> Array:
    """Make a Gram matrix that of the centred rows, in place. Returns each row's product with the mean."""
    means = gram.mean(axis=1, dtype=np.float64).astype(gram.dtype)
    gram -= means[:, None]
    gram -= means[None, :] - means.mean()
    return means


def solve(kernel: Array, labels: Array, costs: Sequence[float]) -> tuple[Array, Array]:
    """Fit each row of `labels` at each cost, starting from the cost before. No fit affects another.

    `kernel` is float32 (n, n) with the bias's 1 already added. `labels` is three-valued, (n,) or (n_fits, n).
    Returns the duals and the decision values, both (n_costs, *labels.shape).
    """
    signs = np.ascontiguousarray(np.atleast_2d((labels == POSITIVE).astype(np.int8) - (labels == NEGATIVE)))
    duals, decisions = np.zeros((len(costs), *signs.shape)), np.zeros((len(costs), *signs.shape), np.float32)
    size = max(CACHED_VALUES // len(kernel), 1)
    for number, c in enumerate(costs):
        if number:
            duals[number], decisions[number] = duals[number - 1], decisions[number - 1]
        for fits in (slice(start, start + size) for start in range(0, len(signs), size)):
            _descend(kernel, signs[fits], float(c), duals[number, fits], decisions[number, fits])
    return duals.reshape(len(costs), *labels.shape), decisions.reshape(len(costs), *labels.shape)
