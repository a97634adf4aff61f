"""Each encoder against a few lines of its formula, with and without the topology, in float64."""

import numpy as np
import pytest
from scipy.linalg import fractional_matrix_power
from scipy.optimize import nnls
from scipy.spatial.distance import cdist
from scipy.special import softmax
from scipy.stats import norm

from htvw_dask.methods.encoding import coders, mixture, topology
from htvw_dask.methods.encoding.encoder import SUPER_MASS
from htvw_dask.methods.encoding.spec import EncoderSpec, TopologySpec
from tests.methods.encoding.samples import METHODS, descriptors, fitted

PYRAMID = ((1, 1), (2, 3), (3, 1))


def without_negligible(weights, share):
    weights = np.where(weights >= share * weights.max(), weights, 0)
    return weights / weights.sum()


def naive_code(method, x, arrays, k=5):
    """The weight of one point on every word."""
    centres = arrays["centres"].astype(float)
    if method == "fisher":
        likelihoods = norm.logpdf(x, centres, np.sqrt(arrays["variances"])).sum(axis=1)
        return without_negligible(softmax(np.log(arrays["priors"]) + likelihoods), mixture.NEGLIGIBLE)
    q, d = float(arrays["radius"][0]), cdist([x], centres)[0]
    near, code = np.argsort(d)[:k], np.zeros(len(centres))
    if method == "soft":
        code = without_negligible(np.exp(-coders.SOFT * d**2 / q**2), coders.NEGLIGIBLE)
    elif method == "localized-soft":
        code[near] = softmax(-coders.LOCALIZED * d[near] ** 2 / q**2)
    elif method == "salient":
        code[near[0]] = 1 - d[near[0]] / d[near[1:]].mean()
    elif method == "llc":
        spread = (centres[near] - x) @ (centres[near] - x).T
        solution = np.linalg.solve(spread + coders.LLC_RIDGE * np.trace(spread) * np.eye(k), np.ones(k))
        code[near] = solution / solution.sum()
    elif method == "sparse":
        # With independent atoms the penalty is a shift of the target.
        atoms = centres / np.linalg.norm(centres, axis=1, keepdims=True)
        code = nnls(atoms.T, x - coders.SPARSITY * q * np.linalg.pinv(atoms).sum(axis=1))[0]
    else:
        code[near[0]] = 1
    return code


def naive_region(spec, arrays, points, codes):
    """`codes` is (n, n_words, n_cells)."""

    def pool(terms):
        if spec.pooling == "sum":
            return terms.sum(axis=0)
        return terms.max(axis=0, initial=0) + terms.min(axis=0, initial=0)

    weights, residuals = codes[..., None], (points[:, None] - arrays["centres"])[:, :, None]
    if spec.method == "vlad":
        return pool(weights * residuals)
    if spec.method == "super-vector":
        mass = pool(weights)
        joined = np.concatenate([SUPER_MASS * arrays["radius"] * mass, pool(weights * residuals)], axis=-1)
        return joined / np.sqrt(np.maximum(mass[:, :1], 1))
    if spec.method == "fisher":
        z, priors = residuals / np.sqrt(arrays["variances"])[:, None], arrays["priors"][:, None, None]
        first, second = pool(weights * z), pool(weights * (z**2 - 1))
        return np.concatenate([first / np.sqrt(priors), second / np.sqrt(2 * priors)], axis=-1)
    return pool(codes)


def naive_vector(spec, arrays, points, frames, codes):
    parts = []
    for n_rows, n_columns in spec.pyramid:
        regions = (frames[:, 1] * n_rows).astype(int) * n_columns + (frames[:, 0] * n_columns).astype(int)
        for region in range(n_rows * n_columns):
            part = naive_region(spec, arrays, points[regions == region], codes[regions == region]).ravel()
            part = np.sign(part) * np.abs(part) ** spec.power
            parts.append(part / np.linalg.norm(part))
    return np.concatenate(parts) / np.sqrt(len(parts))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("pooling", "power"), [("sum", 0.5), ("max", 1.0), ("sum", 0.7)])
