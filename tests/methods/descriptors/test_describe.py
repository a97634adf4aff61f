import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace
from typing import get_args

import numpy as np
import pytest

from htvw_dask.methods.descriptors.describe import DecodedPhoto, count, n_dims
from htvw_dask.methods.descriptors.spec import DESCRIPTORS, DescriptorKind, DescriptorSpec, Sampling
from tests.methods.descriptors.pictures import cosines, differ_by, temple, texture

SPECS = [
    DescriptorSpec(name, sampling)
    for name, kind in DESCRIPTORS.items()
    for sampling in (get_args(Sampling) if kind.where == "either" else ["dense"])
]
every = pytest.mark.parametrize("spec", SPECS, ids=lambda spec: f"{spec.type}-{spec.sampling}")


def check(local, spec):
    values, frames = local
    assert (values.dtype, frames.dtype) == (np.uint8, np.float32)
    assert (values.shape, frames.shape) == ((len(values), n_dims(spec)), (len(values), 3))
    assert values.flags.c_contiguous
    assert ((frames[:, :2] >= 0) & (frames[:, :2] < 1)).all()
    assert (np.isfinite(frames[:, 2]) & (frames[:, 2] > 0)).all()


@every
def test_random_shapes_and_options_keep_the_contract(spec):
    rng = np.random.default_rng(0)
    for seed in range(25):
        height, width = rng.integers(2, 80, 2).tolist()
        bins, options = tuple(rng.integers(2, 12, 2).tolist()), (rng.random(3) < 0.5).tolist()
        spec = DescriptorSpec(spec.type, spec.sampling, bins, int(rng.integers(1, 10)), *options)
        local = DecodedPhoto(texture(height, width, seed)).describe(spec)
        check(local, spec)
        if spec.dense:
            assert len(local.values) == count(spec, height, width)


@every
def test_nothing_to_go_on_gives_no_descriptors(spec):
    spec = replace(spec, colour=True, mirror=True)
    flat = [np.full((64, 64, 3), colour, np.uint8) for colour in (0, 255, (200, 30, 90))]
    faint = np.random.default_rng(0).integers(120, 124, (64, 64, 3), np.uint8)
    for rgb in [*flat, faint, flat[2][:1, :1], texture(3, 2000), texture(2000, 3)]:
        local = DecodedPhoto(rgb).describe(spec)
        check(local, spec)
        assert len(local.values) == 0


def test_a_small_mark_on_a_blank_page_is_described():
    rgb = np.full((64, 64, 3), 255, np.uint8)
    rgb[25:31, 25:31] = 0
    assert all(DecodedPhoto(rgb).describe(spec).values.any() for spec in SPECS)


def test_scales_that_do_not_fit_are_left_out():
    photo = DecodedPhoto(texture(19, 60))
    np.testing.assert_array_equal(
        *(photo.describe(DescriptorSpec(bins=b)).values for b in [(4, 7, 6), (4, 6)])
    )


def test_sharing_a_photo_and_the_arrays_layout_change_nothing():
    rgb = temple()[64:160, :128]
    awkward = np.asfortranarray(rgb)
    awkward.flags.writeable = False
    shared = DecodedPhoto(awkward)
    for spec in SPECS + SPECS[::-1]:
        alone = DecodedPhoto(rgb).describe(spec)
        assert 0.3 < len(alone.values) / count(spec, 96, 128) < 3
        np.testing.assert_equal(tuple(shared.describe(spec)), tuple(alone))


@pytest.mark.parametrize(
    "spec", [spec for spec in SPECS if spec.type != "patch"], ids=lambda s: f"{s.type}-{s.sampling}"
)
def test_mirror_adds_the_mirrored_photos_descriptors(spec):
    # With bins of 5 and a step of 3, the grid of a photo 64 pixels wide is its own mirror image.
    rgb, spec = texture(48, 64), replace(spec, bins=(5,), step=3, colour=True)
    plain, mirrored = DecodedPhoto(rgb).describe(spec), DecodedPhoto(rgb[:, ::-1]).describe(spec)
    values, frames = DecodedPhoto(rgb).describe(replace(spec, mirror=True))
    n = len(plain.values)
    np.testing.assert_equal((values[:n], frames[:n]), tuple(plain))
    ours, theirs = (np.lexsort(f.round(4).T) for f in (frames[n:], mirrored.frames))
    np.testing.assert_allclose(frames[n:][ours], mirrored.frames[theirs], atol=1e-6)
    added, expected = values[n:][ours], mirrored.values[theirs]
    assert cosines(added[:, :-12], expected[:, :-12]).min() > 0.99
    assert differ_by(added[:, :96], expected[:, :96]) <= 1
    assert np.abs(added[:, -12:] - expected[:, -12:].astype(int)).mean() < 1.5


def test_dense_sift_loads_no_other_descriptor():
    script = """
import sys, numpy as np
from htvw_dask.methods.descriptors.describe import DecodedPhoto
from htvw_dask.methods.descriptors.spec import DescriptorSpec
DecodedPhoto(np.arange(3072).reshape(32, 32, 3).astype(np.uint8)).describe(DescriptorSpec())
print(*sys.modules)
"""
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    others = {f"htvw_dask.methods.descriptors.{name}" for name in ("harris", "surf", "gist", "hue", "colour")}
    assert "htvw_dask.methods.descriptors.sift" in loaded.split()
    assert not (others | {"cv2", "PIL"}) & set(loaded.split())


def test_a_new_descriptor_needs_only_a_module_and_a_line_in_the_table(monkeypatch):
    def on_grid(photo, spec, grid, out):
        out[:, :2] = 1, 2
        return True

    module = SimpleNamespace(on_grid=on_grid, MIRRORED=np.array([1, 0]))
    monkeypatch.setitem(sys.modules, "htvw_dask.methods.descriptors.pair", module)
    monkeypatch.setitem(DESCRIPTORS, "pair", DescriptorKind("pair", 2, "grid"))
    spec, photo = DescriptorSpec("pair", colour=True, mirror=True), DecodedPhoto(texture(40, 50))
    values, frames = photo.describe(spec)
    plain, mirrored = np.split(values[:, :2], 2)
    assert values.shape == (count(spec, 40, 50), n_dims(spec)) == (len(frames), 14)
    assert (plain == [1, 2]).all()
    assert (mirrored == [2, 1]).all()
    like_colour = photo.describe(DescriptorSpec("colour", colour=True, mirror=True))
    np.testing.assert_array_equal(values[:, 2:], like_colour.values[:, -12:])
