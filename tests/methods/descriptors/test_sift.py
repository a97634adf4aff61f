import colorsys

import numpy as np
import pytest

from htvw_dask.methods.descriptors.channels import plane
from htvw_dask.methods.descriptors.describe import DecodedPhoto
from htvw_dask.methods.descriptors.filters import eighths, smooth
from htvw_dask.methods.descriptors.sift import MIN_GRADIENT, TILE_HEIGHT, TILE_WIDTH, tile_sift
from htvw_dask.methods.descriptors.spec import DescriptorSpec
from jobs.peers import vlfeat_sift
from tests.methods.descriptors.pictures import blur, cosines, differ_by, grey, in_pixels, temple, texture


def naive_sift(smoothed, centres, size, root):
    pad = 2 * size
    dy, dx = (np.pad(d, pad, mode="edge") for d in np.gradient(smoothed))
    turn = (np.arctan2(dy, dx)[..., None] * 4 / np.pi - np.arange(8) + 4) % 8 - 4
    votes = np.hypot(dx, dy)[..., None] * np.maximum(0, 1 - np.abs(turn))
    offsets = (np.arange(4)[:, None] - 1.5) * size
    window = np.exp(-0.5 * ((offsets + np.arange(1 - size, size)) / (1.5 * size)) ** 2).mean(axis=1)

    def weights(centre, n):
        triangles = np.maximum(0, 1 - np.abs(np.arange(n) - pad - centre - offsets) / size) / size
        return triangles * window[:, None] / window.sum()

    rows = []
    for x, y in centres:
        d = (weights(x, dx.shape[1]) @ np.tensordot(weights(y, dx.shape[0]), votes, 1)).ravel()
        if d.sum() < MIN_GRADIENT:
            rows.append(0 * d)
            continue
        d = np.minimum(d, 0.2 * np.linalg.norm(d))
        rows.append(np.sqrt(d / d.sum()) if root else d / np.linalg.norm(d))
    return np.minimum(255, 512 * np.array(rows))


@pytest.mark.parametrize("shape", [(1, 1), (3, 50), (40, 5), (21, 33), (5, 150), (9, 20, 3)])
@pytest.mark.parametrize("sigma", [0.4, 2.5])
def test_smoothing_is_a_gaussian(shape, sigma):
    image = np.random.default_rng(0).random(shape, np.float32)
    np.testing.assert_allclose(smooth(image, sigma), blur(image, sigma), atol=1e-5)


def test_angles_are_within_a_tenth_of_a_degree():
    angles = np.linspace(0.001, 2 * np.pi - 0.001, 2000, dtype=np.float32)
    found = np.array([eighths(np.cos(a), np.sin(a)) for a in angles])
    assert np.abs(found * 45 - np.degrees(angles)).max() < 0.1


@pytest.mark.parametrize("root", [False, True])
@pytest.mark.parametrize(
    ("size", "step"), [(2, 3), (3, 6), (4, 4), (5, 4), (6, 4), (8, 2), (4, 8), (12, 1), (4, 99)]
)
def test_dense_sift_follows_its_formula(size, step, root):
    rgb = texture(41, 54, seed=size)
    values, frames = DecodedPhoto(rgb).describe(DescriptorSpec(bins=(size,), step=step, root=root))
    expected = naive_sift(blur(grey(rgb), size / 6), in_pixels(frames, rgb)[:, :2], size, root)
    assert cosines(values, expected).min() > 0.9998
    assert np.abs(values - expected).mean() < 0.3
    np.testing.assert_allclose(in_pixels(frames, rgb)[:, 2], 4 * size, rtol=1e-5)


def test_tiles_follow_the_same_formula_and_ignore_their_neighbours():
    tiles = grey(texture(TILE_HEIGHT, 5 * TILE_WIDTH))
    out = np.empty((5, 128), np.uint8)
    assert tile_sift(tiles, True, 512.0, out, 0) == 5
    alone = [naive_sift(tile[:, :TILE_HEIGHT], [(10, 10)], 4, True) for tile in np.hsplit(tiles, 5)]
    assert cosines(out, np.concatenate(alone)).min() > 0.9998


