"""How the stages would divide ten million photos. No task runs here."""

from types import SimpleNamespace

import numpy as np
import pytest

from htvw_dask.index.extract import batch_size
from htvw_dask.index.graph import count_nodes, node_ranges
from htvw_dask.index.run import OpenedRun
from htvw_dask.methods.learning.streamed_fits import MAX_DECISIONS, MAX_WEIGHTS, most_concepts
from htvw_dask.runtime.settings.loading import load_settings


@pytest.fixture
def job():
    return OpenedRun.of("unused", load_settings("large", ()), None)


@pytest.mark.parametrize(("n_photos", "most"), [(50_000, 300), (10**6, 500), (10**7, 5000)])
def test_batches_of_photos_grow_with_the_collection(job, n_photos, most):
    photo_bytes = 6 * 6000
    size = batch_size(job.cache, job.settings, SimpleNamespace(shards=np.zeros(1)), n_photos, photo_bytes)
    assert n_photos / size <= most
    assert size * photo_bytes <= job.cache.block_bytes


@pytest.mark.parametrize(
    ("n_shards", "n_left", "is_whole"), [(100, 10**6, 1), (100, 30_000, 1), (4, 40_000, 0)]
)
def test_one_of_many_shards_is_one_batch_however_few_are_left(job, n_shards, n_left, is_whole):
    catalog = SimpleNamespace(shards=np.arange(1, n_shards + 1))
    assert (batch_size(job.cache, job.settings, catalog, n_left, 3 * 6000) >= 10_000) == is_whole


@pytest.mark.parametrize("k", [10, 100, 2000])
def test_the_graph_stops_growing(job, k):
    settings = load_settings("large", {"graph.neighbours": [k]})
    n_nodes = count_nodes(settings.graph, 10**7)
    assert n_nodes == count_nodes(settings.graph, 10**6)
    assert n_nodes * min(k, n_nodes // 10) <= settings.graph.max_edges
    ranges = node_ranges(job.cache, n_nodes, k, 256, approximate=True)
    assert 2 <= len(ranges) <= 64
    assert sum(map(len, ranges)) == n_nodes


@pytest.mark.parametrize(("n_rows", "n_dims"), [(10_001, 70_000), (100_000, 306), (10**6, 6000)])
def test_a_streaming_task_holds_a_bounded_number_of_fits(n_rows, n_dims):
    n_fits = 24 * most_concepts(n_rows, n_dims, 24)
    assert n_fits * n_rows <= MAX_DECISIONS
    assert n_fits * n_dims <= MAX_WEIGHTS
