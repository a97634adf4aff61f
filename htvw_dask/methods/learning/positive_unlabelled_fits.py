"""Concepts' fits on a sample of the archive, which share one system.

The sample depends on no answer. A photo that was answered for outside it joins that concept's fit alone.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from htvw_dask.methods.arrays import UNKNOWN, Array, Rows, dense
from htvw_dask.methods.learning.gram_fits import Kernels
from htvw_dask.methods.learning.heads import N_PROBES, Head, HeldOutValues, LinearClassifiers
from htvw_dask.methods.learning.inputs import Fit, Inputs, Term, whole
from htvw_dask.methods.learning.positive_unlabelled import (
    NO_SIDE_INFORMATION,
    ConceptFit,
    SideInformation,
    fit_concept,
    ridges_for,
)
from htvw_dask.methods.learning.prompts import Prompts
from htvw_dask.methods.solvers.ridge import RidgeSystem


class Known(NamedTuple):
    """What is known of the sample's n rows, and of m labelled ones beyond it."""

    labels: Array  # (n + m, n_concepts)
    groups: Array  # (n,): rows with the same number are held out together
    hinted: Array  # (n, n_concepts): the row's tags name the concept
    words: Prompts | None = None


def _slices(inputs: Inputs, term: Term) -> Iterable[Rows]:
    vectors = inputs.views[term.source][-1]
    return [term.read(whole(vectors), inputs.scaling)] if term.k else vectors.slices()


def prefers_primal(inputs: Inputs, n_rows: int) -> bool:
    """Tell whether the rows themselves are cheaper to factorise than their Gram matrix."""
    return 2 * sum(t.n_dims or inputs.views[t.source][-1].n_dims for t in inputs.terms(-1, 0)) <= n_rows


class Sample:
    """The rows that are learned from, as one kernel of unit mean variance.

    `labels` change no result: fits that have much the same labels are only quicker.
    """

    def __init__(self, inputs: Inputs, labels: Array) -> None:
        self._inputs, self.terms = inputs, inputs.terms(-1, 0)
        if prefers_primal(inputs, len(labels)):
            parts = [np.hstack([dense(rows) for rows in _slices(inputs, term)]) for term in self.terms]
            total = sum(inputs.weights[term] for term in self.terms)
            variances = [float(rows.var(axis=0).sum()) for rows in parts]
            scales = np.array(
                [inputs.scale(*pair, total) for pair in zip(self.terms, variances, strict=True)]
            )
            self.scales = scales / (scales @ variances or 1)
            rows = np.hstack(
                [rows * scale**0.5 for rows, scale in zip(parts, self.scales.tolist(), strict=True)]
            )
            mean = rows.mean(axis=0)
            self._means = rows @ mean
            self.system = RidgeSystem.from_rows(rows - mean, ridges_for(labels))
        else:
            kernel, means, given = Kernels(inputs).build(self.terms, -1)
            variance = max(float(kernel.diagonal().mean()), 1e-6)
            kernel /= variance
            self.scales, self._means = np.array(given) / variance, means / variance
            self.system = RidgeSystem.from_kernel(kernel, ridges_for(labels))

    def _read(self, others: Mapping[str, Rows], term: Term) -> Array:
        return dense(term.read(others[term.source], self._inputs.scaling))

    def products(self, others: Mapping[str, Rows]) -> Array:
        """Give the kernel of the sample with other photos, (n, m), before it is centred."""
        total = np.float32(0)
        for term, scale in zip(self.terms, self.scales.tolist(), strict=True):
            start, rows = 0, self._read(others, term)
            for columns in _slices(self._inputs, term):
                total = total + scale * (columns @ rows[:, start : (start := start + columns.shape[1])].T)
        return np.asarray(total)

    def cross(self, others: Mapping[str, Rows], products: Array) -> tuple[Array, Array]:
        """Give the centred kernel of other photos with the sample, (n, m), and among themselves, (m, m)."""
        parts = zip((self._read(others, term) for term in self.terms), self.scales.tolist(), strict=True)
        among = sum(scale * (rows @ rows.T) for rows, scale in parts)
        means, middle = products.mean(axis=0), self._means.mean()
        return products - means - self._means[:, None] + middle, among - means - means[:, None] + middle

    def fit(
        self,
        labels: Array,
        groups: Array,
        side: SideInformation = NO_SIDE_INFORMATION,
        cross: tuple[Array, Array] | None = None,
    ) -> ConceptFit:
        """Fit one concept. `labels` and matches are of the sample's rows, then of those in `cross`.

        Such a photo takes no part if its label is unknown: its dual is 0, and its held-out value NaN.
        """
        system, n_rows = self.system, len(groups)
        added = np.flatnonzero(labels[n_rows:] != UNKNOWN)
        rows = np.append(np.arange(n_rows), n_rows + added)
        if cross and added.size:
            with_sample, own = cross[0][:, added], cross[1][np.ix_(added, added)]
            system = system.with_rows(with_sample, own, ridges_for(labels[n_rows + added]))
        groups = np.append(groups, groups.max() + 1 + np.arange(len(added)))
        hinted = None if side.hinted is None else np.pad(side.hinted, (0, len(added)))
        side = SideInformation(hinted, None if side.matches is None else side.matches[rows], side.described)
        duals, held_out = np.zeros(len(labels)), np.full(len(labels), np.nan)
        duals[rows], held_out[rows], share = fit_concept(system, labels[rows], groups, side)
        return ConceptFit(duals, held_out, share)

    def weights(self, duals: Array, others: Mapping[str, Rows] | None = None) -> dict[str, Array]:
        """Turn (n + m, n_fits) duals of the sample and of `others` into a head's weights and intercepts."""
        n_rows, totals = len(self._means), duals.sum(axis=0)
        # The last column gives the sample's mean.
        inside = np.column_stack([duals[:n_rows] - totals / n_rows, np.full(n_rows, 1 / n_rows)])
        weights, intercepts = [], totals
        for term, scale in zip(self.terms, self.scales.tolist(), strict=True):
            sums = np.vstack([part.T @ inside.astype(np.float32) for part in _slices(self._inputs, term)])
            if others:
                sums[:, :-1] += self._read(others, term).T @ duals[n_rows:]
            weights.append(sums[:, :-1] * scale)
            intercepts = intercepts - sums[:, -1].astype(np.float64) @ weights[-1]
        return {"weights": np.vstack(weights), "intercepts": intercepts}


