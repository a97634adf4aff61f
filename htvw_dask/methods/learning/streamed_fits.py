"""A group of concepts' SVMs past the Gram matrix's limit: every fold and cost in the same passes."""

from collections.abc import Sequence

import numpy as np

from htvw_dask.methods.arrays import NEGATIVE, POSITIVE, Array
from htvw_dask.methods.learning.inputs import Fit, Inputs, LearnerSpec, RowBlocks, count_views
from htvw_dask.methods.learning.scorer import LinearClassifiers
from htvw_dask.methods.solvers.streaming import Stream, moments, solve

#: A task's fits times the rows, and times the dimensions. The solver holds 3 and 9 such arrays.
MAX_DECISIONS, MAX_WEIGHTS = 2**25, 2**24


def most_concepts(n_rows: int, n_dims: int, fits_a_concept: int) -> int:
    """How many concepts one task can hold."""
    return max(min(MAX_DECISIONS // n_rows, MAX_WEIGHTS // n_dims) // fits_a_concept, 1)


def shared_choices(choices: Array) -> Array:
    """Give all concepts each view's commonest graph, so that they read the same rows."""
    commonest = [np.bincount(row).argmax() for row in choices]
    return np.broadcast_to(np.array(commonest)[:, None], choices.shape)


def fit(inputs: Inputs, labels: Array, folds: Array, spec: LearnerSpec, concepts: range) -> Fit:
    labels, n_views, costs = labels[:, concepts], count_views(folds), np.array(spec.costs)
    signs = (labels == POSITIVE).astype(np.int8) - (labels == NEGATIVE)
    arrays = {"held_out": np.zeros((len(costs), *labels.shape), np.float32)}
    for pairs in inputs.alike(n_views, concepts[:1]):
        views, terms = [view for view, _ in pairs], inputs.terms(*pairs[0])
        blocks = RowBlocks(inputs, terms, views[0], spec.cache_bytes)
        means, variances = moments(blocks)
        total = sum(inputs.weights[term] for term in terms)
        scales = [inputs.scale(*pair, total) for pair in zip(terms, variances, strict=True)]
        stream = Stream(blocks, len(labels), means, scales)
        shape = len(views), len(costs), len(concepts)
        seen = folds[:, None] != views
        columns = np.broadcast_to(seen[:, :, None, None] * signs[:, None, None], (len(labels), *shape))
        weights, decisions = solve(
            stream, columns.reshape(len(labels), -1), np.broadcast_to(costs[:, None], shape).ravel()
        )
        for number, view in enumerate(views):
            held = folds == view
            arrays["held_out"][:, held] = decisions.reshape(-1, *shape)[held, number].swapaxes(0, 1)
        if views[-1] == n_views - 1:
            on_rows, intercepts = stream.uncentred(weights)
            arrays["weights"] = on_rows.reshape(-1, *shape)[:, -1].swapaxes(0, 1)
            arrays["intercepts"] = intercepts.reshape(shape)[-1].astype(np.float64)
        del decisions
    return arrays


def assemble(inputs: Inputs, spec: LearnerSpec, fits: Sequence[Fit], cost: int) -> LinearClassifiers:
    weights, intercepts = (
        np.hstack([fit[name][cost].copy() for fit in fits]) for name in ("weights", "intercepts")
    )
    return LinearClassifiers(inputs.terms(-1, 0), inputs.scaling, weights, intercepts)
