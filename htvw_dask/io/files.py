"""Bytes in and out of local paths and fsspec URLs."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import fsspec
from fsspec import AbstractFileSystem

from htvw_dask.errors import InputError


def is_url(location: str) -> bool:
    return "://" in location


def absolute(location: str | os.PathLike[str]) -> str:
    """The form of a location that means the same on every worker."""
    text = os.fspath(location).removeprefix("file://")
    return text.rstrip("/") if is_url(text) else os.path.abspath(os.path.expanduser(text))


def join(base: str, *parts: str) -> str:
    return "/".join([base.rstrip("/"), *parts])


def filesystem(location: str) -> tuple[AbstractFileSystem, str]:
    """The file system that holds `location`, and the path within it. Listings are never cached."""
    if not is_url(location):
        return fsspec.filesystem("file"), location
    try:
        return fsspec.core.url_to_fs(location, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise InputError(f"{location}: {error}") from error


def exists(location: str) -> bool:
    fs, path = filesystem(location)
    return bool(fs.exists(path))


def check_folder(location: str) -> None:
    """Refuse a local output folder that cannot be made or written."""
    if is_url(location):
        filesystem(location)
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


def remove(location: str) -> None:
    fs, path = filesystem(location)
    with suppress(FileNotFoundError):
        if is_url(location):
            fs.rm(path, recursive=True)
        elif os.path.isdir(path):
            shutil.rmtree(path)
        else:
            os.remove(path)


def read_bytes(location: str) -> bytes:
    fs, path = filesystem(location)
    return bytes(fs.cat_file(path))


@contextmanager
def replacing(location: str) -> Iterator[IO[bytes]]:
    """Open a file for writing. Readers see the old content until the block ends without an error."""
    fs, path = filesystem(location)
    if is_url(location):
        stream = fs.open(path, "wb", autocommit=False)
        try:
            with stream:
                yield stream
        except BaseException:
            stream.discard()
            raise
        stream.commit()
        return
    os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
    partial = f"{path}.{uuid.uuid4().hex[:8]}.partial"
    try:
        with open(partial, "wb") as stream:
            yield stream
        os.replace(partial, path)
    finally:
        with suppress(FileNotFoundError):
            os.remove(partial)


def write_bytes(location: str, data: bytes) -> None:
    with replacing(location) as stream:
        stream.write(data)


def read_json(location: str) -> Any:
    return json.loads(read_bytes(location))


def write_json(location: str, value: Any, indent: int | None = None) -> None:
    write_bytes(location, json.dumps(value, indent=indent, allow_nan=False).encode() + b"\n")
