"""Compare a run's approximate neighbour lists with exact search.

    python -m jobs.scale_recall RUN

The queries are each graph's first nodes, which are a random sample.
"""

import argparse
from pathlib import Path

import numpy as np

from htvw_dask.methods.graph.cells import Cells, recall
from htvw_dask.methods.graph.neighbours import Search
from htvw_dask.methods.simd.half import from_half
from htvw_dask.runtime.storage import store

N_QUERIES = 2000


def measure(folder: Path) -> tuple[int, int, float, float]:
    """A stored graph's nodes, its k, its recall, and the share of all ordered pairs that were compared."""
    cells, blocks = Cells.from_arrays(store.read(str(folder / "cells"))), sorted(folder.glob("*-*"))
    listed = store.read(str(blocks[0]))["keys"][:N_QUERIES]
    n_nodes, k = len(cells.numbers), listed.shape[1]
    places = np.argsort(cells.numbers)[: len(listed)]
    exact = Search(from_half(cells.points[places]), cells.numbers[places], k)
    cells.offer_all(exact)
    n_compared = sum(store.read_meta(str(block))["n_compared"] for block in blocks)
    return n_nodes, k, recall(listed, exact.keys()), n_compared / n_nodes**2


def report(run: Path) -> None:
    for cells in sorted(run.glob("store/neighbours/*/cells")):
        print("{:,} nodes, k = {}: recall {:.3f} from {:.2%} of the pairs".format(*measure(cells.parent)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path)
    report(parser.parse_args().run)
