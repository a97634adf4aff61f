"""Graph: project each feature, and find every item's neighbours in blocks on the workers.

A graph's nodes are the items that have the feature, numbered in the items' order.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from htvw_dask.graph.eigenmaps import size_limit
from htvw_dask.graph.neighbours import Search
from htvw_dask.graph.projection import SKETCH_DIMS, Projection, Sketch, fit_projection
from htvw_dask.io import files, store
from htvw_dask.io.matrix import Matrix, write_block
from htvw_dask.stages.job import Job

SAMPLE_ROWS = 3000


@dataclass(frozen=True)
class Graph:
    projection: str
    points: Matrix  # the projected items
    n_nodes: int
    ks: tuple[int, ...]  # the numbers of neighbours to embed with, rising
    name: str  # of the neighbour lists
    blocks: tuple[str, ...]  # the lists, for the largest k


def capped(values: Iterable[int], n_nodes: int) -> tuple[int, ...]:
    return tuple(sorted({min(value, size_limit(n_nodes)) for value in values}))


def _fit_projection(url: str, matrix: Matrix, n_dims: int, seed: int) -> None:
    rows = np.flatnonzero(matrix.present)[:SAMPLE_ROWS]
    sketch = Sketch.draw(matrix.n_dims, seed)
    sample = np.empty((len(rows), min(matrix.n_dims, SKETCH_DIMS)), np.float32)
    for at, piece in matrix.pieces(rows):
        sample[at] = sketch.apply(piece)
    store.write(url, fit_projection(sketch, sample, n_dims, seed).arrays())


def _project(url: str, rows: range, matrix: Matrix, fitted: str) -> None:
    projection = Projection.from_arrays(store.read(fitted))
    points = np.empty((len(rows), projection.axes.shape[1]), np.float32)
    for at, piece in matrix.pieces(np.asarray(rows)):
        points[at] = projection.apply(piece)
    write_block(url, points, half=True)


def _search(url: str, nodes: range, points: Matrix, k: int) -> None:
    items = np.flatnonzero(points.present)
    search = Search(points.take(items[nodes.start : nodes.stop]), np.asarray(nodes), k)
    for at, piece in points.pieces(items):
        search.scan(piece, at)
    store.write(url, {"keys": search.keys()})


def build_graphs(job: Job, matrices: Iterable[Matrix]) -> dict[str, Graph]:
    """A graph for each distinct matrix, by its fingerprint."""
    settings, seed = job.settings.graph, job.settings.seed
    distinct = list({matrix.fingerprint: matrix for matrix in matrices}.values())
    fitted = [job.url("projection", matrix.fingerprint, settings.projection, seed) for matrix in distinct]
    pairs = list(zip(fitted, distinct, strict=True))
    job.ensure(_fit_projection, [(url, matrix, settings.projection, seed) for url, matrix in pairs])
    plans = [
        (
            job.url("projected", job.name(url)),
            job.ranges(m.n_rows, 16 * min(m.n_dims, SKETCH_DIMS), 2),
            (m, url),
        )
        for url, m in pairs
    ]
    graphs, calls = {}, []
    for (url, matrix), points in zip(pairs, job.matrices(_project, plans), strict=True):
        n_nodes = int(points.present.sum())
        ks = capped(settings.neighbours, n_nodes)
        folder = job.url("neighbours", points.fingerprint, ks[-1])
        ranges = job.ranges(n_nodes, 24 * ks[-1] + 4 * points.n_dims, at_least=max(2, n_nodes // 8192))
        blocks = [files.join(folder, f"{nodes.start}-{nodes.stop}") for nodes in ranges]
        calls += [(block, nodes, points, ks[-1]) for block, nodes in zip(blocks, ranges, strict=True)]
        graphs[matrix.fingerprint] = Graph(url, points, n_nodes, ks, job.name(folder), tuple(blocks))
    job.ensure(_search, calls)
    return graphs
