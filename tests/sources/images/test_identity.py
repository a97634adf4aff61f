"""A picture is known by its pixels, whatever is written into its file."""

import random

import numpy as np
import pytest
from PIL import Image

from htvw_dask.sources.images import photos
from htvw_dask.sources.images.identity import PICTURE_DIGITS, key_of
from tests.publish.exports.test_merging import exiftool
from tests.sources.images.test_cameras import dng
from tests.sources.images.test_images import PLAIN, saved

SUFFIXES = {
    "JPEG": "jpg",
    "PNG": "png",
    "HEIF": "heic",
    "WEBP": "webp",
    "AVIF": "avif",
    "TIFF": "tif",
    "GIF": "gif",
}
EDITS = (
    "-Rating=3",
    "-XMP:Subject=dog",
    "-Artist=Ann",
    "-Comment=hello",
    "-GPSLatitude=35",
    "-overwrite_original",
)


def files_of(pixels):
    return {f"a.{suffix}": saved(pixels, kind) for kind, suffix in SUFFIXES.items()} | {
        "a.dng": dng(pixels / 255)
    }


def assert_edits_change_no_key(folder, contents):
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    exiftool(*EDITS, *(folder / name for name in contents))
    for name, content in contents.items():
        assert (edited := (folder / name).read_bytes()) != content, name
        assert key_of(edited) == key_of(content), name


def test_meta_data_changes_no_key(tmp_path):
    assert_edits_change_no_key(tmp_path, files_of(PLAIN))


def test_nor_that_of_a_real_cameras_file(data, tmp_path):
    found = [file for kind in ("jpeg", "heic", "raw") for file in data.glob(f"camera/{kind}/*")]
    assert_edits_change_no_key(tmp_path, {f.name: f.read_bytes() for f in found if f.suffix != ".xmp"})


def test_other_pixels_are_another_picture():
    other = PLAIN.copy()
    other[20:28, 30:38] = 0
    keys = [key_of(content) for pixels in (PLAIN, other) for content in files_of(pixels).values()]
    assert len({key[:PICTURE_DIGITS] for key in keys}) == len(keys)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_a_turn_is_the_same_picture_in_another_look(kind):
    (exif := Image.Exif())[274] = 6
    upright, turned = key_of(saved(PLAIN, kind)), key_of(saved(PLAIN, kind, exif=exif))
    assert upright[:PICTURE_DIGITS] == turned[:PICTURE_DIGITS]
    assert upright != turned


def test_a_picture_never_changes_between_releases():
    """Answers are stored by it."""
    grey = b"P5 2 1 255 ab"
    png = bytes.fromhex(
        "89504e470d0a1a0a0000000d49484452000000010000000108000000003a7e9b55"
        "0000000a49444154789c636000000002000148afa4710000000049454e44ae426082"
    )
    assert key_of(grey)[:PICTURE_DIGITS] == photos.digest_of(grey)[:PICTURE_DIGITS]
    assert key_of(png)[:PICTURE_DIGITS] == photos.digest_of(png[16:29] + png[41:51])[:PICTURE_DIGITS]


@pytest.mark.filterwarnings("ignore")
def test_a_damaged_file_has_a_key_too():
    rng = random.Random(0)
    for content in files_of(PLAIN).values():
        for _ in range(150):
            damaged = np.frombuffer(
                content[: rng.choice([len(content), rng.randrange(16, len(content))])], np.uint8
            ).copy()
            damaged[[rng.randrange(min(len(damaged), 500)) for _ in range(3)]] = rng.choice([0, 1, 128, 255])
            assert len(key_of(damaged.tobytes())) == 32


def test_a_large_file_is_hashed_from_disk_to_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr(photos, "MAX_HELD_BYTES", 100)
    for name, content in files_of(PLAIN).items():
        (tmp_path / name).write_bytes(content)
        assert photos.hash_photo(str(tmp_path / name)) == photos.hashes_of(content)
