"""Read local paths and fsspec URLs; writing.py changes them. Every operation outlasts a passing error."""

import ftplib
import json
import os
import re
from collections.abc import Callable
from typing import IO, Any

import fsspec

from htvw_dask.errors import InputError
from htvw_dask.redaction import BROKEN_LOGIN
from htvw_dask.runtime.storage import containers
from htvw_dask.runtime.storage.members import MemberFile, member_at
from htvw_dask.runtime.storage.retry import StorageError, with_retries

NO_LOGIN = "No login is stored: give it in the URL again, or in fsspec's configuration"
_LOCAL, _COLONS = fsspec.filesystem("file"), "__two_colons__"


def is_url(location: str) -> bool:
    return "://" in location


def is_web(location: str) -> bool:
    return location.startswith(("http://", "https://"))


def absolute(location: str | os.PathLike[str]) -> str:
    """The form of a location that means the same on every worker."""
    text = os.fspath(location).removeprefix("file://")
    if is_url(text):
        if BROKEN_LOGIN.search(text):
            raise InputError(
                f"{text}: a password with / ? or # cannot stand in a URL; give it to fsspec instead"
            )
        return text.rstrip("/")
    return os.path.abspath(os.path.expanduser(text)).replace(os.sep, "/")


def join(base: str, *parts: str) -> str:
    return "/".join([base.rstrip("/"), *parts])


class RetryingFileSystem:
    """An fsspec file system whose every method is tried again."""

    def __init__(self, fs: fsspec.AbstractFileSystem, location: str) -> None:
        self.unwrapped, self._location = fs, location

    def __getattr__(self, name: str) -> Callable[..., Any]:
        method = getattr(self.unwrapped, name)
        return lambda *arguments, **options: with_retries(
            lambda _: method(*arguments, **options), self._location
        )


def filesystem(location: str) -> tuple[RetryingFileSystem, str]:
    """The file system that holds `location`, and the path within it. Listings are never cached."""
    if member := member_at(location):
        return RetryingFileSystem(MemberFile(member, filesystem), location), location
    if inside := containers.holding(location, outer_filesystem):
        return RetryingFileSystem(inside[0], location), inside[1]
    return outer_filesystem(location)


def unpacked(location: str) -> str:
    """Where a file would lie if the archive that holds it, if any, were unpacked in its place."""
    if member := member_at(location):
        return member.shard.rpartition("/")[0] + location.rpartition("#")[0].removeprefix(member.shard)
    if inside := containers.holding(location, outer_filesystem):
        return join(location.removesuffix("/" + inside[1]).rpartition("/")[0], inside[1])
    return location


def outer_filesystem(location: str) -> tuple[RetryingFileSystem, str]:
    if not is_url(location):
        return RetryingFileSystem(_LOCAL, location), location
    # To fsspec "::" always chains file systems. Here it does only before a protocol, and is else a name's.
    plain = location if re.search(r"::\w+://", location) else location.replace("::", _COLONS)
    try:
        fs, path = fsspec.core.url_to_fs(plain, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        if isinstance(error, ImportError) and location.startswith("s3"):
            raise InputError(
                f"{location}: S3 needs an extra; in the checkout, run: pip install '.[s3]'"
            ) from error
        raise InputError(f"{location}: {error}") from None
    except ftplib.Error as error:  # FTP logs in at once
        raise InputError(f"{location}: {error}. {NO_LOGIN}") from None
    return RetryingFileSystem(fs, location), path.replace(_COLONS, "::")


def _kind_on_disk(location: str) -> str:
    """Return "" if nothing is there. fsspec's own tests take a passing failure for a no, too."""
    fs, path = filesystem(location)
    try:
        return str(fs.info(path)["type"])
    except (OSError, ValueError) as error:
        if isinstance(error, StorageError | InputError):
            raise
        return ""


def exists(location: str) -> bool:
    if not is_url(location):
        return bool(_kind_on_disk(location))
    fs, path = filesystem(location)
    try:  # of a web server, fsspec's `exists` takes every failure for a no
        return bool(fs.info(path) if is_web(location) else fs.exists(path))
    except FileNotFoundError:
        return False


def is_folder(location: str) -> bool:
    if not is_url(location):
        return _kind_on_disk(location) == "directory"
    fs, path = filesystem(location)
    return bool(fs.isdir(path))


def is_file(location: str) -> bool:
    if not is_url(location):
        return _kind_on_disk(location) == "file"
    fs, path = filesystem(location)
    return bool(fs.isfile(path))


def is_readable(location: str) -> bool:
    """Whether it is an ordinary file whose first byte can be read."""
    fs, path = filesystem(location)
    try:
        return fs.info(path)["type"] == "file" and bool(fs.cat_file(path, start=0, end=1))
    except (OSError, ValueError) as error:
        if isinstance(error, StorageError):
            raise
        return False


def children(location: str) -> list[str]:
    """The names directly inside a folder; none if it does not exist."""
    fs, path = filesystem(location)
    try:
        return sorted(name.rstrip("/").rsplit("/", 1)[-1] for name in fs.ls(path, detail=False))
    except (FileNotFoundError, NotADirectoryError):
        return []


def tree(location: str) -> dict[str, dict[str, Any]]:
    """fsspec's details of every file below a folder, by its relative path."""
    fs, path = filesystem(location)
    found = fs.find(path, detail=True)
    start = len(path.rstrip("/")) + 1
    return {name[start:]: details for name, details in found.items() if name[start:]}


def modified(details: dict[str, Any]) -> float:
    """When a file was last written, in seconds by the storage's own clock; 0 if it does not say."""
    time = next(filter(None, map(details.get, ("mtime", "LastModified", "last_modified", "created"))), 0)
    return float(time.timestamp() if hasattr(time, "timestamp") else time)


def read_bytes(location: str) -> bytes:
    fs, path = filesystem(location)
    return bytes(fs.cat_file(path))


def open_stream(location: str) -> IO[bytes]:
    """For reading parts of a large file. Only the opening is tried again."""
    fs, path = filesystem(location)
    stream: IO[bytes] = fs.open(path, "rb", cache_type="none")
    return stream


def read_json(location: str) -> Any:
    return json.loads(read_bytes(location))
