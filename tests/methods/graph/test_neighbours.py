import numpy as np
import pytest

from htvw_dask.methods.arrays import unit_rows
from htvw_dask.methods.graph.neighbours import Search, nearest
from htvw_dask.methods.graph.projection import GRID


def on_grid(rows):
    return (np.round(unit_rows(rows) * GRID) / GRID).astype(np.float32)


@pytest.mark.parametrize("seed", range(5))
def test_matches_sorting_whatever_the_blocks(seed):
    rng = np.random.default_rng(seed)
    points = on_grid(rng.standard_normal((60, 20)))[rng.integers(0, 60, 300)]
    numbers, similarities = nearest(points, points, 12, same=True)
    exact = points.astype(float) @ points.T.astype(float)
    np.fill_diagonal(exact, -2)
    assert (similarities == -np.sort(-exact)[:, :12]).all()
    assert (np.take_along_axis(exact, numbers, axis=1) == similarities).all()

    whole, pieces = Search(points, np.arange(300), 12), Search(points, np.arange(300), 12)
    whole.scan(points, np.arange(300))
    for block in np.array_split(rng.permutation(300), 7):
        pieces.scan(points[block], block)
    assert (whole.keys() == pieces.keys()).all()


def test_equal_points_do_not_all_pick_the_same_few():
    points = on_grid(np.ones((400, 4)))
    numbers, _ = nearest(points, points, 10, same=True)
    assert (numbers != np.arange(400)[:, None]).all()
    assert np.bincount(numbers.ravel()).max() < 30


def test_places_past_the_last_point_are_empty():
    points = on_grid(np.eye(3))
    assert (nearest(points, points, 4, same=True)[0][:, 2:] == -1).all()
