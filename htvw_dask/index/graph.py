"""Graph: project each feature, and find every item's neighbours in blocks on the workers.

A graph's nodes are the items that had the feature when it was built. Past `graph.max_exact` nodes the search
is approximate, and past `graph.max_edges` only a random sample are nodes. The projection and the graph stay
while few photos come or go. The embed stage joins every item that is no node to them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from math import isqrt
from typing import NamedTuple

import numpy as np

from htvw_dask.methods.arrays import Array
from htvw_dask.methods.graph.cells import Cells
from htvw_dask.methods.graph.eigenmaps import size_limit
from htvw_dask.methods.graph.neighbours import Search
from htvw_dask.methods.graph.projection import SKETCH_DIMS, Projection, Sketch, fit_projection
from htvw_dask.methods.simd.half import from_half
from htvw_dask.runtime.cache import Cache, MatrixPlan, block_url
from htvw_dask.runtime.settings.schema import GraphSettings, Settings
from htvw_dask.runtime.storage import files, store
from htvw_dask.runtime.storage.matrix import Matrix

SAMPLE_ROWS = 3000
#: What the eigensolver holds for a node, beside its edges, weighs at least as much as so many edges.
MIN_EDGES_A_NODE = 50
#: What an approximate search holds for each query, beside its neighbours.
PROBE_BYTES = 8192
#: Cells do not pay with fewer nodes than this for each wanted neighbour, since most would be probed.
MIN_NODES_A_NEIGHBOUR = 60


class Projected(NamedTuple):
    projection: str  # the URL of the fitted Projection
    points: Matrix


@dataclass(frozen=True)
class StoredGraph:
    projection: str
    points: Matrix  # the projected items
    nodes: str  # the URL of the nodes' `ids` and `points`
    n_nodes: int
    ks: tuple[int, ...]  # the numbers of neighbours to embed with, rising
    blocks: tuple[str, ...]  # the neighbour lists, for the largest k
    cells: str  # the stored Cells of the nodes; "" if the search is exact

    def node_ids(self) -> Array:
        return store.read(self.nodes, ["ids"])["ids"]

    def node_points(self) -> Array:
        """As float16."""
        return store.read(self.nodes, ["points"])["points"]

    def landmarks(self, count: int) -> Array:
        """Return the first nodes whose photos are still there."""
        return np.flatnonzero(np.isin(self.node_ids(), self.points.ids()))[:count]


def count_nodes(settings: GraphSettings, n_items: int) -> int:
    """As many as stay within `max_edges`, given that a small graph has its k and dimensions capped."""
    edges_a_node = max(*settings.neighbours, max(settings.dimensions) // 2, MIN_EDGES_A_NODE)
    return min(n_items, max(settings.max_edges // edges_a_node, isqrt(10 * settings.max_edges)))


def is_approximate(settings: GraphSettings, n_nodes: int) -> bool:
    return n_nodes > max(settings.max_exact, MIN_NODES_A_NEIGHBOUR * max(settings.neighbours))


def node_ranges(cache: Cache, n_nodes: int, k: int, n_dims: int, *, approximate: bool) -> list[range]:
    """The nodes that one task finds the neighbours of."""
    row_bytes = 24 * k + 4 * n_dims + PROBE_BYTES * approximate
    return cache.ranges(n_nodes, row_bytes, at_least=min(max(2, n_nodes // 8192), 64))


def capped(values: Iterable[int], n_nodes: int) -> tuple[int, ...]:
    return tuple(sorted({min(value, size_limit(n_nodes)) for value in values}))


def _fit_projection(url: str, matrix: Matrix, n_dims: int, seed: int) -> None:
    rows = np.flatnonzero(matrix.present)[:SAMPLE_ROWS]
    sketch = Sketch.draw(matrix.n_dims, seed)
    sample = np.empty((len(rows), min(matrix.n_dims, SKETCH_DIMS)), np.float32)
    for at, piece in matrix.pieces(rows):
        sample[at] = sketch.apply(piece)
    store.write(url, fit_projection(sketch, sample, n_dims, seed).arrays())


def _project(matrix: Matrix, fitted: str, rows: Array) -> Array:
    projection = Projection.from_arrays(store.read(fitted))
    points = np.empty((len(rows), projection.axes.shape[1]), np.float32)
    for at, piece in matrix.pieces(rows):
        points[at] = projection.apply(piece)
    return points


def _choose_nodes(url: str, points: Matrix, settings: GraphSettings) -> None:
    present = np.flatnonzero(points.present)
    items = present[: count_nodes(settings, len(present))]
    arrays = {"ids": points.ids()[items], "points": points.take_half(items)}
    notices = [
        f"past graph.max_edges: eigenmaps are solved on {len(items):,} photos and extended to the others"
    ]
    store.write(url, arrays, {"n_nodes": len(items), "notices": notices[: len(present) - len(items)]})


def _divide(url: str, graph: StoredGraph, seed: int) -> None:
    cells, recall = Cells.fit(graph.node_points(), seed).budgeted(graph.ks[-1], seed)
    notice = (
        f"past graph.max_exact: the search among {graph.n_nodes:,} photos compares about "
        f"{min(cells.budget / graph.n_nodes, 1):.1%} of the pairs, and finds {recall:.1%} of a sample's "
        "exact neighbours"
    )
    store.write(url, cells.arrays(), {"notices": [notice]})


def _search(url: str, nodes: range, graph: StoredGraph) -> None:
    points = graph.node_points()
    search = Search(from_half(points[nodes.start : nodes.stop]), np.asarray(nodes), graph.ks[-1])
    if graph.cells:
        n_compared = Cells.from_arrays(store.read(graph.cells)).offer(search)
    else:
        n_compared = len(nodes) * len(points)
        search.scan(from_half(points), np.arange(len(points)))
    store.write(url, {"keys": search.keys()}, {"n_compared": n_compared})


def _present_ids(matrix: Matrix) -> Array:
    return matrix.ids()[matrix.present]


def project(cache: Cache, settings: Settings, matrices: Sequence[Matrix]) -> list[Projected]:
    options = settings.graph.projection, settings.seed
    fitted = [(cache.lasting_url("projection", _present_ids(m), m.space, *options), m) for m in matrices]
    cache.ensure(_fit_projection, [(url, matrix, *options) for url, matrix in fitted])
    plans = [
        MatrixPlan.along(
            m,
            cache.url("projected", cache.name(url)),
            16 * min(m.n_dims, SKETCH_DIMS),
            partial(_project, m, url),
        )._replace(half=True)
        for url, m in fitted
    ]
    return [Projected(url, points) for (url, _), points in zip(fitted, cache.matrices(plans), strict=True)]


def build_graphs(cache: Cache, settings: Settings, matrices: Iterable[Matrix]) -> dict[str, StoredGraph]:
    """Build a graph for each distinct matrix, and return them by its fingerprint."""
    distinct, most = {matrix.fingerprint: matrix for matrix in matrices}, count_nodes(settings.graph, 2**62)
    projected = project(cache, settings, list(distinct.values()))
    chosen = [
        (cache.lasting_url("nodes", _present_ids(p), p.space, most), p, settings.graph) for _, p in projected
    ]
    graphs, calls = [], []
    for (projection, points), (nodes, *_), meta in zip(
        projected, chosen, cache.ensure(_choose_nodes, chosen), strict=True
    ):
        n_nodes = meta["n_nodes"]
        ks, approximate = capped(settings.graph.neighbours, n_nodes), is_approximate(settings.graph, n_nodes)
        folder = cache.url("neighbours", cache.name(nodes), ks[-1], approximate)
        ranges = node_ranges(cache, n_nodes, ks[-1], points.n_dims, approximate=approximate)
        blocks, cells = (
            tuple(block_url(folder, part) for part in ranges),
            files.join(folder, "cells") * approximate,
        )
        graphs.append(graph := StoredGraph(projection, points, nodes, n_nodes, ks, blocks, cells))
        calls += [(block, part, graph) for block, part in zip(blocks, ranges, strict=True)]
    cache.ensure(_divide, [(graph.cells, graph, settings.seed) for graph in graphs if graph.cells])
    cache.ensure(_search, calls)
    return dict(zip(distinct, graphs, strict=True))
