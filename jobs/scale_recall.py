"""Compare a stored graph's neighbour lists with exact search."""

import numpy as np

from htvw_dask.graph.neighbours import Search, unpack
from htvw_dask.io import store
from htvw_dask.stages.graph import Graph

N_QUERIES = 2000


def recall(graph: Graph) -> tuple[float, float]:
    """The share of the first nodes' exact neighbours that they list, and the share of all pairs compared.

    The first nodes are a random sample. A neighbour as similar as the exact k-th one counts as found.
    """
    listed = unpack(store.read(graph.blocks[0])["keys"][:N_QUERIES])[1]
    items = graph.nodes()
    search = Search(graph.points.take(items[: len(listed)]), np.arange(len(listed)), graph.ks[-1])
    for at, piece in graph.points.pieces(items):
        search.scan(piece, at)
    n_compared = sum(store.read_meta(block)["n_compared"] for block in graph.blocks)
    return float((listed >= unpack(search.keys())[1][:, -1:]).mean()), n_compared / graph.n_nodes**2


def report_recall(name: str, graph: Graph) -> None:
    found, compared = recall(graph)
    print(
        f"{name}: {graph.n_nodes} nodes, recall {found:.3f} at k = {graph.ks[-1]}, {compared:.2%} of the pairs"
    )
