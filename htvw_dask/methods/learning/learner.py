"""The learner: from vectors and three-valued labels to classifiers, their calibration and their thresholds.

Concepts are fitted apart from each other, so `fit_concepts` can be scattered. What they share comes after:
the cost, the hints' share, stacking, and the prior of the calibration.

Where the unlabelled photos are unlike the labelled ones, positive_unlabelled_fits.py takes the place of
`learn`. Labelled rows alone cannot calibrate a head there, so the caller scores all photos, and goes on to
`precision_posteriors` and `calibrate`.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from htvw_dask.methods.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array
from htvw_dask.methods.learning import gram_fits, same_class_fits, streamed_fits
from htvw_dask.methods.learning.choice import fully_labelled_rows
from htvw_dask.methods.learning.heads import Head
from htvw_dask.methods.learning.inputs import Fit, Inputs, LearnerSpec
from htvw_dask.methods.learning.precision import PrecisionPosterior
from htvw_dask.methods.learning.prompts import Prompts, prompt_weight
from htvw_dask.methods.learning.stacking import stack_concepts
from htvw_dask.methods.learning.weak_labels import SHARES, Hints
from htvw_dask.methods.statistics.calibration import (
    best_f1_threshold,
    fit_sigmoids,
    precision_cuts,
    sigmoid,
)
from htvw_dask.methods.statistics.metrics import average_precisions

MIN_FAIR_POSITIVES = 3
#: Each has `fit`, for a group of concepts, and `assemble`, which joins the groups into a head.
_METHODS = {"gram": gram_fits, "streamed": streamed_fits, "same-class": same_class_fits}


class Learned(NamedTuple):
    head: Head
    #: The training rows' out-of-fold probabilities.
    held_out: Array


def fit_concepts(inputs: Inputs, labels: Array, folds: Array, spec: LearnerSpec, concepts: range) -> Fit:
    """Fit some columns of `labels` in every fold and at every cost."""
    fit: Fit = _METHODS[spec.method].fit(inputs, labels, folds, spec, concepts)
    return fit


def _choose(fits: Sequence[Fit], labels: Array, hinted: Array | None) -> tuple[int, float]:
    """Find the cost's number and the hints' share with the best out-of-fold mAP, a group at a time."""
    groups, start = [], 0
    for fit in fits:
        by_cost = fit["held_out"]
        columns = slice(start, start := start + by_cost.shape[2])
        added = [0] if hinted is None else [share * hinted[:, columns] for share in SHARES]
        groups.append([[average_precisions(v + a, labels[:, columns]) for v in by_cost] for a in added])
    table = np.nanmean(np.concatenate(groups, axis=2), axis=2).round(4)
    share, cost = np.unravel_index(table.argmax(), table.shape)
    return int(cost), SHARES[share]


def learn(
    inputs: Inputs,
    labels: Array,
    folds: Array,
    spec: LearnerSpec,
    *,
    fits: Sequence[Fit] = (),
    hints: Hints | None = None,
    guesses: Hints | None = None,
    words: Prompts | None = None,
) -> Learned:
    """Learn every concept. `fits` are the results of `fit_concepts`, in order, if the caller has them."""
    fits = fits or [fit_concepts(inputs, labels, folds, spec, range(labels.shape[1]))]
    hinted = hints.values(inputs) if hints else None
    fair = np.where(fully_labelled_rows(labels)[:, None], labels, UNKNOWN)
    cost, share = _choose(fits, fair, hinted)
    values = np.hstack([fit["held_out"][cost].astype(np.float64) for fit in fits])
    classifiers = _METHODS[spec.method].assemble(inputs, spec, fits, cost)
    chosen = {"c": spec.costs[cost], "hints": share}
    if hints and hinted is not None:
        values += share * hinted
        hints.add_to(classifiers, inputs, share)
    if guesses:
        guessed = guesses.values(inputs)
        chosen["guesses"] = _choose([{"held_out": values[None]}], fair, guessed)[1]
        values += chosen["guesses"] * guessed
        guesses.add_to(classifiers, inputs, chosen["guesses"])
    if words:
        columns = zip(values.T, (matches := words.matches(inputs)).T, labels.T, strict=True)
        shares = np.array([prompt_weight(v, m, of_c == POSITIVE, of_c == NEGATIVE) for v, m, of_c in columns])
        values += shares * matches
        words.add_to(classifiers.weights, inputs, shares)
    mixing = np.eye(labels.shape[1])
    if spec.stacking:
        mixing, values = stack_concepts(values, labels, folds)
    sigmoids = fit_sigmoids(values, labels)
    probabilities = sigmoid(values * sigmoids[0] + sigmoids[1])
    # Judged photos tell the precision at a score, but they would make the recall look better than it is.
    for_f1 = np.where((fair == POSITIVE).sum(axis=0) >= MIN_FAIR_POSITIVES, fair, labels)
    thresholds = np.array(list(map(best_f1_threshold, probabilities.T, for_f1.T)))
    chosen["stacked"] = bool(np.count_nonzero(mixing) > len(mixing))
    head = Head(classifiers, mixing, sigmoids, thresholds, precision_cuts(probabilities, labels), chosen)
    return Learned(head, probabilities)


def precision_posteriors(values: Array, labels: Array) -> list[PrecisionPosterior]:
    """Estimate each concept from (n, n_concepts) log-odds, which are held out for the labelled rows."""
    return list(map(PrecisionPosterior, values.T, labels.T))


def calibrate(head: Head, finds: Sequence[PrecisionPosterior]) -> Head:
    """Give a head the probabilities and thresholds that hold on the archive."""
    (slopes, offsets), (scales, shifts) = head.sigmoids, np.array([each.sigmoid for each in finds]).T
    return replace(
        head,
        sigmoids=np.array([slopes * scales, offsets * scales + shifts]),
        thresholds=np.array([each.best_cut() for each in finds]),
        precision_cuts=np.column_stack([each.precision_cuts() for each in finds]),
    )
