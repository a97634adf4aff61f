"""Learn one concept at a time in memory, from the job's sample and with the job's own functions.

The sample's system is factorised once, and an answer only changes it by a low rank. The items beyond the
sample need a product with all their vectors. Where that would keep a person waiting, their values are first
guessed from the `ShortVectors`, and worked out a block at a time afterwards.
"""

from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import linalg

from htvw_dask.index.features.prompts import learns_from_words
from htvw_dask.learn.step import learner_inputs, tagged_items
from htvw_dask.learn.train.heads import head_features, sample_inputs
from htvw_dask.learn.train.prompts import described_among, text_of
from htvw_dask.learn.train.sample import hinted_items, sample_rows
from htvw_dask.methods.arrays import POSITIVE, UNKNOWN, Array, Rows
from htvw_dask.methods.learning.heads import same_photos
from htvw_dask.methods.learning.inputs import InMemory, Inputs, Vectors, whole
from htvw_dask.methods.learning.positive_unlabelled import ConceptFit, SideInformation, ridges_for
from htvw_dask.methods.learning.positive_unlabelled_fits import Sample, sketch
from htvw_dask.methods.simd.half import from_half
from htvw_dask.review.gallery import Gallery
from htvw_dask.review.held import TermRows, times
from htvw_dask.runtime.settings.schema import Settings
from htvw_dask.runtime.storage.matrix import Views

#: Up to so many values of the items beyond the sample are held in memory, and multiplied while one waits.
MAX_HELD = 6 * 10**8


class _Kept(InMemory):
    """Stored vectors in memory. Their Gram matrix is in the store already."""

    def __init__(self, stored: Vectors) -> None:
        super().__init__(whole(stored))
        self._stored = stored

    def gram(self) -> Array:
        return self._stored.gram()


class _Head:
    """The sample as one head reads it, and the items `beyond` it."""

    def __init__(self, inputs: Inputs, n_rows: int, matrices: Views, beyond: Array, *, hold: bool) -> None:
        if beyond.size:  # every fit then reads the sample's vectors
            inputs = replace(
                inputs, views={source: [_Kept(views[-1])] for source, views in inputs.views.items()}
            )
        self._inputs, self._n_beyond = inputs, len(beyond)
        self.sample = Sample(inputs, np.full(n_rows, UNKNOWN))
        self._rows = {
            term.source: TermRows(term, inputs.scaling, matrices[term.source][-1], beyond, hold=hold)
            for term in self.sample.terms
        }
        self._products: dict[int, Array] = {}
        #: For each item beyond, the sample's row that the head takes for the same photo, or −1.
        self.twins: Array | None = None

    def take(self, places: Array) -> dict[str, Rows]:
        return {source: rows.take(places) for source, rows in self._rows.items()} if places.size else {}

    def cross(self, places: Array) -> tuple[Array, Array] | None:
        if new := [place for place in places.tolist() if place not in self._products]:
            self._products |= dict(zip(new, self.sample.products(self.take(np.array(new))).T, strict=True))
        if not places.size:
            return None
        products = np.column_stack([self._products[place] for place in places.tolist()])
        return self.sample.cross(self.take(places), products)

    def values_beyond(self, duals: Array, places: Array) -> Generator[None, None, Array]:
        """Apply a fit to the items beyond the sample, with a pause after each block."""
        head = self.sample.weights(duals[:, None], self.take(places))
        sketched = sketch(self._inputs, self.sample.scales) if self.twins is None else None
        columns = np.hstack([head["weights"], *([sketched["probes"]] if sketched else [])]).astype(np.float32)
        sums, start = np.zeros((self._n_beyond, columns.shape[1]), np.float32), 0
        for rows in self._rows.values():
            for at, piece in rows.pieces():
                sums[at] += times(piece, columns[start : (end := start + piece.shape[1])])
                yield
            start = end
        if sketched:
            self.twins = same_photos(sketched["sketches"], sums[:, 1:])
        return sums[:, 0] + head["intercepts"][0]


