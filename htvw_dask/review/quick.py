"""Learn one concept at a time in memory, from the job's sample and with the job's own functions.

The items beyond the sample need a product with all their vectors. Where that would keep a person waiting,
their values are first guessed from the `ShortVectors`, and worked out a block at a time afterwards.
"""

from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg

from htvw_dask.index.features.prompts import learns_from_words
from htvw_dask.learn.regions import Fusion, RegionEvidence
from htvw_dask.learn.step import learner_inputs, tagged_items, whole_views
from htvw_dask.learn.train.heads import head_features
from htvw_dask.learn.train.prompts import described_among, text_of
from htvw_dask.learn.train.sample import HeadSample, SampleOfRun, hinted_items, read_basis, read_sample
from htvw_dask.methods.arrays import UNKNOWN, Array
from htvw_dask.methods.learning.evidence import Evidence
from htvw_dask.methods.learning.inputs import InMemory, whole
from htvw_dask.methods.learning.learner import ConceptFit, Method, fit_concept
from htvw_dask.methods.learning.scorer import same_photos
from htvw_dask.methods.simd.half import from_half
from htvw_dask.review.gallery import Gallery
from htvw_dask.review.held import TermRows, times
from htvw_dask.review.regions import QuickRegions
from htvw_dask.runtime.settings.schema import Settings
from htvw_dask.runtime.storage.matrix import Views

#: Up to so many values of the items beyond the sample are held in memory, and multiplied while one waits.
MAX_HELD = 6 * 10**8


class Learned(NamedTuple):
    held_out: Array  # (n_heads, n_items): each item's value, in a fit that did not know its label
    applied: Array  # and as the Scorer gives it
    method: Method
    is_estimate: bool


class _Head:
    """The sample as one head reads it, and the items `beyond` it."""

    def __init__(self, stored: HeadSample, matrices: Views, beyond: Array, *, hold: bool) -> None:
        self.sample, self._inputs, self._n_beyond = read_sample(stored.url), stored.inputs, len(beyond)
        self._short: dict[int, Array] = {}
        #: For each item beyond, the sample's row that a Scorer takes for the same photo, or −1.
        self.twins: Array | None = None
        if beyond.size:
            held = {source: [InMemory(whole(views[-1]))] for source, views in stored.inputs.views.items()}
            self._inputs, self._basis = replace(stored.inputs, views=held), read_basis(stored.url)
            self._rows = {
                term.source: TermRows(
                    term, stored.inputs.scaling, matrices[term.source][-1], beyond, hold=hold
                )
                for term in stored.inputs.terms(-1, 0)
            }

    def short_vectors(self, places: Array) -> Array | None:
        if new := [place for place in places.tolist() if place not in self._short]:
            taken = {source: rows.take(np.array(new)) for source, rows in self._rows.items()}
            self._short |= dict(zip(new, self._basis.project(self._inputs, taken), strict=True))
        return np.array([self._short[place] for place in places.tolist()]) if places.size else None

    def values_beyond(self, coefficients: Array) -> Generator[None, None, Array]:
        """Apply a fit to the items beyond the sample, with a pause after each block."""
        if not self._n_beyond:
            return np.empty(0)
        columns, intercepts = self._basis.weights(self._inputs, coefficients[:, None])
        if self.twins is None:
            probes, sketches = self._basis.sketch(self._inputs)
            columns = np.hstack([columns, probes])
        sums, start = np.zeros((self._n_beyond, columns.shape[1]), np.float32), 0
        for rows in self._rows.values():
            for at, piece in rows.pieces():
                sums[at] += times(piece, columns[start : (end := start + piece.shape[1])].astype(np.float32))
                yield
            start = end
        if self.twins is None:
            self.twins = same_photos(sketches, sums[:, 1:])
        return np.asarray(sums[:, 0] + intercepts[0])


