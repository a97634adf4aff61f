"""Read a photo's bytes, and tell a fault of the file from a fault of the storage."""

import hashlib
import io
import mmap
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from errno import ELOOP, ENAMETOOLONG
from tempfile import SpooledTemporaryFile
from typing import IO, Any, NamedTuple

import pyarrow as pa

from htvw_dask.errors import ARCHIVED, NO_PICTURE, REFUSED, DamagedContainerError, PhotoError
from htvw_dask.methods.arrays import Array
from htvw_dask.runtime.storage import files
from htvw_dask.runtime.storage.members import MemberReader, member_at
from htvw_dask.runtime.storage.retry import RefusedError, StorageError, with_retries
from htvw_dask.runtime.storage.web import download, web_stamp
from htvw_dask.sources.images.decoding import may_be_picture
from htvw_dask.sources.images.exif import exif_of
from htvw_dask.sources.images.identity import KEY_DIGITS, Data, key_of
from htvw_dask.sources.text_columns import as_fixed

MAX_FILE_BYTES = 2 * 2**30
#: A larger file is read only if its first piece begins a picture.
LARGE_BYTES = 256 * 2**20
PIECE_BYTES = 8 * 2**20
#: The length of a file's hash, and of a photo's digest, which begins with the hash that it first had.
CONTENT_DIGITS, MAX_DIGEST = 32, 33
#: A larger file waits on disk while it is hashed.
MAX_HELD_BYTES = 64 * 2**20


class Hashes(NamedTuple):
    digest: str  # of the bytes
    key: str  # see identity.py
    exif: str  # see exif.py


class Hashed(NamedTuple):
    """By row."""

    hashes: Array  # bytes
    keys: Array  # bytes
    reasons: list[str]  # why the file could not be read
    exif: pa.ChunkedArray

    @classmethod
    def of(cls, table: pa.Table, reasons: list[str]) -> "Hashed":
        """The table has a column for each field of Hashes."""
        return cls(
            as_fixed(table["digest"], MAX_DIGEST), as_fixed(table["key"], KEY_DIGITS), reasons, table["exif"]
        )


def _refusal(location: str, error: PermissionError) -> str:
    """S3 says why it refuses only when it is asked for the content."""
    if (code := getattr(error, "code", "")) == "403":
        fs, path = files.filesystem(location)
        try:
            fs.cat_file(path, start=0, end=1)
        except RefusedError as fuller:
            return fuller.code
    return code


@contextmanager
def _blaming_the_file(location: str) -> Iterator[None]:
    """Any other error is the storage's. It is tried again, and never recorded against the photo."""
    try:
        yield
    except (FileNotFoundError, NotADirectoryError) as error:
        raise PhotoError("the file is missing") from error
    except DamagedContainerError as error:
        raise PhotoError("it is damaged in its archive") from error
    except PermissionError as error:
        if not files.is_url(location):
            raise PhotoError("no permission to read the file") from error
        if (code := _refusal(location, error)) == "InvalidObjectState":
            raise PhotoError(ARCHIVED) from error
        if code == "AccessDenied" or code.startswith("HTTP"):
            raise PhotoError(f"{REFUSED} ({code})") from error
        raise StorageError(f"the storage refuses to give a photo: {error} ({code}); check the keys") from None
    except OSError as error:
        if error.errno in (ELOOP, ENAMETOOLONG):
            raise PhotoError(f"the path cannot be opened: {error.strerror}") from error
        raise


def _check_size(n_bytes: int) -> None:
    if n_bytes > MAX_FILE_BYTES:
        raise PhotoError(f"the file is larger than the limit of {MAX_FILE_BYTES >> 30} GB")


def stamp(location: str) -> str:
    """Changes whenever the file does. Raises PhotoError if it cannot be a photo."""
    fs, path = files.filesystem(location)
    with _blaming_the_file(location):
        info = fs.info(path)
    if info["type"] != "file":
        raise PhotoError("it is a folder" if info["type"] == "directory" else "it is not an ordinary file")
    _check_size(info["size"] or 0)
    return web_stamp(info["size"], info) if files.is_web(location) else stamp_of(info)


