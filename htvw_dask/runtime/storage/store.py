"""Stored objects: a few Zarr arrays and a JSON record, written once by one task.

The record is written last and holds each array's CRC-32, because Zarr reads a missing chunk as zeros.
An object without a record does not exist. One that contradicts its record raises DamagedError.
"""

import asyncio
import hashlib
import json
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import numpy as np
import zarr
from zarr.abc.buffer import Buffer
from zarr.buffer import default_buffer_prototype
from zarr.storage import MemoryStore

from htvw_dask.errors import DamagedError
from htvw_dask.methods.arrays import Array
from htvw_dask.methods.packed import Column
from htvw_dask.runtime.storage import files, writing
from htvw_dask.runtime.storage.retry import is_storage_error

RECORD = "record.json"
CHUNK_BYTES = 64 * 2**20

Meta = dict[str, Any]


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return [value.shape, value.dtype.str, hashlib.sha256(value.tobytes()).hexdigest()]
    return value.identity()


def _json_pieces(groups: Iterable[Any], *, nested: bool) -> Iterator[str]:
    """Write a JSON list of parts, or of a column's pieces, without holding a long column as text."""
    yield "["
    for number, part in enumerate(groups):
        yield ", " if number else ""
        if isinstance(part, Column):
            yield from _json_pieces(map(list, part.pieces()), nested=True)
        else:
            text = json.dumps(part, default=_plain, sort_keys=True)
            yield text[1:-1] if nested else text
    yield "]"


def fingerprint(*parts: Any) -> str:
    """A name for anything made of JSON values, arrays and sections of the settings. A column is a list."""
    digest = hashlib.sha256()
    for piece in _json_pieces(parts, nested=False):
        digest.update(piece.encode())
    return digest.hexdigest()[:20]


class _Folder(MemoryStore):
    """One array's files, through `files`, so that they are retried and replaced whole.

    It lists and deletes nothing. A task that runs twice, as after a lost worker, thus never takes a
    finished array away from its readers.
    """

    def __init__(self, url: str, *, read_only: bool) -> None:
        super().__init__(read_only=read_only)
        self._url = url

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Folder) and (self._url, self.read_only) == (other._url, other.read_only)

    def with_read_only(self, read_only: bool = False) -> "_Folder":
        return _Folder(self._url, read_only=read_only)

    def get_sync(self, key: str, *, prototype: Any = None, byte_range: Any = None) -> Buffer:
        """A missing file raises, where Zarr expects None and would read zeros."""
        data = files.read_bytes(files.join(self._url, key))
        start = getattr(byte_range, "start", getattr(byte_range, "offset", -getattr(byte_range, "suffix", 0)))
        part = data[start : getattr(byte_range, "end", None)]
        return (prototype or default_buffer_prototype()).buffer.from_bytes(part)

    def set_sync(self, key: str, value: Buffer) -> None:
        self._check_writable()
        writing.write(files.join(self._url, key), value.as_numpy_array().data)

    async def get(self, key: str, prototype: Any = None, byte_range: Any = None) -> Buffer:
        return await asyncio.to_thread(self.get_sync, key, prototype=prototype, byte_range=byte_range)

    async def set(self, key: str, value: Buffer, byte_range: Any = None) -> None:
        await asyncio.to_thread(self.set_sync, key, value)


def _checksum(array: Array) -> int:
    """An empty array has only its shape to get wrong."""
    return zlib.crc32(array.reshape(-1).view(np.uint8).data if array.size else str(array.shape).encode())


def write(url: str, arrays: Mapping[str, Array], meta: Meta | None = None) -> None:
    checksums = {}
    for name, given in arrays.items():
        array = np.asarray(given, order="C")
        chunks = [max(size, 1) for size in array.shape]
        if array.nbytes > CHUNK_BYTES:
            chunks[0] = -(-len(array) // -(-array.nbytes // CHUNK_BYTES))
        zarr.create_array(
            _Folder(files.join(url, name), read_only=False),
            data=array,
            chunks=tuple(chunks),
            compressors=None,
            overwrite=True,
            config={"write_empty_chunks": True},
        )
        checksums[name] = _checksum(array)
    content = {"arrays": checksums, "meta": meta or {}}
    seal = fingerprint(json.loads(json.dumps(content)))
    writing.write(files.join(url, RECORD), writing.json_bytes(content | {"seal": seal}))


def _record(url: str) -> Meta:
    try:
        record = files.read_json(files.join(url, RECORD))
        content = {"arrays": record["arrays"], "meta": record["meta"]}
        sealed = record["seal"] == fingerprint(content)
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError) as error:
        raise DamagedError(url, "its record is missing or unreadable") from error
    if not sealed:
        raise DamagedError(url, "its record was changed")
    return content


def read_meta(url: str) -> Meta:
    return dict(_record(url)["meta"])


def find(url: str) -> Meta | None:
    """The object's meta data, or None if it was never finished."""
    try:
        return read_meta(url)
    except DamagedError:
        return None


def are_equal(one: str, other: str) -> bool:
    return find(one) is not None and _record(one) == _record(other)


def find_all(urls: Sequence[str]) -> list[Meta | None]:
    with ThreadPoolExecutor(16 if urls and files.is_url(urls[0]) else 1) as pool:
        return list(pool.map(find, urls))


def read(url: str, names: Iterable[str] | None = None) -> dict[str, Array]:
    checksums = _record(url)["arrays"]
    arrays = {}
    for name in checksums if names is None else names:
        try:
            source = _Folder(files.join(url, name), read_only=True)
            array = np.asarray(zarr.open_array(source, mode="r", zarr_format=3)[...], order="C")
        except Exception as error:  # Zarr raises many types for damaged meta data
            missing = isinstance(error, FileNotFoundError)
            if isinstance(error, MemoryError) or (is_storage_error(error) and not missing):
                raise
            raise DamagedError(url, f"its array {name} is missing or unreadable") from error
        if _checksum(array) != checksums[name]:
            raise DamagedError(url, f"its array {name} fails its checksum")
        arrays[name] = array
    return arrays


class Arrays(Mapping[str, Array]):
    """An object's arrays, each read when it is asked for."""

    def __init__(self, url: str) -> None:
        self._url, self._names = url, _record(url)["arrays"]

    def __getitem__(self, name: str) -> Array:
        return read(self._url, [name])[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


@lru_cache(maxsize=16)
def _remembered(url: str, content: str) -> dict[str, Array]:
    return read(url)


def content_key(url: str) -> str:
    """Name an object's content by its record, without reading its arrays."""
    return fingerprint(_record(url))


def read_shared(url: str) -> Mapping[str, Array]:
    """For a small object that many tasks need. A process reads it once, so callers must not change it."""
    return _remembered(url, content_key(url))


def drop(url: str) -> None:
    """Make an object not exist. Its other files are overwritten when it is computed again."""
    writing.remove(files.join(url, RECORD))


def objects(folder: str) -> list[str]:
    """Every finished object below a folder."""
    records = (files.join(folder, name) for name in files.tree(folder) if name.endswith("/" + RECORD))
    return sorted(record.rpartition("/")[0] for record in records if writing.has_our_name(record))


def drop_damaged(urls: Sequence[str]) -> int:
    """Read the objects in full. Returns how many were dropped."""
    n_dropped = 0
    for url in urls:
        try:
            for name in _record(url)["arrays"]:
                read(url, [name])
        except DamagedError:
            drop(url)
            n_dropped += 1
    return n_dropped


def copy(source: str, target: str) -> None:
    write(target, read(source), read_meta(source))
