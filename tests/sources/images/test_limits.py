"""Pictures and files that would take too much memory or time."""

import io
import os
import struct
import subprocess
import sys
import threading
import zlib

import numpy as np
import pytest
from PIL import Image

from htvw_dask.errors import HUNG, NO_PICTURE, SHORT_OF_MEMORY, PhotoError
from htvw_dask.runtime.execution import time_limit
from htvw_dask.sources.images import decoding, photos
from htvw_dask.sources.images.decoding import decode
from tests.runtime.execution.processes import ROOT
from tests.sources.images.test_images import FORMATS, PLAIN, saved

NOISE = np.random.default_rng(0).integers(256, size=(413, 531, 4), dtype=np.uint8)
RAMP = NOISE[..., 0] * np.arange(413)[:, None]  # each strip has another peak
CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**29, 3 * 2**29))
import htvw_dask.publish.step
from htvw_dask.sources.images import decoding
from htvw_dask.sources.images import photos
try:
    photos.stamp(sys.argv[1]), photos.hash_photo(sys.argv[1])
    print(decoding.decode(photos.read_photo(sys.argv[1]), size=256).shape)
except htvw_dask.HtvwError as error:
    print(error)
"""


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
@pytest.mark.parametrize("size", [20, 37, 300])
def test_strips_give_the_pixels_of_pillows_resize(monkeypatch, kind, size):
    monkeypatch.setattr(decoding, "STRIP_PIXELS", 9000)
    found = decode(data := saved(NOISE[..., :3], kind), size=size, version=1)
    (height, width, _), image = found.shape, Image.open(io.BytesIO(data))
    drafted = image.draft(None, (2 * width, 2 * height))
    expected = image.resize((width, height), Image.Resampling.BICUBIC, drafted and drafted[1], reducing_gap=3)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    "picture",
    [
        *(Image.fromarray(NOISE).convert(mode) for mode in ("RGBA", "LA", "P", "1", "CMYK")),
        *(Image.fromarray((RAMP // 2).astype(kind)) for kind in (np.uint16, np.int32, np.float32)),
    ],
    ids=lambda picture: picture.mode,
)
def test_strips_change_no_pixel(monkeypatch, picture):
    whole = decode(data := saved(picture, "PNG" if picture.mode == "P" else "TIFF"), size=37)
    monkeypatch.setattr(decoding, "STRIP_PIXELS", 9000)
    np.testing.assert_array_equal(decode(data, size=37), whole)


def write_png(path, width, height, depth, colour, pixel):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    packer, row = zlib.compressobj(1), b"\0" + pixel * width
    rows = b"".join(packer.compress(row) for _ in range(height)) + packer.flush()
    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, 0)
    path.write_bytes(
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    )


def under_a_cap(path):
    """What a process with a worker's imports and 1.5 GB makes of a file."""
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    return subprocess.check_output([sys.executable, "-c", CAPPED, path], cwd=ROOT, env=env, text=True).strip()


@pytest.mark.system
@pytest.mark.parametrize("kind", [(8, 6, b"\x10\x80\xf0\x80"), (16, 0, b"\x08\x00")], ids=["RGBA", "16-bit"])
def test_201_megapixels_fit_a_worker(tmp_path, kind):
    write_png(tmp_path / "large.png", 14200, 14200, *kind)
    assert under_a_cap(tmp_path / "large.png") == "(256, 256, 3)"


@pytest.mark.system
def test_a_huge_file_that_is_no_picture_is_not_read(tmp_path):
    (tmp_path / "film.jpg").touch()
    os.truncate(tmp_path / "film.jpg", 1_900_000_000)
    assert under_a_cap(tmp_path / "film.jpg") == NO_PICTURE


@pytest.mark.parametrize("kind", FORMATS)
def test_a_large_file_is_judged_by_its_start(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(photos, "LARGE_BYTES", 2000)
    monkeypatch.setattr(photos, "PIECE_BYTES", 1000)
    (path := tmp_path / "large").write_bytes(data := saved(NOISE[:99, :99, :3], kind))
    assert photos.read_photo(str(path)) == data
    assert photos.hash_photo(str(path))[0] == photos.digest_of(data)
    path.write_bytes(b"\xff\xd8\xff" + bytes(3000))
    with pytest.raises(PhotoError, match=NO_PICTURE):
        photos.hash_photo(str(path))


def test_a_decoder_that_hangs_is_given_up(monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(time_limit, "SECONDS", 0.02)
    monkeypatch.setattr(decoding, "open_picture", lambda _: released.wait())
    with pytest.raises(PhotoError, match=HUNG):
        decode(saved(PLAIN), size=32)
    released.set()


def test_a_long_sleep_of_the_machine_counts_as_one_tick(monkeypatch):
    released, waits = threading.Event(), []

    def join(thread, timeout, join=threading.Thread.join):
        waits.append(timeout)
        if len(waits) == 3:
            released.set()
        join(thread, 0.1)  # each wait outlasts the whole limit

    monkeypatch.setattr(time_limit, "SECONDS", 0.01)
    monkeypatch.setattr(threading.Thread, "join", join)
    assert time_limit.in_time(released.wait)


def test_a_decoder_that_lacks_memory_does_not_call_the_picture_damaged(monkeypatch):
    def fail(_):
        raise OSError("out of memory when reading image file")

    monkeypatch.setattr(decoding, "open_picture", fail)
    with pytest.raises(PhotoError, match=SHORT_OF_MEMORY):
        decode(saved(PLAIN), size=32)
