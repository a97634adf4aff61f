import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from htvw_dask.methods.encoding.encoder import Encoder, encode_together
from htvw_dask.methods.encoding.spec import EncoderSpec, TopologySpec
from tests.methods.encoding.samples import METHODS, descriptors, fitted

every_method = pytest.mark.parametrize("method", METHODS)
every_order = pytest.mark.parametrize("order", [1, 3])


def recipe(method, order, n_words=20):
    return EncoderSpec(method, n_words, 10, True, topology=TopologySpec(order), pyramid=((1, 1), (2, 2)))


@every_method
@every_order
def test_fitting_is_deterministic_and_its_arrays_restore_it(method, order):
    spec, photo = recipe(method, order), descriptors(300, 1)
    arrays = fitted(spec).arrays()
    for array in arrays.values():
        assert array.dtype.kind in "fi"
        array.flags.writeable = False
    np.testing.assert_array_equal(
        Encoder.from_arrays(spec, arrays).encode(*photo), fitted(spec).encode(*photo)
    )


@every_method
@every_order
def test_empty_words_and_regions_stay_finite(method, order):
    encoder = fitted(recipe(method, order))
    vector = encoder.encode(*descriptors(1, 1))
    assert (vector.shape, vector.dtype) == ((encoder.n_dims,), np.float32)
    assert np.linalg.norm(vector) == pytest.approx(1, abs=1e-5)
    np.testing.assert_array_equal(encoder.encode(*descriptors(0)), np.zeros(encoder.n_dims))


@every_method
@every_order
@pytest.mark.parametrize(("n_distinct", "n_words"), [(1, 1), (1, 4), (2, 2), (3, 8), (50, 1)])
def test_samples_with_few_distinct_descriptors(method, order, n_distinct, n_words):
    sample = tuple(np.tile(array, (8, 1)) for array in descriptors(n_distinct))
    encoder = fitted(recipe(method, order, n_words), sample)
    for photo in (sample, descriptors(40, 1), (np.full((3, 24), 255, np.uint8), sample[1][:3])):
        assert np.linalg.norm(encoder.encode(*photo)) in (0, pytest.approx(1, abs=1e-5))


@every_method
def test_the_order_of_descriptors_does_not_matter(method):
    encoder, (values, frames) = fitted(recipe(method, 3)), descriptors(2500, 1)
    assert encoder.encode(values, frames) @ encoder.encode(values[::-1], frames[::-1]) > 0.9999


@every_method
def test_threads_share_an_encoder(method):
    encoder, photos = fitted(recipe(method, 3)), [descriptors(1000, seed) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda photo: encoder.encode(*photo), photos))
    np.testing.assert_array_equal(together, [encoder.encode(*photo) for photo in photos])


def test_memory_does_not_grow_with_descriptors_times_words():
    encoder, photo = fitted(recipe("localized-soft", 3, 256)), descriptors(100_000, 1)
    encoder.encode(*descriptors(1))
    tracemalloc.start()
    encoder.encode(*photo)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6


def test_one_search_serves_several_encoders():
    base, photo = fitted(recipe("hard", 1)), descriptors(1000, 1)
    points = base.reduction.apply(*descriptors(2000))
    specs = [recipe(method, order) for method in ("hard", "llc", "vlad") for order in (1, 2, 5)]
    together = encode_together([base.refitted(spec, points, 0) for spec in specs], *photo)
    for spec, vector in zip(specs, together, strict=True):
        np.testing.assert_array_equal(vector, fitted(spec).encode(*photo))


@every_method
def test_the_words_own_cells_hold_the_base_encoder(method):
    base, higher = (
        fitted(EncoderSpec(method, 20, topology=TopologySpec(order, cap=6))).encode(*descriptors(500, 1))
        for order in (1, 4)
    )
    word_cells = higher.reshape(20, 7, -1)[:, 0].ravel()
    np.testing.assert_allclose(word_cells / np.linalg.norm(word_cells), base, atol=1e-4)
