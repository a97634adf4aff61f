"""Catalog: find the distinct photos of a collection, so that all later work is keyed by content.

A photo's digest is the hash of the bytes in which it was first seen. A file with the same key, which has the
same picture in the same look, gets that digest too, so new meta data costs no new features.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress

import numpy as np
import pyarrow.compute as pc

from htvw_dask.index.catalog.hashing import hash_files
from htvw_dask.index.catalog.pixel_cache import PixelCache
from htvw_dask.index.photos import Items
from htvw_dask.methods.arrays import Array, places_in
from htvw_dask.runtime.cache import Cache
from htvw_dask.runtime.execution.progress import Journal
from htvw_dask.sources.images.photos import CONTENT_DIGITS, Hashed
from htvw_dask.sources.rows import from_json
from htvw_dask.sources.table import PhotoTable
from htvw_dask.sources.text_columns import texts_in


@dataclass
class Catalog:
    rows: PhotoTable
    #: Of the distinct photos, as rising bytes. A photo is known by its number here.
    digests: Array
    of_row: Array  # each row's photo; −1 where the file could not be read
    reasons: list[str]  # by row; why not
    keys: Array  # of each photo, as bytes; empty where no file was opened
    pixels: PixelCache = field(default_factory=PixelCache)

    @classmethod
    def of(cls, rows: PhotoTable, by_row: Array, reasons: list[str], keys: Array | None = None) -> "Catalog":
        """`by_row` has each row's digest. That of a row with a reason does not count."""
        readable, of_row = np.flatnonzero([not reason for reason in reasons]), np.full(len(rows), -1)
        digests, firsts, of_row[readable] = np.unique(
            by_row[readable], return_index=True, return_inverse=True
        )
        return cls(
            rows,
            digests,
            of_row,
            reasons,
            np.zeros(len(digests), "S1") if keys is None else keys[readable[firsts]],
        )

    def by_row(self) -> tuple[Array, Array]:
        """Give each row's digest and key, as `of` takes them."""
        return np.append(self.digests, b"")[self.of_row], np.append(self.keys, b"")[self.of_row]

    @cached_property
    def first_rows(self) -> Array:
        """Of each photo."""
        photos, rows = np.unique(self.of_row, return_index=True)
        return rows[photos >= 0]

    @cached_property
    def shards(self) -> Array:
        """Number the shard that holds each photo, from 1. A file of its own has 0."""
        folders, numbers = self.rows.arrow["folder"].combine_chunks(), {"": 0}
        names = (re.match(r"(?is).*?\.(tar|parquet)/|", folder) for folder in texts_in(folders.dictionary))
        of_folder = np.array(
            [numbers.setdefault(name[0] if name else "", len(numbers)) for name in names], np.int32
        )
        return np.asarray(of_folder[np.asarray(folders.indices)[self.first_rows]])

    def files(self, numbers: Array) -> tuple[Iterator[str], list[str], list[str]]:
        """Give the locations at which these photos can be read, their digests and their keys."""
        digests, keys = (column[numbers].astype(str).tolist() for column in (self.digests, self.keys))
        return self.rows[self.first_rows[numbers]].locations(), digests, keys

    def in_split(self, *splits: str) -> Array:
        """Mark the photos that have a row in one of these splits."""
        rows = self.rows.where(lambda row: row.split in splits) & (self.of_row >= 0)
        return np.bincount(self.of_row[rows], minlength=len(self.digests)) > 0


def _notice_copies(journal: Journal, found: Catalog) -> None:
    if n_copies := int((found.of_row >= 0).sum()) - len(found.digests):
        journal.notice(f"rows that are exact copies of another: {n_copies}; copies share a fold")
    if (across := found.in_split("test") & found.in_split("train")).any():
        example = min(found.rows[np.append(across, False)[found.of_row]].paths())
        journal.notice(
            f"photos in both the train and the test split: {across.sum()}, such as {example}; "
            "they flatter the test figures"
        )


def notice_bands(journal: Journal, rows: PhotoTable) -> None:
    if (many := np.flatnonzero(pc.match_substring(rows.arrow["exif"], '"bands"'))).size:
        example = rows[many[0]]
        journal.notice(
            f"photos with more than three bands: {len(many):,}, such as {example.path}, which is read "
            f"by its bands {from_json(example.exif)['bands']}; to choose others: --set images.bands=[4,3,2]"
        )


def _first_seen(hashes: Array, keys: Array, earlier: Items | None) -> Array:
    """Give all files of one key the digest that it or their bytes had `earlier`, or else their least hash."""
    order = np.argsort(hashes)
    known, digests = keys[order], hashes[order]
    if earlier:
        places = places_in(earlier.digests.astype(f"S{CONTENT_DIGITS}"), digests)
        known = np.concatenate([earlier.keys, known[places >= 0], known])
        digests = np.concatenate([earlier.digests, earlier.digests[places[places >= 0]], digests])
    distinct, firsts = np.unique(known, return_index=True)
    return np.where(keys == b"", hashes, digests[firsts[distinct.searchsorted(keys)]]).astype(hashes.dtype)


def catalog(
    cache: Cache,
    rows: PhotoTable,
    pixels: PixelCache,
    earlier: Items | None = None,
    hashed: Hashed | None = None,
    n_requests: int = 1,
) -> Catalog:
    """`earlier` are the last index's items. Shards have been `hashed` while they were listed."""
    hashes, keys, reasons, exif = hashed or hash_files(cache, rows, pixels, n_requests)
    rows = rows.with_column("exif", exif)
    if any(reasons):  # a photo that a worker misses and the client sees is the worker's fault
        cache.runner.require(photos=list(compress(rows.locations(), reasons)))
    _notice_copies(
        cache.journal, found := Catalog.of(rows, _first_seen(hashes, keys, earlier), reasons, keys)
    )
    return found
