"""Read the files in a zip or tar where it lies. ``/photos.zip/dog/a.jpg`` is the location of one of them."""

import bz2
import io
import lzma
import posixpath
import re
import tarfile
import threading
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import IO, Any, NamedTuple

import fsspec

from htvw_dask.errors import DamagedContainerError, InputError
from htvw_dask.runtime.storage.retry import StorageError

SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
#: An archive may unpack to this many times its size, and to this many bytes in any case.
MAX_RATIO, ANY_SIZE = 100, 64 * 2**20
#: bzip2 and xz cannot be read from the middle, so such a tar is held in memory.
MAX_IN_MEMORY = 256 * 2**20

_ENDING = re.compile(rf"(?:{'|'.join(map(re.escape, SUFFIXES))})(?=/)", re.IGNORECASE)
_DAMAGE = zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, NotImplementedError
_UNPACK = "unpack it and name the folder"
_opening = threading.Lock()


class _Member(NamedTuple):
    size: int
    entry: Any  # a ZipInfo or a TarInfo


def holding(location: str, filesystem_of: Callable[[str], tuple[Any, str]]) -> "tuple[Container, str] | None":
    """Find the archive that a location lies in, if any, and the path within it."""
    for match in _ENDING.finditer(location):
        archive = location[: match.end()]
        fs, path = filesystem_of(archive)
        with suppress(FileNotFoundError, NotADirectoryError):
            if (info := fs.info(path))["type"] == "file":
                stamp = " ".join(
                    str(info.get(key, "")) for key in ("mtime", "ETag", "LastModified", "created")
                )
                with _opening:
                    return _opened(archive, info["size"], stamp, filesystem_of), location[
                        match.end() :
                    ].strip("/")
    return None


@lru_cache(maxsize=8)
def _opened(
    location: str, size: int, stamp: str, filesystem_of: Callable[[str], tuple[Any, str]]
) -> "Container":
    fs, path = filesystem_of(location)
    return Container(location, fs.open(path, "rb", block_size=2**18), size, stamp)


def refuse_zip_bomb(location: str, data: bytes) -> None:
    """Refuse a zip, such as a workbook, that unpacks to more than the limit."""
    try:
        entries = zipfile.ZipFile(io.BytesIO(data)).infolist()
    except (*_DAMAGE, OSError, ValueError):  # Its own reader will say what is wrong with it.
        return
    check_size(location, sum(entry.file_size for entry in entries), len(data))


def check_size(location: str, unpacked: int, packed: int) -> None:
    """Refuse a file that unpacks to more than the limit."""
    if unpacked > max(MAX_RATIO * packed, ANY_SIZE):
        raise InputError(
            f"{location}: unpacks to over {MAX_RATIO} times its size, which is the limit; "
            "if you trust it, unpack it, or save a table as CSV"
        )


class Bounded:
    """A tar's unpacked bytes, which refuses to go past the limit. Even a header can claim gigabytes."""

    def __init__(self, stream: Any, location: str, packed: int) -> None:
        self._stream, self.tell = stream, stream.tell
        self._check = lambda end: check_size(location, end, packed)

    def read(self, size: int) -> bytes:
        if size < 0:
            raise tarfile.ReadError("a size is negative")
        self._check(self.tell() + size)
        return self._stream.read(size)

    def seek(self, position: int) -> int:
        self._check(position)
        return self._stream.seek(position)

    def seekable(self) -> bool:
        return True