def fit(inputs: Inputs, known: Known, others: Mapping[str, Rows] | None = None) -> Fit:
    """Fit every concept of `known`. `others` has the vectors of its rows beyond the sample, by source."""
    sample = Sample(inputs, known.labels[: len(known.groups)])
    cross = sample.cross(others, sample.products(others)) if others else None
    side = [SideInformation(hinted) for hinted in known.hinted.T]
    if words := known.words:
        beyond = [others[words.feature] @ words.directions] if others else []
        columns = zip(
            known.hinted.T, np.vstack([words.matches(inputs), *beyond]).T, words.described, strict=True
        )
        side = [SideInformation(*column) for column in columns]
    fits = [sample.fit(c, known.groups, of_c, cross) for c, of_c in zip(known.labels.T, side, strict=True)]
    duals, held_out, shares = (np.array(part).T for part in zip(*fits, strict=True))
    head = sample.weights(duals, others)
    if words:
        words.add_to(head["weights"], inputs, shares)
    return head | {"held_out": held_out, "scales": sample.scales}


def sketch(inputs: Inputs, scales: Array) -> dict[str, Array]:
    """Project the features on a few random directions, by which a head knows the sample's photos again."""
    rng, probes, sketches = np.random.default_rng(0), [], np.float32(0)
    for term, scale in zip(inputs.terms(-1, 0), scales.tolist(), strict=True):
        size = 0 if term.k and inputs.features else scale**0.5
        for columns in _slices(inputs, term):
            probes.append(rng.choice(np.array([-size, size], np.float32), (columns.shape[1], N_PROBES)))
            sketches = sketches + columns @ probes[-1]
    return {"probes": np.vstack(probes), "sketches": np.asarray(sketches)}


def assemble(inputs: Inputs, known: Known, fits: Sequence[Fit]) -> tuple[Head, Array]:
    """Join groups of concepts into a head that is not yet calibrated. Also give the rows' held-out values."""
    weights, intercepts, held_out = (
        np.hstack([fit[name] for fit in fits]) for name in ("weights", "intercepts", "held_out")
    )
    remembered = np.where(known.labels == UNKNOWN, held_out, np.nan)[: len(known.groups)]
    memory = HeldOutValues(**sketch(inputs, fits[0]["scales"]), remembered=remembered.astype(np.float32))
    classifiers, ones = (
        LinearClassifiers(inputs.terms(-1, 0), inputs.scaling, weights, intercepts, memory),
        np.ones(len(intercepts)),
    )
    return Head(
        classifiers, mixing=np.diag(ones), sigmoids=np.array([ones, 0 * ones]), thresholds=ones
    ), held_out
