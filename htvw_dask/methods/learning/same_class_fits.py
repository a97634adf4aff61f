"""A group of concepts' same-class models: every fold, every cost, and the final fit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from htvw_dask.methods.arrays import NEGATIVE, POSITIVE, Array, Rows, stack
from htvw_dask.methods.learning.inputs import Fit, Inputs, LearnerSpec, RowBlocks, count_views
from htvw_dask.methods.learning.scorer import SameClassClassifiers
from htvw_dask.methods.solvers.same_class import fit_same_class


def _sample(labels: Array, n_rows: int) -> Array:
    """At most `n_rows`: some positives and negatives of each concept, then the first, a random sample."""
    n_each = max(n_rows // (4 * labels.shape[1]), 1)
    later = np.ones(len(labels), bool)
    for column in labels.T:
        for value in (POSITIVE, NEGATIVE):
            later[np.flatnonzero(column == value)[:n_each]] = False
    return np.sort(np.argsort(later, kind="stable")[:n_rows])


def _take(blocks: RowBlocks, rows: Array) -> list[Rows]:
    taken, start = [], 0
    for parts in blocks():
        stop = start + parts[0].shape[0]
        taken.append([part[rows[(start <= rows) & (rows < stop)] - start] for part in parts])
        start = stop
    return [stack(list(pieces)) for pieces in zip(*taken, strict=True)]


def fit(inputs: Inputs, labels: Array, folds: Array, spec: LearnerSpec, concepts: range) -> Fit:
    """Each fit sees at most `spec.max_rows` of its rows, and the held-out ones pass in blocks."""
    held_out = np.zeros((len(spec.costs), len(labels), len(concepts)), np.float32)
    arrays, names = {"held_out": held_out}, [term.feature for term in inputs.features]
    for pairs in inputs.alike(count_views(folds), concepts[:1]):
        blocks = RowBlocks(inputs, inputs.features, pairs[0][0], spec.cache_bytes)
        for view, _ in pairs:
            if not (seen := np.flatnonzero(folds != view)).size:
                continue
            rows = seen[_sample(labels[seen][:, concepts], spec.max_rows)]
            sample = dict(zip(names, _take(blocks, rows), strict=True))
            specs = [replace(spec.same_class, c=c) for c in spec.costs]
            models = [fit_same_class(at_cost, sample, labels[rows], concepts, spec.seed) for at_cost in specs]
            del sample
            if len(seen) == len(labels):
                for number, model in enumerate(models):
                    arrays |= {f"cost{number}_{name}": array for name, array in model.arrays().items()}
                continue
            start = 0
            for parts in blocks():
                held = np.flatnonzero(folds[start : start + parts[0].shape[0]] == view)
                held_rows = {name: part[held] for name, part in zip(names, parts, strict=True)}
                held_out[:, start + held] = [model.decision(held_rows) for model in models]
                start += parts[0].shape[0]
    return arrays


def assemble(inputs: Inputs, spec: LearnerSpec, fits: Sequence[Fit], cost: int) -> SameClassClassifiers:
    prefix = f"cost{cost}_"
    groups = [
        {name.removeprefix(prefix): fit[name] for name in fit if name.startswith(prefix)} for fit in fits
    ]
    return SameClassClassifiers(inputs.features, spec.same_class, groups)
