"""What the inverted index of visual words loses, and whether the words' topology widens a search better.

    python -m jobs.probing RUN [--photos N]

RUN is a run of `detail`. Each concept's detector scores a share of the cells, and finds some of the photos
that it ranks in its best tenth by all cells. With --photos, a search is also timed on so many photos, whose
cells are the run's, repeated with noise.
"""

import argparse
import resource
import time

import numpy as np
import pandas as pd

import htvw_dask
from htvw_dask.index.features.regions import read_cells, regions_feature
from htvw_dask.methods.arrays import Array
from htvw_dask.methods.regions.cells import Cells, best_values
from htvw_dask.methods.regions.inverted import InvertedIndex
from htvw_dask.review.regions import N_PROBED
from htvw_dask.runtime.storage import store

SHARES = 0.01, 0.02, 0.05, 0.12, 0.25


def widened(words: Array, edges: Array) -> Array:
    """Follow each word with its related words."""
    order = pd.unique(np.c_[words, edges[words]].ravel())
    return np.asarray(order[order >= 0])


def losses(photos: list[Cells], detectors: list[Array], related: Array) -> pd.DataFrame:
    index, rng, lines = InvertedIndex(list(photos)), np.random.default_rng(0), []
    for weights in detectors:
        exact, words = best_values(photos, weights[:, None])[:, 0], index.nearest_words(weights)
        best, random = np.argsort(-exact)[: len(photos) // 10], rng.integers(len(related), size=related.shape)
        orders = {
            "nearest words": words,
            "topology": widened(words, related),
            "random edges": widened(words, random),
        }
        for name, order in orders.items():
            found = (
                np.argsort(-index.best_values(weights, order, int(share * len(index))))[: len(best)]
                for share in SHARES
            )
            lines.append([name, *(np.isin(best, each).mean() for each in found)])
    return pd.DataFrame(lines, columns=["widened by", *SHARES]).groupby("widened by").mean()


def time_search(photos: list[Cells], weights: Array, n_photos: int) -> None:
    rng, start = np.random.default_rng(0), time.perf_counter()
    repeated = (photos[number % len(photos)] for number in range(n_photos))
    index = InvertedIndex(
        [
            each._replace(values=each.values + rng.integers(-2, 3, each.values.shape, np.int8))
            for each in repeated
        ]
    )
    print(f"{len(index):,} cells, made and indexed in {time.perf_counter() - start:.0f} s")
    for n_cells in N_PROBED, len(index):
        start = time.perf_counter()
        index.best_values(weights, index.nearest_words(weights), n_cells)
        print(f"{n_cells:,} cells scored in {time.perf_counter() - start:.2f} s")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("--photos", type=int, default=0)
    arguments = parser.parse_args()
    index = (review := htvw_dask.open_run(arguments.run)).gallery.index
    name = regions_feature(review.gallery.run.settings) or parser.error("the run has no regions")
    photos, start = read_cells(index.matrices[name], np.arange(len(index.items))), time.perf_counter()
    detectors = [review.seen_by_detector(concept, [0])[0][1].weights for concept in review.concepts]
    print(f"learning a concept with its detector: {(time.perf_counter() - start) / len(detectors):.2f} s")
    print(losses(photos, detectors, store.read(index.vocabularies[name])["related"]).round(3))
    if arguments.photos:
        time_search(photos, detectors[0], arguments.photos)


if __name__ == "__main__":
    main()
