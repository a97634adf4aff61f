"""Choose a graph's neighbours and dimensions for each concept, without overfitting the choice.

A ridge regression stands in for the SVM. A concept keeps the choice that is best for all concepts
together unless its own best beats that by more than the noise of an AP from so few positives.
"""

from collections.abc import Sequence

import numpy as np

from htvw_dask.methods.arrays import POSITIVE, UNKNOWN, Array
from htvw_dask.methods.solvers.kernel_weights import ridge_targets
from htvw_dask.methods.statistics.metrics import average_precisions

#: The AP that a concept's own choice must gain, times the square root of its number of positives.
MARGIN = 0.25
#: Stands in for an SVM's 1 / 2C, on inputs of unit mean variance.
RIDGE = 0.5
MIN_FAIR_ROWS = 50


def fully_labelled_rows(labels: Array) -> Array:
    """Mark the rows to choose settings on: those labelled for every concept, if enough, else all.

    Single judgements are mostly of photos that an earlier model scored highly, so they mislead a ranking.
    """
    complete = (labels != UNKNOWN).all(axis=1)
    enough = complete.sum() >= MIN_FAIR_ROWS and (labels[complete] == POSITIVE).any()
    return complete | (not enough)


def held_out_precisions(rows: Array, labels: Array, folds: Array) -> Array:
    """Cross-validate each concept's AP on (n, n_dims) rows; 0 where it cannot be measured."""
    rows = rows - rows.mean(axis=0)
    targets = ridge_targets(labels)
    covariance, moments = rows.T @ rows, rows.T @ targets
    covariance[np.diag_indices(len(covariance))] += RIDGE * np.trace(covariance) / len(rows) + 1e-12
    predicted = np.zeros(labels.shape)
    for fold in np.unique(folds):
        held_out = folds == fold
        part = rows[held_out]
        weights = np.linalg.solve(covariance - part.T @ part, moments - part.T @ targets[held_out])
        predicted[held_out] = part @ weights
    return np.nan_to_num(average_precisions(predicted, labels))


def choose(precisions: Sequence[Array], labels: Array) -> Array:
    """Choose each concept's candidate, as an index. `precisions` holds each candidate's AP by concept."""
    table = np.array(precisions).round(6)
    shared = int(table.mean(axis=1).argmax())
    margin = MARGIN / np.sqrt(np.maximum((labels == POSITIVE).sum(axis=0), 1))
    convincing = (table.max(axis=0) - table[shared] > margin) & ((labels == POSITIVE).sum(axis=0) >= 20)
    return np.where(convincing, table.argmax(axis=0), shared)
