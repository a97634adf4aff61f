"""Describe the photos once, and measure encoders that share a codebook from one search of it."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict

import numpy as np
from scipy.linalg.blas import ssyrk

from htvw_dask.methods.arrays import UNKNOWN, Array
from htvw_dask.methods.descriptors.describe import DecodedPhoto
from htvw_dask.methods.descriptors.local import Local
from htvw_dask.methods.descriptors.spec import DescriptorSpec
from htvw_dask.methods.encoding.codebook import refine
from htvw_dask.methods.encoding.encoder import Encoder, encode_together, fit_encoder
from htvw_dask.methods.encoding.reduction import fit_reduction
from htvw_dask.methods.encoding.spec import EncoderSpec
from htvw_dask.methods.simd.half import from_half, to_half
from htvw_dask.methods.solvers.svm import centre, solve
from htvw_dask.methods.statistics.metrics import mean_average_precision
from htvw_dask.runtime.storage import files, store
from htvw_dask.sources.images.decoding import decode

DESCRIPTOR = DescriptorSpec(bins=(4, 6), step=8)
N_SAMPLED, N_TIMED = 150_000, 24
COSTS, N_FOLDS = (0.25, 1.0, 4.0), 3


def describe_batch(root: str, locations: Sequence[str]) -> str:
    url = files.join(root, "descriptors", store.fingerprint(asdict(DESCRIPTOR), locations))
    if store.find(url) is None:
        parts = [
            DecodedPhoto(decode(files.read_bytes(at), size=256)).describe(DESCRIPTOR) for at in locations
        ]
        values, frames = map(np.concatenate, zip(*parts, strict=True))
        ends = np.cumsum([len(part.values) for part in parts])
        store.write(url, {"values": values, "frames": frames, "ends": ends})
    return url


def _photos(batches: Sequence[str]) -> Iterator[Local]:
    for arrays in map(store.read, batches):
        yield from map(Local, *(np.split(arrays[name], arrays["ends"][:-1]) for name in ("values", "frames")))


def _fit(specs: Sequence[EncoderSpec], batches: Sequence[str]) -> list[Encoder]:
    values, frames = map(np.concatenate, zip(*_photos(batches), strict=True))
    chosen = np.random.default_rng(0).permutation(len(values))[:N_SAMPLED]
    reduction = fit_reduction(values[chosen], frames[chosen], specs[0])
    points = reduction.apply(values[chosen], frames[chosen])
    first = fit_encoder(specs[0], reduction, points, refine(points, points[: specs[0].n_words]), 0)
    return [first, *(first.refitted(spec, points, 0) for spec in specs[1:])]


def _milliseconds(encoder: Encoder, photos: Sequence[Local]) -> float:
    start = time.thread_time()
    for photo in photos:
        encoder.encode(*photo)
    return 1e3 * (time.thread_time() - start) / len(photos)


def _gram(halves: Array) -> Array:
    gram = np.zeros((len(halves), len(halves)), np.float32, order="F")
    for start in range(0, halves.shape[1], 4096):
        ssyrk(1, from_half(halves[:, start : start + 4096]).T, beta=1, c=gram, trans=1, overwrite_c=True)
    return np.ascontiguousarray(gram + np.triu(gram, 1).T)


def accuracy(gram: Array, classes: Array, is_training: Array) -> float:
    """Mean per-class accuracy on the other photos, at the cost that the training photos' folds choose."""
    train, test = np.flatnonzero(is_training), np.flatnonzero(~is_training)
    kernel, labels = gram[np.ix_(train, train)], (classes[train, None] == np.unique(classes)).astype(np.int8)
    means = centre(kernel)
    variance = kernel.diagonal().mean()
    kernel = kernel / variance + 1
    folds, held_out = np.arange(len(train)) % N_FOLDS, np.zeros((len(COSTS), *labels.shape))
    for fold, column in np.ndindex(N_FOLDS, labels.shape[1]):
        decisions = solve(kernel, np.where(folds == fold, UNKNOWN, labels[:, column]), COSTS)[1]
        held_out[:, folds == fold, column] = decisions[:, folds == fold]
    cost = COSTS[np.argmax([mean_average_precision(values, labels) for values in held_out])]
    duals = np.vstack([solve(kernel, column, [cost])[0] for column in labels.T]).T
    scores = (gram[np.ix_(test, train)] - means) @ (duals - duals.mean(axis=0)) / variance + duals.sum(axis=0)
    right = np.unique(classes)[scores.argmax(axis=1)] == classes[test]
    return float(np.mean([right[classes[test] == name].mean() for name in np.unique(classes)]))


def measure(
    root: str,
    specs: Sequence[EncoderSpec],
    fitted_on: list[str],
    batches: list[str],
    classes: Array,
    splits: Array,
) -> list[store.Meta]:
    """For each of the specs, which share their words: each split's accuracy, the length and the time."""
    names = [batch.removeprefix(root) for batch in (*fitted_on, *batches)]
    url = files.join(root, "results", store.fingerprint(list(map(asdict, specs)), names, classes, splits))
    if store.find(url) is None:
        encoders = _fit(specs, fitted_on)
        vectors = [np.empty((len(classes), encoder.n_dims), np.float16) for encoder in encoders]
        for row, photo in enumerate(_photos(batches)):
            for own, vector in zip(vectors, encode_together(encoders, *photo), strict=True):
                own[row] = to_half(vector)
        timed, results = list(_photos(batches[:1]))[:N_TIMED], []
        for encoder in encoders:
            gram = _gram(vectors.pop(0))
            accuracies = [accuracy(gram, classes, split) for split in splits]
            results.append(
                {"accuracy": accuracies, "dims": encoder.n_dims, "ms": _milliseconds(encoder, timed)}
            )
        store.write(url, {}, {"results": results})
    return list(store.read_meta(url)["results"])
