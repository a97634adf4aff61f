import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import cdist

from htvw_dask.methods.descriptors import harris, surf
from htvw_dask.methods.descriptors.describe import DecodedPhoto
from htvw_dask.methods.descriptors.keypoints import MIN_PIXELS_EACH, peaks, strongest
from htvw_dask.methods.descriptors.spec import DescriptorSpec
from jobs.peers import vlfeat_sift
from tests.methods.descriptors.pictures import blur, cosines, differ_by, grey, in_pixels, temple, texture

HARRIS, SURF = DescriptorSpec(sampling="harris-laplace"), DescriptorSpec("surf")
both = pytest.mark.parametrize("spec", [HARRIS, SURF], ids=["harris", "surf"])


def test_peaks_are_local_maxima():
    response = np.random.default_rng(0).random((30, 41), np.float32)
    expected = (response == ndimage.maximum_filter(response, 3)) & (response > 0.9)
    np.testing.assert_array_equal(peaks(response, 0.9), np.argwhere(expected[1:-1, 1:-1]) + 1)


def test_equal_neighbours_give_one_peak():
    response = np.zeros((6, 6), np.float32)
    response[2:4, 2:4] = 1
    assert peaks(response, 0.5).tolist() == [[3, 3]]


def test_cornerness_follows_its_formula():
    level = grey(texture(40, 50)) / 50
    dy, dx = (np.pad(d[1:-1, 1:-1], 1) for d in np.gradient(level))
    xx, xy, yy = (1.5**2 * blur(p, 1.5 * 2**0.5) for p in (dx * dx, dx * dy, dy * dy))
    expected = xx * yy - xy**2 - 0.06 * (xx + yy) ** 2
    assert differ_by(harris.cornerness(level, 1.5), expected) < 1e-4 * expected.max()


def test_tiles_are_turned_patches():
    rgb, angle = texture(60, 70), 0.7
    tiles = harris.upright_tiles(rgb, np.array([[30.3, 25.6, 24, angle]], np.float32))
    v, u = 1.5 * np.mgrid[-10:11, -10:11]
    at = [25.6 + u * np.sin(angle) + v * np.cos(angle), 30.3 + u * np.cos(angle) - v * np.sin(angle)]
    for c in range(3):
        expected = ndimage.map_coordinates(blur(rgb[..., c], 0.75**0.5), at, order=1)
        assert differ_by(tiles[:, :21, c], expected) < 0.01


