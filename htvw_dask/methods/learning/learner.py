"""The learner: from one concept's evidence to a linear classifier, by self-training on a sample.

Each concept has a least-squares SVM (ridge.py). A stated label is the target 1 or 0. Every other photo starts
at 0, so the first fit learns what sets the examples apart from the collection. Then, for a few rounds, such a
photo's target follows its value v in a fit without it:

    t = ((v − m) / (REACH · h))²,  within 0 and 1

Here m is the mean of the background, and h is how far the examples, each held out, lie above m. Where classes
compete (classes.py), t is instead the chance that the concept beats its best rival. A photo whose tags name
the concept has the target 1, and a share of its match with the concept's words is added to v.

An example lifts its neighbours, which lift it in turn. So its held-out value rests on the pseudo-labels of
a run in which its fold was unlabelled, and can be compared with the values of the unlabelled photos.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit

from htvw_dask.methods.arrays import POSITIVE, UNKNOWN, Array
from htvw_dask.methods.learning.classes import TEMPERATURE, Rivals, find_rivals, is_closed_set
from htvw_dask.methods.learning.evidence import MAX_BURST, Evidence, Groups, weights_and_blocks
from htvw_dask.methods.learning.prompts import GOOD_MATCH, likely, prompt_weight
from htvw_dask.methods.solvers.ridge import Ridge
from htvw_dask.methods.statistics.metrics import roc_area

N_ROUNDS, REACH = 3, 1.2
#: The least h, in standard deviations of the background.
MIN_HEIGHT = 2.5
N_FOLDS = 5
#: The examples' plain mean may start the rounds if so many of them stand out from the background by it.
MIN_CLEAR = 0.85
#: So many leading components hold about this share of a pretrained model's variance.
N_LEADING, USUAL_LEAD, MAX_GAIN = 20, 0.6, 3
#: Between these numbers of labelled photos a few become many.
FEW_LISTED = 70, 150
#: Between these shares of examples among the best labelled photos, the labels go from incomplete to complete.
COMPLETE = 0.4, 0.8
#: What a good match adds to a value, where a concept rests on its words.
WORDS_PART = 0.4
#: Near-identical examples, each held out with its like, must outrank so many of the other photos.
MIN_RECOGNITION = 0.7


class Method(NamedTuple):
    """How a concept was learned."""

    #: From its examples alone, from them in competition with the other classes, or from its description.
    name: Literal["examples", "classes", "words", "cross-validated"]
    #: Its examples, where near-identical ones count once.
    n_distinct: int
    #: False where the examples recognise each other only as near-identical photos.
    is_learned: bool = True


class ConceptFit(NamedTuple):
    coefficients: Array  # (n_dims + 1,): the last is the intercept
    share: float  # of the match with its words, which is added to the values
    held_out: Array  # (n,): each row's value in a fit that did not know its label
    method: Method


@dataclass
class Sample:
    """The rows that all concepts learn from. No answer changes it."""

    rows: Array  # (n, n_dims), centred, and with a mean squared length of 1 at most
    groups: Groups
    is_listed: Array  # (n,): the collection labels the row
    folds: Array  # (n,): of the listed rows, or −1
    rivals: Rivals | None = None

    @classmethod
    def of(cls, rows: Array, groups: Groups, labels: Array, *, classes: bool | None = None) -> "Sample":
        """`labels` are the collection's own. Whether its `classes` compete is found out if not given."""
        is_listed, folds = (labels != UNKNOWN).any(axis=1), np.full(len(rows), -1)
        if is_listed.any():
            folds[is_listed] = _deal(groups.related[is_listed], labels[is_listed].argmax(axis=1))
        sample = cls(rows, groups, is_listed, folds)
        can_compete = (labels == POSITIVE).any(axis=0).sum() > 1 and not is_listed.all()
        if can_compete and (is_closed_set(rows, labels) if classes is None else classes):
            sample.rivals = find_rivals(rows, sample.ridge, labels, _unseen(folds))
        return sample

    @cached_property
    def ridge(self) -> Ridge:
        weights, blocks = weights_and_blocks(self.groups, self.is_listed, self.is_listed)
        return Ridge(self.rows, self.gain * weights, blocks)

    @cached_property
    def gain(self) -> float:
        """Scale the rows' weights, which is to regularise less.

        A few labels need that where the variance is spread thin. Many need the opposite as far as the rows
        have lost variance by being shortened, since what is left has been chosen to fit these very photos.
        """
        variances = np.sort(np.einsum("ij,ij->j", self.rows, self.rows))
        spread = variances.sum() / max(variances[-N_LEADING:].sum(), 1e-9)
        gains = (
            np.clip((USUAL_LEAD * spread) ** 2, 1, MAX_GAIN),
            np.clip(variances.sum() / len(self.rows), 0.7, 1) ** 3,
        )
        return float(np.interp(self.is_listed.sum(), FEW_LISTED, gains))


