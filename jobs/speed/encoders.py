"""Codebooks and encoders beside VLFeat, scikit-image and faiss.

Ours start from stored bytes and include the PCA. The peers are handed the reduced points.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

import faiss
import numpy as np
from skimage.feature import fisher_vector
from sklearn.mixture import GaussianMixture

from htvw_dask.index.vocabulary import mini_batch_kmeans
from htvw_dask.methods.arrays import Array, unit_rows
from htvw_dask.methods.descriptors.describe import DecodedPhoto
from htvw_dask.methods.descriptors.local import Local
from htvw_dask.methods.descriptors.spec import DescriptorSpec
from htvw_dask.methods.encoding.codebook import assign, refine
from htvw_dask.methods.encoding.encoder import Encoder, fit_encoder
from htvw_dask.methods.encoding.reduction import fit_reduction
from htvw_dask.methods.encoding.spec import EncoderSpec, TopologySpec
from jobs.peers import vlfeat_encoders
from jobs.speed.timing import in_turns, photos, row, share_of_product

N_PHOTOS, N_SAMPLED = 12, 110_000
#: The cheaper search looks at this many principal components.
CHEAPER_PCA = 48
WORDS = EncoderSpec("localized-soft", 1024, pooling="max", pyramid=((1, 1), (2, 2), (3, 1)))


def _described(collection: str, n_photos: int, step: int = 4) -> list[Local]:
    return [
        DecodedPhoto(rgb).describe(DescriptorSpec(bins=(4, 6), step=step))
        for rgb in photos(collection, n_photos)
    ]


@cache
def sample(collection: str) -> Local:
    values, frames = map(np.concatenate, zip(*_described(collection, 300, 12), strict=True))
    chosen = np.random.default_rng(0).permutation(len(values))[:N_SAMPLED]
    return Local(values[chosen], frames[chosen])


def fitted(collection: str, spec: EncoderSpec) -> Encoder:
    reduction = fit_reduction(*sample(collection), spec)
    points = reduction.apply(*sample(collection))
    return fit_encoder(spec, reduction, points, mini_batch_kmeans(points, spec.n_words, 0), 0)


def _encode(encoder: Encoder, described: list[Local]) -> Array:
    return np.array([encoder.encode(*local) for local in described])


def _cosine(ours: Array, theirs: Array) -> str:
    products = unit_rows(ours.reshape(len(ours), -1)) * unit_rows(theirs.reshape(len(ours), -1))
    return f"least cosine {products.sum(axis=1).min():.4f}"


def fisher(collection: str) -> Iterator[list[str]]:
    encoder, described = (
        fitted(collection, EncoderSpec("fisher", 256, pca=80)),
        _described(collection, N_PHOTOS),
    )
    points = [encoder.reduction.apply(*local) for local in described]
    priors, means, variances = (encoder.arrays()[name] for name in ("priors", "centres", "variances"))
    mixture = GaussianMixture(256, covariance_type="diag")
    mixture.weights_, mixture.means_, mixture.covariances_ = priors, means, variances
    mixture.precisions_cholesky_ = variances**-0.5
    ours, vlfeat, skimage = in_turns(
        partial(_encode, encoder, described),
        lambda: np.array([vlfeat_encoders.fisher(own, priors, means, variances) for own in points]),
        lambda: np.array([fisher_vector(own, mixture, improved=True) for own in points]),
    )
    n, vectors = sum(map(len, points)), ours.result.reshape(-1, 256, 2, 80).swapaxes(1, 2)
    name, share = "Fisher vector, 256 Gaussians, 80-d", share_of_product(n * 80 * (128 + 2 * 256), ours)
    yield row(name, "VLFeat", ours, vlfeat, f"{_cosine(vectors, vlfeat.result)}; {share}", n)
    # scikit-image puts a term for each weight first, and gives the variances the opposite sign.
    comparable = skimage.result[:, 256:].reshape(-1, 2, 256 * 80) * [[1], [-1]]
    yield row("the same", "scikit-image", ours, skimage, _cosine(vectors, comparable), n)


def vlad(collection: str) -> Iterator[list[str]]:
    encoder, described = fitted(collection, EncoderSpec("vlad", 256)), _described(collection, N_PHOTOS)
    points = [encoder.reduction.apply(*local) for local in described]
    ours, theirs = in_turns(
        partial(_encode, encoder, described),
        lambda: np.array([vlfeat_encoders.vlad(own, encoder.centres) for own in points]),
    )
    n = sum(map(len, points))
    remark = f"{_cosine(ours.result, theirs.result)}; {share_of_product(n * 128 * 256, ours)}"
    yield row("VLAD, 256 words, with assignment", "VLFeat", ours, theirs, remark, n)


def search(collection: str) -> Iterator[list[str]]:
    spec, described = replace(WORDS, topology=TopologySpec(3)), _described(collection, N_PHOTOS)
    exact, cheaper = fitted(collection, spec), fitted(collection, replace(spec, pca=CHEAPER_PCA))
    points, index = [exact.reduction.apply(*local) for local in described], faiss.IndexFlatL2(128)
    index.add(exact.centres)
    ours, plain, cheap, theirs = in_turns(
        *(partial(_encode, e, described) for e in (exact, Encoder(WORDS, exact.arrays()), cheaper)),
        lambda: np.concatenate([index.search(own, 5)[1] for own in points]),
    )
    n, same = (
        len(theirs.result),
        (assign(np.concatenate(points), exact.centres, 5)[0] == theirs.result).mean(),
    )
    remark = f"{same:.2%} the same words; {share_of_product(n * 128 * 1024, ours)}"
    yield row("5 nearest of 1,024 words, order 3, pooling", "faiss, search alone", ours, theirs, remark, n)
    yield row("the same", "our order 1", ours, plain, f"{ours.seconds / plain.seconds - 1:.0%} slower", n)
    yield row(f"the same with `pca: {CHEAPER_PCA}`", "faiss, search alone", cheap, theirs, "", n)


def codebook(collection: str) -> Iterator[list[str]]:
    points = fit_reduction(*sample(collection), WORDS).apply(*sample(collection))

    def with_faiss() -> Array:
        kmeans = faiss.Kmeans(128, 1024, seed=1)
        kmeans.train(points)
        return np.asarray(kmeans.centroids)

    ours, theirs = in_turns(lambda: refine(points, mini_batch_kmeans(points, 1024, 0)), with_faiss)
    inertias = [assign(points, timed.result)[1].mean() for timed in (ours, theirs)]
    remark = f"inertia {inertias[0] / inertias[1] - 1:+.2%}"
    yield row(f"codebook of 1,024 words, {len(points):,} descriptors", "faiss `Kmeans`", ours, theirs, remark)
