"""Embed: the Laplacian eigenmaps of each graph, one task for each number of neighbours.

Items that are no nodes of their graph get their coordinates by Nyström's extension, in blocks on the workers.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from htvw_dask.index.graph import StoredGraph, capped
from htvw_dask.index.run import OpenedRun
from htvw_dask.methods.graph.cells import Cells
from htvw_dask.methods.graph.eigenmaps import EdgeRule, Eigenmap, coordinates, fit_eigenmap
from htvw_dask.methods.graph.neighbours import unpack
from htvw_dask.methods.learning.inputs import Term
from htvw_dask.runtime.settings.schema import GraphSettings
from htvw_dask.runtime.storage import files, store
from htvw_dask.runtime.storage.matrix import Views, write_block

EXTENDED_A_TASK = 32_000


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


def _place(url: str, rows: range, graph: StoredGraph, solved: str, settings: GraphSettings) -> None:
    """From nodes to items; those without the feature get zeros."""
    eigenmap = Eigenmap.from_arrays(EdgeRule(settings.weights, settings.symmetry), store.read(solved))
    present = np.flatnonzero(graph.points.present[rows.start : rows.stop])
    first = int(graph.points.present[: rows.start].sum())
    solved_rows = eigenmap.vectors[first : first + len(present)]
    block = np.zeros((len(rows), len(eigenmap.values)), np.float32)
    block[present[: len(solved_rows)]] = solved_rows
    if (outside := present[len(solved_rows) :]).size:
        nodes = (
            Cells.from_arrays(store.read(graph.cells)) if graph.cells else graph.points.take(graph.nodes())
        )
        block[outside] = eigenmap.extend(graph.points.take(rows.start + outside), nodes)
    write_block(url, coordinates(block, eigenmap.values, settings.scaling))


def _ranges(run: OpenedRun, graph: StoredGraph, n_dims: int) -> list[range]:
    n_rows = graph.points.n_rows
    if graph.n_outside:
        return run.ranges(n_rows, 12 * n_dims + 8 * graph.points.n_dims, max(2, n_rows // EXTENDED_A_TASK))
    return run.ranges(n_rows, 8 * n_dims, 1)


def embed(run: OpenedRun, features: Views, graphs: Mapping[str, StoredGraph]) -> Embedding:
    settings, seed = run.settings.graph, run.settings.seed
    rule = EdgeRule(settings.weights, settings.symmetry)
    result = Embedding()
    calls, owners = [], []
    for name, matrices in features.items():
        by_view = [graphs[matrix.fingerprint] for matrix in matrices]
        n_nodes = min(graph.n_nodes for graph in by_view)
        ks, dims = capped(settings.neighbours, n_nodes), capped(settings.dimensions, n_nodes)
        if ks[-1] < max(settings.neighbours) or dims[-1] < max(settings.dimensions):
            run.journal.notice(
                f"a graph of {n_nodes} photos is capped at {ks[-1]} neighbours and {dims[-1]} dimensions"
            )
        result.candidates[name] = [Term(name, k, n_dims) for k in ks for n_dims in dims]
        for k in ks:
            for graph in by_view:
                lists = graph.name if graph.cells or graph.n_outside else graph.points.fingerprint
                url = run.url("eigenmaps", lists, k, dims[-1], rule.weights, rule.symmetry)
                calls.append((url, graph, k, dims[-1], rule, seed))
                owners.append(Term(name, k).source)

    metas = run.ensure(_solve, calls)
    plans = [
        (files.join(url, settings.scaling), _ranges(run, g, n_dims), (g, url, settings))
        for url, g, _, n_dims, *_ in calls
    ]
    for source, call, meta, matrix in zip(owners, calls, metas, run.matrices(_place, plans), strict=True):
        result.views.setdefault(source, []).append(matrix)
        result.eigenmaps[source], result.components[source] = call[0], meta["components"]
        if meta["n_components"] > 1 and len(result.views[source]) == len(next(iter(features.values()))):
            run.journal.notice(
                f"the graph of {source.replace('@', ' with k = ')} has {meta['n_components']} components; "
                f"the largest hold {', '.join(map(str, meta['components'][:5]))} photos"
            )
    return result
