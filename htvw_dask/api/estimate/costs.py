"""What each step of a fresh run costs, from the sizes of its inputs.

Matrix products are counted in flops and timed on this machine. The constants for other work come from
the runs in docs/guides/scale.md.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import isqrt
from typing import NamedTuple

from htvw_dask.api.estimate.trial import Trial
from htvw_dask.index.catalog.pixel_cache import copy_bytes, fit_the_budget
from htvw_dask.index.describers import decodings_of
from htvw_dask.index.embed import EXTENDED_A_TASK
from htvw_dask.index.extract import stored_describers
from htvw_dask.index.features.base import wanted_models
from htvw_dask.index.graph import SAMPLE_ROWS, capped, count_nodes, is_approximate
from htvw_dask.learn.train.gather import HALF_DIMS, SLICE_VALUES
from htvw_dask.learn.train.heads import CONCEPTS_A_TASK
from htvw_dask.learn.train.tune import WEIGHT_ROWS
from htvw_dask.learn.train.weak_labels import MAX_ROWS as HINT_ROWS
from htvw_dask.methods.graph.cells import CELLS, N_STEPS, N_TRIALS, SAMPLE_A_CELL, USUAL_SHARE
from htvw_dask.methods.graph.projection import SKETCH_DIMS
from htvw_dask.methods.learning.streamed_fits import most_concepts
from htvw_dask.runtime.settings.schema import Settings

#: Of a process that has imported the libraries, and of a small pretrained model.
WORKER_BYTES, CLIENT_BYTES, NETWORK_BYTES = 550e6, 300e6, 150e6
#: The client's bookkeeping for a photo, and for each of its scores.
PHOTO_BYTES, SCORE_BYTES = 250, 8
#: Where a photo's row lies in one matrix, which a worker remembers.
INDEX_BYTES = 9
#: To write or read a stored byte, with its checksum.
BYTE_SECONDS = 1.5e-9
#: To offer a neighbour list one similarity, to fill one place in it, and to sweep an edge for one vector.
PAIR_SECONDS, NEIGHBOUR_SECONDS, EDGE_SECONDS = 0.6e-9, 0.4e-6, 30e-9
#: For one fit: an entry of the Gram matrix, and a streamed row apart from the products.
GRAM_SECONDS, STREAMED_SECONDS = 2.5e-9, 0.15e-6
N_STREAMED_PASSES = 30


class Shape(NamedTuple):
    """Of one feature's matrix."""

    n_rows: int  # that have the feature
    n_dims: int
    n_values: float  # in a row; fewer than `n_dims` if it is sparse
    reads_tags: bool = False


class Step(NamedTuple):
    stage: str
    seconds: float  # on one worker
    n_tasks: float = float("inf")  # that can run side by side
    memory: float = 0  # of one task
    disk: float = 0


