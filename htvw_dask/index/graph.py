"""Graph: project each feature, and find every item's neighbours in blocks on the workers.

A graph's nodes are the items that have the feature, numbered in the items' order. Past `graph.max_exact`
nodes the search is approximate. Past `graph.max_edges` only the first items, a random sample, are nodes,
and the embed stage joins each other item to them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import isqrt

import numpy as np

from htvw_dask.index.run import OpenedRun, block_url
from htvw_dask.methods.arrays import Array
from htvw_dask.methods.graph.cells import Cells
from htvw_dask.methods.graph.eigenmaps import size_limit
from htvw_dask.methods.graph.neighbours import Search
from htvw_dask.methods.graph.projection import SKETCH_DIMS, Projection, Sketch, fit_projection
from htvw_dask.methods.simd.half import to_half
from htvw_dask.runtime.settings.schema import GraphSettings
from htvw_dask.runtime.storage import files, store
from htvw_dask.runtime.storage.matrix import Matrix, write_block

SAMPLE_ROWS = 3000
#: What the eigensolver holds for a node, beside its edges, weighs at least as much as so many edges.
MIN_EDGES_A_NODE = 50
#: What an approximate search holds for each query, beside its neighbours.
PROBE_BYTES = 8192
#: Cells do not pay with fewer nodes than this for each wanted neighbour, since most would be probed.
MIN_NODES_A_NEIGHBOUR = 60


@dataclass(frozen=True)
class StoredGraph:
    projection: str
    points: Matrix  # the projected items
    n_nodes: int
    ks: tuple[int, ...]  # the numbers of neighbours to embed with, rising
    name: str  # of the neighbour lists
    blocks: tuple[str, ...]  # the lists, for the largest k
    cells: str  # the stored Cells of the nodes; "" if the search is exact

    @property
    def n_outside(self) -> int:
        """The items that have the feature and are no nodes."""
        return int(self.points.present.sum()) - self.n_nodes

    def nodes(self) -> Array:
        """Each node's item."""
        return np.flatnonzero(self.points.present)[: self.n_nodes]


def count_nodes(settings: GraphSettings, n_items: int) -> int:
    """As many as stay within `max_edges`, given that a small graph has its k and dimensions capped."""
    edges_a_node = max(*settings.neighbours, max(settings.dimensions) // 2, MIN_EDGES_A_NODE)
    return min(n_items, max(settings.max_edges // edges_a_node, isqrt(10 * settings.max_edges)))


def is_approximate(settings: GraphSettings, n_nodes: int) -> bool:
    return n_nodes > max(settings.max_exact, MIN_NODES_A_NEIGHBOUR * max(settings.neighbours))


def node_ranges(run: OpenedRun, n_nodes: int, k: int, n_dims: int, *, approximate: bool) -> list[range]:
    """The nodes that one task finds the neighbours of."""
    row_bytes = 24 * k + 4 * n_dims + PROBE_BYTES * approximate
    return run.ranges(n_nodes, row_bytes, at_least=min(max(2, n_nodes // 8192), 64))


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


def _divide(url: str, graph: StoredGraph, seed: int) -> None:
    points = np.empty((graph.n_nodes, graph.points.n_dims), np.float16)
    for at, piece in graph.points.pieces(graph.nodes()):
        points[at] = to_half(piece)
    cells, recall = Cells.fit(points, seed).budgeted(graph.ks[-1], seed)
    notice = (
        f"past graph.max_exact: the search among {graph.n_nodes:,} photos compares about "
        f"{min(cells.budget / graph.n_nodes, 1):.1%} of the pairs, and finds {recall:.1%} of a sample's "
        "exact neighbours"
    )
    store.write(url, cells.arrays(), {"notices": [notice]})


def _search(url: str, nodes: range, graph: StoredGraph) -> None:
    items = graph.nodes()
    search = Search(graph.points.take(items[nodes.start : nodes.stop]), np.asarray(nodes), graph.ks[-1])
    if graph.cells:
        n_compared = Cells.from_arrays(store.read(graph.cells)).offer(search)
    else:
        n_compared = len(nodes) * len(items)
        for at, piece in graph.points.pieces(items):
            search.scan(piece, at)
    store.write(url, {"keys": search.keys()}, {"n_compared": n_compared})


def project(run: OpenedRun, matrices: Sequence[Matrix]) -> list[tuple[str, Matrix]]:
    """Return each matrix's stored projection, and its rows after it."""
    settings, seed = run.settings.graph, run.settings.seed
    fitted = [run.url("projection", matrix.fingerprint, settings.projection, seed) for matrix in matrices]
    pairs = list(zip(fitted, matrices, strict=True))
    run.ensure(_fit_projection, [(url, matrix, settings.projection, seed) for url, matrix in pairs])
    plans = [
        (
            run.url("projected", run.name(url)),
            run.ranges(m.n_rows, 16 * min(m.n_dims, SKETCH_DIMS), 2),
            (m, url),
        )
        for url, m in pairs
    ]
    return list(zip(fitted, run.matrices(_project, plans), strict=True))


def build_graphs(run: OpenedRun, matrices: Iterable[Matrix]) -> dict[str, StoredGraph]:
    """Build a graph for each distinct matrix, and return them by its fingerprint."""
    settings, seed = run.settings.graph, run.settings.seed
    distinct = list({matrix.fingerprint: matrix for matrix in matrices}.values())
    graphs, calls = {}, []
    for matrix, (url, points) in zip(distinct, project(run, distinct), strict=True):
        n_items = int(points.present.sum())
        n_nodes = count_nodes(settings, n_items)
        ks, approximate = capped(settings.neighbours, n_nodes), is_approximate(settings, n_nodes)
        limited = (n_nodes, approximate) if approximate or n_nodes < n_items else ()
        folder = run.url("neighbours", points.fingerprint, ks[-1], *limited)
        ranges = node_ranges(run, n_nodes, ks[-1], points.n_dims, approximate=approximate)
        blocks = tuple(block_url(folder, nodes) for nodes in ranges)
        cells = files.join(folder, "cells") if approximate else ""
        graphs[matrix.fingerprint] = graph = StoredGraph(
            url, points, n_nodes, ks, run.name(folder), blocks, cells
        )
        calls += [(block, nodes, graph) for block, nodes in zip(blocks, ranges, strict=True)]
        if n_nodes < n_items:
            run.journal.notice(
                f"past graph.max_edges: eigenmaps are solved on {n_nodes:,} photos and extended to the others"
            )
    run.ensure(_divide, [(graph.cells, graph, seed) for graph in graphs.values() if graph.cells])
    run.ensure(_search, calls)
    return graphs
