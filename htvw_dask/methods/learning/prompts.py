"""What a concept's name or description says about a photo, under a model that reads both.

A photo's match is the cosine of its vector with the words', less half of that with words that fit any photo.
It is linear in the photo's vector, so a share of it can be added to a classifier's weights.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from htvw_dask.methods.arrays import Array, unit_rows
from htvw_dask.methods.learning.inputs import Inputs, Term

ANYTHING = "something", "an image", "an object", "a place", "a thing"
#: From this match on a photo is likely to show what the words say. These are for SigLIP 2.
GOOD_MATCH, MATCH_SOFTNESS, CLEAR_MATCH = 0.055, 0.007, 0.072
#: In deviations of the match, for each deviation of the classifier's values.
MAX_SHARE = 1.5
#: The examples must match the words better than other photos do by so much, and by so many deviations.
MIN_LEAD, MIN_STANDING = 0.015, 0.75


def as_words(name: str) -> str:
    """Part a name such as LivingRoom or plant_life."""
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|[_/]", " ", name).split())


def direction(read: Array, anything: Sequence[Array]) -> Array:
    """Turn the model's vector of some words into the direction that gives their match."""
    return unit_rows(read) - unit_rows(np.array(anything)).mean(axis=0) / 2


def likely(matches: Array) -> Array:
    """Give a rough probability that each photo shows what the words say."""
    return expit((matches - GOOD_MATCH) / MATCH_SOFTNESS)


def count_good_matches(matches: Array) -> int:
    """Count the photos that match well. Among thousands a few do by chance, so one must be a clear case."""
    return int((matches >= GOOD_MATCH).sum()) if matches.max(initial=0) >= CLEAR_MATCH else 0


def prompt_weight(values: Array, matches: Array, shown: Array, others: Array) -> float:
    """Return the weight of the prompt's match beside held-out values, as the `shown` photos bear it out.

    It is Fisher's discriminant of the two between those and the `others`. The match's part is first
    lessened by its standard error, so words that mean nothing, or something else, get no share.
    """
    both = np.array([values, matches], np.float64)
    if not shown.any() or others.sum() < 3 or not (spreads := both[:, others].std(axis=1)).all():
        return 0.0
    if matches[shown].mean() - matches[others].mean() < MIN_LEAD:
        return 0.0
    both = (both - both[:, others].mean(axis=1, keepdims=True)) / spreads[:, None]
    related, (by_values, by_words) = both[:, others].prod(axis=0).mean(), both[:, shown].mean(axis=1)
    for_words = by_words - related * by_values - np.sqrt(max(1 - related**2, 0) / shown.sum())
    if for_words <= 0 or by_words < MIN_STANDING:
        return 0.0
    for_values = max(by_values - related * by_words, for_words / MAX_SHARE)
    return float(for_words / for_values * spreads[0] / spreads[1])


class Prompts(NamedTuple):
    """Each concept's direction in the vectors of one feature."""

    feature: str
    directions: Array  # (n_dims, n_concepts)
    described: Array  # (n_concepts,): the user gave the words; any other concept goes by its name

    def of(self, concepts: range) -> "Prompts":
        return Prompts(self.feature, self.directions[:, concepts], self.described[concepts])

    def matches(self, inputs: Inputs) -> Array:
        """Give the training rows' matches, (n, n_concepts)."""
        total, start = np.float32(0), 0
        for columns in inputs.views[self.feature][-1].slices():
            total = total + columns @ self.directions[start : (start := start + columns.shape[1])]
        return np.asarray(total)

    def add_to(self, weights: Array, inputs: Inputs, shares: Array) -> None:
        """Change an SVM head's weights in place. Its features come before its eigenmaps."""
        before = inputs.features[: inputs.features.index(Term(self.feature))]
        start = sum(inputs.views[term.source][-1].n_dims for term in before)
        weights[start : start + len(self.directions)] += self.directions * shares
