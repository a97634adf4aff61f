"""Fit the network of methods/learning/prior.py: the calibration curve to expect from a concept's values.

Each case's true labels give a likelihood over the grid of curves. The network is the one under which they are
likeliest, once its prior has been joined with what the case's own labels say.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from htvw_dask.methods.arrays import UNKNOWN, Array
from htvw_dask.methods.learning.precision import Curves
from htvw_dask.methods.learning.prior import (
    LOG_SOFTNESSES,
    MIDDLES,
    SOFTNESS_SPREAD,
    TAILS,
    Network,
    log_softness_prior,
)
from jobs.archives.cases import Case

#: A concept with more photos than this, on its rarer side, counts as much as one with so many.
MAX_WEIGHT = 20
N_UNITS, PENALTY, N_STEPS = 20, 1e-3, 250
#: No case is less likely than this, so that a few strange ones cannot bend the network.
LEAST_LIKELIHOOD = 1e-5


def observe(case: Case) -> tuple[Array, Array, Array]:
    """Return the features, and each curve's relative likelihood of the labels and then also of the truth."""
    curves, is_open = Curves(*case[:4]), case.labels == UNKNOWN
    counts = np.array([curves.count(case.values[is_open & side]) for side in (~case.truth, case.truth)])
    seen = curves.log_likelihood()
    true = curves.log_likelihood_of(counts) * MAX_WEIGHT / max(counts.sum(axis=1).min(), MAX_WEIGHT)
    seen, true = (
        np.exp(each - each.max()).reshape(len(MIDDLES), -1).astype(np.float32) for each in (seen, true)
    )
    return curves.features, seen, seen * (true + LEAST_LIKELIHOOD)


def fit_network(observed: Sequence[tuple[Array, Array, Array]]) -> Network:
    features, seen, true = map(np.array, zip(*observed, strict=True))
    features, n_hidden = features.reshape(-1, features.shape[-1]), features.shape[-1] * N_UNITS

    def unpack(flat: Array) -> Network:
        return Network(
            *(part.reshape(-1, n) for part, n in zip(np.split(flat, [n_hidden]), (N_UNITS, 2), strict=True))
        )

    def loss(flat: Array) -> tuple[float, Array]:
        units, outputs = (network := unpack(flat.astype(np.float32)))(features)
        weights, likely = outputs.T.reshape(2, len(seen), -1).astype(np.float32)
        softness = np.exp(log_softness_prior(likely))
        prior = np.exp(weights - weights.max(axis=1, keepdims=True))[..., None] * softness + 1e-20
        before, after = (prior * each for each in (seen, true))
        totals = [each.sum(axis=(1, 2), keepdims=True) for each in (before, after)]
        change, gaps = (
            (before / totals[0] - after / totals[1]) / len(seen),
            LOG_SOFTNESSES - likely[..., None],
        )
        slopes = (TAILS + 1) * gaps / (TAILS * SOFTNESS_SPREAD**2 + gaps**2)
        of_weights = change.sum(axis=2)
        of_likely = (change * slopes).sum(axis=2) - of_weights * (softness * slopes).sum(axis=2)
        of_outputs = np.column_stack([of_weights.ravel(), of_likely.ravel()]).astype(np.float32)
        of_hidden = features.T @ (of_outputs @ network.output.T * (1 - units**2))
        gradient = np.append(of_hidden, units.T @ of_outputs) + 2 * PENALTY * flat
        return np.log(totals[0] / totals[1]).mean(dtype=float) + PENALTY * flat @ flat, gradient

    start = np.random.default_rng(0).normal(scale=0.2, size=n_hidden + 2 * N_UNITS)
    return unpack(minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": N_STEPS}).x.round(3))
