import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture

from htvw_dask.methods.encoding.codebook import assign, refine
from htvw_dask.methods.encoding.mixture import fit_mixture
from htvw_dask.methods.encoding.reduction import POSITION_SHARE, Reduction, fit_reduction
from htvw_dask.methods.encoding.spec import EncoderSpec
from tests.methods.encoding.samples import descriptors


def sample_points(n=3000):
    values, frames = descriptors(n)
    return fit_reduction(values, frames, EncoderSpec("hard", 1)).apply(values, frames)


def test_reduction_is_pca():
    values, frames = descriptors(9000)
    points = fit_reduction(values, frames, EncoderSpec("hard", 1, pca=5)).apply(values, frames)
    expected = PCA(5, svd_solver="full").fit_transform(values / 512)
    assert points.dtype == np.float32
    np.testing.assert_allclose(points, expected, atol=1e-4)


@pytest.mark.parametrize(("pca", "width"), [(None, 24), (5, 5), (100, 24)])
def test_position_takes_its_share_of_the_variance(pca, width):
    values, frames = descriptors(5000)
    reduction = fit_reduction(values, frames, EncoderSpec("hard", 1, pca=pca, position=True))
    points = Reduction.from_arrays(reduction.arrays()).apply(values, frames)
    variances = points.var(axis=0)
    assert points.shape == (5000, width + 2)
    np.testing.assert_allclose(variances[width:], POSITION_SHARE * variances[:width].sum(), rtol=0.05)
    assert np.corrcoef(points[:, width], frames[:, 0])[0, 1] > 0.999


@pytest.mark.parametrize(("n_words", "k"), [(1, 1), (5, 5), (16, 3), (17, 16), (100, 20), (1000, 5)])
def test_the_search_is_exact(n_words, k):
    points = sample_points()
    centres, points = points[:n_words], points[1000:]
    words, distances = assign(points, centres, k)
    exact = cdist(points, centres, "sqeuclidean")
    np.testing.assert_allclose(distances, np.sort(exact)[:, :k], atol=1e-6)
    np.testing.assert_allclose(np.take_along_axis(exact, words, 1), distances, atol=1e-6)


def test_ties_go_to_the_lower_word():
    words, _ = assign(np.ones((2, 4), np.float32), np.zeros((40, 4), np.float32), 3)
    assert words.tolist() == [[0, 1, 2]] * 2


def test_refinement_is_lloyds_and_its_overshoot_gets_further(monkeypatch):
    points = sample_points()
    start = points[:20] * np.float32(0.7071)  # off the stored values' lattice, where distances tie
    expected = KMeans(20, init=start, n_init=1, max_iter=3, tol=0).fit(points).cluster_centers_
    assert assign(points, refine(points, start, 3))[1].mean() < assign(points, expected)[1].mean()
    monkeypatch.setattr("htvw_dask.methods.encoding.codebook.OVERSHOOT", 1)
    np.testing.assert_allclose(refine(points, start, 3), expected, atol=1e-5)


def test_refinement_revives_empty_words():
    points = sample_points()
    centres = refine(points, np.vstack([points[:5], np.full((3, 24), 9, np.float32)]))
    assert len(np.unique(assign(points, centres)[0])) == 8


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_em_matches_scikit_learn():
    points = sample_points()
    start, ours = (fit_mixture(points, points[:6], n_steps) for n_steps in (0, 4))
    priors = start.priors.astype(float)
    peer = GaussianMixture(6, covariance_type="diag", max_iter=4, tol=0, reg_covar=0, random_state=0)
    peer.set_params(
        weights_init=priors / priors.sum(), means_init=start.means, precisions_init=1 / start.variances
    ).fit(points.astype(float))
    np.testing.assert_allclose(ours.priors, peer.weights_, atol=1e-3)
    np.testing.assert_allclose(ours.means, peer.means_, atol=1e-3)
    np.testing.assert_allclose(ours.variances, peer.covariances_, rtol=0.02)


def test_a_gaussian_on_identical_points_keeps_a_variance():
    points = np.vstack([np.ones((500, 24), np.float32), sample_points(500)])
    mixture = fit_mixture(points, points[499:504])
    assert (mixture.variances >= 0.01 * points.var(axis=0)).all()