def _deal(groups: Array, strata: Array) -> Array:
    """Give each row a fold. Groups stay together, and each stratum is spread evenly."""
    _, firsts, of_row = np.unique(groups, return_index=True, return_inverse=True)
    return np.asarray(np.argsort(np.argsort(strata[firsts], kind="stable"))[of_row] % N_FOLDS)


def _unseen(folds: Array) -> Array:
    """Mark, (n, n_runs), the labels that each run does not see. The last run sees all."""
    return np.asarray(folds[:, None] == np.arange(N_FOLDS + 1))


def estimate_background(values: Array) -> tuple[Array, Array]:
    """Estimate the background's mean and deviation from each column's 5th and 25th percentiles.

    These lie below the positives, even if the concept is common.
    """
    lowest, low = np.quantile(values, [0.05, 0.25], axis=0)
    deviation = np.maximum((low - lowest) / 0.97, 1e-6)
    return low + 0.67 * deviation, deviation


def _likeness(values: Array, examples: Array) -> Array:
    background, deviation = estimate_background(values)
    heights = ((values - background) * examples).sum(axis=0) / np.maximum(examples.sum(axis=0), 1)
    likeness = (values - background) / (REACH * np.maximum(heights, MIN_HEIGHT * deviation))
    return np.asarray(np.clip(likeness, 0, 1) ** 2 * examples.any(axis=0))


def _share_of_words(evidence: Evidence, values: Array) -> float:
    if evidence.matches is None:
        return 0.0
    examples = evidence.labels == POSITIVE
    return prompt_weight(values, evidence.matches, examples, ~examples)


def _by_mean(rows: Array, values: Array, examples: Array) -> Array:
    """Give each run's products with its examples' mean if these set them apart better than `values` do.

    A fit takes a common concept's photos for negatives, and so learns only what is odd in the examples.
    """
    counts, squares = examples.sum(axis=0), np.einsum("ij,ij->i", rows, rows)[:, None]
    near = (rows @ (rows.T @ examples.astype(np.float32)) - squares * examples) / np.maximum(
        counts - examples, 1
    )
    of_near, of_values = (
        ((v - v.mean(axis=0)) * examples).sum(axis=0) / (v.std(axis=0) + 1e-9) for v in (near, values)
    )
    background, deviation = estimate_background(near)
    n_clear = ((near > background + MIN_HEIGHT * deviation) & examples).sum(axis=0)
    return np.where((counts > 2) & (n_clear >= MIN_CLEAR * counts) & (of_near > of_values), near, values)


