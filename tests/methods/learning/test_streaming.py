import numpy as np
import pytest
from scipy import sparse

from htvw_dask.methods.arrays import dense
from htvw_dask.methods.solvers import svm
from htvw_dask.methods.solvers.streaming import Stream, moments, solve

COSTS = 0.25, 16.0


def streamed(parts, scales, size):
    n_rows = parts[0].shape[0]

    def blocks():
        return ([part[start : start + size] for part in parts] for start in range(0, n_rows, size))

    means, variances = moments(blocks)
    np.testing.assert_allclose(variances, [dense(part).var(axis=0).sum() for part in parts], atol=1e-5)
    return Stream(blocks, n_rows, means, scales)


@pytest.mark.parametrize(("n_rows", "n_dims"), [(400, 10), (150, 300)])
def test_the_solution_is_the_dual_solvers(n_rows, n_dims):
    rng = np.random.default_rng(n_rows)
    vectors = (rng.standard_normal((n_rows, n_dims)) / np.arange(1, n_dims + 1) + 0.2).astype(np.float32)
    tags = sparse.random_array((n_rows, 30), density=0.1, format="csr", dtype=np.float32, rng=rng)
    noisy = vectors[:, :3] + tags[:, :3].toarray() + 0.3 * rng.standard_normal((n_rows, 3))
    labels = (noisy > np.quantile(noisy, [0.5, 0.8, 0.98], axis=0).diagonal()).astype(np.int8)
    labels[rng.random(labels.shape) < 0.2] = -1
    signs = np.where(labels < 0, 0, 2 * labels - 1).astype(np.int8)

    stream = streamed([vectors, tags], [0.5, 0.25], size=64)
    weights, decisions = solve(stream, np.repeat(signs, 2, axis=1), np.tile(COSTS, 3), tolerance=1e-8)

    kernel = 0.5 * vectors @ vectors.T + 0.25 * dense(tags @ tags.T)
    svm.centre(kernel)
    expected = np.vstack([svm.solve(kernel + 1, column, COSTS)[1] for column in labels.T]).T
    np.testing.assert_allclose(decisions, expected, atol=0.01)
    on_rows, intercepts = stream.uncentred(weights)
    np.testing.assert_allclose(
        np.hstack([vectors, tags.toarray()]) @ on_rows + intercepts, decisions, atol=1e-4
    )


def test_constant_rows_and_fits_without_labels_stay_finite():
    signs = np.zeros((20, 3), np.int8)
    signs[:, 1], signs[:, 2] = 1, np.where(np.arange(20) < 5, 1, -1)
    _, decisions = solve(streamed([np.ones((20, 4), np.float32)], [0.0], size=7), signs, np.ones(3))
    np.testing.assert_allclose(decisions, np.tile([0, 40 / 41, -20 / 41], (20, 1)), atol=1e-4)
