"""The papers' learners: an SVM for each concept, or the same-class model, with its cost cross-validated.

Concepts are fitted apart from each other, so `fit_concepts` can be scattered. The cost and stacking, which
they share, come after.
"""

from collections.abc import Sequence

import numpy as np

from htvw_dask.methods.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array
from htvw_dask.methods.learning import gram_fits, same_class_fits, streamed_fits
from htvw_dask.methods.learning.choice import fully_labelled_rows
from htvw_dask.methods.learning.inputs import Fit, Inputs, LearnerSpec
from htvw_dask.methods.learning.learner import Method
from htvw_dask.methods.learning.scorer import Scorer
from htvw_dask.methods.learning.stacking import stack_concepts
from htvw_dask.methods.statistics.metrics import average_precisions

#: Each has `fit`, for a group of concepts, and `assemble`, which joins the groups into a head.
_METHODS = {"gram": gram_fits, "streamed": streamed_fits, "same-class": same_class_fits}
#: Unlabelled photos that stand in as negatives: so many for each positive, up to a limit.
NEGATIVES_A_POSITIVE, MAX_STAND_INS = 5, 2000


def with_stand_ins(labels: Array, n_unlabelled: int, *, are_classes: bool) -> Array:
    """Add rows for some unlabelled photos, as negatives of the concepts that may lack them."""
    n_positives, n_negatives = (labels == POSITIVE).sum(axis=0), (labels == NEGATIVE).sum(axis=0)
    are_examples = not are_classes and len(labels) < min(n_unlabelled, MAX_STAND_INS)
    are_examples = are_examples and bool((labels == POSITIVE).any(axis=1).all())
    lacks = are_examples | (n_negatives == 0) | (n_negatives < n_positives) & (labels == UNKNOWN).any(axis=0)
    n_added = min(
        NEGATIVES_A_POSITIVE * n_positives[lacks].max(initial=0), MAX_STAND_INS, -(-n_unlabelled // 2)
    )
    return np.vstack([labels, np.tile(np.where(lacks, NEGATIVE, UNKNOWN).astype(np.int8), (n_added, 1))])


def fit_concepts(inputs: Inputs, labels: Array, folds: Array, spec: LearnerSpec, concepts: range) -> Fit:
    """Fit some columns of `labels` in every fold and at every cost."""
    fit: Fit = _METHODS[spec.method].fit(inputs, labels, folds, spec, concepts)
    return fit


def _best_cost(fits: Sequence[Fit], labels: Array) -> int:
    """Find the number of the cost with the best out-of-fold mAP, a group of concepts at a time."""
    groups, start = [], 0
    for by_cost in (fit["held_out"] for fit in fits):
        of_group = labels[:, start : (start := start + by_cost.shape[2])]
        groups.append([average_precisions(values, of_group) for values in by_cost])
    return int(np.nanmean(np.hstack(groups), axis=1).round(4).argmax())


def learn(
    inputs: Inputs, labels: Array, folds: Array, spec: LearnerSpec, fits: Sequence[Fit] = ()
) -> tuple[Scorer, Array]:
    """Return an uncalibrated Scorer and the out-of-fold values, with the margins at 0 and 1.

    `fits` are the results of `fit_concepts`, in order, if the caller has them.
    """
    fits = fits or [fit_concepts(inputs, labels, folds, spec, range(labels.shape[1]))]
    cost = _best_cost(fits, np.where(fully_labelled_rows(labels)[:, None], labels, UNKNOWN))
    mixing, values = None, np.hstack([fit["held_out"][cost].astype(np.float64) for fit in fits])
    if spec.stacking:
        mixing, values = stack_concepts(values, labels, folds)
    classifiers = _METHODS[spec.method].assemble(inputs, spec, fits, cost)
    methods = [Method("cross-validated", n) for n in (labels == POSITIVE).sum(axis=0).tolist()]
    chosen = {"c": spec.costs[cost], "stacked": mixing is not None, "methods": methods}
    scorer = Scorer.uncalibrated(classifiers, labels.shape[1], mixing=mixing, chosen=chosen)
    return scorer.rescaled(0.5, 0.5), (values + 1) / 2
