import numpy as np
import pytest

from htvw_dask.methods.arrays import unit_rows
from htvw_dask.methods.descriptors.describe import DecodedPhoto
from htvw_dask.methods.descriptors.spec import DescriptorSpec
from htvw_dask.methods.graph.cells import Cells
from htvw_dask.methods.graph.eigenmaps import EdgeRule, fit_eigenmap
from htvw_dask.methods.graph.neighbours import Search, nearest, unpack
from htvw_dask.methods.graph.projection import GRID
from htvw_dask.methods.simd.half import to_half
from htvw_dask.sources.images.decoding import decode


def on_grid(rows):
    return (np.round(unit_rows(rows) * GRID) / GRID).astype(np.float32)


def clustered(n_points, n_dims, seed):
    rng = np.random.default_rng(seed)
    centres = rng.standard_normal((30, n_dims))
    return on_grid(rng.choice(centres, n_points) + 0.7 * rng.standard_normal((n_points, n_dims)))


def divide(points, k, seed=0):
    return Cells.from_arrays(Cells.fit(to_half(points), seed).budgeted(k, seed)[0].arrays())


def search(cells, points, nodes, k):
    found = Search(points[nodes], nodes, k)
    n_compared = cells.offer(found)
    return *unpack(found.keys()), n_compared


def recall(points, k, n_queries=500):
    """And the share of the pairs that were compared."""
    nodes = np.arange(0, len(points), len(points) // n_queries)
    _, listed, n_compared = search(divide(points, k), points, nodes, k)
    kth = -np.partition(-points[nodes] @ points.T, k, axis=1)[:, [k]]  # a point's own place is the first
    return (listed >= kth).mean(), n_compared / len(nodes) / len(points)


def test_clustered_points_are_found_in_a_tenth_of_the_pairs():
    found, compared = recall(clustered(8000, 32, seed=0), k=20)
    assert found >= 0.96
    assert compared <= 0.1


def test_points_without_structure_get_the_budget_that_they_need():
    points = on_grid(np.random.default_rng(0).standard_normal((3000, 48)))
    found, compared = recall(points, k=10)
    assert found >= 0.9
    assert 0.1 < compared < 1
    assert Cells.fit(points, seed=0).budgeted(10, seed=0)[1] == pytest.approx(found, abs=0.02)


def test_real_descriptors_are_found_in_a_tenth_of_the_pairs(data):
    paths = sorted((data / "scene15").rglob("*.jpg"))[::150]
    spec = DescriptorSpec(bins=(4,), step=12)
    rows = np.concatenate(
        [DecodedPhoto(decode(path.read_bytes(), size=256)).describe(spec).values for path in paths]
    )
    rows = rows[rows.any(axis=1)].astype(np.float32)
    assert len(rows) > 10_000
    found, compared = recall(on_grid(rows - rows.mean(axis=0)), k=20)
    assert found >= 0.9
    assert compared <= 0.1


@pytest.mark.parametrize("seed", range(8))
def test_every_list_is_full_true_and_the_same_in_any_block(seed):
    rng = np.random.default_rng(seed)
    n_points, k = int(rng.integers(30, 600)), int(rng.integers(1, 12))
    points = clustered(n_points, int(rng.integers(2, 40)), seed)
    points[rng.random(n_points) < rng.choice([0, 0.5, 1])] = points[0]  # a crowd of equal points
    cells, nodes = divide(points, k, seed), np.arange(n_points)
    numbers, similarities, _ = search(cells, points, nodes, k)

    assert numbers.min() >= 0
    assert (np.diff(np.sort(np.column_stack([nodes, numbers])), axis=1) > 0).all()
    np.testing.assert_array_equal(similarities, np.einsum("nd,nkd->nk", points, points[numbers]))
    some = np.sort(rng.permutation(n_points)[:7])
    np.testing.assert_array_equal(search(cells, points, some, k)[0], numbers[some])


def test_a_crowd_of_equal_points_costs_no_more_and_makes_no_hub():
    points = clustered(5000, 16, seed=1)
    points[:4000] = points[0]
    numbers, similarities, n_compared = search(divide(points, 10), points, np.arange(5000), 10)
    assert n_compared <= 5000**2 / 10
    assert (similarities[:4000] == points[0] @ points[0]).all()
    assert np.bincount(numbers.ravel()).max() < 5000 / 10


@pytest.mark.parametrize("symmetry", ["union", "mutual"])
def test_the_extension_through_cells_is_that_of_exact_search(symmetry):
    points = clustered(4300, 8, seed=2)
    nodes, others = points[:4000], points[4000:]
    eigenmap, _ = fit_eigenmap(*nearest(nodes, nodes, 10, same=True), EdgeRule(symmetry=symmetry), 10, seed=0)
    exact, approximate = (eigenmap.extend(others, among) for among in (nodes, divide(nodes, 10)))
    assert np.quantile((unit_rows(approximate) * unit_rows(exact)).sum(axis=1), 0.05) > 0.97