def _trust_in_guesses(values: Array, evidence: Evidence) -> Array:
    """A photo that merely lacks the label follows its value as far as the labels look incomplete.

    They look complete if the best of the labelled photos are mostly examples.
    """
    is_example, is_implied = evidence.labels == POSITIVE, (evidence.labels != UNKNOWN) & ~evidence.is_stated
    compared = np.flatnonzero(is_example | is_implied)
    best = compared[np.argsort(-values[compared])[: is_example.sum() // 2 + 1]]
    return np.where(is_implied, np.interp(is_example[best].sum() / max(len(best), 1), COMPLETE, [1, 0]), 1)


def _pseudo_labels(
    rows: Array | None, ridge: Ridge, evidence: Evidence, unseen: Array, rivals: tuple[Array, Array] | None
) -> Array:
    """Self-train in every run at once, and return the (n, n_runs) targets. With `rows`, try `_by_mean`."""
    labels, least = evidence.labels[:, None], 0 if evidence.hinted is None else evidence.hinted[:, None]
    # Among classes, a photo that has another one does not have this.
    is_fixed = (evidence.labels != UNKNOWN if rivals else evidence.is_stated)[:, None] & ~unseen
    guessed = rivals[0] if rivals else np.zeros(unseen.shape)
    trust = None
    for _ in range(N_ROUNDS):
        values = ridge.held_out(np.where(is_fixed, labels, np.maximum(guessed, least)))
        if rivals:
            guessed = expit((values - rivals[1]) / TEMPERATURE)
        else:
            if trust is None and rows is not None:
                values = _by_mean(rows, values, is_fixed & (labels == POSITIVE))
            if evidence.matches is not None:
                values += _share_of_words(evidence, values[:, -1]) * evidence.matches[:, None]
            trust = _trust_in_guesses(values[:, -1], evidence)[:, None] if trust is None else trust
            guessed = trust * _likeness(values, is_fixed & (labels == POSITIVE))
    return np.where(is_fixed.any(axis=1, keepdims=True), labels, np.maximum(guessed, least))


def _is_learned(values: Array, labels: Array, groups: Array) -> bool:
    """Tell whether held-out examples stand out from the photos with their background, or else from all."""
    examples, sizes = labels == POSITIVE, np.bincount(groups)[groups]
    same_background = np.isin(groups, groups[examples]) & (sizes > MAX_BURST)
    if 2 * same_background[examples].sum() > examples.sum() and (same_background & ~examples).any():
        return roc_area(values[examples], values[same_background & ~examples]) > MIN_RECOGNITION
    is_varied = 2 * len(np.unique(groups[examples])) > examples.sum() or examples.all()
    return bool(is_varied or roc_area(values[examples], values[~examples]) > MIN_RECOGNITION)


def fit_concept(
    sample: Sample, evidence: Evidence, beyond: Array | None = None, classes: Sequence[int] = ()
) -> ConceptFit:
    """Fit one concept, whose evidence is about the sample's rows and then the labelled rows `beyond` it.

    `classes` are its columns among the labels that the sample was made with.
    """
    labels, n_added = evidence.labels, 0 if beyond is None else len(beyond)
    groups = sample.groups.extended(n_added)
    is_listed, folds = np.pad(sample.is_listed, (0, n_added)), np.pad(sample.folds, (0, n_added))
    rows = sample.rows if beyond is None else np.vstack([sample.rows, beyond])
    if (is_answered := (labels != UNKNOWN) & ~is_listed).any():
        weights, blocks = weights_and_blocks(groups, is_listed, is_answered)
        ridge = Ridge(rows, sample.gain * weights, blocks)
        folds[is_answered] = _deal(groups.related[is_answered], labels[is_answered])
    else:
        ridge = sample.ridge
    n_distinct = len(np.unique(groups.near_identical[labels == POSITIVE]))
    if evidence.matches is not None and evidence.is_zero_shot:
        targets = np.where(labels == UNKNOWN, likely(evidence.matches), labels)[:, None]
        values, share, method = (
            ridge.held_out(targets)[:, 0],
            WORDS_PART / GOOD_MATCH,
            Method("words", n_distinct),
        )
    else:
        rivals = None
        if sample.rivals and classes:  # a row beyond the sample has to beat even odds
            has_won, to_beat = sample.rivals.against(classes)
            padding = (0, n_added), (0, 0)
            rivals = np.pad(has_won, padding), np.pad(to_beat, padding, constant_values=0.5)
        folds = np.where(evidence.is_stated | bool(rivals) & is_listed, folds, -1)
        is_varied = 2 * n_distinct > (labels == POSITIVE).sum()  # or their mean would be their background
        targets = _pseudo_labels(rows if is_varied else None, ridge, evidence, _unseen(folds), rivals)
        values = ridge.held_out(targets)[np.arange(len(folds)), folds]
        share, is_learned = (
            _share_of_words(evidence, values),
            _is_learned(values, labels, groups.near_identical),
        )
        method = Method("classes" if rivals else "examples", n_distinct, is_learned)
    if evidence.matches is not None:
        values = values + share * evidence.matches
    return ConceptFit(ridge.coefficients(targets[:, -1:])[:, 0], share, values, method)