def stamp_of(info: Mapping[str, Any]) -> str:
    return " ".join(str(info.get(key, "")) for key in ("size", "mtime", "ETag", "LastModified", "updated"))


def size_in(photo_stamp: str) -> int:
    """Return a file's bytes, or 0 if its server does not tell."""
    return int(size) if (size := photo_stamp.partition(" ")[0]).isdigit() else 0


def _stream_file(location: str, sink: IO[bytes]) -> None:
    """Copy a file piece by piece, over whatever an earlier attempt left."""
    fs, path = files.filesystem(location)
    start, n_bytes, judged = b"", 0, False
    sink.truncate(sink.seek(0))
    with fs.unwrapped.open(path, "rb", block_size=0, cache_type="none") as stream:
        while piece := stream.read(PIECE_BYTES):
            start += piece[: PIECE_BYTES - len(start)]
            n_bytes += len(piece)
            _check_size(size := max(n_bytes, getattr(stream, "size", None) or 0))  # a server may not tell it
            if size > LARGE_BYTES and not judged and not (judged := may_be_picture(start)):
                raise PhotoError(NO_PICTURE)
            sink.write(piece)


def _check_start(start: bytearray, n_bytes: int) -> None:
    _check_size(n_bytes)
    if n_bytes > LARGE_BYTES and len(start) // PIECE_BYTES == 1 and not may_be_picture(bytes(start)):
        raise PhotoError(NO_PICTURE)


def fetch_if_changed(location: str, known: str) -> tuple[str, bytes | None]:
    """Give a photo's stamp, and its bytes unless that is the `known` one. A web server gets one request."""
    if files.is_web(location) and files.unpacked(location) == location:
        with _blaming_the_file(location):
            return download(location, known, _check_start)
    return (now := stamp(location)), None if now == known else _read_file(location)


def fetch(location: str) -> tuple[str, bytes]:
    """Give the stamp and the bytes of whatever a user has named as a photo."""
    now, data = fetch_if_changed(location, "")
    return now, data or b""


def _read_file(location: str) -> bytes:
    with _blaming_the_file(location):
        with_retries(_stream_file, location, sink := io.BytesIO())
    return sink.getvalue()


def read_photo(location: str) -> bytes:
    """Read what is known to be an ordinary file."""
    return fetch(location)[1] if files.is_web(location) else _read_file(location)


def reader_of(locations: Iterable[str]) -> Callable[[str], bytes]:
    """Make a `read_photo` for these photos in their order, which reads neighbours in a shard together."""
    members = MemberReader(files.filesystem, filter(None, map(member_at, locations)))

    def read(location: str) -> bytes:
        with _blaming_the_file(location):
            return members.read(member) if (member := member_at(location)) else read_photo(location)

    return read


def hashes_of(data: Data, *, with_exif: bool = True) -> Hashes:
    """Without its EXIF, no decoder sees the file."""
    return Hashes(digest_of(data), key_of(data), exif_of(data) if with_exif else "")


def hash_photo(location: str) -> Hashes:
    """Read a file of any size in little memory."""
    with SpooledTemporaryFile(MAX_HELD_BYTES) as sink:
        with _blaming_the_file(location):
            with_retries(_stream_file, location, sink)
        n_bytes, _ = sink.tell(), sink.seek(0)
        if n_bytes <= MAX_HELD_BYTES:
            return hashes_of(sink.read())
        with mmap.mmap(sink.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
            return hashes_of(mapped)


def is_photo_of(data: bytes, digest: str, key: str) -> bool:
    """Tell whether a file still holds what was catalogued."""
    return digest_of(data) == content_of(digest) or key_of(data) == key


def content_of(digest: str) -> str:
    """Return the `digest_of` a photo's bytes from its digest in the catalog."""
    return digest[:CONTENT_DIGITS]


def digest_of(data: Data) -> str:
    return hashlib.sha256(data).hexdigest()[:CONTENT_DIGITS]
