"""Heads: from a photo's inputs to a probability and a decision for each concept.

A model that reads tags has a second head, trained and calibrated without them, for photos that have none.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from htvw_dask.methods.arrays import Array, Rows
from htvw_dask.methods.learning.inputs import Term
from htvw_dask.methods.solvers.same_class import SameClass, SameClassSpec
from htvw_dask.methods.statistics.calibration import sigmoid

Meta = dict[str, Any]
#: A sketch has so many numbers. Two that differ by less than this share of their spread are the same photo.
N_PROBES, SAME_PHOTO = 8, 0.02


@dataclass(frozen=True)
class Head:
    meta: Meta
    arrays: Mapping[str, Array]

    @property
    def terms(self) -> list[Term]:
        return terms_of(self.meta)

    def _linear(self, inputs: Mapping[str, Rows]) -> Array:
        values, sketches, start = self.arrays["intercepts"], np.float32(0), 0
        for term in self.terms:
            rows = term.read(inputs[term.source], self.meta["scaling"])
            part = slice(start, start := start + rows.shape[1])
            values = values + rows @ self.arrays["weights"][part]
            if "probes" in self.arrays:
                sketches = sketches + rows @ self.arrays["probes"][part]
        return self._recall(values, np.asarray(sketches)) if "probes" in self.arrays else values

    def _recall(self, values: Array, sketches: Array) -> Array:
        """Give the sample's unlabelled photos their held-out values, since the fit leans on them."""
        nearest = same_photos(self.arrays["sketches"], sketches)
        recalled = self.arrays["remembered"][nearest[same := nearest >= 0]]
        values[same] = np.where(np.isnan(recalled), values[same], recalled)
        return values

    def _same_class(self, inputs: Mapping[str, Rows]) -> Array:
        spec, names = SameClassSpec(**self.meta["same_class"]), [term.feature for term in self.terms]
        parts = []
        for prefix in self.meta["parts"]:
            arrays = {
                name.removeprefix(prefix): a for name, a in self.arrays.items() if name.startswith(prefix)
            }
            parts.append(SameClass.from_arrays(spec, names, arrays).decision(inputs))
        return np.hstack(parts)

    def log_odds(self) -> tuple[Array, Array]:
        """Fold an SVM head's mixing and calibration into its weights and intercepts."""
        (slopes, offsets), mixing = self.arrays["sigmoids"], self.arrays["mixing"]
        return self.arrays["weights"] @ mixing * slopes, self.arrays["intercepts"] @ mixing * slopes + offsets

    def logits(self, inputs: Mapping[str, Rows]) -> Array:
        values = self._linear(inputs) if self.meta["kind"] == "svm" else self._same_class(inputs)
        slopes, offsets = self.arrays["sigmoids"]
        return values @ self.arrays["mixing"] * slopes + offsets

    def probabilities(self, inputs: Mapping[str, Rows]) -> Array:
        return sigmoid(self.logits(inputs))


def same_photos(known: Array, sketches: Array) -> Array:
    """Find each sketch's photo among the `known` sketches, or −1."""
    reach = SAME_PHOTO * np.sqrt(known.var(axis=0).sum())
    if len(sketches) <= 32:  # quicker than importing the tree, or building it
        distances = np.linalg.norm(sketches[:, None] - known, axis=2)
        return np.where(distances.min(axis=1) < reach, distances.argmin(axis=1), -1)
    from scipy.spatial import KDTree

    nearest = KDTree(known).query(sketches, distance_upper_bound=reach)[1]
    return np.where(nearest < len(known), nearest, -1)


def terms_of(meta: Meta) -> list[Term]:
    return [Term(*term) for term in meta["terms"]]


def route(by_head: Sequence[Array], tagged: Array) -> Array:
    """Each photo's row from the first head if it has tags, else from the last."""
    return np.where(tagged[:, None], by_head[0], by_head[-1])


def decide(scores: Array, thresholds: Array, *, exclusive: bool) -> Array:
    if exclusive:
        return np.arange(scores.shape[1]) == scores.argmax(axis=1)[:, None]
    return scores >= thresholds
