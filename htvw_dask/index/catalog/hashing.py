"""Hash each file once, in the order of the collection, and remember that for as long as its stamp stays.

A task writes a segment with what it has read, so that a killed job resumes. The stage ends by joining them.
"""

import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from htvw_dask.errors import DamagedError, PhotoError
from htvw_dask.index.catalog.pixel_cache import PixelCache
from htvw_dask.methods.arrays import Array, ranges_of
from htvw_dask.redaction import redact
from htvw_dask.runtime.cache import Cache
from htvw_dask.runtime.execution.tasks import PhotoFile, PhotoTask
from htvw_dask.runtime.storage import files, store, writing
from htvw_dask.sources.images import photos
from htvw_dask.sources.images.identity import KEY_DIGITS
from htvw_dask.sources.table import PhotoTable
from htvw_dask.sources.text_columns import as_array, as_table, lines_in, text_table, texts_in

_COLUMNS = "location", "stamp", "digest", "key", "exif"
#: Tasks grow with the collection, since one takes as long to send as a hundred files to look at.
MIN_FILES_A_TASK, MAX_FILES_A_TASK = 32, 2048


class Hashed(NamedTuple):
    """By row."""

    hashes: Array  # bytes
    keys: Array  # bytes
    reasons: list[str]  # why the file could not be read
    exif: pa.ChunkedArray


def _read_hashes(photo: PhotoFile, n_bytes: int, pixels: PixelCache) -> photos.Hashes:
    """Read a file once, for its hashes and, unless it held the same photo before, for its pixels."""
    if photo.reason or not pixels.pays_for(n_bytes):
        return photos.hash_photo(photo.location)
    hashes = photos.hashes_of(data := photos.read_photo(photo.location))
    if hashes.key != photo.key:
        pixels.keep(hashes.digest, data)
    return hashes


def _write_segment(segment: str, table: pa.Table) -> None:
    store.write(f"{segment}-{uuid.uuid4().hex[:8]}", {"files": as_array(table)})


def _hash(part: Sequence[PhotoFile], segment: str, pixels: PixelCache) -> list[str]:
    """A photo's `extra` is its last stamp. Return why each could not be read, or ""."""
    news = []

    def look_at(photo: PhotoFile) -> str:
        try:
            if (stamp := photos.stamp(photo.location)) != photo.extra:
                news.append(
                    (redact(photo.location), stamp, *_read_hashes(photo, photos.size_in(stamp), pixels))
                )
        except PhotoError as error:
            return str(error)
        return ""

    with ThreadPoolExecutor(8) as pool:
        reasons = list((pool.map if files.is_url(part[0].location) else map)(look_at, part))
    if news:
        _write_segment(segment, text_table(_COLUMNS, news))
    return reasons


def _known(folder: str, segments: Sequence[str], locations: pa.ChunkedArray) -> pa.Table:
    """Look each location up in some segments, of which the later ones count. An unknown one gets no stamp."""
    parts = [text_table(_COLUMNS, [[""] * len(_COLUMNS)])]
    for name in reversed(segments):
        with suppress(DamagedError):
            parts.append(as_table(store.read(files.join(folder, name))["files"]))
    known = pa.concat_tables(part for part in parts if part.schema == parts[0].schema)
    return known.take(pc.index_in(locations, known["location"]).fill_null(0))


def hash_files(cache: Cache, rows: PhotoTable, pixels: PixelCache) -> Hashed:
    """A new file that is large leaves its pixels in `pixels`."""
    folder, locations = cache.url("hashes", "files"), rows.redacted().location_column()
    before = [name for name in files.children(folder) if name[:8].isdecimal()]
    known = _known(folder, before, locations)
    number = int(max(before, default="0")[:8]) + 1
    parts = ranges_of(len(rows), min(max(len(rows) // 64, MIN_FILES_A_TASK), MAX_FILES_A_TASK))

    def task(at: slice) -> PhotoTask:
        pairs = zip(rows[at].locations(), lines_in(known[at].select(["stamp", "key"])), strict=True)
        part = [PhotoFile(location, extra=stamp, key=key) for location, (stamp, key) in pairs]
        return PhotoTask(_hash, part, files.join(folder, f"{number:08}"), pixels)

    results = cache.runner.stream((task(slice(part.start, part.stop)) for part in parts), len(parts))
    reasons = list(chain.from_iterable(results))
    if (segments := files.children(folder)) != before:
        cache.journal.worked()
    if len(segments) > 1 or segments != before:
        _write_segment(files.join(folder, f"{number + 1:08}"), known := _known(folder, segments, locations))
        for name in segments:
            writing.remove_below(files.join(folder, name))
    hashes = np.fromiter(texts_in(known["digest"]), f"S{photos.MAX_DIGEST}")
    return Hashed(hashes, np.fromiter(texts_in(known["key"]), f"S{KEY_DIGITS}"), reasons, known["exif"])
