import numpy as np
import pytest

from htvw_dask.methods.encoding.affine import Affine
from htvw_dask.methods.encoding.search import nearest


@pytest.mark.parametrize("seed", range(20))
def test_scores_and_nearest_words_follow_their_formulas(seed):
    """Small whole numbers make every sum exact, and ties common."""
    rng = np.random.default_rng(seed)
    n_points, n_values, n_words = rng.integers(1, (20, 9, 300))
    points, weights = (rng.integers(-2, 3, (n, n_values)).astype(np.float32) for n in (n_points, n_words))
    bias, k = rng.integers(-2, 3, n_words), int(rng.integers(1, min(n_words, 40) + 1))
    scores, expected = Affine(weights, bias)(points), points @ weights.T + bias
    np.testing.assert_array_equal(scores.values[:, :n_words], expected)
    np.testing.assert_array_equal(scores.maxima, scores.values.reshape(n_points, -1, 16).max(axis=1))
    words, best = nearest(*scores, k)
    np.testing.assert_array_equal(words, np.argsort(-expected, axis=1, kind="stable")[:, :k])
    np.testing.assert_array_equal(best, np.take_along_axis(expected, words, axis=1))


def test_rows_of_another_length_are_refused_before_the_unchecked_kernel():
    with pytest.raises(ValueError, match="expected rows of 3 values, got 4"):
        Affine(np.ones((5, 3)), np.zeros(5))(np.ones((2, 4)))
