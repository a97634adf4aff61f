import numpy as np
import pytest

from htvw_dask.methods.descriptors.colour import layout, summed_colours
from htvw_dask.methods.descriptors.describe import DecodedPhoto
from htvw_dask.methods.descriptors.spec import DescriptorSpec
from tests.methods.descriptors.pictures import differ_by, in_pixels, texture


def box(image, x, y, side):
    """The pixels (n, ·) whose centres lie in (x − side/2, x + side/2], and likewise in y."""
    rows, columns = (np.arange(n) - round(c, 3) for n, c in zip(image.shape, (y, x), strict=False))
    inside = [(-side / 2 < offsets) & (offsets <= side / 2) for offsets in (rows, columns)]
    return image[np.ix_(*inside)].reshape(-1, image.shape[2]).astype(float)


@pytest.mark.parametrize(("size", "step"), [(2, 5), (4, 4), (5, 4), (6, 4)])
def test_statistics_and_layout_follow_their_formulas(size, step):
    rgb = np.random.default_rng(size).integers(0, 256, (31, 38, 3), np.uint8)
    values, frames = DecodedPhoto(rgb).describe(
        DescriptorSpec("colour", bins=(size,), step=step, colour=True)
    )
    expected = []
    for x, y, _ in in_pixels(frames, rgb):
        row = []
        for i, j in np.ndindex(4, 4):
            pixels = box(rgb, x + (j - 1.5) * size, y + (i - 1.5) * size, size)
            row += [*pixels.mean(axis=0), *2 * pixels.std(axis=0)]
        for i, j in np.ndindex(2, 2):
            r, g, b = box(rgb, x + (2 * j - 1) * size, y + (2 * i - 1) * size, 2 * size).mean(axis=0)
            row += [128 + (r - g) / 2**0.5, 128 + (r + g - 2 * b) / 6**0.5, (r + g + b) / 6]
        expected.append(row)
    assert differ_by(values, np.array(expected)) < 0.51


def test_extreme_colours_do_not_wrap_around():
    rgb = np.zeros((20, 20, 3), np.uint8)
    rgb[..., 0] = 255
    rgb[::2, :, 2] = 255
    values = DecodedPhoto(rgb).describe(DescriptorSpec("colour", bins=(4,), colour=True)).values[-1]
    assert values[:6].tolist() == [255, 0, 128, 0, 0, 255]
    assert values[96] == 255


def test_layout_turns_with_the_patch():
    rgb, out = texture(32, 32), np.empty((2, 12), np.uint8)
    layout(summed_colours(rgb), np.array([[15.5, 15.5, 20, 0]], np.float32), out[:1], 0)
    turned = np.rot90(rgb, -1).copy()
    layout(summed_colours(turned), np.array([[15.5, 15.5, 20, np.pi / 2]], np.float32), out[1:], 0)
    assert differ_by(out[0], out[1]) == 0


@pytest.mark.parametrize("root", [False, True])
def test_hue_histogram_follows_its_formula(root):
    rgb = texture(40, 45)
    values, frames = DecodedPhoto(rgb).describe(DescriptorSpec("hue-sift", bins=(4, 6), root=root))
    r, g, b = np.moveaxis(rgb.astype(float), 2, 0)[..., None]
    o1, o2 = (r - g) / 2**0.5, (r + g - 2 * b) / 6**0.5
    turn = (np.arctan2(o1, o2) * 37 / (2 * np.pi) - np.arange(37) + 18.5) % 37 - 18.5
    votes = np.pad(np.hypot(o1, o2) * np.maximum(0, 1 - np.abs(turn)), ((0, 0), (0, 1), (0, 0)))
    blocks = votes.reshape(20, 2, 23, 2, 37).sum(axis=(1, 3))
    sums = np.array(
        [box(blocks, x / 2 - 0.25, y / 2 - 0.25, s / 2).sum(0) for x, y, s in in_pixels(frames, rgb)]
    )
    expected = np.sqrt(sums) if root else sums
    expected *= 256 / np.linalg.norm(expected, axis=1, keepdims=True)
    assert np.abs(values[:, 128:] - expected).mean() < 0.4
    np.testing.assert_allclose(np.linalg.norm(values / 512, axis=1), 1, atol=0.01)


@pytest.mark.parametrize("sampling", ["dense", "harris-laplace"])
def test_a_grey_photo_has_no_colour_values(sampling):
    photo = DecodedPhoto(texture(64, 64)[..., [0, 0, 0]])
    for kind, columns in [("hue-sift", slice(128, None)), *((k, slice(256)) for k in ("c-sift", "hsv-sift"))]:
        values = photo.describe(DescriptorSpec(kind, sampling)).values
        assert values.any()
        assert not values[:, columns].any()
