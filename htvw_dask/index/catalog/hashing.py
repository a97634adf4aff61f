"""Hash each file once, in the order of the collection, and remember that for as long as its stamp stays.

A task writes a segment with what it has read, so that a killed job resumes. The stage ends by joining them.
"""

import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import compress
from threading import Semaphore

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from htvw_dask.errors import UNREACHED, DamagedError, PhotoError
from htvw_dask.index.catalog.pixel_cache import PixelCache
from htvw_dask.methods.arrays import Array, batches
from htvw_dask.redaction import redact
from htvw_dask.runtime.cache import Cache
from htvw_dask.runtime.execution.tasks import PhotoFile, PhotoTask
from htvw_dask.runtime.storage import files, store, writing
from htvw_dask.runtime.storage.retry import StorageError
from htvw_dask.sources.images import photos
from htvw_dask.sources.table import PhotoTable
from htvw_dask.sources.text_columns import as_array, as_table, lines_in, text_table, texts_in

_COLUMNS = "location", "stamp", "digest", "key", "exif"
#: Tasks grow with the collection, since one takes as long to send as a hundred files to look at.
MIN_FILES_A_TASK, MAX_FILES_A_TASK = 32, 2048
N_THREADS, URLS_A_ROUND = 32, 1024


def _news(photo: PhotoFile, pixels: PixelCache) -> tuple[str, ...] | None:
    """Read a changed file once, for its hashes and, unless it held the same photo before, for its pixels."""
    data: bytes | None = None
    if photo.reason:
        raise PhotoError(photo.reason)
    if files.is_web(photo.location):
        stamp, data = photos.fetch_if_changed(photo.location, photo.extra)
    elif (stamp := photos.stamp(photo.location)) != photo.extra:
        if not pixels.pays_for(photos.size_in(stamp)):
            return stamp, *photos.hash_photo(photo.location)
        data = photos.read_photo(photo.location)
    if data is None:
        return None
    if (hashes := photos.hashes_of(data)).key != photo.key:
        pixels.keep(hashes.digest, data)
    return stamp, *hashes


def _write_segment(segment: str, table: pa.Table) -> None:
    store.write(f"{segment}-{uuid.uuid4().hex[:8]}", {"files": as_array(table)})


def _host(location: str) -> str:
    """Name a web server. Other storage has ""."""
    return location.split("/")[2].rpartition("@")[2].lower() if files.is_web(location) else ""


def _hash(part: Sequence[PhotoFile], segment: str, pixels: PixelCache, n_requests: int) -> list[str]:
    """A photo's `extra` is its last stamp. Return why each could not be read, or "".

    A web server gets `n_requests` at a time. Once it has kept failing, its other photos are passed over.
    """
    news, down = [], set[str]()
    turns = {
        host: Semaphore(n_requests if host else N_THREADS // 4) for host in {_host(p.location) for p in part}
    }

    def look_at(photo: PhotoFile) -> str:
        with turns[host := _host(photo.location)]:
            try:
                if host in down:
                    return UNREACHED
                if found := _news(photo, pixels):
                    news.append((redact(photo.location), *found))
            except PhotoError as error:
                return str(error)
            except StorageError as error:
                if not host or host not in str(error):
                    raise
                down.add(host)
                return UNREACHED
        return ""

    with ThreadPoolExecutor(N_THREADS) as pool:
        reasons = list((pool.map if files.is_url(part[0].location) else map)(look_at, part))
    if news:
        _write_segment(segment, text_table(_COLUMNS, news))
    return reasons


def _rounds(rows: PhotoTable) -> list[list[Array]]:
    """Divide the rows into rounds of tasks. In a round, each web server is in one task only."""
    size, folders = (
        min(max(len(rows) // 64, MIN_FILES_A_TASK), MAX_FILES_A_TASK),
        rows.arrow["folder"].combine_chunks(),
    )
    of_folder = np.unique(["", *map(_host, texts_in(folders.dictionary))], return_inverse=True)[1]
    hosts = of_folder[1:][np.asarray(folders.indices)]
    order = (on_web := np.flatnonzero(hosts))[np.argsort(hosts[on_web], kind="stable")]
    turns = (np.arange(len(order)) - hosts[order].searchsorted(hosts[order])) // URLS_A_ROUND
    rounds = [batches(np.flatnonzero(hosts == 0), size)]
    for some in (order[turns == turn] for turn in np.unique(turns)):
        tasks = hosts[some].searchsorted(hosts[some]) // size
        rounds.append([np.sort(part) for part in np.split(some, np.flatnonzero(np.diff(tasks)) + 1)])
    return rounds


def _known(folder: str, segments: Sequence[str], locations: pa.ChunkedArray) -> pa.Table:
    """Look each location up in some segments, of which the later ones count. An unknown one gets no stamp."""
    parts = [text_table(_COLUMNS, [[""] * len(_COLUMNS)])]
    for name in reversed(segments):
        with suppress(DamagedError):
            parts.append(as_table(store.read(files.join(folder, name))["files"]))
    known = pa.concat_tables(part for part in parts if part.schema == parts[0].schema)
    return known.take(pc.index_in(locations, known["location"]).fill_null(0)).combine_chunks()


def hash_files(cache: Cache, rows: PhotoTable, pixels: PixelCache, n_requests: int) -> photos.Hashed:
    """A new file that is large, or on the web, leaves its pixels in `pixels`."""
    folder, locations = cache.url("hashes", "files"), rows.redacted().location_column()
    before = [name for name in files.children(folder) if name[:8].isdecimal()]
    known = _known(folder, before, locations)
    number = int(max(before, default="0")[:8]) + 1
    reasons = [""] * len(rows)
    cache.journal.expect_photos(len(rows))

    def task(at: Array) -> PhotoTask:
        pairs = zip(rows[at].locations(), lines_in(known.select(["stamp", "key"]).take(at)), strict=True)
        part = [PhotoFile(location, extra=stamp, key=key) for location, (stamp, key) in pairs]
        return PhotoTask(_hash, part, files.join(folder, f"{number:08}"), pixels, n_requests)

    for parts in _rounds(rows):
        for at, of_part in zip(parts, cache.runner.stream(map(task, parts), len(parts)), strict=True):
            for row, reason in compress(zip(at, of_part, strict=True), of_part):
                reasons[row] = reason
    if (segments := files.children(folder)) != before:
        cache.journal.worked()
    if len(segments) > 1 or segments != before:
        _write_segment(files.join(folder, f"{number + 1:08}"), known := _known(folder, segments, locations))
        for name in segments:
            writing.remove_below(files.join(folder, name))
    return photos.Hashed.of(known, reasons)
