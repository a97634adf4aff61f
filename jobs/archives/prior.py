"""Fit the prior of learning/precision.py: the calibration curve to expect from a score profile.

Each case's true labels give a likelihood over a grid of curves. The prior is the one under which they are
likeliest, once it has been joined with what the case's own examples say.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_expit

from htvw_dask.methods.arrays import POSITIVE, UNKNOWN, Array
from htvw_dask.methods.learning.precision import Histogram, ScoreProfile, curve_logits, log_prior
from jobs.archives.cases import Case

MIDDLES, LOG_SOFTNESSES = (
    axis.ravel() for axis in np.meshgrid(np.linspace(-1.5, 5, 55), np.linspace(-4.2, 0.4, 14))
)
#: A concept with more photos than this counts as much as one with so many.
MAX_WEIGHT = 20
PENALTY = 3e-3
#: Taken from the log spread. The likeliest prior gives ranges that hold well over 90% of ordinary concepts.
NARROWING = 0.2


def _likelihoods(case: Case) -> tuple[Array, Array, Array]:
    """Return the profile, and the log-likelihood of the examples and of the truth at each curve."""
    profile = ScoreProfile.of(case.values, case.labels, case.origins, zero_shot=case.described)

    def logits(values: Array) -> Array:
        return curve_logits((values - profile.background) / profile.unit, MIDDLES, LOG_SOFTNESSES)

    seen, free = Histogram.of(case.values, case.labels, case.origins), case.labels == UNKNOWN
    truth = Histogram.of(case.values[free], np.where(case.truth[free], POSITIVE, UNKNOWN), case.origins[free])
    odds = logits(truth.values)
    true = log_expit(odds) @ truth.examples + log_expit(-odds) @ truth.unlabelled
    weight = MAX_WEIGHT / max(truth.examples.sum(), MAX_WEIGHT)
    return profile.statistics, seen.log_likelihood(logits(seen.values)), weight * (true - true.max())


def fit_prior(cases: Sequence[Case]) -> Array:
    statistics, seen, true = map(np.array, zip(*map(_likelihoods, cases), strict=True))
    seen, true = np.exp(seen - seen.max(axis=1, keepdims=True)), np.exp(true)

    def gains(priors: Array) -> Array:
        before = np.exp(log_prior(MIDDLES, LOG_SOFTNESSES, priors[:, :, None])) * seen
        return np.log((before * true).sum(axis=1) / before.sum(axis=1))

    def loss(flat: Array) -> tuple[float, Array]:
        gain = gains(priors := flat.reshape(3, -1) @ statistics.T)
        slopes = np.array([gains(priors + step[:, None]) - gain for step in 1e-5 * np.eye(3)]) / 1e-5
        change = (slopes @ statistics).ravel() / len(statistics)
        return PENALTY * (flat - start) @ (flat - start) - gain.mean(), 2 * PENALTY * (flat - start) - change

    start = np.pad([[1.8], [-2.0], [-1.0]], ((0, 0), (0, statistics.shape[1] - 1))).ravel()
    prior = minimize(loss, start, jac=True, method="L-BFGS-B", tol=1e-4).x.reshape(3, -1)
    prior[2, 0] -= NARROWING
    return prior
