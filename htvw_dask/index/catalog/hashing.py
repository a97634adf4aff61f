"""Catalog: hash each photo, so that all later work is keyed by content.

A photo's digest is the hash of the bytes in which it was first seen. A file with the same key, which has the
same picture in the same look, gets that digest too, so new meta data costs no new features.
"""

import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from htvw_dask.errors import PhotoError
from htvw_dask.index.catalog.pixel_cache import Copies
from htvw_dask.index.photos import Items
from htvw_dask.index.run import OpenedRun, latest
from htvw_dask.methods.arrays import Array
from htvw_dask.methods.packed import Digests
from htvw_dask.redaction import redact
from htvw_dask.runtime.execution.tasks import PhotoFile, PhotoTask
from htvw_dask.runtime.storage import files, store
from htvw_dask.sources.images import photos
from htvw_dask.sources.images.identity import KEY_DIGITS
from htvw_dask.sources.table import RowTable

#: The hashes are remembered in shards, each written by one task, so that a killed catalog resumes.
#: They grow with their number, since a task takes as long to send as a hundred files to look at.
MIN_SHARDS, MAX_SHARDS, PHOTOS_A_SHARD = 8, 4096, {8: 128, 64: 256, 512: 1024}


@dataclass
class Catalog:
    rows: RowTable
    #: Of the distinct photos, rising. A photo is known by its number here.
    digests: Digests
    of_row: Array  # each row's photo; −1 where the file could not be read
    reasons: list[str]  # by row; why not
    keys: Digests  # of each photo; "" where no file was opened
    copies: Copies = field(default_factory=Copies)

    @classmethod
    def of(
        cls, rows: RowTable, by_row: Array, reasons: list[str], copies: Copies, keys: Array | None = None
    ) -> "Catalog":
        """`by_row` has each row's digest, as bytes. That of a row with a reason does not count."""
        order, of_row = np.argsort(by_row), np.full(len(rows), -1)
        order = order[np.array([not reason for reason in reasons])[order]]
        rising = by_row[order]
        is_new = np.append(True, rising[1:] != rising[:-1])[: len(rising)]
        of_row[order] = np.cumsum(is_new) - 1
        digests = Digests(rising if is_new.all() else rising[is_new])
        keys = np.zeros(len(digests), "S1") if keys is None else keys[order[is_new]]
        return cls(rows, digests, of_row, reasons, Digests(keys), copies)

    def by_row(self) -> tuple[Array, Array]:
        """Give each row's digest and key, as `of` takes them."""
        return np.append(self.digests.array, b"")[self.of_row], np.append(self.keys.array, b"")[self.of_row]

    @cached_property
    def _first_rows(self) -> Array:
        photos, rows = np.unique(self.of_row, return_index=True)
        return rows[photos >= 0]

    def files(self, numbers: Array) -> list[PhotoFile]:
        """Give a file in which each of these photos can be read."""
        columns = self.rows.locations(self._first_rows[numbers]), self.digests[numbers], self.keys[numbers]
        return [PhotoFile(location, digest, key=key) for location, digest, key in zip(*columns, strict=True)]

    def in_split(self, *splits: str) -> Array:
        """Mark the photos that have a row in one of these splits."""
        rows = self.rows.stated.where(lambda row: row.split in splits) & (self.of_row >= 0)
        return np.bincount(self.of_row[rows], minlength=len(self.digests)) > 0


class Shard(NamedTuple):
    url: str
    #: Where its files were remembered before the collection grew.
    earlier: str
    n_files: int


def _look_at(photo: PhotoFile, n_bytes: int, copies: Copies, before: Sequence[object]) -> photos.Hashes:
    """Read a file once, for its hashes and, unless it held the same photo `before`, for its copy."""
    if photo.reason or not copies.pays_for(n_bytes):
        return photos.hash_photo(photo.location)
    hashes = photos.hashes_of(data := photos.read_photo(photo.location))
    if hashes.key not in before and hashes.digest not in before:
        copies.keep(hashes.digest, data)
    return hashes


