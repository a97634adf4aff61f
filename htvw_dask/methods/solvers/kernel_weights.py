"""Learn how much each feature's kernel should weigh.

Kernel ridge regression stands in for the SVMs, since its held-out errors have a closed form: with
G = (Σ w_f K_f + λI)⁻¹ and A = G Y, the errors on a fold F are R_F = G_FF⁻¹ A_F. The weights descend the
sum of their squares, each concept at unit variance, under a log-normal prior around the given weights.
"""

from typing import Any

import numpy as np
from scipy import linalg, optimize

from htvw_dask.methods.arrays import POSITIVE, UNKNOWN, Array

#: The prior's deviation of a log weight.
DEVIATION = 0.5
RIDGE = 0.5


def ridge_targets(labels: Array) -> Array:
    """Centre each concept's labels and scale them to unit variance, with unknown ones at the mean."""
    known = labels != UNKNOWN
    share = (labels == POSITIVE).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    targets = np.where(known, (labels == POSITIVE) - share, 0)
    return (targets / np.sqrt(np.maximum(share * (1 - share), 1e-9))).astype(np.float32)


def held_out_loss(
    log_weights: Array, kernels: list[Array], targets: Array, folds: Array
) -> tuple[float, Array]:
    """Compute half the sum of the squared held-out errors, and its gradient."""
    weights = np.exp(log_weights).astype(kernels[0].dtype)
    system: Any = sum(weight * kernel for weight, kernel in zip(weights, kernels, strict=True))
    system[np.diag_indices(len(targets))] += RIDGE
    inverse = linalg.inv(system, overwrite_a=True, check_finite=False)
    duals = inverse @ targets
    errors, solved_errors = np.empty_like(duals), np.empty_like(duals)
    left, right = [], []
    for fold in np.unique(folds):
        held_out = np.flatnonzero(folds == fold)
        factor = linalg.lu_factor(inverse[np.ix_(held_out, held_out)])
        errors[held_out] = linalg.lu_solve(factor, duals[held_out])
        solved_errors[held_out] = linalg.lu_solve(factor, errors[held_out])
        left.append(inverse[:, held_out] @ solved_errors[held_out])
        right.append(inverse[:, held_out] @ errors[held_out] - duals)
    by_kernel = np.hstack(left) @ np.hstack(right).T
    gradient = np.array([np.vdot(by_kernel, kernel) for kernel in kernels]) * weights
    return float(np.square(errors, dtype=np.float64).sum() / 2), gradient.astype(np.float64)


def learn_weights(kernels: list[Array], given: Array, labels: Array, folds: Array) -> Array:
    """Learn weights that sum to 1, for centred kernels of unit mean variance."""
    start = np.log(given / given.sum())
    if len(kernels) < 2 or folds.min() == folds.max():
        return np.exp(start)
    targets = ridge_targets(labels)

    def objective(log_weights: Array) -> tuple[float, Array]:
        loss, gradient = held_out_loss(log_weights, kernels, targets, folds)
        shift = log_weights - start
        shift = (shift - shift.mean()) / DEVIATION
        return loss + shift @ shift / 2, gradient + shift / DEVIATION

    bounds = [(value - 4, value + 3) for value in start]
    found = optimize.minimize(
        objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxfun": 8, "ftol": 1e-5}
    )
    weights = np.exp(found.x)
    return np.maximum((weights / weights.sum()).round(3), 1e-3)
