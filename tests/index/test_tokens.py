"""From a model's outputs to descriptors, without torch."""

import io

import numpy as np
import pytest
from PIL import Image

from htvw_dask import HtvwError, InputError
from htvw_dask.index.backbones.network import load, pin
from htvw_dask.index.backbones.tokens import Tokens, as_bytes, describe_batch, measure, split
from htvw_dask.index.describers import describe_photos
from htvw_dask.index.features.pretrained import PretrainedVector
from htvw_dask.methods.arrays import unit_rows
from htvw_dask.runtime.settings.pretrained import Pretrained
from htvw_dask.runtime.settings.schema import Images
from tests.index.toy_model import ToyModel


@pytest.fixture(scope="module")
def network(toy):
    pinned = pin(Pretrained(model=toy))
    return pinned.model_copy(update=measure(pinned))


def noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(256, size=(height, width, 3), dtype=np.uint8)


def png(rgb):
    stream = io.BytesIO()
    Image.fromarray(rgb).save(stream, "PNG")
    return stream.getvalue()


@pytest.mark.parametrize("n_leading", [0, 1, 2, 5])
def test_class_and_register_tokens_are_no_patches(n_leading):
    hidden = np.random.default_rng(0).normal(size=(2, n_leading + 49, 6))
    summary, grid = split(hidden, None)
    np.testing.assert_array_equal(grid[:, 2, 3], hidden[:, n_leading + 2 * 7 + 3])
    np.testing.assert_allclose(summary, hidden[:, 0] if n_leading else hidden.mean(axis=1))


def test_a_feature_map_is_a_grid_of_tokens_and_the_models_own_summary_is_kept():
    hidden, pooled = np.arange(2 * 6 * 3 * 3.0).reshape(2, 6, 3, 3), np.ones((2, 6))
    summary, grid = split(hidden, pooled)
    np.testing.assert_array_equal(grid[:, 1, 2], hidden[:, :, 1, 2])
    np.testing.assert_array_equal(summary, pooled)


def test_descriptors_follow_their_formulas(network):
    rgb, backend = noise(40, 40), load(network)
    hidden = backend.forward([backend.prepare(rgb)])[0][0]
    (parts,) = describe_batch(network, [rgb])
    np.testing.assert_allclose(
        (parts["patches"].values - 128.0) / (16 * 24**0.5), unit_rows(hidden[2:]), atol=0.007
    )
    recipe = PretrainedVector(kind="pretrained", pooling=["max", "summary"])
    vector = recipe.load("", Tokens(network, "whole"))(*parts["whole"])
    expected = np.concatenate([unit_rows(hidden[2:].max(axis=0)), unit_rows(hidden[0])]) / 2**0.5
    np.testing.assert_allclose(vector, expected, atol=3e-4)
    for part, local in parts.items():
        assert Tokens(network, part).n_bytes(Images()) == local.values.nbytes + local.frames.nbytes


def test_sparse_tokens_keep_their_direction_in_bytes():
    tokens = np.maximum(np.random.default_rng(0).normal(-2.5, 1, (50, 2048)), 0)
    assert (unit_rows(as_bytes(tokens) - 128.0) * unit_rows(tokens)).sum(axis=1).min() > 0.9999


def test_frames_say_where_in_the_photo_the_cropped_patches_lie(network):
    wide, tall = (
        parts["patches"].frames for parts in describe_batch(network, [noise(50, 100), noise(100, 50)])
    )
    whole, half = (np.arange(4) + 0.5) / 4, 0.25 + (np.arange(4) + 0.5) / 8
    np.testing.assert_allclose(wide[:, :2], [(x, y) for y in whole for x in half], atol=0.005)
    np.testing.assert_allclose(tall[:, :2], [(x, y) for y in half for x in whole], atol=0.005)
    np.testing.assert_allclose(wide[:, 2], 12.5 / (50 * 100) ** 0.5, rtol=0.05)


def test_photos_keep_their_places_among_bad_ones_and_pass_in_batches(network):
    probe, good = Tokens(network, "patches"), [png(noise(30, 40, seed)) for seed in range(9)]
    odd = [b"text", "gone", png(np.full((30, 30, 3), 9, np.uint8)), png(noise(1, 1)), png(noise(3, 2000))]
    alone = [next(describe_photos([data], Images(), [probe]))[probe].values for data in good]
    ToyModel.batches.clear()
    described = list(describe_photos(good[:2] + odd + good[2:], Images(), [probe, Tokens(network, "whole")]))
    assert ToyModel.batches == [4, 6]
    np.testing.assert_array_equal([own[probe].values for own in described[:2] + described[7:]], alone)
    assert "not a picture" in described[2]
    assert described[3] == "gone"
    assert [len(own[probe].values) for own in described[4:7]] == [0, 0, 16]


def test_a_model_that_cannot_serve_is_named(network, monkeypatch):
    rng = np.random.default_rng(0)
    monkeypatch.setattr(ToyModel, "forward", lambda _, pixels: (rng.normal(size=(len(pixels), 17, 24)), None))
    with pytest.raises(InputError, match="the same tokens twice"):
        measure(network)
    monkeypatch.setattr(ToyModel, "forward", lambda _, pixels: (np.full((1, 17, 24), np.nan), None))
    with pytest.raises(HtvwError, match="gave NaN"):
        describe_batch(network, [noise(30, 30)])
    monkeypatch.setattr(ToyModel, "prepare", lambda _, rgb: rgb.transpose(2, 0, 1))
    with pytest.raises(InputError, match="one square size"):
        measure(network)
