import io
import math
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from PIL import Image, JpegImagePlugin

from htvw_dask.errors import PhotoError
from htvw_dask.sources.images import decoding
from htvw_dask.sources.images.decoding import decode

Y, X = np.mgrid[:48, :64]
PLAIN = np.dstack([X * 4, Y * 5, 128 + 120 * np.sin(X / 9 + Y / 13)]).astype(np.uint8)
GREY = PLAIN[..., 2]
FORMATS = ["JPEG", "PNG", "HEIF", "WEBP", "AVIF", "TIFF", "GIF", "BMP", "PPM"]


def saved(picture, kind="PNG", **options):
    stream = io.BytesIO()
    (picture if isinstance(picture, Image.Image) else Image.fromarray(picture)).save(stream, kind, **options)
    return stream.getvalue()


def whole(data):
    return decode(data if isinstance(data, bytes) else data.read_bytes(), size=10_000)


def distance(found, expected):
    expected = np.dstack([expected] * 3) if expected.ndim == 2 else expected
    assert found.shape == expected.shape
    return np.abs(found.astype(float) - expected).mean()


@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_is_read(kind):
    found = whole(saved(PLAIN, kind))
    assert found.dtype == np.uint8
    assert found.flags.c_contiguous
    assert distance(found, PLAIN) < 7


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "HEIF", "WEBP", "AVIF", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_turned_picture_comes_upright(kind, orientation):
    stored = {
        1: PLAIN,
        2: PLAIN[:, ::-1],
        3: PLAIN[::-1, ::-1],
        4: PLAIN[::-1],
        5: PLAIN.swapaxes(0, 1),
        6: np.rot90(PLAIN),
        7: PLAIN[::-1, ::-1].swapaxes(0, 1),
        8: np.rot90(PLAIN, -1),
    }[orientation]
    exif = Image.Exif()
    exif[0x0112] = orientation
    found = decode(saved(stored, kind, exif=exif.tobytes()), size=28)
    assert distance(found, decode(saved(PLAIN), size=28)) < 4


def test_broken_exif_spoils_nothing():
    for kind in ("JPEG", "PNG", "WEBP"):
        assert distance(whole(saved(PLAIN, kind, exif=b"Exif\0\0nonsense")), PLAIN) < 4


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("top", [255, 4095, 65535])
def test_8_12_and_16_bits_in_16_look_the_same(suffix, top):
    for picture in (GREY, PLAIN):
        deep = np.rint(picture * (top / 255)).astype(np.uint16)
        data = cv2.imencode(suffix, deep if deep.ndim == 2 else deep[..., ::-1])[1].tobytes()
        assert distance(whole(data), picture) < 0.6


@pytest.mark.parametrize("top", [1, 255, 65535])
def test_floats_are_scaled(top):
    values = (GREY * (top / 255)).astype(np.float32)
    values[0, :2] = np.nan, np.inf
    assert distance(whole(saved(values, "TIFF")), GREY) < 0.5


@pytest.mark.parametrize(
    ("mode", "kind"), [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("P", "PNG"), ("LAB", "TIFF")]
)
def test_other_colour_spaces(mode, kind):
    picture = Image.fromarray(PLAIN)
    assert (
        distance(whole(saved(picture.quantize() if mode == "P" else picture.convert(mode), kind)), PLAIN) < 7
    )


@pytest.mark.parametrize(
    ("mode", "kind"), [("RGBA", "PNG"), ("LA", "PNG"), ("RGBA", "GIF"), ("RGBA", "TIFF")]
)
def test_a_black_logo_on_transparency_is_black_on_white(mode, kind):
    logo = np.zeros((48, 64, 4), np.uint8)
    logo[10:30, 20:40, 3] = 255
    assert distance(whole(saved(Image.fromarray(logo).convert(mode), kind)), 255 - logo[..., 3]) == 0


@pytest.mark.parametrize(
    ("shape", "enlarge", "expected"),
    [
        ((300, 1200), 1, (50, 200)),
        ((30, 40), 1, (30, 40)),
        ((30, 40), 2, (60, 80)),
        ((50, 50), 3, (100, 100)),
        ((1, 1), 1, (1, 1)),
        ((2000, 3), 2, (400, 1)),
    ],
)
def test_working_size(shape, enlarge, expected):
    assert decode(saved(np.zeros(shape, np.uint8), "JPEG"), size=100, enlarge=enlarge).shape == (*expected, 3)


def test_shrinking_is_antialiased():
    stripes = np.tile(np.array([0, 255], np.uint8), (333, 250))
    assert np.abs(decode(saved(stripes), size=57)[:, 2:-2] - 127.5).max() < 8


