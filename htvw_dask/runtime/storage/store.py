"""Stored objects: a few Zarr arrays and a JSON record, written once by one task.

Zarr checks each chunk's CRC-32C. The record is written last, and has each array's shape and type.
An object without a record does not exist. One that fails either check raises DamagedError.
"""

import hashlib
import json
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import zarr
from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
from zarr.abc.buffer import Buffer
from zarr.codecs import Crc32cCodec
from zarr.storage import FsspecStore, LocalStore, WrapperStore

from htvw_dask.errors import DamagedError
from htvw_dask.methods.arrays import Array
from htvw_dask.runtime import upgrade
from htvw_dask.runtime.storage import files, writing
from htvw_dask.runtime.storage.retry import is_storage_error, with_retries

RECORD = "record.json"
CHUNK_BYTES = 8 * 2**20
FEW_ROWS = 4

Meta = dict[str, Any]


def _changed_settings(section: Any) -> Meta:
    return dict(section.model_dump(exclude_defaults=True))


def fingerprint(*parts: Any, settings: Callable[[Any], Meta] = _changed_settings) -> str:
    """Hash JSON values, arrays and sections of the settings. A setting counts once it leaves its default."""

    def as_json(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return [value.shape, value.dtype.str, hashlib.sha256(value.tobytes()).hexdigest()]
        return settings(value)

    return hashlib.sha256(json.dumps(parts, default=as_json, sort_keys=True).encode()).hexdigest()[:20]


class _Strict(WrapperStore[Any]):
    """Zarr would read a missing chunk as zeros, and clear an array under its readers before a rewrite."""

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Buffer:
        if (value := await super().get(key, prototype, byte_range)) is None:
            raise FileNotFoundError(key)
        return value

    async def delete_dir(self, prefix: str) -> None:
        pass


def _zarr_store(url: str, *, read_only: bool) -> _Strict:
    if not files.is_url(url):
        return _Strict(LocalStore(url, read_only=read_only))
    fs, path = files.filesystem(url)
    return _Strict(FsspecStore(AsyncFileSystemWrapper(fs.unwrapped, asynchronous=True), read_only, path))


def _write_array(url: str, array: Array) -> None:
    chunks = [max(size, 1) for size in array.shape]
    if array.nbytes > CHUNK_BYTES:
        chunks[0] = -(-len(array) // -(-array.nbytes // CHUNK_BYTES))
    zarr.create_array(
        _zarr_store(url, read_only=False),
        data=array,
        chunks=tuple(chunks),
        compressors=Crc32cCodec(),
        overwrite=True,
        config={"write_empty_chunks": True},
    )


def _open_array(url: str) -> Any:
    return zarr.open_array(_zarr_store(url, read_only=True), mode="r", zarr_format=3)


def _read_array(url: str) -> Array:
    return np.asarray(_open_array(url)[...], order="C")


def _form(array: Array) -> list[Any]:
    return [array.dtype.name, *array.shape]


def write(url: str, arrays: Mapping[str, Array], meta: Meta | None = None) -> None:
    forms = {}
    for name, given in arrays.items():
        with_retries(_write_array, files.join(url, name), array := np.asarray(given, order="C"))
        forms[name] = _form(array)
    content = {"arrays": forms, "meta": meta or {}}
    extras = {"seal": fingerprint(json.loads(json.dumps(content))), "writing": uuid.uuid4().hex}
    writing.write(files.join(url, RECORD), writing.json_bytes(content | extras))


def _record(url: str) -> Meta:
    try:
        record = files.read_json(files.join(url, RECORD))
        sealed = record["seal"] == fingerprint({"arrays": record["arrays"], "meta": record["meta"]})
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError) as error:
        raise DamagedError(url, "its record is missing or unreadable") from error
    if not sealed:
        raise DamagedError(url, "its record was changed")
    return dict(record)


def read_meta(url: str) -> Meta:
    return dict(_record(url)["meta"])


def find(url: str) -> Meta | None:
    """The object's meta data, or None if it was never finished."""
    try:
        return read_meta(url)
    except DamagedError:
        return None


def find_all(urls: Sequence[str]) -> list[Meta | None]:
    with ThreadPoolExecutor(16 if urls and files.is_url(urls[0]) else 1) as pool:
        return list(pool.map(find, urls))


def read_rows(url: str, name: str, rows: Array) -> Array:
    """For a few rows, only their chunks are read. Whatever goes wrong with that is left to `read`."""
    if len(rows) <= FEW_ROWS:
        with suppress(Exception):
            if _record(url)["arrays"][name] == _form(stored := _open_array(files.join(url, name))):
                return np.asarray(stored.oindex[rows], order="C")
    return np.asarray(read(url, [name])[name][rows])


def read(url: str, names: Iterable[str] | None = None) -> dict[str, Array]:
    forms, arrays = _record(url)["arrays"], {}
    for name in forms if names is None else names:
        try:
            array = with_retries(_read_array, files.join(url, name))
        except Exception as error:  # Zarr raises many types for damaged meta data
            missing = isinstance(error, FileNotFoundError)
            if isinstance(error, MemoryError) or (is_storage_error(error) and not missing):
                raise
            raise DamagedError(url, f"its array {name} is missing or fails its checksum") from error
        if forms[name] != _form(array) and not upgrade.has_checksum(array, forms[name]):
            raise DamagedError(url, f"its array {name} does not match its record")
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
def _remembered(url: str, record: str) -> dict[str, Array]:
    return read(url)


def read_shared(url: str) -> Mapping[str, Array]:
    """For a small object that many tasks need. A process reads it once, so callers must not change it."""
    return _remembered(url, fingerprint(_record(url)))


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