class QuickLearner:
    def __init__(self, gallery: Gallery) -> None:
        self._gallery, run = gallery, gallery.run
        self._sample = sample = sample_rows(run)
        views = {name: [matrix] for name, matrix in run.index.matrices.items()}
        features, _, embedding, matrices = learner_inputs(run, views, sample.items)
        self._n_items = len(run.index.items)
        self._beyond = np.setdiff1d(np.arange(self._n_items), sample.items, assume_unique=True)
        names, tagged = (
            head_features(run.settings, list(features)),
            tagged_items(run.settings, run.index, views),
        )
        n_dims = sum(each[-1].n_dims for each in matrices.values() if not each[-1].is_sparse)
        self._waits = len(names) * len(self._beyond) * n_dims <= MAX_HELD
        self._heads = []
        for head, serves in zip(names, [tagged, ~tagged] if names[1:] else [tagged | True], strict=True):
            inputs = sample_inputs(run, sample, head, matrices, embedding.candidates)
            made = _Head(inputs, len(sample.items), matrices, self._beyond, hold=self._waits)
            self._heads.append((made, serves))
        self._reader, self._reading = ThreadPoolExecutor(1), list[Future[dict[str, Rows]]]()

    def expect(self, items: Array) -> None:
        """Read these items' vectors while a person looks at them. A failure shows when they are needed."""
        if not self._waits:
            places = np.flatnonzero(np.isin(self._beyond, items))
            self._reading = [self._reader.submit(head.take, places) for head, _ in self._heads]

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
        labels: Array,
        matches: Array,
    ) -> Array:
        """Give every item its value, held out and then as the head gives it, (2, n_items)."""
        joined, known = np.empty((2, self._n_items)), labels != UNKNOWN
        for (head, serves), fit, outside in zip(self._heads, fits, beyond, strict=True):
            values = np.empty((2, self._n_items))
            values[:, self._beyond] = outside + fit.share * matches[self._beyond]
            if head.twins is not None:
                twinned = np.flatnonzero((head.twins >= 0) & ~known[head.twins])
                values[:, self._beyond[twinned]] = fit.held_out[head.twins[twinned]]
            values[:, fitted] = fit.held_out
            values[1, fitted[known]] = ((labels == POSITIVE) - ridges_for(labels) * fit.duals)[known]
            values[1, fitted[known]] += fit.share * matches[fitted[known]]
            np.copyto(joined, values, where=serves)
        return joined

    def values(self, concept: str, labels: Array, settings: Settings) -> Iterator[tuple[Array, bool] | None]:
        """Yield the items' values as `_join` gives them, and whether they are a guess. None is a pause.

        `labels` are the items'. The last result is the job's own.
        """
        wait(self._reading)
        sample, places = self._sample, np.flatnonzero(labels[self._beyond] != UNKNOWN)
        fitted = np.append(sample.items, self._beyond[places])
        hinted, labels = (
            hinted_items(self._gallery.run.settings, self._gallery.run.index, sample.items, [concept])[:, 0],
            labels[fitted],
        )
        matches, side = np.zeros(self._n_items, np.float32), SideInformation(hinted)
        if learns_from_words(settings):
            matches = self._gallery.matcher.to(text_of(settings, concept))
            side = SideInformation(hinted, matches[fitted], bool(described_among(settings, [concept])))
        fits = [head.sample.fit(labels, sample.folds, side, head.cross(places)) for head, _ in self._heads]
        if not self._waits:
            learned = (fit.held_out[: len(sample.items)] - fit.share * matches[sample.items] for fit in fits)
            guesses = [self._guess(values.astype(np.float32)) for values in learned]
            yield self._join(fits, guesses, fitted, labels, matches), True
        beyond = []
        for (head, _), fit in zip(self._heads, fits, strict=True):
            beyond.append(
                (yield from head.values_beyond(fit.duals, places)) if self._beyond.size else np.empty(0)
            )
        yield self._join(fits, beyond, fitted, labels, matches), False
