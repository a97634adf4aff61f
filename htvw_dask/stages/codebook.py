"""Rough centres for a codebook, by dask-ml's `Incremental` around mini-batch k-means.

`Incremental` makes one step a block, so the shuffled sample is fed in small blocks, in a fixed order.
The encoder's fit then refines the centres with full Lloyd steps.
"""

from typing import Any

from distributed import Client, KilledWorker

from htvw_dask.arrays import Array
from htvw_dask.io import store
from htvw_dask.tasks import patiently

N_STEPS = 12
MIN_BLOCK_ROWS = 4096
N_TRIES = 3


def _read_points(url: str) -> Array:
    return patiently(store.read, url, ["points"])["points"]


def _fit(client: Client, url: str, shape: tuple[int, int], n_words: int, seed: int) -> Any:
    import dask.array
    from dask_ml.wrappers import Incremental
    from sklearn.cluster import MiniBatchKMeans

    n_rows = min(shape[0], max(MIN_BLOCK_ROWS, 4 * n_words))
    points = dask.array.from_delayed(dask.delayed(_read_points, pure=False)(url), tuple(shape), "float32")
    points = points[: min(N_STEPS, shape[0] // n_rows) * n_rows].rechunk((n_rows, -1))
    kmeans = MiniBatchKMeans(n_words, init="random", n_init=1, compute_labels=False, random_state=seed)
    with client.as_current():
        return Incremental(kmeans, shuffle_blocks=False, random_state=seed).fit(points).cluster_centers_


def mini_batch_centres(client: Client, url: str, shape: tuple[int, int], n_words: int, seed: int) -> Array:
    """(n_words, n_dims) centres of the points in a stored object, computed on the workers."""
    for _ in range(N_TRIES - 1):
        try:
            return _fit(client, url, shape, n_words, seed)
        except KilledWorker:
            continue
    return _fit(client, url, shape, n_words, seed)
