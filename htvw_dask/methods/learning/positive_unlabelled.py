"""Learn a concept from a few examples and the unlabelled photos around them.

Each concept has a least-squares SVM (see ridge.py). Positives have the target 1 and negatives 0. Unlabelled
photos take part with less weight, and start at 0, so the fit learns what sets the examples apart from the
archive. Then, for a few rounds, those that score like the examples get a higher target:

    t = min(GAIN · h, 1) · σ(((v − m) / h − REACH) / SOFTNESS)

Here v is a photo's value in a fit without it, m is the mean of the background, and h is how far the
examples, each held out, lie above m. So the archive adds nothing unless it has photos as good as the
examples, and it adds little while the examples do not recognise each other.

Tags that name the concept raise a photo's least target. A share of its match with the concept's words is
added to v, and stands in for examples while there are next to none.

An example lifts its neighbours, which lift it in turn. So its held-out value comes from a run of all the
rounds in which it was unlabelled, and it can be compared with the values of the unlabelled photos.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from htvw_dask.methods.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array
from htvw_dask.methods.learning.prompts import GOOD_MATCH, likely, prompt_weight
from htvw_dask.methods.solvers.ridge import RidgeSystem

#: For a kernel of unit mean variance. A row weighs the inverse of its ridge.
LABELLED_RIDGE, UNLABELLED_RIDGE = 0.2, 1.0
N_ROUNDS = 3
GAIN, REACH, SOFTNESS = 2.5, 0.85, 0.13
#: The least h, in standard deviations of the background.
MIN_HEIGHT = 2.5
MAX_FOLDS = 8
#: More examples than this outweigh the unlabelled photos of a common concept.
MAX_COMMON_EXAMPLES = 200
#: So many of the negatives with the highest values are held out as the examples are.
HARD_NEGATIVES = 32
#: The least target of an unlabelled photo whose tags name the concept.
HINT_TARGET = 1.0
#: With fewer examples a described concept rests on its words, whose good match then adds this to a value.
MIN_EXAMPLES, WORDS_PART = 4, 0.4
#: The share of the words is judged before the rounds, which widen the values.
WORDS_GAIN = 2


class ConceptFit(NamedTuple):
    duals: Array  # (n,): the weights are Xᵀ duals for the centred rows X, and the intercept is their sum
    held_out: Array  # (n,): each row's value in a fit that did not know its label
    share: float = 0  # of the match with its words, which is added to the weights and is in `held_out`


class SideInformation(NamedTuple):
    """Weak labels and text prompts, which add to a concept's labels."""

    hinted: Array | None = None  # (n,): the row's tags name it
    matches: Array | None = None  # (n,): with its name or its description; see prompts.py
    described: bool = False  # the user gave those words in order to find it


NO_SIDE_INFORMATION = SideInformation()


def is_zero_shot(labels: Array, *, described: bool) -> bool:
    """Tell whether a concept has too few examples to outweigh its description."""
    return described and int((labels == POSITIVE).sum()) < MIN_EXAMPLES


def ridges_for(labels: Array) -> Array:
    """Return each row's ridge penalty. With several concepts, a row counts as labelled if most label it."""
    known = np.atleast_2d(labels.T != UNKNOWN)
    known = 2 * known.sum(axis=0) > len(known)
    return np.where(known, LABELLED_RIDGE, UNLABELLED_RIDGE)


def estimate_background(values: Array) -> tuple[float, float]:
    """Estimate the background's mean and deviation from its 5th and 25th percentiles.

    These lie below the positives, even if the concept is common.
    """
    lowest, low = np.quantile(values, [0.05, 0.25])
    deviation = max((low - lowest) / 0.97, 1e-6)
    return float(low + 0.67 * deviation), float(deviation)


def _unlabelled_targets(values: Array, example_values: Array) -> Array:
    if not example_values.size:
        return np.zeros_like(values)
    background, deviation = estimate_background(values)
    height = max(example_values.mean() - background, MIN_HEIGHT * deviation)
    likeness = expit(((values - background) / height - REACH) / SOFTNESS)
    return min(GAIN * height, 1) * np.where(likeness > 0.02, likeness, 0)


def _common_targets(products: Array, values: Array, examples: Array, free: Array) -> Array | float:
    """Pseudo-label by the nearest class mean, if that separates the examples better than the first fit.

    That fit takes a common concept's photos for negatives, and so learns only what is odd in the examples.
    `products` are the kernel's columns of the `examples`.
    """
    if len(numbers := np.flatnonzero(examples)) < 3:
        return 0
    near, among = products[free].mean(axis=1), products[numbers]
    own, (background, deviation) = (
        (among.sum(axis=1) - among.diagonal()) / (len(numbers) - 1),
        estimate_background(near),
    )
    lead, first_lead = own.mean() - near.mean(), values[examples].mean() - values[free].mean()
    stand_out = (own > background + MIN_HEIGHT * deviation).mean() >= 0.85
    if not stand_out or lead * values[free].std() <= first_lead * near.std():
        return 0
    return expit(
        ((near - background) / max(own.mean() - background, MIN_HEIGHT * deviation) - 0.5) / SOFTNESS
    )


