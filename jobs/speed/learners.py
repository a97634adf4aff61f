"""The graph's eigenmaps and the concepts' SVMs beside scikit-learn."""

from collections.abc import Iterator

import numpy as np
from sklearn.manifold import SpectralEmbedding
from sklearn.svm import LinearSVC

from htvw_dask.methods.arrays import Array, unit_rows
from htvw_dask.methods.descriptors.describe import DecodedPhoto
from htvw_dask.methods.descriptors.spec import DescriptorSpec
from htvw_dask.methods.encoding.spec import EncoderSpec
from htvw_dask.methods.graph.eigenmaps import EdgeRule, fit_eigenmap
from htvw_dask.methods.graph.neighbours import nearest
from htvw_dask.methods.solvers.svm import solve
from htvw_dask.runtime.storage.files import read_bytes
from htvw_dask.sources.images.decoding import decode
from htvw_dask.sources.labels import concepts_of, label_matrix
from htvw_dask.sources.reading import read_collection
from jobs.speed.encoders import fitted, sample
from jobs.speed.timing import in_turns, row, share_of_product


def graph(collection: str) -> Iterator[list[str]]:
    values = sample(collection).values
    points = unit_rows(values[values.any(axis=1)][:10_000].astype(np.float32))

    def embed() -> Array:
        eigenmap, _ = fit_eigenmap(*nearest(points, points, 100, same=True), EdgeRule(), 100, 0)
        return np.asarray(eigenmap.vectors / np.sqrt(eigenmap.degrees)[:, None])

    for solver in ("arpack", "lobpcg", "amg"):
        peer = SpectralEmbedding(100, n_neighbors=100, eigen_solver=solver, random_state=0)
        ours, theirs = in_turns(embed, lambda peer=peer: peer.fit_transform(points))  # type: ignore[misc]
        # Its one-sided edges weigh a half and ours 1, so the two spaces are close and not equal.
        one, other = (np.linalg.qr(timed.result)[0] for timed in (ours, theirs))
        remark = f"{np.square(one.T @ other).sum() / 100:.1%} of the space shared"
        yield row(
            "kNN graph and 100 eigenmaps, 10,000 × 128",
            f"`SpectralEmbedding`, {solver}",
            ours,
            theirs,
            remark,
        )


def svms(collection: str) -> Iterator[list[str]]:
    rows, spec = read_collection(collection).rows[:3000], DescriptorSpec(bins=(4, 6))
    labels = label_matrix(rows, concepts_of(rows), "negative")
    encoder = fitted(collection, EncoderSpec("fisher", 64, pca=67, position=True))
    vectors = np.array(
        [encoder.encode(*DecodedPhoto(decode(read_bytes(r.location), size=256)).describe(spec)) for r in rows]
    )

    def train() -> Array:
        kernel = vectors @ vectors.T
        kernel += 1
        return np.asarray(solve(kernel, labels.T, [1.0])[0][0].astype(np.float32) @ vectors)

    ours, theirs = in_turns(
        train, lambda: np.vstack([LinearSVC().fit(vectors, own).coef_ for own in labels.T])
    )
    cosine = (unit_rows(ours.result) * unit_rows(theirs.result)).sum(axis=1).min()
    remark = f"least cosine {cosine:.4f}; {share_of_product(len(vectors) * vectors.size / 2, ours)}"
    name = f"{labels.shape[1]} SVMs, {len(vectors):,} × {vectors.shape[1]:,}"
    yield row(name, "a `LinearSVC` loop", ours, theirs, remark)
