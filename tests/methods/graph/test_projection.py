import numpy as np
import pytest
from scipy import sparse

from htvw_dask.methods.arrays import unit_rows
from htvw_dask.methods.graph.projection import Sketch, fit_projection


@pytest.mark.parametrize("n_dims", [20, 1000, 20_000])
def test_keeps_the_angles_of_centred_rows(n_dims):
    rng = np.random.default_rng(0)
    rows = (rng.standard_normal((100, 12)) @ rng.standard_normal((12, n_dims)) + 1).astype(np.float32)
    sketch = Sketch.draw(n_dims, 0)
    projection = fit_projection(sketch, sketch.apply(rows), 32, 0)
    points, centred = projection.apply(rows), unit_rows(rows - rows.mean(axis=0))
    assert points.shape[1] <= 32
    assert np.abs(points @ points.T - centred @ centred.T).mean() < 0.015
    assert (points.astype(np.float16) == points).all()
    np.testing.assert_allclose(projection.apply(sparse.csr_array(rows)), points, atol=1e-3)
    assert not projection.apply(np.zeros((1, n_dims), np.float32)).any()


def test_identical_rows_stay_nodes():
    rows, sketch = np.ones((5, 300), np.float32), Sketch.draw(300, 0)
    assert np.linalg.norm(fit_projection(sketch, rows, 16, 0).apply(rows), axis=1).tolist() == [1] * 5
