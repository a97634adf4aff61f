"""Embed: the Laplacian eigenmaps of each graph, one task for each number of neighbours.

Items that are no nodes of their graph get their coordinates by Nyström's extension, in blocks on the workers.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from htvw_dask.index.graph import StoredGraph, capped
from htvw_dask.methods.arrays import Array, places_in
from htvw_dask.methods.graph.cells import Cells
from htvw_dask.methods.graph.eigenmaps import EdgeRule, Eigenmap, coordinates, fit_eigenmap
from htvw_dask.methods.graph.neighbours import unpack
from htvw_dask.methods.learning.inputs import Term
from htvw_dask.methods.simd.half import from_half
from htvw_dask.runtime.cache import Cache, MatrixPlan
from htvw_dask.runtime.settings.schema import GraphSettings
from htvw_dask.runtime.storage import files, store
from htvw_dask.runtime.storage.matrix import Views

#: What the extension holds for a row, beside its point and its coordinates.
EXTENSION_BYTES = 4096


@dataclass
class Embedding:
    views: Views = field(default_factory=dict)  # by Term.source
    candidates: dict[str, list[Term]] = field(default_factory=dict)  # by feature, to choose among
    eigenmaps: dict[str, str] = field(default_factory=dict)  # by Term.source: the final view's
    components: dict[str, list[int]] = field(default_factory=dict)  # by Term.source: the largest ones' sizes


def _solve(url: str, graph: StoredGraph, k: int, n_dims: int, rule: EdgeRule, seed: int) -> None:
    lists = [unpack(store.read(block)["keys"][:, :k]) for block in graph.blocks]
    numbers, similarities = (np.concatenate(column) for column in zip(*lists, strict=True))
    del lists
    eigenmap, sizes = fit_eigenmap(numbers, similarities, rule, n_dims, seed)
    store.write(url, eigenmap.arrays(), {"n_components": len(sizes), "components": sizes[:10].tolist()})


def _place(graph: StoredGraph, solved: str, settings: GraphSettings, rows: Array) -> Array:
    """Give items their node's coordinates, or else Nyström's. Those without the feature get zeros."""
    eigenmap = Eigenmap.from_arrays(EdgeRule(settings.weights, settings.symmetry), store.read(solved))
    ids, first_nodes = np.unique(graph.node_ids(), return_index=True)
    places = places_in(ids, graph.points.ids()[rows])
    block = eigenmap.vectors[first_nodes[places]] * (places >= 0)[:, None]
    if (outside := (places < 0) & graph.points.present[rows]).any():
        nodes = Cells.from_arrays(store.read(graph.cells)) if graph.cells else from_half(graph.node_points())
        block[outside] = eigenmap.extend(graph.points.take(rows[outside]), nodes)
    return coordinates(block, eigenmap.values, settings.scaling)


def embed(
    cache: Cache, settings: GraphSettings, seed: int, features: Views, graphs: Mapping[str, StoredGraph]
) -> Embedding:
    rule = EdgeRule(settings.weights, settings.symmetry)
    result = Embedding()
    calls, owners = [], []
    for name, matrices in features.items():
        by_view = [graphs[matrix.fingerprint] for matrix in matrices]
        n_nodes = min(graph.n_nodes for graph in by_view)
        ks, dims = capped(settings.neighbours, n_nodes), capped(settings.dimensions, n_nodes)
        if ks[-1] < max(settings.neighbours) or dims[-1] < max(settings.dimensions):
            cache.journal.notice(
                f"a graph of {n_nodes} photos is capped at {ks[-1]} neighbours and {dims[-1]} dimensions"
            )
        result.candidates[name] = [Term(name, k, n_dims) for k in ks for n_dims in dims]
        for k in ks:
            for graph in by_view:
                lists = cache.name(graph.cells or graph.nodes)
                url = cache.url("eigenmaps", lists, k, dims[-1], rule.weights, rule.symmetry)
                calls.append((url, graph, k, dims[-1], rule, seed))
                owners.append(Term(name, k).source)

    metas = cache.ensure(_solve, calls)
    plans = [
        MatrixPlan.along(
            g.points,
            files.join(url, settings.scaling),
            12 * n_dims + 8 * g.points.n_dims + EXTENSION_BYTES,
            partial(_place, g, url, settings),
        )
        for url, g, _, n_dims, *_ in calls
    ]
    for source, call, meta, matrix in zip(owners, calls, metas, cache.matrices(plans), strict=True):
        result.views.setdefault(source, []).append(matrix)
        result.eigenmaps[source], result.components[source] = call[0], meta["components"]
        if meta["n_components"] > 1 and len(result.views[source]) == len(next(iter(features.values()))):
            cache.journal.notice(
                f"the graph of {source.replace('@', ' with k = ')} has {meta['n_components']} components; "
                f"the largest hold {', '.join(map(str, meta['components'][:5]))} photos"
            )
    return result
