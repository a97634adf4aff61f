"""A group of concepts' SVMs on a shared Gram matrix: every fold, every cost, and the final fit."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from htvw_dask.methods.arrays import Array
from htvw_dask.methods.learning.inputs import (
    Fit,
    Inputs,
    LearnerSpec,
    Term,
    Vectors,
    count_views,
    labels_in_view,
    whole,
)
from htvw_dask.methods.learning.scorer import LinearClassifiers
from htvw_dask.methods.solvers.svm import centre, solve


class Kernels:
    """Builds kernels, and keeps the features' part from one to the next."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs, self._load = inputs, cache(whole)
        self._kept: tuple[list[Vectors], Array | None, list[float]] = [], None, []

    def _of_features(self, view: int, total: float) -> tuple[Array | None, list[float]]:
        inputs = self._inputs
        sources = [inputs.views[term.source][view] for term in inputs.features]
        if sources != self._kept[0]:
            summed, scales = None, []
            for term, vectors in zip(inputs.features, sources, strict=True):
                gram = vectors.gram()
                variance = gram.diagonal().mean(dtype=np.float64) - gram.mean(dtype=np.float64)
                scales.append(inputs.scale(term, float(variance), total))
                gram *= scales[-1]
                summed = gram if summed is None else np.add(summed, gram, out=summed)
            self._kept = sources, summed, scales
        return self._kept[1:]

    def build(self, terms: Sequence[Term], view: int) -> tuple[Array, Array, list[float]]:
        """Return the centred kernel, each row's product with the mean, and each term's scale."""
        inputs = self._inputs
        total = sum(inputs.weights[term] for term in terms)
        of_features, scales = self._of_features(view, total)
        scales, columns = list(scales), []
        for term in terms[len(scales) :]:
            rows = term.read(self._load(inputs.views[term.source][view]), inputs.scaling)
            scales.append(inputs.scale(term, float(rows.var(axis=0).sum()), total))
            columns.append(rows * np.float32(scales[-1] ** 0.5))
        kernel = (joined := np.hstack(columns)) @ joined.T if columns else np.zeros_like(of_features)
        if of_features is not None:
            kernel += of_features
        return kernel, centre(kernel), scales


def fit(inputs: Inputs, labels: Array, folds: Array, spec: LearnerSpec, concepts: range) -> Fit:
    shape = len(spec.costs), len(labels), len(concepts)
    held_out, coefficients, intercepts = np.zeros(shape), np.zeros(shape), np.zeros((shape[0], shape[2]))
    every_term, n_views = list(inputs.weights), count_views(folds)
    term_scales = np.zeros((len(every_term), len(concepts)))
    kernels = Kernels(inputs)
    for pairs in inputs.alike(n_views, concepts):
        terms = inputs.terms(*pairs[0])
        kernel, means, scales = kernels.build(terms, pairs[0][0])
        kernel += 1
        seen = np.array([labels_in_view(labels[:, [concept]], folds, view)[:, 0] for view, concept in pairs])
        all_duals, decisions = solve(kernel, seen, spec.costs)
        for number, (view, concept) in enumerate(pairs):
            column, duals = concept - concepts.start, all_duals[:, number]
            held_out[:, folds == view, column] = decisions[:, number, folds == view]
            if view == n_views - 1:
                # Centring the duals makes them the coefficients of the rows as they are stored, uncentred.
                coefficients[:, :, column] = centred = duals - duals.mean(axis=1, keepdims=True)
                intercepts[:, column] = duals.sum(axis=1) - centred @ means
                term_scales[[every_term.index(term) for term in terms], column] = scales
    return {
        "held_out": held_out,
        "coefficients": coefficients,
        "intercepts": intercepts,
        "scales": term_scales,
    }


def assemble(inputs: Inputs, spec: LearnerSpec, fits: Sequence[Fit], cost: int) -> LinearClassifiers:
    """Turn the duals into weights on the terms, whose size does not grow with the photos."""
    coefficients = np.hstack([part["coefficients"][cost] for part in fits]).astype(np.float32)
    scales = np.hstack([part["scales"] for part in fits]).astype(np.float32)
    terms: list[Term] = []
    weights = []
    for term, scale in zip(inputs.weights, scales, strict=True):
        if scale.any() or not (term.k and terms):
            vectors = inputs.views[term.source][-1]
            slices = [term.read(whole(vectors), inputs.scaling)] if term.k else vectors.slices()
            terms.append(term)
            weights += [columns.T @ coefficients * scale for columns in slices]
    intercepts = np.hstack([part["intercepts"][cost] for part in fits])
    return LinearClassifiers(terms, inputs.scaling, np.vstack(weights), intercepts)
