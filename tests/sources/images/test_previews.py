"""A HEIF file's preview stands for its picture only if it is large enough and shows the same."""

import io

import numpy as np
import pytest
from PIL import Image

from htvw_dask.sources.images import decoding
from htvw_dask.sources.images.decoding import decode, open_picture
from htvw_dask.sources.images.heif import shows_the_picture
from tests.sources.images.test_images import distance

FIELD = Image.fromarray(np.random.default_rng(0).integers(256, size=(6, 8, 3), dtype=np.uint8))
PICTURE = FIELD.resize((512, 384), Image.Resampling.BICUBIC)


def heif(picture):
    picture.save(stream := io.BytesIO(), "HEIF", tile_size=128, thumbnails=[128], quality=80)
    return stream.getvalue()


def decoded_size(data, size):
    decode(data, size=size, loaded=(loaded := {}))
    (only,) = loaded
    return only


def test_a_preview_serves_as_far_as_it_is_large_enough():
    data = heif(PICTURE)
    assert (decoded_size(data, 100), decoded_size(data, 150)) == ((128, 96), (512, 384))
    assert distance(decode(data, size=100), decode(data, size=100, version=1)) < 6


def test_a_stale_preview_is_passed_over(monkeypatch):
    data, whole = heif(PICTURE), decoding.shows_the_picture
    edits = [
        PICTURE.crop((64, 48, 512, 384)),
        PICTURE.convert("L").convert("RGB"),
        PICTURE.point(lambda value: 0.8 * value),
    ]
    assert shows_the_picture(PICTURE.resize((128, 96)), data, PICTURE.size)
    for edit in edits:
        assert not shows_the_picture(edit.resize((128, 96)), data, PICTURE.size)
    monkeypatch.setattr(
        decoding, "shows_the_picture", lambda _, *rest: whole(edits[0].resize((128, 96)), *rest)
    )
    assert decoded_size(data, 100) == (512, 384)


@pytest.mark.parametrize(
    ("name", "preview"), [("iphone_15_pro", (240, 320)), ("samsung-one-ui-6", (384, 512))]
)
def test_the_previews_of_real_phones_are_used(data, name, preview):
    content = (data / f"camera/heic/{name}.heic").read_bytes()
    assert decoded_size(content, 256) == preview
    (picture := open_picture(io.BytesIO(content))).load()
    assert not shows_the_picture(picture.resize(preview, box=(300, 400, 3000, 4000)), content, picture.size)
    whole = np.asarray(picture.resize((222, 296), reducing_gap=3))
    assert distance(decode(content, size=256), whole) < 8