class QuickLearner:
    def __init__(self, gallery: Gallery, sample: SampleOfRun) -> None:
        self._gallery, self._sample, run = gallery, sample, gallery.run
        features, _, embedding, matrices = learner_inputs(run, views := whole_views(run), sample.items)
        self._n_items, self.tagged = len(run.index.items), tagged_items(run.settings, run.index, views)
        self._beyond = np.setdiff1d(np.arange(self._n_items), sample.items, assume_unique=True)
        heads = sample.heads(head_features(run.settings, list(features)), matrices, embedding.candidates)
        n_dims = sum(each[-1].n_dims for each in matrices.values() if not each[-1].is_sparse)
        self._waits = len(heads) * len(self._beyond) * n_dims <= MAX_HELD
        self._heads = [_Head(head, matrices, self._beyond, hold=self._waits) for head in heads]
        self._reader, self._reading = ThreadPoolExecutor(1), list[Future[Array | None]]()

    def expect(self, items: Array) -> None:
        """Read these items' vectors while a person looks at them. A failure shows when they are needed."""
        places = np.flatnonzero(np.isin(self._beyond, items))
        self._reading += [self._reader.submit(head.short_vectors, places) for head in self._heads]

    @cached_property
    def _regression(self) -> Array:
        """Give the matrix that turns the sample's values into weights on the short vectors."""
        points = from_half(self._gallery.short_vectors.points[self._sample.items])
        points -= points.mean(axis=0)
        scatter = points.T @ points
        scatter[np.diag_indices(len(scatter))] += scatter.trace() / len(scatter) / 100
        return linalg.solve(scatter, points.T, assume_a="pos")

    def _guess(self, values: Array) -> Array:
        guessed = times(self._gallery.short_vectors.points, self._regression @ values)
        inside = guessed[self._sample.items]
        return values.mean() + (guessed[self._beyond] - inside.mean()) * values.std() / (inside.std() or 1)

    def _join(
        self,
        fits: Sequence[ConceptFit],
        beyond: Sequence[Array],
        fitted: Array,
        evidence: Evidence,
        matches: Array,
    ) -> tuple[Array, Array, Method]:
        by_head, n_rows, known = [], len(self._sample.items), evidence.labels != UNKNOWN
        for head, fit, outside in zip(self._heads, fits, beyond, strict=True):
            values = np.empty((self._n_items, 2))
            values[self._beyond] = (outside + fit.share * matches[self._beyond])[:, None]
            if head.twins is not None:
                twinned = np.flatnonzero((head.twins >= 0) & ~known[head.twins])
                values[self._beyond[twinned]] = fit.held_out[head.twins[twinned], None]
            inside = head.sample.rows @ fit.coefficients[:-1] + fit.coefficients[-1]
            inside += fit.share * matches[self._sample.items]
            values[self._sample.items, 1] = np.where(known[:n_rows], inside, fit.held_out[:n_rows])
            values[fitted, 0] = fit.held_out
            by_head.append(values)
        held_out, applied = np.moveaxis(np.array(by_head), -1, 0)
        return held_out, applied, fits[0].method

    def values(
        self, concept: str, labels: Array, origins: Array, classes: Sequence[int], settings: Settings
    ) -> Iterator[Learned | None]:
        """Learn from the items' labels. None is a pause, and the last result is the job's own."""
        wait(self._reading)
        self._reading.clear()
        items, places = self._sample.items, np.flatnonzero(labels[self._beyond] != UNKNOWN)
        fitted, matches = np.append(items, self._beyond[places]), np.zeros(self._n_items, np.float32)
        hinted = hinted_items(settings, self._gallery.index, fitted, [concept])[:, 0]
        evidence = Evidence(labels[fitted], origins[fitted], hinted)
        if learns_from_words(settings):
            matches = self._gallery.matcher.to(text_of(settings, concept))
            evidence = evidence._replace(
                matches=matches[fitted], described=bool(described_among(settings, [concept]))
            )
        fits = [
            fit_concept(head.sample, evidence, head.short_vectors(places), classes) for head in self._heads
        ]
        if not self._waits:
            learned = (fit.held_out[: len(items)] - fit.share * matches[items] for fit in fits)
            guesses = [self._guess(values.astype(np.float32)) for values in learned]
            yield Learned(*self._join(fits, guesses, fitted, evidence, matches), is_estimate=True)
        beyond = []
        for head, fit in zip(self._heads, fits, strict=True):
            beyond.append((yield from head.values_beyond(fit.coefficients)))
        yield Learned(*self._join(fits, beyond, fitted, evidence, matches), is_estimate=False)


def with_detector(
    regions: QuickRegions, learned: Learned, evidence: RegionEvidence
) -> Iterator[Learned | None]:
    """Add a concept's detector to what was learned from the whole photos, as the job does."""
    fusion = Fusion.of(evidence, fit := regions.fit(evidence), learned.held_out[-1])
    if not fusion.share:
        yield learned
        return
    method = learned.method._replace(is_learned=learned.method.is_learned or fusion.leads)
    for step in regions.detect(fit.detector.weights):
        if step is None:
            yield None
            continue
        detected, is_estimate = step
        detected = np.where(np.isfinite(detected), detected, fit.of_others.min())
        held_out = learned.held_out + fusion.added_held_out(detected, evidence, fit)
        yield Learned(
            held_out, learned.applied + fusion.added(detected), method, is_estimate or learned.is_estimate
        )
        if learned.is_estimate:
            return
