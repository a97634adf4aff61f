"""Where each photo shows one of a few classes, the classes compete for the unlabelled photos.

The examples make a first guess. Then, round after round, each photo is guessed again from the guesses for all
the others, so that a class grows to fill its cluster. Only the collection's own labels take part, so no
answer about one class changes what another competes with.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from htvw_dask.methods.arrays import POSITIVE, UNKNOWN, Array
from htvw_dask.methods.solvers.ridge import Ridge
from htvw_dask.methods.statistics.metrics import roc_area

MIN_CLASSES, MIN_EXAMPLES = 3, 2
#: This share of the listed photos must have exactly one class, and under half of the others none of them.
MIN_SINGLE_SHARE, MAX_OPEN_SET_SHARE = 0.9, 0.5
#: So many examples and others are compared, with this ridge. The margin is in standard errors.
MAX_COMPARED, RIDGE, MARGIN = 2000, 0.3, 1.5
N_ROUNDS = 6
#: Values that differ by this make one class e times as likely as another.
TEMPERATURE = 0.1
#: A class that has taken few photos counts for more, but at most so many times: it may be absent.
MAX_BOOST = 2
#: How far the photos that a class has won must stand out, as a share of how far its examples do.
MIN_RESEMBLANCE = 0.65


class Rivals(NamedTuple):
    """The two best classes of each row, in each run. Values include the class's prior."""

    best: Array  # (n, n_runs)
    values: Array  # (2, n, n_runs)
    priors: Array  # (n_classes, n_runs)

    def against(self, classes: Sequence[int]) -> tuple[Array, Array]:
        """Mark the rows that some classes have won, and give the value that they must reach in each row."""
        has_won = np.isin(self.best, classes)
        return has_won, np.where(has_won, self.values[1], self.values[0]) - self.priors[classes].mean(axis=0)


def have_one_class(labels: Array) -> Array:
    return np.asarray((labels == POSITIVE).sum(axis=1) == 1)


def is_closed_set(rows: Array, labels: Array) -> bool:
    """Tell whether the unlabelled rows mostly show the examples' classes.

    They then score as high as held-out examples do, and higher than the examples of a class that is left out.
    """
    is_listed, single = (labels != UNKNOWN).any(axis=1), have_one_class(labels)
    others, counts = rows[~is_listed][:MAX_COMPARED], (labels[single] == POSITIVE).sum(axis=0)
    if len(counts) < MIN_CLASSES or np.median(counts) < MIN_EXAMPLES or not len(others):
        return False
    if single.sum() < MIN_SINGLE_SHARE * is_listed.sum():
        return False
    compared = np.flatnonzero(single)[np.argsort(labels[single].argmax(axis=1), kind="stable")]
    compared = compared[
        :: 1 if counts.max() * MIN_CLASSES < MAX_COMPARED else len(compared) // MAX_COMPARED + 1
    ]
    examples, targets = rows[compared[:MAX_COMPARED]], labels[compared[:MAX_COMPARED]] == POSITIVE
    targets = targets[:, targets.any(axis=0)]
    inverse = np.linalg.inv(examples @ examples.T + 1 + RIDGE * np.eye(len(examples)))
    duals, unseen = inverse @ targets, np.empty(len(examples))
    held_out = (targets - duals / inverse.diagonal()[:, None]).max(axis=1)
    for c, members in enumerate(targets.T):
        values = targets[members] - np.linalg.solve(inverse[np.ix_(members, members)], duals[members])
        unseen[members] = np.delete(values, c, axis=1).max(axis=1)
    error = np.sqrt((1 / len(examples) + 1 / len(others)) / 12)
    lead = roc_area(held_out, ((others @ examples.T + 1) @ duals).max(axis=1)) + MARGIN * error - 0.5
    return bool(lead < MAX_OPEN_SET_SHARE * (roc_area(held_out, unseen) - 0.5))


def _from_examples(rows: Array, known: Array, examples: Array) -> Array:
    """Give the values of a fit to the examples alone. Their own are held out."""
    ridge = Ridge(rows[examples], np.full(examples.sum(), 1 / RIDGE), np.arange(examples.sum()))
    values = rows @ (coefficients := ridge.coefficients(known[examples]))[:-1] + coefficients[-1]
    values[examples] = ridge.held_out(known[examples])
    return np.asarray(values)


def _are_absent(rows: Array, known: Array, best: Array) -> Array:
    """Mark the classes that have won only strangers, which resemble their examples far less than those do."""
    values, is_listed = _from_examples(rows, known, known.sum(axis=1) > 0), known.any(axis=1, keepdims=True)
    sides = (best[:, None] == np.arange(known.shape[1])) & ~is_listed, known > 0, is_listed & (known == 0)
    won, own, others = ((values * side).sum(axis=0) / np.maximum(side.sum(axis=0), 1) for side in sides)
    return np.asarray(won - others < MIN_RESEMBLANCE * (own - others))


def _guess(rows: Array, ridge: Ridge, known: Array, examples: Array) -> tuple[Array, Array]:
    """Return each row's held-out values with the classes' priors added, and those priors."""
    values = _from_examples(rows, known, examples)
    for _ in range(N_ROUNDS):
        shares = softmax(values[~examples] / TEMPERATURE, axis=1).mean(axis=0) * known.shape[1]
        priors = -TEMPERATURE * np.log(np.maximum(shares, 1 / MAX_BOOST))
        values = ridge.held_out(
            np.where(examples[:, None], known, softmax((values + priors) / TEMPERATURE, axis=1))
        )
    return values + priors, priors


def find_rivals(rows: Array, ridge: Ridge, labels: Array, unseen: Array) -> Rivals:
    """Guess all classes in each run, which does not see the labels that its column of `unseen` marks."""
    known, best, values, priors = (labels == POSITIVE).astype(np.float32), [], [], []
    for is_unseen in unseen.T:
        is_seen = known.any(axis=1) & ~is_unseen
        guessed, of_classes = _guess(rows, ridge, known, is_seen if is_seen.any() else known.any(axis=1))
        best.append(guessed.argmax(axis=1))
        values.append(np.partition(guessed, -2, axis=1)[:, :-3:-1].T)
        priors.append(of_classes)
    rivals = Rivals(np.stack(best, axis=-1), np.stack(values, axis=-1), np.stack(priors, axis=-1))
    strangers = _are_absent(rows, known, best[-1])[best[-1]] & ~known.any(axis=1)
    rivals.best[strangers], rivals.values[:, strangers] = -1, np.inf
    return rivals
