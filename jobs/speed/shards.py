"""Read and decode a WebDataset shard, beside that library's loader."""

import io
from collections.abc import Iterator
from tempfile import TemporaryDirectory

import numpy as np
import webdataset
from PIL import Image

from htvw_dask.methods.arrays import Array
from htvw_dask.sources.images.decoding import decode
from htvw_dask.sources.images.photos import reader_of
from htvw_dask.sources.reading import read_collection
from jobs.speed.timing import in_turns, photos, row


def _write(shard: str, pictures: list[Array], side: int) -> None:
    """As img2dataset does: squares, with a caption and meta data."""
    with webdataset.TarWriter(shard) as writer:
        for number, picture in enumerate(pictures):
            Image.fromarray(picture).convert("RGB").resize((side, side)).save(
                stream := io.BytesIO(), "JPEG", quality=95
            )
            writer.write(
                {"__key__": f"{number:09}", "jpg": stream.getvalue(), "txt": "a photo", "json": {"n": number}}
            )


def _rows(shard: str, side: int) -> Iterator[list[str]]:
    def listed() -> list[str]:
        return [each.location for each in read_collection(shard).rows]

    def decoded(locations: list[str]) -> list[Array]:
        return [decode(data, size=256) for data in map(reader_of(locations), locations)]

    def loaded() -> list[Array]:
        images = (
            sample["jpg"] for sample in webdataset.WebDataset(shard, shardshuffle=False).decode("pilrgb")
        )
        return [np.asarray(image.resize((256, 256))) for image in images]

    known = listed()
    reading, both, theirs = in_turns(lambda: decoded(known), lambda: decoded(listed()), loaded)
    difference = np.abs(np.array(reading.result, np.int16) - theirs.result).mean()
    for work, ours in ("read and decode", reading), ("list and hash too", both):
        yield row(
            f"a shard of {side} px: {work}", "webdataset", ours, theirs, f"{difference:.1f} levels apart"
        )


def shards(collection: str) -> Iterator[list[str]]:
    with TemporaryDirectory() as folder:
        for side in (256, 1024):
            _write(shard := f"{folder}/{side}.tar", photos(collection, 100), side)
            yield from _rows(shard, side)