class Container(fsspec.AbstractFileSystem):
    """An open archive, which threads may share. Nothing in it is ever written to disk."""

    cachable = False

    def __init__(self, location: str, stream: IO[bytes], size: int, stamp: str) -> None:
        super().__init__()
        self._location, self._size, self._stamp, self._lock = location, size, stamp, threading.Lock()
        self._members: dict[str, _Member] = {}
        with self._blaming_the_archive(location):
            start = stream.read(6)
            stream.seek(0)
            members = self._zip(stream) if location.lower().endswith(".zip") else self._tar(stream, start)
            unpacked = 0
            for name, member in members:
                check_size(location, unpacked := unpacked + member.size, size)
                self._members[posixpath.normpath("/" + name.replace("\\", "/")).lstrip("/")] = member
        self._folders: dict[str, set[str]] = defaultdict(set, {"": set()})
        for name in self._members:
            while name and name not in self._folders[parent := posixpath.dirname(name)]:
                self._folders[parent].add(name)
                name = parent

    @contextmanager
    def _blaming_the_archive(self, what: str) -> Iterator[None]:
        try:
            yield
        except (InputError, StorageError):
            raise
        except (*_DAMAGE, OSError, ValueError, OverflowError, RecursionError) as error:
            if getattr(error, "errno", None) not in (None, 22):  # 22 is a seek to a damaged offset
                raise
            cause = " ".join(str(error).split())[:200]
            raise DamagedContainerError(
                f"{what}: the archive is damaged or cut short ({cause}); copy it again"
            ) from error

    def _zip(self, stream: IO[bytes]) -> Iterator[tuple[str, _Member]]:
        archive = zipfile.ZipFile(stream)
        self._extract: Callable[[Any], Any] = archive.open
        for entry in archive.infolist():
            if entry.flag_bits & 1 or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise InputError(f"{self._location}: has a password or a rare kind of compression; {_UNPACK}")
            name = entry.filename
            if not entry.flag_bits & 0x800:  # macOS and Linux write UTF-8 without saying so.
                with suppress(UnicodeError):
                    name = name.encode("cp437").decode()
            if not name.endswith(("/", "\\")):
                yield name, _Member(entry.file_size, entry)

    def _tar(self, stream: IO[bytes], start: bytes) -> Iterator[tuple[str, _Member]]:
        if start.startswith(b"\x1f\x8b"):
            from indexed_gzip import IndexedGzipFile

            # Each point from which reading can start takes 32 kB.
            stream = IndexedGzipFile(
                fileobj=stream, spacing=max(2**19, self._size // 4096), buffer_size=2**14
            )
        elif start.startswith((b"BZh", b"\xfd7zXZ")):
            with bz2.open(stream) if start.startswith(b"BZh") else lzma.open(stream) as packed:
                data = packed.read(min(MAX_IN_MEMORY, max(MAX_RATIO * self._size, ANY_SIZE)) + 1)
            check_size(self._location, len(data), self._size)
            if len(data) > MAX_IN_MEMORY:
                raise InputError(
                    f"{self._location}: bzip2 and xz are read up to {MAX_IN_MEMORY >> 20} MB; {_UNPACK}"
                )
            stream = io.BytesIO(data)
        bounded: Any = Bounded(stream, self._location, self._size)
        archive = tarfile.TarFile(fileobj=bounded)
        self._extract = archive.extractfile
        seen: dict[str, tarfile.TarInfo] = {}
        end = 0
        for entry in archive:
            if entry.offset < end or entry.size < 0:
                raise tarfile.ReadError("a size is negative")
            end = entry.offset + tarfile.BLOCKSIZE
            if entry.isreg():
                seen[posixpath.normpath(entry.name)] = entry
        bounded.seek(archive.offset)
        if bounded.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):  # tarfile stops there in silence
            raise tarfile.ReadError("its end is missing")
        for entry in archive.getmembers():
            folder = posixpath.dirname(entry.name) if entry.issym() else ""
            name = posixpath.join(folder, entry.linkname) if entry.issym() or entry.islnk() else entry.name
            if not entry.isdir():
                target = seen.get(posixpath.normpath(name))
                yield entry.name, _Member(target.size if target else 0, target)

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path.strip("/")

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        if (member := self._members.get(path)) and member.entry:
            return {"name": path, "type": "file", "size": member.size, "updated": self._stamp}
        if path in self._folders:
            return {"name": path, "type": "directory", "size": 0}
        raise FileNotFoundError(f"{self._location}/{path}")

    def ls(self, path: str, detail: bool = False, **_: Any) -> list[str]:
        return sorted(self._folders.get(path, ()))

    def find(self, path: str, *_: Any, **__: Any) -> list[str]:
        return [name for name in self._members if not path or name.startswith(path + "/")]

    def cat_file(self, path: str, start: int | None = None, end: int | None = None, **_: Any) -> bytes:
        if (info := self.info(path))["type"] != "file":
            raise IsADirectoryError(f"{self._location}/{path}")
        with self._lock, self._blaming_the_archive(f"{self._location}/{path}"):
            size = info["size"] if end is None else min(end, info["size"])
            return bytes(self._extract(self._members[path].entry).read(size)[start:])

    def open(self, path: str, mode: str = "rb", **_: Any) -> IO[bytes]:
        if mode != "rb":
            raise PermissionError(f"{self._location}: an archive is only read")
        return io.BytesIO(self.cat_file(path))
