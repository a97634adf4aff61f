"""Tell whether the labelled photos are a random sample of all, or examples picked from a wider archive.

A ridge regression learns each concept, and which photos are labelled. If its held-out values still set the
labelled photos apart, the others show something else.

A few examples cannot show that much. If each has one of several classes, they can still show that most other
photos have one too: those then score as high as held-out examples do, and higher than a class left out.
"""

import numpy as np

from htvw_dask.methods.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array
from htvw_dask.methods.learning.inputs import Inputs
from htvw_dask.methods.learning.positive_unlabelled_fits import Sample
from htvw_dask.methods.solvers.ridge import RidgeSystem

#: So many labelled photos, and so many others, are compared.
MAX_LABELLED, MAX_OTHERS = 500, 1000
#: The chance that a labelled photo ranks above another must be shown to be under this.
MAX_SEPARATION = 0.59
#: Fewer photos than give this error may pass only because their concepts are poorly learned.
MAX_NOISE = 0.05
#: Under this share of the other photos may show none of the classes.
MAX_OPEN_SET_SHARE = 0.5
MIN_CLASSES, MIN_EXAMPLES, RIDGE = 3, 3, 0.3
#: The other photos show other things too, show mostly the same classes, or are just like the labelled ones.
UNLIKE, SAME_CLASSES, ALIKE = range(3)


def _noise(n_labelled: int, n_others: int) -> float:
    """Give twice the standard error of an area under the ROC curve."""
    return float(2 * np.sqrt((1 / n_labelled + 1 / n_others) / 12))


def _area(higher: Array, lower: Array) -> float:
    """Give the area under the ROC curve."""
    lower = np.sort(lower)
    return float((lower.searchsorted(higher) + lower.searchsorted(higher, "right")).mean() / (2 * len(lower)))


def have_one_class(labels: Array) -> Array:
    """Mark the rows that have one concept, and surely no other."""
    return np.asarray((labels != UNKNOWN).all(axis=1) & ((labels == POSITIVE).sum(axis=1) == 1))


def are_classes(labels: Array, least_share: float = 1) -> bool:
    single = have_one_class(labels)
    has_enough = (
        labels.shape[1] >= MIN_CLASSES and (labels[single] == POSITIVE).sum(axis=0).min() >= MIN_EXAMPLES
    )
    return bool(has_enough and single.sum() >= least_share * len(labels))


def _can_be_alike(labels: Array, n_others: int) -> bool:
    """A few examples in an archive can never pass the comparison."""
    if not (n_others and len(labels) and (labels == NEGATIVE).any(axis=0).all()):
        return False
    return n_others <= len(labels) or _noise(len(labels), n_others) <= MAX_NOISE


def worth_comparing(labels: Array, n_others: int) -> bool:
    return _can_be_alike(labels, n_others) or (n_others > 0 and are_classes(labels))


def _separation(system: RidgeSystem, labels: Array, labelled: Array) -> float:
    targets = np.column_stack([labelled, labels == POSITIVE]).astype(np.float32)
    targets -= targets.mean(axis=0)
    values = targets - system.duals(targets) / system.diagonal[:, None]
    values = (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-9)
    return max(_area(v[labelled], v[~labelled]) for v in (values[:, 0], values[:, 1:].max(axis=1)))


def _is_closed_set(system: RidgeSystem, labels: Array, labelled: Array) -> bool:
    kernel = system.products(np.flatnonzero(labelled)) + 1
    among = kernel[labelled] + RIDGE * np.eye(kernel.shape[1])
    inverse, targets = np.linalg.inv(among), labels[labelled].astype(np.float32)
    duals = inverse @ targets
    examples, unseen_scores = (
        (targets - duals / inverse.diagonal()[:, None]).max(axis=1),
        np.empty(len(targets)),
    )
    for c, members in enumerate(targets.T == POSITIVE):
        unseen = targets[members] - np.linalg.solve(inverse[np.ix_(members, members)], duals[members])
        unseen_scores[members] = np.delete(unseen, c, axis=1).max(axis=1)
    others = (kernel[~labelled] @ duals).max(axis=1)
    at_most = _area(examples, others) + 0.75 * _noise(len(examples), len(others))
    return at_most - 0.5 < MAX_OPEN_SET_SHARE * (_area(examples, unseen_scores) - 0.5)


def compare(inputs: Inputs, labels: Array, *, mostly_labelled: bool) -> int:
    """The others are ALIKE unless shown to differ if most photos are labelled, or with several concepts each.

    Whoever gives each photo several has annotated photos as they came, and has not collected examples.
    """
    labelled = (labels != UNKNOWN).any(axis=1)
    system, n_others = Sample(inputs, np.full(len(labels), UNKNOWN)).system, int((~labelled).sum())
    noise = _noise(int(labelled.sum()), n_others)
    is_annotated = mostly_labelled or (labels == POSITIVE).sum() >= 2 * labelled.sum()
    limit = MAX_SEPARATION + (noise if is_annotated else -noise)
    if (mostly_labelled or noise <= MAX_NOISE) and _separation(system, labels, labelled) < limit:
        return ALIKE
    is_closed = are_classes(labels[labelled]) and _is_closed_set(system, labels, labelled)
    return SAME_CLASSES if is_closed else UNLIKE
