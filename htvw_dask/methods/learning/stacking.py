"""Let concepts inform each other, by a second linear layer on the out-of-fold decision values.

For each concept a logistic regression reads its own decision value and those of the concepts whose
labels correlate most with its own. The others' weights have a prior of zero, so thin evidence changes little.
"""

import numpy as np
from scipy.special import expit

from htvw_dask.methods.arrays import POSITIVE, UNKNOWN, Array
from htvw_dask.methods.statistics.metrics import mean_average_precision

N_INFORMANTS = 24
INFORMANT_DEVIATION = 0.15
#: Of a squared-hinge SVM's log-odds.
USUAL_SLOPE, MIN_SLOPE = 3.0, 0.1


def fit_logistic(inputs: Array, truth: Array, prior: Array, precision: Array) -> Array:
    """Fit logistic weights under a Gaussian prior, by damped Newton steps on Platt's softened targets."""
    n_positives, n_negatives = truth.sum(), (~truth).sum()
    targets = np.where(truth, (n_positives + 1) / (n_positives + 2), 1 / (n_negatives + 2))

    def loss(weights: Array) -> float:
        logits = inputs @ weights
        penalty = precision @ (weights - prior) ** 2 / 2
        return float(np.logaddexp(0, logits).sum() - targets @ logits + penalty)

    weights, current = prior, loss(prior)
    for _ in range(50):
        p = expit(inputs @ weights)
        gradient = inputs.T @ (p - targets) + precision * (weights - prior)
        step = np.linalg.solve((inputs.T * (p * (1 - p))) @ inputs + np.diag(precision), gradient)
        if gradient @ step < 1e-10:
            break
        while (trial := loss(weights - step)) > current and np.abs(step).max() > 1e-12:
            step = step / 2
        weights, current = weights - step, trial
    return weights


def fit_mixing(decisions: Array, labels: Array) -> Array:
    """Fit the (n_concepts, n_concepts) matrix, with a unit diagonal, that multiplies decision values."""
    positive = (labels == POSITIVE) - (labels == POSITIVE).mean(axis=0)
    positive /= np.maximum(np.linalg.norm(positive, axis=0), 1e-9)
    strength = np.abs(positive.T @ positive).round(9)
    mixing = np.eye(labels.shape[1])
    for c in range(labels.shape[1]):
        others = [o for o in np.argsort(-strength[c], kind="stable") if o != c][:N_INFORMANTS]
        known = labels[:, c] != UNKNOWN
        inputs = np.column_stack([decisions[known][:, [c, *others]], np.ones(known.sum())])
        prior = np.zeros(inputs.shape[1])
        prior[0] = USUAL_SLOPE
        precision = np.array([0.25, *[INFORMANT_DEVIATION**-2] * len(others), 1e-2])
        weights = fit_logistic(inputs, labels[known, c] == POSITIVE, prior, precision)
        if weights[0] > MIN_SLOPE:
            mixing[others, c] = weights[1:-1] / weights[0]
    return mixing


def stack_concepts(decisions: Array, labels: Array, folds: Array) -> tuple[Array | None, Array]:
    """Fit the mixing matrix, and mix the values out of fold. Nothing is mixed unless it raises the mAP."""
    mixed = decisions.copy()
    if folds.max() > 0:
        mean = decisions.mean(axis=0)
        for fold in np.unique(folds):
            held_out = folds == fold
            mixing = fit_mixing(decisions[~held_out], labels[~held_out])
            mixed[held_out] = (decisions[held_out] - mean) @ mixing + mean
    if mean_average_precision(mixed, labels) <= mean_average_precision(decisions, labels) + 1e-4:
        return None, decisions
    mixing = fit_mixing(decisions, labels)
    return mixing, mixed - mean + mean @ mixing