def test_a_flat_patch_gives_zeros_and_is_kept():
    rgb = texture(40, 100)
    rgb[:, 50:] = 90
    values, frames = DecodedPhoto(rgb).describe(DescriptorSpec(bins=(4,)))
    x = in_pixels(frames, rgb)[:, 0]
    assert (x > 64).any()
    assert not values[x > 64].any()
    np.testing.assert_allclose(np.linalg.norm(values[x < 50] / 512, axis=1), 1, atol=0.01)


@pytest.mark.skipif(not vlfeat_sift.available(), reason="VLFeat is not installed")
@pytest.mark.parametrize(("size", "step"), [(4, 4), (6, 4), (8, 4), (5, 7)])
def test_dense_sift_agrees_with_vlfeat(size, step):
    rgb = temple()
    values, frames = DecodedPhoto(rgb).describe(DescriptorSpec(bins=(size,), step=step, root=False))
    expected, centres = vlfeat_sift.dense_sift(grey(rgb), size, step)
    np.testing.assert_allclose(in_pixels(frames, rgb)[:, :2], centres, atol=1e-3)
    assert np.median(cosines(values, expected)) > 0.9999
    assert np.quantile(cosines(values, expected), 0.01) > 0.999


def test_planes_follow_their_formulas():
    rgb = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
    rgb[0, :3] = [[0, 0, 0], [9, 9, 9], [255, 255, 0]]
    r, g, b = np.moveaxis(rgb.astype(float), 2, 0)
    hue, saturation, value = 255 * np.array(np.vectorize(colorsys.rgb_to_hsv)(r / 255, g / 255, b / 255))
    o1, o2, share = (r - g) / 2**0.5, (r + g - 2 * b) / 6**0.5, 255 / (r + g + b + 3)
    expected = {
        **{"grey": grey(rgb), "red": r, "green": g, "blue": b},
        **{"red-green": o1, "yellow-blue": o2, "intensity": (r + g + b) / 3**0.5},
        **{"red-green share": o1 * share, "yellow-blue share": o2 * share},
        **{"red share": (r + 1) * share, "green share": (g + 1) * share},
        **{"hue": hue, "saturation": saturation, "value": value},
    }
    for name, values in expected.items():
        np.testing.assert_allclose(plane(rgb, name), values, atol=1e-3, err_msg=name)


def test_colour_sift_is_sift_on_each_plane_at_a_common_length():
    rgb = texture(40, 40)
    values = DecodedPhoto(rgb).describe(DescriptorSpec("rgb-sift")).values
    parts = [DecodedPhoto(rgb[..., [c, c, c]]).describe(DescriptorSpec()).values for c in range(3)]
    assert differ_by(values, np.hstack(parts) / 3**0.5) < 1


LIGHTS = {
    "brighter": lambda rgb: 2 * rgb,
    "hazier": lambda rgb: rgb + 100,
    "tinted": lambda rgb: rgb * np.array([2, 1, 1], np.uint8) + np.array([0, 20, 90], np.uint8),
    "shaded": lambda rgb: rgb * (1 + (np.arange(rgb.shape[1], dtype=np.uint8) // 7 % 2))[:, None],
}


@pytest.mark.parametrize(
    ("kind", "columns", "ignored", "noticed"),
    [
        ("sift", slice(None), ["brighter", "hazier"], "tinted"),
        ("hue-sift", slice(None), ["brighter", "hazier"], "tinted"),
        ("opponent-sift", slice(None), ["brighter", "hazier"], "tinted"),
        ("rgb-sift", slice(None), ["brighter", "hazier", "tinted"], "shaded"),
        ("c-sift", slice(None), ["brighter"], "tinted"),
        ("rg-sift", slice(None), ["brighter"], "tinted"),
        ("hsv-sift", slice(None), ["brighter"], "tinted"),
        ("c-sift", slice(256), ["shaded"], "tinted"),
        ("rg-sift", slice(256), ["shaded"], "tinted"),
        ("hsv-sift", slice(128), ["shaded", "hazier"], "tinted"),
    ],
)
def test_each_sift_ignores_its_change_of_light(kind, columns, ignored, noticed):
    rgb, spec = texture(48, 48, low=10, high=127), DescriptorSpec(kind, bins=(4,))
    before = DecodedPhoto(rgb).describe(spec).values[:, columns]

    def likeness(light):
        return np.median(cosines(before, DecodedPhoto(LIGHTS[light](rgb)).describe(spec).values[:, columns]))

    assert min(map(likeness, ignored)) > 0.999
    assert likeness(noticed) < 0.99
