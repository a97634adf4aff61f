import numpy as np
import pytest

from htvw_dask.methods.descriptors.describe import DecodedPhoto
from htvw_dask.methods.descriptors.spec import DescriptorSpec
from tests.methods.descriptors.pictures import differ_by, texture


@pytest.mark.parametrize(("size", "step"), [(2, 3), (3, 2), (4, 4), (7, 5), (8, 6)])
def test_patches_follow_their_formula(size, step):
    rgb = texture(37, 45, size)
    grey, side, expected = rgb @ [0.299, 0.587, 0.114], size // 2, []
    for top in range(0, 37 - 3 * size, step):
        for left in range(0, 45 - 3 * size, step):
            corners = [(top + i * size // 2, left + j * size // 2) for i, j in np.ndindex(6, 6)]
            v = np.array([grey[y : y + side, x : x + side].mean() for y, x in corners])
            row = [*128 + 40 * (v - v.mean()) / (v.std() + 4), 0.3 * v.mean(), 40 * np.log1p(v.std())]
            expected.append(np.clip(row, 0, 255))
    values, _ = DecodedPhoto(rgb).describe(DescriptorSpec("patch", bins=(size,), step=step))
    assert differ_by(values, np.array(expected)) < 0.51


@pytest.mark.parametrize(("size", "n_covered"), [(2, 6), (5, 14), (8, 24)])
def test_a_mirrored_patch_is_the_patch_of_the_mirrored_pixels(size, n_covered):
    rgb = texture(3 * size + 1, 3 * size + 1)
    mirrored = rgb.copy()
    mirrored[:, :n_covered] = rgb[:, :n_covered][:, ::-1]
    spec = DescriptorSpec("patch", bins=(size,), mirror=True)
    assert (
        differ_by(DecodedPhoto(rgb).describe(spec).values[::-1], DecodedPhoto(mirrored).describe(spec).values)
        <= 1
    )
