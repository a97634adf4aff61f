"""Apply a fit: from a photo's inputs to a probability and a decision for each concept.

A model has a Scorer for each of its heads. One that reads tags has a second head, for photos that have none.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import expit

from htvw_dask.methods.arrays import Array, Rows
from htvw_dask.methods.learning.inputs import Scaling, Term
from htvw_dask.methods.solvers.same_class import SameClass, SameClassSpec

#: A sketch has so many numbers. Two that differ by less than this share of their spread are the same photo.
N_PROBES, SAME_PHOTO = 8, 0.02


class HeldOutValues(NamedTuple):
    """The leave-one-out values of the unlabelled photos that a fit has seen, and how to recognise those."""

    probes: Array  # (n_dims, N_PROBES): a random projection
    sketches: Array  # (n_photos, N_PROBES)
    remembered: Array  # (n_photos, n_concepts); NaN where the label was known


@dataclass(frozen=True)
class LinearClassifiers:
    terms: Sequence[Term]
    scaling: Scaling
    weights: Array  # (n_dims, n_concepts), over the terms side by side
    intercepts: Array  # (n_concepts,)
    held_out: HeldOutValues | None = None

    def _times(self, inputs: Mapping[str, Rows], columns: Array) -> Array:
        total, start = np.float32(0), 0
        for term in self.terms:
            rows = term.read(inputs[term.source], self.scaling)
            total = total + rows @ columns[start : (start := start + rows.shape[1])]
        return np.asarray(total)

    def decision_values(self, inputs: Mapping[str, Rows]) -> Array:
        values = self._times(inputs, self.weights) + self.intercepts
        if self.held_out:
            nearest = same_photos(self.held_out.sketches, self._times(inputs, self.held_out.probes))
            recalled = self.held_out.remembered[nearest[same := nearest >= 0]]
            values[same] = np.where(np.isnan(recalled), values[same], recalled)
        return values


@dataclass(frozen=True)
class SameClassClassifiers:
    terms: Sequence[Term]
    spec: SameClassSpec
    #: The arrays of a SameClass model for each group of concepts.
    groups: Sequence[Mapping[str, Array]]

    def decision_values(self, inputs: Mapping[str, Rows]) -> Array:
        names = [term.feature for term in self.terms]
        return np.hstack(
            [SameClass.from_arrays(self.spec, names, each).decision(inputs) for each in self.groups]
        )


@dataclass(frozen=True)
class Scorer:
    classifiers: LinearClassifiers | SameClassClassifiers
    sigmoids: Array  # (2, n_concepts): the slopes and offsets that turn decision values into log-odds
    thresholds: Array  # (n_concepts,)
    #: (len(PRECISIONS), n_concepts), with NaN where none is reached. None until calibrated, and in format 1.
    precision_cuts: Array | None = None
    #: (n_concepts, n_concepts): the second layer of stacking.
    mixing: Array | None = None
    #: How it was learned, as run.json shows it.
    chosen: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def uncalibrated(
        cls, classifiers: LinearClassifiers | SameClassClassifiers, n_concepts: int, **fields: Any
    ) -> Self:
        """Its `logits` are the classifiers' decision values."""
        return cls(classifiers, np.repeat([[1.0], [0.0]], n_concepts, axis=1), np.ones(n_concepts), **fields)

    def rescaled(self, slopes: Array | float, offsets: Array | float) -> Self:
        """Apply a linear function to the `logits`."""
        return replace(
            self, sigmoids=np.array([self.sigmoids[0] * slopes, self.sigmoids[1] * slopes + offsets])
        )

    def _finish(self, values: Array) -> Array:
        return np.asarray((values if self.mixing is None else values @ self.mixing) * self.sigmoids[0])

    def log_odds(self) -> tuple[Array, Array]:
        """Fold the mixing and the calibration into linear classifiers' weights and intercepts."""
        linear = self.classifiers
        assert isinstance(linear, LinearClassifiers)
        return self._finish(linear.weights), self._finish(linear.intercepts) + self.sigmoids[1]

    def logits(self, inputs: Mapping[str, Rows]) -> Array:
        return np.asarray(self._finish(self.classifiers.decision_values(inputs)) + self.sigmoids[1])

    def probabilities(self, inputs: Mapping[str, Rows]) -> Array:
        return np.asarray(expit(self.logits(inputs)))


def same_photos(known: Array, sketches: Array) -> Array:
    """Find each sketch's photo among the `known` sketches, or −1."""
    reach = SAME_PHOTO * np.sqrt(known.var(axis=0).sum())
    if len(sketches) <= 32:  # quicker than importing the tree, or building it
        distances = np.linalg.norm(sketches[:, None] - known, axis=2)
        return np.where(distances.min(axis=1) < reach, distances.argmin(axis=1), -1)
    from scipy.spatial import KDTree

    nearest = KDTree(known).query(sketches, distance_upper_bound=reach)[1]
    return np.where(nearest < len(known), nearest, -1)


def route(by_head: Sequence[Array], tagged: Array) -> Array:
    """Each photo's row from the first head if it has tags, else from the last."""
    return np.where(tagged[:, None], by_head[0], by_head[-1])


def decide(scores: Array, thresholds: Array, *, exclusive: bool) -> Array:
    if exclusive:
        return np.arange(scores.shape[1]) == scores.argmax(axis=1)[:, None]
    return scores >= thresholds
