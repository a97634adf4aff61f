"""From out-of-fold decision values to probabilities and thresholds.

A concept's probability is σ(slope · decision + offset), with a positive slope so that its ranking stays.
Few positives say little about a slope, so each is drawn towards the one that the concepts share.
"""

import numpy as np

from htvw_dask.methods.arrays import POSITIVE, UNKNOWN, Array
from htvw_dask.methods.statistics.metrics import ranking_curve

#: The slope of a squared-hinge SVM's log-odds, and how far a concept's own may be expected to lie from it.
USUAL_SLOPE, SLOPE_DEVIATION = 3.0, 1.5
MIN_SLOPE = 0.1
#: With this many positives, a threshold trusts the labels as much as the calibrated probabilities.
EVEN_TRUST = 20
#: A concept is given to at most so many photos for each positive. The best F1 of a concept that cannot be
#: learned would give it to all.
MAX_EXCESS = 2
#: A saved model has a threshold for each of these.
PRECISIONS = np.append(np.arange(1, 100) / 100, [0.995, 0.999])
#: The threshold for a precision that is out of reach. No probability comes up to it.
UNREACHABLE = float(np.nextafter(1, 2))


def sigmoid(logits: Array) -> Array:
    return np.exp(-np.logaddexp(0, -logits))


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
        p = sigmoid(inputs @ weights)
        gradient = inputs.T @ (p - targets) + precision * (weights - prior)
        step = np.linalg.solve((inputs.T * (p * (1 - p))) @ inputs + np.diag(precision), gradient)
        if gradient @ step < 1e-10:
            break
        while (trial := loss(weights - step)) > current and np.abs(step).max() > 1e-12:
            step = step / 2
        weights, current = weights - step, trial
    return weights


def _fit_sigmoid(decisions: Array, labels: Array, slope: float, deviation: float) -> Array:
    known = labels != UNKNOWN
    inputs = np.column_stack([decisions[known], np.ones(known.sum())])
    truth = labels[known] == POSITIVE
    weights = fit_logistic(inputs, truth, np.array([slope, 0.0]), np.array([deviation**-2, 1e-2]))
    if weights[0] < MIN_SLOPE:
        weights = fit_logistic(inputs, truth, np.array([MIN_SLOPE, 0.0]), np.array([1e9, 1e-2]))
    return weights


def fit_sigmoids(decisions: Array, labels: Array) -> Array:
    """Fit the slopes and the offsets, (2, n_concepts), to (n, n_concepts) out-of-fold decision values."""
    columns = list(zip(decisions.T, labels.T, strict=True))
    alone = [_fit_sigmoid(values, truth, USUAL_SLOPE, 4 * SLOPE_DEVIATION)[0] for values, truth in columns]
    shared = float(np.median([*alone, USUAL_SLOPE]))
    deviation = SLOPE_DEVIATION * max(shared / USUAL_SLOPE, 1)
    return np.array([_fit_sigmoid(values, truth, shared, deviation) for values, truth in columns]).T


def _blended_curve(probabilities: Array, labels: Array) -> tuple[Array, Array, Array]:
    """Rank the labelled photos, each as a blend of its label and its probability.

    With five positives the labels alone would put a threshold wherever one of them happened to fall.
    """
    known = labels != UNKNOWN
    probabilities, truth = probabilities[known], labels[known] == POSITIVE
    trust = truth.sum() / (truth.sum() + EVEN_TRUST)
    return ranking_curve(probabilities, trust * truth + (1 - trust) * probabilities)


def lowest_cuts(scores: Array, n_taken: Array, gains: Array) -> Array:
    """Find on a ranking curve the lowest threshold that reaches each of PRECISIONS; NaN where none does."""
    best_from_here = np.maximum.accumulate((gains / n_taken)[::-1])
    n_reaching = len(scores) - np.searchsorted(best_from_here, PRECISIONS)
    return np.append(np.nan, (scores + np.append(scores[1:], scores[-1])) / 2)[n_reaching]


def precision_cuts(probabilities: Array, labels: Array) -> Array:
    """Tabulate the thresholds for PRECISIONS, (n_precisions, n_concepts), on labelled photos."""
    columns = zip(probabilities.T, labels.T, strict=True)
    return np.column_stack([lowest_cuts(*_blended_curve(*column)) for column in columns])


def thresholds_for(table: Array | None, precision: float) -> Array:
    """Look up each concept's threshold for the next tabulated precision, or else UNREACHABLE."""
    assert table is not None
    row = min(int(np.searchsorted(PRECISIONS, precision - 1e-9)), len(table) - 1)
    return np.nan_to_num(table[row], nan=UNREACHABLE)


def best_f1_threshold(probabilities: Array, labels: Array) -> float:
    cuts, n_taken, gains = _blended_curve(probabilities, labels)
    allowed = (n_taken <= MAX_EXCESS * (labels == POSITIVE).sum()) | (cuts >= 0.5)
    if not allowed.any():
        return 0.5
    best = int(np.argmax(allowed * gains / (n_taken + gains[-1])))
    return float(cuts[best : best + 2].mean())
