"""Hints: a tag that names a concept is a weak label, and unlabelled photos have those too.

A ridge regression learns the weak labels from a head's features. It reads no real label, so a share of it
can be added to the head's own weights, and the out-of-fold scores tell how large a share helps.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import linalg

from htvw_dask.methods.arrays import Array
from htvw_dask.methods.learning.heads import LinearClassifiers
from htvw_dask.methods.learning.inputs import Inputs, Vectors
from htvw_dask.methods.solvers.svm import centre

#: On a kernel of unit mean variance. Weak labels are noisy, so it is stronger than an SVM's.
RIDGE = 3.0
SHARES = (0.0, 0.5, 1.0, 2.0, 4.0)


Features = Mapping[str, tuple[Vectors, float]]


class Regression:
    """Ridge regression on weighted features, for any targets."""

    def __init__(self, features: Features, n_rows: int, ridge: float) -> None:
        kernel, self._offsets = np.zeros((n_rows, n_rows), np.float32), np.zeros(n_rows, np.float32)
        self._features, self._scales = features, {}
        for name, (vectors, weight) in features.items():
            gram = vectors.gram()
            means, variance = centre(gram), gram.diagonal().mean()
            self._scales[name] = scale = np.float32(weight / variance if variance > 1e-6 else 0)
            kernel += scale * gram
            self._offsets += scale * means
        self.kernel, self._inverse = kernel, kernel + np.float32(ridge) * np.eye(n_rows, dtype=np.float32)
        self._inverse = linalg.inv(self._inverse, overwrite_a=True, check_finite=False, assume_a="pos")

    def left_out(self, targets: Array) -> Array:
        """Give each row the values that all other rows' targets lead to."""
        targets = (targets - targets.mean(axis=0)).astype(np.float32)
        return np.asarray(targets - self._inverse @ targets / self._inverse.diagonal()[:, None])

    def weights(self, targets: Array) -> dict[str, Array]:
        duals = self._inverse @ (targets - targets.mean(axis=0)).astype(np.float32)
        duals -= duals.mean(axis=0)
        weights = {
            f"on_{name}": np.vstack([columns.T @ duals for columns in vectors.slices()]) * self._scales[name]
            for name, (vectors, _) in self._features.items()
        }
        return weights | {"intercepts": -self._offsets @ duals}


def fit_hints(weak_labels: Array, features: Features) -> dict[str, Array]:
    """Fit the regression on weighted features. Returns its weights, and each row's leave-one-out values."""
    regression = Regression(features, len(weak_labels), RIDGE)
    return regression.weights(weak_labels) | {"left_out": regression.left_out(weak_labels)}


class Hints(NamedTuple):
    fitted: Mapping[str, Array]
    #: For each training row, its number among the rows that the regression saw, or −1.
    places: Array

    def values(self, inputs: Inputs) -> Array:
        """Apply the regression to the training rows. One that it saw gets its leave-one-out value."""
        values = np.tile(self.fitted["intercepts"], (len(self.places), 1))
        for term in inputs.features:
            start, weights = 0, self.fitted[f"on_{term.feature}"]
            for columns in inputs.views[term.source][-1].slices():
                values += columns @ weights[start : (start := start + columns.shape[1])]
        values[self.places >= 0] = self.fitted["left_out"][self.places[self.places >= 0]]
        return values

    def add_to(self, classifiers: LinearClassifiers, inputs: Inputs, share: float) -> None:
        """Change the classifiers in place. Their features come before their eigenmaps."""
        weights = np.vstack([self.fitted[f"on_{term.feature}"] for term in inputs.features])
        classifiers.weights[: len(weights)] += share * weights
        classifiers.intercepts[:] += share * self.fitted["intercepts"]