@pytest.mark.parametrize("picture", [PLAIN, GREY], ids=["colour", "grey"])
def test_a_large_jpeg_is_decoded_small(picture, monkeypatch):
    data = saved(Image.fromarray(picture).resize((2001, 1501)), "JPEG")
    sizes, load = [], JpegImagePlugin.JpegImageFile.load
    monkeypatch.setattr(
        JpegImagePlugin.JpegImageFile, "load", lambda self: (sizes.append(self.size), load(self))[1]
    )
    assert distance(decode(data, size=round(math.sqrt(48 * 64))), decode(saved(picture), size=55)) < 2
    assert set(sizes) == {(251, 188)}


def png_header(width, height):
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header)) + b"\0\0\0\1IDAT"


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_the_limit_is_ours_and_needs_only_the_header():
    for side in (16_000, 100_000):
        with pytest.raises(PhotoError, match="limit of 250 megapixels"):
            whole(png_header(side, side))
    with pytest.raises(PhotoError, match="truncated"):  # Past Pillow's default limit, but within ours.
        whole(png_header(15_000, 15_000))
    with pytest.raises(PhotoError, match=r"limit of 0\.003 megapixels.*64 x 48"):
        decode(saved(PLAIN), size=10, max_megapixels=0.003)


@pytest.mark.parametrize(("content", "reason"), [(b"", "empty"), (b"Dear diary", "not a picture")])
def test_no_picture(content, reason):
    with pytest.raises(PhotoError, match=reason):
        whole(content)


@pytest.mark.parametrize("kind", FORMATS)
def test_a_truncated_file_is_refused(kind):
    data = saved(PLAIN, kind)
    for share in (0.05, 0.5, 0.8):
        with pytest.raises(PhotoError, match="damaged"):
            whole(data[: int(len(data) * share)])


def test_lack_of_memory_is_no_fault_of_the_photo(monkeypatch):
    def fail(*_):
        raise MemoryError

    monkeypatch.setattr(decoding, "_grey_or_rgb", fail)
    with pytest.raises(MemoryError):
        whole(saved(PLAIN))


def test_threads_agree():
    files = [saved(PLAIN, kind) for kind in FORMATS] * 4
    with ThreadPoolExecutor(4) as pool:
        for found, data in zip(pool.map(whole, files), files, strict=True):
            np.testing.assert_array_equal(found, whole(data))


@pytest.mark.parametrize("name", ["Landscape", "Portrait"])
def test_real_orientations(data, name):
    turned = [
        decode((data / f"formats/exif_orientation/{name}_{i}.jpg").read_bytes(), size=100) for i in range(9)
    ]
    assert (turned[1].shape[1] > turned[1].shape[0]) == (name == "Landscape")
    assert max(distance(picture, turned[1]) for picture in turned) < 3  # Each shows its own digit.


def by_opencv(path):
    """An independent decoding: RGB floats in [0, 255], laid on white."""
    values = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
    values = values / np.iinfo(values.dtype).max
    if values.ndim == 2:
        return values * 255
    alpha = values[..., 3:] if values.shape[2] == 4 else 1
    return (values[..., 2::-1] * alpha + 1 - alpha) * 255


def test_pngsuite(data):
    paths = sorted((data / "formats/pngsuite").glob("*.png"))
    assert len(paths) > 150
    for path in paths:
        expected = by_opencv(path)
        if path.name in ("tbbn0g04.png", "tbwn0g16.png"):  # OpenCV ignores a transparent grey: the corner's.
            expected[expected == expected[0, 0]] = 255
        assert distance(whole(path), expected) < 1, path.name


def test_jpegsuite(data):
    refused = 0
    for path in sorted((data / "formats/jpegsuite").glob("*/*.jpg")):
        if "x12_" in path.name or "_dnl" in path.name:
            with pytest.raises(PhotoError, match="12-bit, or without a height"):
                whole(path)
            refused += 1
        else:
            assert distance(whole(path), by_opencv(path)) < 1.5, path.name
    assert refused == 9


def test_pillows_samples(data):
    folder = data / "formats/pillow"
    for path in sorted(set(folder.iterdir()) - {folder / "LICENSE"}):
        expected = by_opencv(path)
        if path.name.startswith("16bit"):  # These reach 694, which takes 10 bits.
            expected *= 65535 / 1023
        if path.name == "12in16bit.tif":  # Its brightest value is 30, which passes for 6 bits.
            expected *= 65535 / 63
        if path.name == "tiff_16bit_RGBa.tiff":  # Its colours are already multiplied by alpha.
            values = cv2.imread(str(path), cv2.IMREAD_UNCHANGED) / 257
            expected = values[..., 2::-1] + 255 - values[..., 3:]
        assert distance(whole(path), expected) < 1.5, path.name
