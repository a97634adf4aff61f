"""Self-training on unlabelled photos, where each shows one of a few classes.

Their classes are first guessed from the examples. Then, round after round, each is guessed again from the
guesses for all the others, so that a class grows to fill its cluster. Each fold does this without its own
labels, so the out-of-fold scores can tell how large a share of the result helps, as for any hint.
"""

import numpy as np
from scipy.special import softmax

from htvw_dask.methods.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array
from htvw_dask.methods.learning.weak_labels import Features, Regression

#: So many photos take part at most, and they must have so many unlabelled ones for each example.
MAX_ROWS, MIN_OTHERS = 3000, 2
#: This share of the examples must have exactly one class.
MOST = 0.9
#: For the examples alone, and for all photos. Both are on a kernel of unit mean variance.
FIRST_RIDGE, RIDGE = 0.05, 0.3
N_ROUNDS = 10
#: Values that differ by this share of their spread make one class e times as likely as another.
SOFTNESS = 0.2
#: From a No to a Yes, an SVM's values rise by so much.
MARGIN = 2


def room_for_others(n_examples: int, max_rows: int) -> int:
    """Count the unlabelled photos that may take part."""
    return max(min(MAX_ROWS, max_rows) - n_examples, 0)


def _shares(weights: Array, axis: int) -> Array:
    return np.asarray(weights / np.maximum(weights.sum(axis=axis, keepdims=True), 1e-30))


def pseudo_label(regression: Regression, labels: Array) -> Array:
    """Return each row's class probabilities. Known labels are clamped."""
    examples = np.flatnonzero((labels == POSITIVE).any(axis=1))
    known, kernel = _shares(labels[examples] == POSITIVE, 1), regression.kernel[:, examples]
    among = kernel[examples] + FIRST_RIDGE * np.eye(len(examples))
    values = kernel @ np.linalg.solve(among, known - 1 / labels.shape[1])
    for _ in range(N_ROUNDS):
        chances = softmax(values / (SOFTNESS * values.std() or 1), axis=1)
        # A class that has taken many photos counts for less, or it would swallow its neighbours.
        chances = _shares(_shares(chances, 0) * (labels != NEGATIVE), 1)
        chances[examples] = known
        values = regression.left_out(chances)
    return chances


def fit_pseudo_labels(labels: Array, folds: Array, features: Features) -> dict[str, Array]:
    """Return what `fit_hints` does. The rows without a label are in fold −1."""
    regression, left_out = Regression(features, len(labels), RIDGE), np.zeros(labels.shape, np.float32)
    for fold in np.unique(folds[folds >= 0]):
        seen = np.where((held := folds == fold)[:, None], UNKNOWN, labels)
        left_out[held] = regression.left_out(MARGIN * pseudo_label(regression, seen))[held]
    return regression.weights(MARGIN * pseudo_label(regression, labels)) | {"left_out": left_out}
