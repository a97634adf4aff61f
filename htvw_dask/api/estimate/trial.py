"""Rehearse the per-photo work on a few of the collection's photos, in this process and on one thread."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

import numpy as np

from htvw_dask.errors import InputError, PhotoError
from htvw_dask.index.backbones.network import Network, pin
from htvw_dask.index.backbones.tokens import measure
from htvw_dask.index.describers import (
    Described,
    Describer,
    Signature,
    decoded_or_reason,
    decodings_of,
    describe_photos,
)
from htvw_dask.index.features.base import PixelFeature, wanted_models
from htvw_dask.index.features.visual_words import POINTS_A_WORD, Words
from htvw_dask.methods.arrays import Array
from htvw_dask.methods.descriptors.local import Local
from htvw_dask.methods.encoding.encoder import Encoder, fit_encoder
from htvw_dask.methods.encoding.reduction import fit_reduction
from htvw_dask.runtime.settings.pretrained import Pretrained
from htvw_dask.runtime.settings.schema import Sample, Settings
from htvw_dask.sources.images import photos
from htvw_dask.sources.rows import Row

T = TypeVar("T")

N_PHOTOS, MAX_TRIES = 16, 200
N_POINTS, N_WARM_WORDS = 10_000, 16


@dataclass
class Trial:
    """Seconds and bytes are for one photo, except for `fit_seconds`."""

    n_photos: int = 0
    read_seconds: float = 0.0  # on the clock, since storage makes one wait
    decode_seconds: float = 0.0
    describe_seconds: float = 0.0
    file_bytes: float = 0.0
    encode_seconds: float = 0.0
    fit_seconds: list[float] = field(default_factory=list)  # of each vocabulary
    descriptor_bytes: dict[Describer, float] = field(default_factory=dict)
    sample_bytes: float = 0.0  # of all that the vocabularies' fits store
    n_dims: dict[str, int] = field(default_factory=dict)


def _timed(work: Callable[[], T]) -> tuple[T, float]:
    start = time.process_time()
    return work(), time.process_time() - start


def seconds_a_flop() -> float:
    """In a float32 matrix product."""
    matrix = np.ones((1024, 1024), np.float32)
    others = np.ones((1024, 4096), np.float32)
    return max(min(_timed(lambda: matrix @ others)[1] for _ in range(3)), 1e-3) / (2 * 1024 * others.size)


def _read(rows: Sequence[Row], seed: int) -> tuple[list[bytes], float]:
    """And the median time, since the first read pays for connecting."""
    found, seconds = [], []
    for number in np.random.default_rng(seed).permutation(len(rows))[:MAX_TRIES]:
        location, start = rows[number].location, time.perf_counter()
        try:
            photos.stamp(location)
            found.append(photos.read_photo(location))
        except PhotoError as error:
            fault = f"{location}: {error}"
            continue
        photos.hashes_of(found[-1])
        seconds.append(time.perf_counter() - start)
        if len(found) == N_PHOTOS:
            break
    if not found:
        raise InputError(f"none of the photos that were tried can be read, such as {fault}")
    return found, float(np.median(seconds))


def _fit(recipe: Words, values: Array, frames: Array, n_words: int, n_points: int) -> Encoder:
    """Of the right shape and no use: noise makes up for the descriptors that a few photos lack."""
    rng, spec = np.random.default_rng(0), recipe.encoder_spec()
    chosen = rng.integers(len(values), size=n_points)
    reduction = fit_reduction(values[chosen], frames[chosen], spec)
    points = reduction.apply(values[chosen], frames[chosen])
    points += (0.1 * points.std() + 1e-4) * rng.standard_normal(points.shape, np.float32)
    return fit_encoder(spec, reduction, points, points[:n_words], seed=0)


def _vocabulary(trial: Trial, recipe: Words, found: Sequence[Local], sample: Sample, n_rows: int) -> Encoder:
    values, frames = (np.concatenate(column) for column in zip(*found, strict=True))
    n_sampled = min(sample.descriptors, len(values) * min(n_rows, sample.photos) // len(found))
    if not len(values):
        values, frames = np.zeros((1, values.shape[1]), np.uint8), np.full((1, 3), 0.5, np.float32)
    n_words = recipe.n_words(n_sampled)
    _fit(recipe, values, frames, min(n_words, N_WARM_WORDS), POINTS_A_WORD * N_WARM_WORDS)
    n_points = max(min(N_POINTS, n_sampled), POINTS_A_WORD * n_words)
    encoder, seconds = _timed(lambda: _fit(recipe, values, frames, n_words, n_points))
    trial.fit_seconds.append(seconds * n_sampled / n_points)
    trial.sample_bytes += n_sampled * (values.shape[1] + 16 + 4 * encoder.centres.shape[1])
    return encoder


def _network(wanted: Pretrained) -> Network:
    network = pin(wanted)
    return network.model_copy(update=measure(network))


def rehearse(rows: Sequence[Row], settings: Settings) -> Trial:
    """Each step runs once before it is timed, so that loading and compiling do not count."""
    networks = {name: _network(wanted) for name, wanted in wanted_models(settings).items()}
    features, with_words = settings.features_of(PixelFeature), settings.features_of(Words)
    describers = {name: feature.describer(networks.get(name)) for name, feature in features.items()}
    contents, read_seconds = _read(rows, settings.seed)

    every = {Signature(), *describers.values()}
    decoded_or_reason(contents[0], decodings := decodings_of(settings.images, every))
    pictures, decode_seconds = _timed(lambda: [decoded_or_reason(data, decodings) for data in contents])

    def describe() -> list[Described | str]:
        return list(describe_photos(pictures, settings.images, every))

    describe()
    results, seconds = _timed(describe)
    if not (described := [result for result in results if not isinstance(result, str)]):
        raise InputError(f"none of the photos that were tried can be used: {results[0]}")
    trial = Trial(len(described), read_seconds, decode_seconds / len(described), seconds / len(described))
    trial.file_bytes = float(np.median(list(map(len, contents))))
    for name, describer in describers.items():
        found = [result[describer] for result in described]
        trial.descriptor_bytes[describer] = sum(a.nbytes for local in found for a in local) / len(found)
        if name in with_words:
            encode: Callable[..., Array] = _vocabulary(
                trial, with_words[name], found, settings.sample, len(rows)
            ).encode
        else:
            encode = features[name].load("", describer)
        trial.n_dims[name] = len(encode(*max(found, key=lambda local: len(local.values))))
        trial.encode_seconds += sum(_timed(partial(encode, *local))[1] for local in found) / len(found)
    return trial