def _hash(
    part: Sequence[PhotoFile], shard: Shard, version: int, copies: Copies
) -> list[tuple[str, str, str, bool]]:
    """Give each file's hash and key, the reason why it has none, and whether it is new or has changed.

    Where `images.version` decides a photo's pixels, its hash gains that digit, and it is described again.
    """
    stored = store.find(shard.url)
    remembered = {redact(at): entry for at, entry in (stored or store.find(shard.earlier) or {}).items()}
    known = {} if len(part) == shard.n_files else dict(remembered)  # after a crash, tasks get a part each

    def one(photo: PhotoFile) -> tuple[str, str, str, bool]:
        entry = before = remembered.get(name := redact(photo.location), [])
        try:
            if entry[:1] != [stamp := photos.stamp(photo.location)] or len(entry) < 4:
                entry = [stamp, *_look_at(photo, photos.size_in(stamp), copies, before)]
        except PhotoError as error:
            if before:  # its drive may come back
                known[name] = before
            return "", "", str(error), False
        _, digest, depends, key = known[name] = entry
        return f"{digest}{version}" if depends and version > 1 else digest, key, "", entry[:2] != before[:2]

    with ThreadPoolExecutor(8) as pool:
        results = list((pool.map if files.is_url(part[0].location) else map)(one, part))
    if known != (stored or {}):
        store.write(shard.url, {}, known)
    return results


def _shards(run: OpenedRun, rows: RowTable) -> tuple[int, list[tuple[Shard, Array]]]:
    """Give the number of shards, and each one's rows. A file keeps its shard as others come and go."""
    n_shards = n_before = latest(run.folder, "catalog").get("shards", MIN_SHARDS)
    while n_shards < MAX_SHARDS and n_shards * PHOTOS_A_SHARD[n_shards] < len(rows):
        n_shards *= 8
    earlier = run.as_cache(run.url("hashes", n_before))
    folder = run.url("hashes", n_shards)
    checksums = (zlib.crc32(redact(location).encode(errors="surrogatepass")) for location in rows.locations())
    order = np.argsort(of_row := np.fromiter(checksums, np.int64) % n_shards, kind="stable")
    numbers, starts = np.unique(of_row[order], return_index=True)
    return n_shards, [
        (Shard(files.join(folder, str(number)), files.join(earlier, str(number % n_before)), len(part)), part)
        for number, part in zip(numbers.tolist(), np.split(order, starts[1:]), strict=True)
    ]


def _notice_copies(run: OpenedRun, found: Catalog) -> None:
    if n_copies := int((found.of_row >= 0).sum()) - len(found.digests):
        run.journal.notice(f"rows that are exact copies of another: {n_copies}; copies share a fold")
    if (across := found.in_split("test") & found.in_split("train")).any():
        example = min(compress(found.rows.paths, np.append(across, False)[found.of_row]))
        run.journal.notice(
            f"photos in both the train and the test split: {across.sum()}, such as {example}; "
            "they flatter the test figures"
        )


def _first_seen(hashes: Array, keys: Array, earlier: Items | None) -> Array:
    """Give all files of one key the digest that it had `earlier`, or else the least of their hashes."""
    contents = hashes.astype(f"S{photos.CONTENT_DIGITS}")
    order = np.argsort(contents)
    known, digests = keys[order], contents[order]
    if earlier:
        known = np.append(earlier.keys.array, known)
        digests = np.append(earlier.digests.array.astype(contents.dtype), digests)
    distinct, firsts = np.unique(known, return_index=True)
    chosen = digests[firsts[distinct.searchsorted(keys)]]
    result = hashes.copy()
    for row in np.flatnonzero((chosen != contents) & (keys != b"")):
        result[row] = chosen[row] + hashes[row][photos.CONTENT_DIGITS :]
    return result


def catalog(run: OpenedRun, rows: RowTable, copies: Copies, earlier: Items | None = None) -> Catalog:
    """`earlier` are the last index's items. A new file that is large leaves its pixels in `copies`."""
    (n_shards, shards), version = _shards(run, rows), run.settings.images.version
    tasks = (
        PhotoTask(_hash, list(map(PhotoFile, rows.locations(part))), shard, version, copies)
        for shard, part in shards
    )
    hashes, keys = (np.zeros(len(rows), f"S{n_digits}") for n_digits in (photos.MAX_DIGEST, KEY_DIGITS))
    reasons = [""] * len(rows)
    for results, (_, part) in zip(run.runner.stream(tasks, len(shards)), shards, strict=True):
        for row, (digest, key, reason, is_new) in zip(part.tolist(), results, strict=True):
            hashes[row], keys[row], reasons[row] = digest, key, reason
            if is_new:
                run.journal.worked()
    run.note("catalog", {"shards": n_shards})
    # A photo that a worker misses and the client sees is the worker's fault.
    if any(reasons):
        run.runner.require(photos=list(compress(rows.locations(), reasons)))
    _notice_copies(run, found := Catalog.of(rows, _first_seen(hashes, keys, earlier), reasons, copies, keys))
    return found
