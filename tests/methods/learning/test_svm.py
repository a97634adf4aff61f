import numpy as np
import pytest
from sklearn.svm import LinearSVC

from htvw_dask.methods.solvers.svm import centre, solve


@pytest.mark.parametrize("seed", range(3))
def test_matches_liblinear_and_leaves_unknowns_out(seed):
    rng = np.random.default_rng(seed)
    rows = rng.standard_normal((150, 40)).astype(np.float32) / 6
    labels = (rows[:, 0] + rng.normal(0, 0.1, 150) > 0.1).astype(np.int8)
    labels[:30] = -1
    costs = (0.25, 4.0)
    duals, decisions = solve(rows @ rows.T + 1, labels, costs)
    assert not duals[:, :30].any()
    for c, cost_duals, cost_decisions in zip(costs, duals, decisions, strict=True):
        peer = LinearSVC(C=c, dual=False, tol=1e-10).fit(rows[30:].astype(float), labels[30:])
        np.testing.assert_allclose(cost_decisions, peer.decision_function(rows), atol=5e-3)
        np.testing.assert_allclose(rows.T @ cost_duals, peer.coef_[0], atol=1e-2)


def test_centring_a_gram_matrix_centres_its_rows():
    rows = np.random.default_rng(0).random((20, 5))
    gram, centred = rows @ rows.T, rows - rows.mean(axis=0)
    np.testing.assert_allclose(centre(gram), rows @ rows.mean(axis=0))
    np.testing.assert_allclose(gram, centred @ centred.T, atol=1e-12)


def test_fits_that_advance_together_do_not_affect_each_other():
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(80, 12)).astype(np.float32), rng.integers(-1, 2, (5, 80))
    kernel = rows @ rows.T / 12 + 1
    together = solve(kernel, labels, [0.5, 4])
    for number, fit_labels in enumerate(labels):
        np.testing.assert_equal(
            [part[:, number] for part in together], list(solve(kernel, fit_labels, [0.5, 4]))
        )