@pytest.mark.parametrize(("lobe", "pitch"), [(3, 1), (5, 2), (9, 4)])
def test_hessian_is_the_box_filters(lobe, pitch):
    image, reach = grey(texture(50, 61)).astype(float), 3 * lobe // 2
    y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    xx = (abs(y) < lobe) * np.where(abs(x) <= lobe // 2, -2, 1)
    xy = np.sign(x * y) * (np.maximum(abs(x), abs(y)) <= lobe)
    dxx, dyy, dxy = (ndimage.correlate(image, k)[reach:-reach, reach:-reach] for k in (xx, xx.T, xy))
    expected = np.pad((dxx * dyy - 0.81 * dxy**2) / (3 * lobe) ** 4, reach)[::pitch, ::pitch]
    found = surf.hessian(surf.summed_area(image.astype(np.float32)), lobe, pitch)
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_surf_descriptor_follows_its_formula():
    image, (x, y, s, angle) = grey(texture(80, 80)), (40.2, 38.7, 2.1, 0.9)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    sums = np.zeros((4, 4, 4))
    for i, j in np.ndindex(20, 20):
        offset = np.array([j, i]) - 9.5
        column, row = np.ceil([x, y] + s * turn @ offset).astype(int)
        square = image[row - 2 : row + 2, column - 2 : column + 2]
        haar = [square[:, 2:].sum() - square[:, :2].sum(), square[2:].sum() - square[:2].sum()]
        d = turn.T @ haar * np.exp(-0.5 * offset @ offset / 3.3**2)
        sums[i // 5, j // 5] += [*d, *abs(d)]
    found = surf.describe_patches(surf.summed_area(image), np.array([[x, y, 20 * s, angle]], np.float32))
    assert differ_by(found[0], 128 + surf.GAIN * sums.ravel() / np.linalg.norm(sums)) < 0.51


@both
def test_a_blob_is_found_where_it_is_and_as_large_as_it_is(spec):
    y, x = np.mgrid[:128, :128]
    sides = []
    for sigma in (4, 8):
        blob = 250 * np.exp(-((x - 60.3) ** 2 + (y - 66.6) ** 2) / (2 * sigma**2))
        rgb = np.dstack([blob.astype(np.uint8)] * 3)
        first = in_pixels(DecodedPhoto(rgb).describe(spec).frames, rgb)[0]
        np.testing.assert_allclose(first[:2], [60.3, 66.6], atol=0.5)
        sides.append(first[2])
    assert sides[1] / sides[0] == pytest.approx(2, rel=0.15)


def same_place(a, b):
    """(n_a, n_b): centres within a tenth of the side, and sides within a factor of 1.4."""
    return (cdist(a[:, :2], b[:, :2]) < a[:, 2:] / 10) & (np.abs(np.log(a[:, 2:] / b[:, 2])) < np.log(1.4))


@both
@pytest.mark.parametrize(("degrees", "zoom"), [(90, 1), (30, 1), (45, 1), (0, 1.5), (200, 1.25)])
def test_keypoints_repeat_and_match_under_rotation_and_scale(spec, degrees, zoom):
    rgb, angle = temple(), np.radians(degrees)
    turn = zoom * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    centre, new_centre = np.array([128, 96]), np.array([150, 150])
    x, y = np.moveaxis((np.indices((300, 300)).T - new_centre) @ np.linalg.inv(turn).T + centre, 2, 0)
    moved = np.dstack([ndimage.map_coordinates(rgb[..., c], [y, x], mode="mirror") for c in range(3)])
    before, after = DecodedPhoto(rgb).describe(spec), DecodedPhoto(moved).describe(spec)
    places = in_pixels(before.frames, rgb)
    inner = np.linalg.norm(places[:, :2] - centre, axis=1) < 80
    expected = np.column_stack([(places[inner, :2] - centre) @ turn.T + new_centre, zoom * places[inner, 2]])
    same = same_place(expected, in_pixels(after.frames, moved))
    repeated = same.any(axis=1)
    matched = same[np.arange(len(same)), cdist(before.values[inner], after.values).argmin(axis=1)]
    assert inner.sum() > 50
    assert repeated.mean() > 0.5
    assert matched[repeated].mean() > 0.6


@pytest.mark.skipif(not vlfeat_sift.available(), reason="VLFeat is not installed")
def test_harris_laplace_finds_vlfeats_keypoints():
    image = grey(temple())
    ours, theirs = harris.harris_laplace(image), vlfeat_sift.harris_laplace(image / 255)

    def share_found(points):
        near = cdist(points[:, :2], ours[:, :2]) < points[:, 2:]
        return (near & (np.abs(np.log2(ours[:, 2] / 12 / points[:, 2:])) < 1)).any(axis=1).mean()

    assert len(theirs) > 20
    assert share_found(theirs) > 0.55
    assert share_found(theirs + np.array([9, 9, 0])) < 0.2


@both
def test_exposure_changes_no_keypoint(spec):
    dim = temple() // 3
    before, after = DecodedPhoto(dim).describe(spec), DecodedPhoto(2 * dim + 40).describe(spec)
    np.testing.assert_allclose(before.frames, after.frames, atol=1e-3)
    assert np.median(cosines(before.values, after.values)) > 0.9999


def test_only_the_strongest_keypoints_are_kept():
    keypoints = np.repeat(np.array([[2], [5], [1], [4]], np.float32), 5, axis=1)
    assert strongest([keypoints[:2], keypoints[2:]], 3 * MIN_PIXELS_EACH)[:, 0].tolist() == [5, 4, 2]
