"""Raw files, colour profiles, sensors' bits, and files that are whole but irregular."""

import io
import random

import cv2
import numpy as np
import pytest
from PIL import Image, ImageCms

from htvw_dask.errors import PhotoError
from htvw_dask.sources.images.decoding import decode
from tests.sources.images.test_images import GREY, PLAIN, distance, saved, whole

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
#: Its first channel is green, its second blue and its third red.
GBR = SRGB.replace(b"rXYZ", b"?XYZ").replace(b"gXYZ", b"rXYZ").replace(b"bXYZ", b"gXYZ")
GBR = GBR.replace(b"?XYZ", b"bXYZ")


def deep(values, suffix=".tif"):
    values = np.rint(values).astype(np.uint16)
    return cv2.imencode(suffix, values if values.ndim == 2 else values[..., ::-1])[1].tobytes()


def dng(linear, orientation=1):
    """A raw file of an RGGB sensor whose colours are sRGB's."""
    mosaic = linear[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = linear[::2, ::2, 0], linear[1::2, 1::2, 2]
    tags = {274: orientation, 33421: (2, 2), 33422: b"\0\1\1\2", 50706: b"\1\4\0\0", 50728: (1.0, 1.0, 1.0)}
    data = saved(np.rint(mosaic * 65535).astype(np.uint16), "TIFF", tiffinfo=tags)
    photometric = b"\x06\x01\3\0\1\0\0\0"
    return data.replace(photometric + b"\1\0", photometric + (32803).to_bytes(2, "little"), 1)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "HEIF", "AVIF"])
def test_a_profile_is_applied_from_version_2_on(kind):
    data = saved(stored := PLAIN[..., [1, 2, 0]], kind, icc_profile=GBR)
    assert distance(whole(data), PLAIN) < 7
    assert distance(decode(data, size=10_000, version=1), stored) < 7


@pytest.mark.parametrize("profile", [SRGB, GBR[:200], b"nonsense"], ids=["sRGB", "cut short", "nonsense"])
def test_a_profile_that_says_nothing_changes_no_pixel(profile):
    data = saved(PLAIN, icc_profile=profile)
    assert distance(whole(data), PLAIN) == 0


def test_a_png_with_a_large_profile():
    assert distance(whole(saved(PLAIN, icc_profile=SRGB + bytes(2**21))), PLAIN) == 0


@pytest.mark.parametrize("picture", [GREY, PLAIN], ids=["grey", "colour"])
@pytest.mark.parametrize("bits", [8, 10, 11, 12, 14, 16])
def test_however_many_bits_a_sensor_fills(picture, bits):
    values = picture * ((2**bits - 1) / 255)
    assert distance(whole(deep(values)), picture) < 1
    assert distance(whole(deep(np.rint(values) * 2 ** (16 - bits))), picture) < 1  # from the top
    values[5, 7] = values[:, 20] = 65535  # a hot pixel, and a hot column
    assert distance(np.delete(whole(deep(values)), 20, 1), np.delete(picture, 20, 1)) < 1


def test_a_raised_black_keeps_its_contrast():
    found = whole(deep(GREY * 4.0 + 32768))
    assert distance(found, GREY - GREY.min()) < 2


def test_floats_in_colour():
    data = cv2.imencode(".tif", PLAIN[..., ::-1].astype(np.float32) / 255, [cv2.IMWRITE_TIFF_COMPRESSION, 1])
    assert distance(whole(data[1].tobytes()), PLAIN) < 1


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_needs_its_pixels_but_not_its_end(progressive):
    data = saved(PLAIN, "JPEG", progressive=progressive)
    for tail in b"", b"\0\0\0\x18ftypmp42" + random.Random(0).randbytes(3000):
        assert distance(whole(data[:-2] + tail), whole(data)) == 0
    for length in len(data) - 30, len(data) - 200:
        with pytest.raises(PhotoError, match="truncated"):
            whole(data[:length])


@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (3, 2), (6, -1), (8, 1)])
def test_a_raw_file_is_developed_upright(orientation, turns):
    data = dng((PLAIN / 255) ** 2.2, orientation)
    assert distance(whole(data), np.rot90(PLAIN, turns)) < 15
    with pytest.raises(PhotoError, match="larger than the limit"):
        decode(data, size=32, max_megapixels=0.001)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_damage_ends_in_pixels_or_one_line():
    generator = random.Random(0)
    samples = [saved(PLAIN, "JPEG", icc_profile=GBR)[:-2], saved(PLAIN, "WEBP", icc_profile=GBR), deep(PLAIN)]
    for sample in samples * 40:
        data = bytearray(sample)
        for _ in range(3):
            data[generator.randrange(-200, 1000) % len(data)] = generator.randrange(256)
        try:
            outcome = str(decode(bytes(data), size=32, max_megapixels=1).dtype)
        except PhotoError as error:
            outcome = str(error)
        assert len(outcome.splitlines()) == 1


@pytest.mark.parametrize("name", ["rgb-to-gbr-test.jpg", "Iceland-P3.jpg"])
def test_real_profiles(data, name):
    with Image.open(file := data / "camera/gamut" / name) as image:
        profile = io.BytesIO(image.info["icc_profile"])
        converted = ImageCms.profileToProfile(image, profile, ImageCms.createProfile("sRGB"))
    expected = decode(saved(np.asarray(converted), "BMP"), size=128)
    found, before = (distance(decode(file.read_bytes(), size=128, version=n), expected) for n in (2, 1))
    assert found < min(2.5, before / 2)


@pytest.mark.parametrize("name", ["canon_eos_6d.dng", "colorchart.dng"])
def test_real_raw_files(data, name):
    import rawpy

    with rawpy.imread(str(file := data / "camera/raw" / name)) as raw:
        developed = raw.postprocess(half_size=True, use_camera_wb=True)
    found = decode(file.read_bytes(), size=128)
    expected = cv2.resize(developed, found.shape[1::-1], interpolation=cv2.INTER_AREA)
    assert np.corrcoef(found.ravel(), expected.ravel())[0, 1] > 0.9


def test_the_awkward_pictures(data):
    folder = data / "awkward"
    assert distance(whole(folder / "dim_16_bit/10_bit.tif"), whole(folder / "dim_16_bit/grey.png")) < 1
    for name in "float_rgb_tiff/float.tif", "png_large_profile/profile.png":
        assert whole(folder / name).std() > 20
    for name in "no_end.jpg", "panorama.jpg":
        content = (folder / "jpeg_without_end" / name).read_bytes()
        assert whole(content).std() > 20
        with pytest.raises(PhotoError, match="truncated"):
            whole(content[:2000])