@dataclass(frozen=True)
class Costs:
    settings: Settings
    n_photos: int
    n_labelled: int
    n_concepts: int
    shapes: dict[str, Shape]
    flop: float  # seconds

    @property
    def client_bytes(self) -> float:
        return CLIENT_BYTES + self.n_photos * (PHOTO_BYTES + SCORE_BYTES * self.n_concepts)

    @property
    def idle_worker_bytes(self) -> float:
        indices = INDEX_BYTES * self.n_photos * len(self.shapes) * (3 if self.settings.uses_graph else 1)
        return WORKER_BYTES + NETWORK_BYTES * len(set(wanted_models(self.settings).values())) + indices

    @property
    def _learned(self) -> list[Shape]:
        return [shape for name, shape in self.shapes.items() if self.settings.features[name].weight]

    @property
    def _block(self) -> float:
        return self.settings.resources.block_mb * 2**20

    def steps(self, trial: Trial) -> Iterator[Step]:
        yield Step("catalog", 2 + self.n_photos * 20e-6, n_tasks=1, disk=100 * self.n_photos)
        if trial.n_photos:
            yield from self._photos(trial)
        vectors = self.n_photos * sum(2 * shape.n_values for shape in self.shapes.values())
        yield Step("encode", vectors * BYTE_SECONDS, memory=min(vectors / 2, self._block), disk=vectors)
        yield Step("encode", 1 + self.n_photos * 20e-6, n_tasks=1, disk=60 * self.n_photos)
        uses_graph = self.settings.uses_graph
        inputs = [] if uses_graph and self.settings.learner.inputs == "eigenmaps" else self._learned
        for shape in self._learned if uses_graph else ():
            yield from self._graph(shape)
            n_dims = capped(self.settings.graph.dimensions, shape.n_rows)[-1]
            inputs.append(Shape(shape.n_rows, n_dims, n_dims, shape.reads_tags))
        yield from self._train(inputs)
        yield from self._annotate(inputs)

    def _photos(self, trial: Trial) -> Iterator[Step]:
        n, n_sampled = self.n_photos, min(self.n_photos, self.settings.sample.photos)
        stored = stored_describers(self.settings, trial.descriptor_bytes, n)
        disk = n * sum(trial.descriptor_bytes[describer] for describer in stored)
        decodings = {self.settings.images, *decodings_of(self.settings.images, trial.descriptor_bytes)}
        describe, opening = trial.describe_seconds, trial.read_seconds + trial.decode_seconds
        if copy_bytes(decodings) < trial.file_bytes and fit_the_budget(self.settings, decodings, n):
            yield Step("catalog", n * opening, disk=n * copy_bytes(decodings))
        else:
            describe += opening
            yield Step("catalog", n * trial.read_seconds)
        seconds = (n if stored else n_sampled) * describe + disk * BYTE_SECONDS
        yield Step("extract", seconds, memory=min(disk / 4, self._block), disk=disk)
        if fits := trial.fit_seconds:
            sample = trial.sample_bytes
            yield Step("vocabulary", sum(fits) + 2 * len(fits), len(fits), 2 * sample / len(fits), sample)
        seconds = n * (trial.encode_seconds + (0 if stored else describe)) + disk * BYTE_SECONDS
        yield Step("encode", seconds, memory=min(disk / 4, self._block))

    def _graph(self, shape: Shape) -> Iterator[Step]:
        settings, n_graphs = self.settings.graph, len(self._learned)
        n, sketched = count_nodes(settings, shape.n_rows), min(shape.n_dims, SKETCH_DIMS)
        ks, n_dims = capped(settings.neighbours, n), capped(settings.dimensions, n)[-1]
        width = min(sketched, settings.projection, n)
        pair = 2 * width * self.flop + PAIR_SECONDS

        if sketched > width:
            sample = min(shape.n_rows, SAMPLE_ROWS) * sketched
            yield Step("graph", 0.3 + 20 * sample * width * self.flop, n_graphs, 12 * sample)
        row = 4 * sketched * width * self.flop + 8e-9 * sketched + (2e-9 + 2 * BYTE_SECONDS) * shape.n_values
        memory = min(16 * self.n_photos * sketched, 2 * self._block)
        yield Step("graph", self.n_photos * row, memory=memory, disk=2 * width * self.n_photos)
        query = n * pair
        if is_approximate(settings, n):
            n_cells = CELLS * isqrt(n)
            n_pairs = (N_STEPS * min(SAMPLE_A_CELL * n_cells, n) + n) * n_cells + 3 * N_TRIALS * n
            yield Step("graph", n_pairs * pair, n_graphs, 10 * n * width, 2 * n * width)
            query *= 2 * USUAL_SHARE  # small products and scattered lists double the price of a pair
        memory = min(30 * n * ks[-1], self._block)
        yield Step("graph", n * (query + ks[-1] * NEIGHBOUR_SECONDS), memory=memory, disk=8 * n * ks[-1])

        model = 8 * sketched * width + min(n, settings.landmarks) * (2 * width + 4 * n_dims)
        yield Step("annotate", model * BYTE_SECONDS, disk=model)
        n_outside = shape.n_rows - n
        for k in ks:
            memory = n * (70 * k + 8 * (2 * n_dims + 250))
            yield Step(
                "embed", n * (k + n_dims) * n_dims * EDGE_SECONDS, n_graphs * len(ks), memory, 4 * n * n_dims
            )
            seconds = n_outside * (1.5 * query + 2 * k * NEIGHBOUR_SECONDS)
            yield Step("embed", seconds, 1 + n_outside / EXTENDED_A_TASK, disk=4 * n_dims * self.n_photos)

    def _grams(self, n: int) -> Iterator[Step]:
        for shape in self._learned:
            memory = 8 * n * n + 10 * min(n * shape.n_values, SLICE_VALUES)
            seconds = n * n * (1.3 * shape.n_values * self.flop + 10e-9)
            yield Step("train", seconds, len(self._learned), memory, 4 * n * n)

    def _train(self, inputs: list[Shape]) -> Iterator[Step]:
        learner, n, n_concepts = self.settings.learner, self.n_labelled, self.n_concepts
        n_heads = len({shape.reads_tags for shape in inputs})
        n_values, n_dims = sum(s.n_values for s in inputs), sum(s.n_dims for s in inputs)
        fits_a_concept = (learner.folds + 1) * len(learner.c)
        n_fits, n_groups = (
            n_heads * n_concepts * fits_a_concept,
            min(max(n_concepts / CONCEPTS_A_TASK, 2), 16),
        )
        gathered = n * sum(s.n_values * (2 if s.n_dims > HALF_DIMS else 4) for s in inputs)
        seconds = 2 * (self.n_photos * n_values + gathered) * BYTE_SECONDS
        scores = n_heads * n * n_concepts * (8 + len(learner.c) * (4 if n > learner.max_rows else 16))
        yield Step("train", seconds, memory=min(3 * gathered, 1.5 * self._block), disk=gathered + scores)
        yield Step("train", 0.5 + n_heads * n * n_concepts * 2e-6, n_heads, 50 * n * n_concepts)

        if learner.kind == "svm" and learner.feature_weights == "learned":
            n_judged = min(n, WEIGHT_ROWS)
            yield Step("train", n_heads * 40 * n_judged**3 * self.flop, n_heads, 40 * n_judged**2)
            if n > learner.max_rows:
                yield from self._grams(n_judged)
        if learner.kind == "same-class":
            n_anchors = learner.same_class.references if learner.same_class.form == "pairwise" else 20
            seconds = n_fits * (0.01 + n * n_values * (2 * n_anchors * self.flop + 1e-9))
            yield Step("train", seconds, n_heads * n_groups, 12 * min(n, learner.max_rows) * n_values)
        elif n <= learner.max_rows:
            if learner.inputs != "eigenmaps":
                yield from self._grams(n)
                if learner.hints and n_heads > 1:
                    yield from self._grams(min(self.n_photos, HINT_ROWS))
            yield Step("train", n_fits * n * n * GRAM_SECONDS, n_heads * n_groups, 18 * n * n)
        else:
            at_once = min(n_concepts / n_groups, most_concepts(n, n_dims, fits_a_concept))
            n_tasks, cache = n_heads * n_concepts / at_once, min(gathered, 4 * self._block)
            a_pass = n * n_values * 0.5e-9 + (gathered - cache) * BYTE_SECONDS
            products = 2 * n * n_values * self.flop * 2  # narrow ones run at half the speed
            seconds = (
                N_STREAMED_PASSES * (n_tasks * a_pass + n_fits * products) + n_fits * n * STREAMED_SECONDS
            )
            yield Step("train", seconds, n_tasks, cache + at_once * fits_a_concept * (14 * n + 36 * n_dims))

    def _annotate(self, inputs: list[Shape]) -> Iterator[Step]:
        n, n_concepts = self.n_photos, self.n_concepts
        n_heads, n_values = len({s.reads_tags for s in inputs}), sum(s.n_values for s in inputs)
        seconds = n * n_values * (3 * BYTE_SECONDS + 2 * n_heads * n_concepts * self.flop)
        memory = min(n * n_values, self._block) * 1.5
        yield Step("annotate", seconds, memory=memory, disk=8 * n_heads * n * n_concepts)
        model = 8 * n_heads * n_concepts * sum(shape.n_dims for shape in inputs)
        yield Step(
            "annotate", 2 + n * (15e-6 + 0.5e-6 * n_concepts), 1, disk=model + n * (200 + 13 * n_concepts)
        )