def test_order_1_is_the_base_encoder(method, pooling, power):
    spec = EncoderSpec(method, 18, pooling=pooling, pyramid=PYRAMID, power=power)
    encoder, (values, frames) = fitted(spec), descriptors(200, 1)
    arrays, points = encoder.arrays(), encoder.reduction.apply(values, frames).astype(float)
    codes = np.array([naive_code(method, x, arrays) for x in points])[..., None]
    expected = naive_vector(spec, arrays, points, frames, codes)
    np.testing.assert_allclose(encoder.encode(values, frames), expected, atol=2e-4)


def naive_coordinates(arrays, sample, sample_codes, points):
    """u, (n, n_words, cap), from projections made in the descriptors' own space."""
    centres, fits = arrays["centres"].astype(float), []
    for centre, others, weights in zip(centres, arrays["related"], np.abs(sample_codes.T), strict=True):
        edges = centres[others[others >= 0]] - centre
        edges /= np.linalg.norm(edges, axis=1, keepdims=True)
        t = (sample - centre) @ edges.T
        mean, covariance = weights @ t / weights.sum(), np.atleast_2d(np.cov(t.T, aweights=weights, ddof=0))
        fits.append((edges, mean, covariance, weights.sum()))
    variance = sum(mass * np.trace(c) for *_, c, mass in fits) / sum(mass * len(c) for *_, c, mass in fits)
    u = np.zeros((len(points), *arrays["related"].shape))
    for word, (edges, mean, covariance, mass) in enumerate(fits):
        ridge = variance * (topology.RIDGE + 1 / (1 + mass)) * np.eye(len(edges))
        whitening = fractional_matrix_power(covariance + ridge, -0.5).real
        u[:, word, : len(edges)] = ((points - centres[word]) @ edges.T - mean) @ whitening
    return u


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("pooling", "shape"),
    [
        ("sum", TopologySpec(2)),
        ("max", TopologySpec(3, cap=4, edges="random")),
        ("sum", TopologySpec(5, angle=10, cap=17)),
        ("max", TopologySpec(50, angle=10, cap=16)),
    ],
)
def test_the_topology_follows_its_formula(method, pooling, shape):
    spec = EncoderSpec(method, 18, topology=shape, pooling=pooling, pyramid=PYRAMID, power=1)
    sample, (values, frames) = descriptors(300), descriptors(80, 1)
    encoder = fitted(spec, sample)
    arrays, sample, points = (
        encoder.arrays(),
        *(encoder.reduction.apply(*p) for p in (sample, (values, frames))),
    )
    sample_codes, codes = (
        np.array([naive_code(method, x, arrays) for x in part]) for part in (sample, points)
    )
    u = naive_coordinates(arrays, sample, sample_codes, points)
    u[np.argsort(np.argsort(-np.abs(u))) >= shape.order - 1] = 0
    shares = codes[..., None] * np.concatenate([np.ones_like(u[..., :1]), u], axis=-1)
    expected = naive_vector(spec, arrays, points, frames, shares)
    np.testing.assert_allclose(encoder.encode(values, frames), expected, atol=2e-4)


def test_sparse_codes_are_optimal_with_more_words_than_dimensions():
    encoder, photo = fitted(EncoderSpec("sparse", 200, power=1)), descriptors(30, 1)
    atoms = encoder.centres / np.linalg.norm(encoder.centres, axis=1, keepdims=True)
    penalty = coders.SPARSITY * encoder.arrays()["radius"][0]
    for row, x in enumerate(encoder.reduction.apply(*photo)):
        direction = encoder.encode(*(array[row : row + 1] for array in photo))
        image = direction @ atoms
        length = (x @ image - penalty * direction.sum()) / (image @ image)
        slopes = atoms @ (x - length * image) / penalty
        assert slopes.max() < 1.01
        np.testing.assert_allclose(slopes[direction > 0], 1, atol=0.01)


def test_top_keeps_the_largest_tf_idf():
    photos = np.arange(2000) // 10 * 7
    encoder = fitted(EncoderSpec("hard", 30, power=1, top=6), photos=photos)
    sample, photo = (
        cdist(encoder.reduction.apply(*part), encoder.centres).argmin(axis=1)
        for part in (descriptors(2000), descriptors(400, 1))
    )
    weights = np.array(
        [(photo == word).sum() * np.log(201 / len(set(photos[sample == word]))) for word in range(30)]
    )
    weights[weights < np.sort(weights)[-6]] = 0
    np.testing.assert_allclose(encoder.encode(*descriptors(400, 1)), weights / np.linalg.norm(weights), 1e-5)