def _quantile_map(values: Array, source: Array, target: Array) -> Array:
    """Map values from the distribution of `source` to that of `target`, rank by rank."""
    source, target = np.sort(source), np.sort(target)
    return np.interp(values, source, target) + values - np.clip(values, source[0], source[-1])


def _folds(system: RidgeSystem, labels: Array, groups: Array) -> list[Array]:
    """Deal the positives and the hardest negatives into folds, a group at a time."""
    targets = (labels == POSITIVE).astype(np.float32)
    values = targets - system.duals(targets[:, None])[:, 0] / system.diagonal
    negatives = np.flatnonzero(labels == NEGATIVE)
    hardest = negatives[np.argsort(-values[negatives], kind="stable")[:HARD_NEGATIVES]]
    fold_of = np.full(groups.max() + 1, -1)
    for rows in (np.flatnonzero(labels == POSITIVE), hardest):
        new = np.unique(groups[rows][fold_of[groups[rows]] < 0])
        fold_of[new] = np.arange(len(new)) % MAX_FOLDS
    folds = np.where(labels == UNKNOWN, -1, fold_of[groups])
    return [np.flatnonzero(folds == fold) for fold in range(folds.max() + 1)]


def _fit_zero_shot(system: RidgeSystem, labels: Array, groups: Array, matches: Array) -> ConceptFit:
    """Regress on the prompt's probabilities, in place of examples."""
    targets = np.where(labels == UNKNOWN, likely(matches), labels).astype(np.float32)
    duals, share = system.duals(targets[:, None])[:, 0], WORDS_PART / GOOD_MATCH
    errors = system.residual_map(2 * groups + (labels == UNKNOWN)) @ duals
    return ConceptFit(duals, targets - errors + share * matches, share)


def fit_concept(
    system: RidgeSystem,
    labels: Array,
    groups: Array | None = None,
    side: SideInformation = NO_SIDE_INFORMATION,
) -> ConceptFit:
    """Fit one concept's (n,) three-valued labels. Rows with the same group number are held out together."""
    groups = np.arange(len(labels)) if groups is None else groups
    system, unlabelled = system.with_ridges(ridges_for(labels)), labels == UNKNOWN
    if side.matches is not None and is_zero_shot(labels, described=side.described):
        return _fit_zero_shot(system, labels, groups, side.matches)
    folds = _folds(system, labels, groups) if unlabelled.any() else []
    # All runs advance together: the one that sees every label, then one without each fold.
    seen = np.tile(labels, (1 + len(folds), 1))
    for run_labels, held in zip(seen[1:], folds, strict=True):
        run_labels[held] = UNKNOWN
    systems = system.with_each(list(map(ridges_for, seen)))
    # An example is not held out for its unlabelled near-duplicates, just as it would not be for new photos.
    maps = [each.residual_map(2 * groups + (s == UNKNOWN)) for each, s in zip(systems, seen, strict=True)]
    least = np.zeros(len(labels)) if side.hinted is None else HINT_TARGET * side.hinted
    targets = np.where(seen == UNKNOWN, least, seen).astype(np.float32)
    positives = np.flatnonzero(labels == POSITIVE)
    products = system.products(positives) if folds and len(positives) <= MAX_COMMON_EXAMPLES else None
    values, shares = np.empty_like(targets), np.zeros(len(seen))
    for remaining in range(N_ROUNDS if folds else 0, -1, -1):
        duals = system.duals(targets.T).T
        for run, run_labels in enumerate(seen):
            if run:
                duals[run] -= systems[run].changes[-1].times(targets[run])
            values[run] = targets[run] - maps[run] @ duals[run]
            free, examples = run_labels == UNKNOWN, run_labels == POSITIVE
            if side.matches is not None:
                if remaining == N_ROUNDS or not folds:
                    shares[run] = WORDS_GAIN * prompt_weight(values[run], side.matches, examples, ~examples)
                values[run] += shares[run] * side.matches
            if remaining:
                likely_ones = _unlabelled_targets(values[run, free], values[run, examples])
                if remaining == N_ROUNDS and products is not None:
                    near = _common_targets(products[:, examples[positives]], values[run], examples, free)
                    likely_ones = np.maximum(likely_ones, near)
                targets[run, free] = np.maximum(likely_ones, least[free])
    held_out = values[0].copy()
    for run_values, held in zip(values[1:], folds, strict=True):
        held_out[held] = _quantile_map(run_values[held], run_values[unlabelled], values[0, unlabelled])
    if folds and len(np.unique(groups[labels == POSITIVE])) == 1:
        # Without its only example a fit knows nothing, so that example is put among the best finds.
        held_out[labels == POSITIVE] = np.quantile(values[0, unlabelled], 0.99)
    return ConceptFit(duals[0], held_out, float(shares[0]))
