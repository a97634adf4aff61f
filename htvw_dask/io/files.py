"""Bytes in and out of local paths and fsspec URLs. Every operation outlasts a passing storage error."""

import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import IO, Any, NamedTuple

import fsspec

from htvw_dask.errors import InputError
from htvw_dask.io.retry import patiently

#: The end of a file's name while it is written. A killed process leaves such files behind.
PARTIAL = re.compile(r"\.[0-9a-f]{8}\.partial$")


def is_url(location: str) -> bool:
    return "://" in location


def absolute(location: str | os.PathLike[str]) -> str:
    """The form of a location that means the same on every worker."""
    text = os.fspath(location).removeprefix("file://")
    return text.rstrip("/") if is_url(text) else os.path.abspath(os.path.expanduser(text))


def join(base: str, *parts: str) -> str:
    return "/".join([base.rstrip("/"), *parts])


class _Patient:
    """An fsspec file system whose every method is tried again."""

    def __init__(self, fs: fsspec.AbstractFileSystem) -> None:
        self._fs = fs

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return partial(patiently, getattr(self._fs, name))


def filesystem(location: str) -> tuple[_Patient, str]:
    """The file system that holds `location`, and the path within it. Listings are never cached."""
    if not is_url(location):
        return _Patient(fsspec.filesystem("file")), location
    try:
        fs, path = fsspec.core.url_to_fs(location, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        if isinstance(error, ImportError) and location.startswith("s3"):
            raise InputError(f"{location}: S3 needs an extra; run: pip install 'htvw[s3]'") from error
        raise InputError(f"{location}: {error}") from error
    return _Patient(fs), path


def exists(location: str) -> bool:
    fs, path = filesystem(location)
    return bool(fs.exists(path))


def check_folder(location: str) -> None:
    """Refuse an output folder that cannot be made or written."""
    if is_url(location):
        fs, path = filesystem(location)
        try:
            if location.startswith("s3"):
                fs.call_s3(
                    "list_objects_v2", Bucket=path.partition("/")[0], Prefix=path.partition("/")[2], MaxKeys=1
                )
        except (FileNotFoundError, PermissionError) as error:
            raise InputError(f"--out: {location}: {error}") from error
        return
    nearest = location
    while not os.path.exists(nearest):
        nearest = os.path.dirname(nearest)
    if not os.path.isdir(nearest):
        raise InputError(f"--out: {nearest} is a file, not a folder")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"--out: no permission to write in {nearest}")


def children(location: str) -> list[str]:
    """The names directly inside a folder; none if it does not exist."""
    fs, path = filesystem(location)
    try:
        return sorted(name.rstrip("/").rsplit("/", 1)[-1] for name in fs.ls(path, detail=False))
    except FileNotFoundError:
        return []


def tree(location: str) -> dict[str, dict[str, Any]]:
    """fsspec's details of every file below a folder, by its relative path."""
    fs, path = filesystem(location)
    found = fs.find(path, detail=True)
    return {name[len(path.rstrip("/")) + 1 :]: details for name, details in found.items() if name != path}


def modified(details: dict[str, Any]) -> float:
    """When a file was last written, in seconds by the storage's own clock."""
    time = next((details[key] for key in ("mtime", "LastModified", "created") if key in details), 0)
    return float(time.timestamp() if hasattr(time, "timestamp") else time)


def remove(location: str) -> None:
    fs, path = filesystem(location)
    with suppress(FileNotFoundError):
        if is_url(location):
            fs.rm(path, recursive=True)
        else:
            patiently(shutil.rmtree if os.path.isdir(path) else os.remove, path)


def read_bytes(location: str) -> bytes:
    fs, path = filesystem(location)
    return bytes(fs.cat_file(path))


class _Draft(NamedTuple):
    stream: IO[bytes]
    commit: Callable[[], None]
    discard: Callable[[], None]


#: Inside `together`: its folders, and their files that are written and wait to be put in place.
_waiting: ContextVar[tuple[tuple[str, ...], list[_Draft]] | None] = ContextVar("waiting", default=None)


def _draft(location: str) -> _Draft:
    if is_url(location):
        fs, path = filesystem(location)
        stream = fs.open(path, "wb", autocommit=False)
        return _Draft(stream, stream.commit, stream.discard)
    os.makedirs(os.path.dirname(os.path.abspath(location)), exist_ok=True)
    name = f"{location}.{uuid.uuid4().hex[:8]}.partial"
    return _Draft(open(name, "wb"), partial(os.replace, name, location), partial(os.remove, name))


def _discard(draft: _Draft) -> None:
    with suppress(Exception):  # the error that led here is the one to report
        draft.discard()


@contextmanager
def replacing(location: str) -> Iterator[IO[bytes]]:
    """Open a file for writing. Readers see the old content until the block ends without an error."""
    draft = _draft(location)
    try:
        with draft.stream as stream:
            yield stream
        if (waiting := _waiting.get()) and location.rpartition("/")[0] in waiting[0]:
            waiting[1].append(draft)
        else:
            patiently(draft.commit)
    except BaseException:
        _discard(draft)
        raise


@contextmanager
def together(*folders: str) -> Iterator[None]:
    """Files written directly into these folders replace the old ones only once all of them are whole."""
    drafts: list[_Draft] = []
    token = _waiting.set((folders, drafts))
    try:
        yield
        while drafts:
            patiently(drafts[0].commit)
            del drafts[0]
    finally:
        _waiting.reset(token)
        for draft in drafts:
            _discard(draft)


def _write(location: str, data: bytes | memoryview) -> None:
    with replacing(location) as stream:
        stream.write(data)


def write_bytes(location: str, data: bytes | memoryview) -> None:
    patiently(_write, location, data)


def read_json(location: str) -> Any:
    return json.loads(read_bytes(location))


def write_json(location: str, value: Any, indent: int | None = None) -> None:
    write_bytes(location, json.dumps(value, indent=indent, allow_nan=False).encode() + b"\n")
