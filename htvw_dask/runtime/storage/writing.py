"""Every write but Zarr's, and every removal: htvw replaces or removes only what it can show that it wrote.

Each function takes a proof, which is asked about any file that is already there. The usual proof is a name
that only htvw makes. Files with everyday names, such as scores.csv, need another: see outputs.py.
No folder is ever removed whole, so a stray file in one of ours stays, and keeps its folder.
"""

import hashlib
import json
import os
import re
import shutil
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

from htvw_dask.errors import InputError
from htvw_dask.runtime.storage import files
from htvw_dask.runtime.storage.retry import StorageError, with_retries

#: Says whether htvw wrote the file at a location.
Proof = Callable[[str], bool]

#: The end of a file's name while we or Zarr write it. A killed process leaves such drafts behind.
DRAFT = re.compile(r"\.[0-9a-f]{8}([0-9a-f]{24})?\.partial$")
_OUR_NAME = re.compile(
    r"""(?x) /(
        (
            store/started/run
            | store/[a-z]+/[0-9a-f]{20}(-held-out)? (/([0-9a-f-]+|cells|fitted|order|pieces|raw|unit))*
            | model/[0-9a-f]{12}/ (detectors | (eigenmaps|graphs|heads|vocabulary)/[\w@-]+)
        ) / (record\.json | [\w-]+/(zarr(\.json)? | c(/\d+)*))
        | store/pixels/[0-9a-f]{20}/[0-9a-f]{32}\.npz
        | taught/[0-9a-f]{24}
        | \.claim\.[0-9a-f]{12}(\.\d+){3}\.[\w.-]*
        | \.htvw\.(json|probe\.[0-9a-f]{32})
    )$"""
)


def has_our_name(location: str) -> bool:
    """Say whether this is a stored object's file, a claim or a ledger, or a draft of one."""
    return bool(_OUR_NAME.search(DRAFT.sub("", location)))


def in_the_way(location: str, cause: str = "htvw did not write it") -> InputError:
    return InputError(f"{location} is in the way: {cause}; move it away, or choose another --out")


def require(location: str, proof: Proof) -> None:
    """Refuse a location that holds anything but a file of ours."""
    if not has_our_name(location) and is_taken(location) and not proof(location):
        raise in_the_way(location)


def is_taken(location: str) -> bool:
    """Say whether anything has this name, even a link that leads nowhere."""
    return files.exists(location) if files.is_url(location) else os.path.lexists(location)


def check_folder(location: str) -> None:
    """Refuse an output folder that cannot be made or written."""
    if files.is_url(location):
        fs, path = files.filesystem(location)
        try:
            if location.startswith("s3"):
                bucket, _, prefix = path.partition("/")
                fs.call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix, MaxKeys=1)
        except FileNotFoundError as error:
            raise InputError(f"--out: {location}: {error}") from error
        except (PermissionError, StorageError) as error:
            raise InputError(f"--out: {error}") from error
        return
    nearest = location
    while not os.path.exists(nearest) and nearest != os.path.dirname(nearest):
        nearest = os.path.dirname(nearest)
    if not os.path.isdir(nearest):
        raise InputError(f"--out: {nearest} is a file, not a folder")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"--out: no permission to write in {nearest}")


def _sync(descriptor: int) -> None:
    """Flush a file or folder to the medium. On macOS, `fsync` leaves it in the drive's cache."""
    os.fsync(descriptor)
    if sys.platform == "darwin":
        import fcntl

        with suppress(OSError):  # SMB and WebDAV shares have no such request
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def _fill(path: str, pieces: Iterable[bytes | memoryview], *, durable: bool) -> str:
    digest = hashlib.sha256()
    os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
    with open(path, "wb") as stream:
        for piece in pieces:
            stream.write(piece)
            digest.update(piece if durable else b"")
        if durable:
            stream.flush()
            _sync(stream.fileno())
    return digest.hexdigest()


class Draft:
    """A new file beside the one that it is to replace. A `durable` one outlasts a power cut."""

    def __init__(self, target: str, pieces: Iterable[bytes | memoryview], *, durable: bool = True) -> None:
        self.location = f"{target}.{uuid.uuid4().hex[:8]}.partial"
        try:
            if files.is_url(target):
                with tempfile.TemporaryDirectory() as folder:  # an upload from a file can be tried again
                    self.checksum = _fill(spool := os.path.join(folder, "upload"), pieces, durable=True)
                    fs, path = files.filesystem(self.location)
                    fs.put_file(spool, path)
            else:
                self.checksum = _fill(self.location, pieces, durable=durable)
        except BaseException:
            self.discard()
            raise

    def discard(self) -> None:
        """Without patience, and without an error: the one that led here is the one to report."""
        with suppress(Exception):
            fs, path = files.filesystem(self.location)
            fs.unwrapped.rm_file(path)


def move(source: str, target: str, proof: Proof = has_our_name) -> None:
    """Rename a file. A reader of `target` sees the old file or the new one."""
    require(target, proof)
    if not files.is_url(source):
        with_retries(os.replace, source, target)
    elif source != target:
        fs, path = files.filesystem(source)
        fs.cp_file(path, files.filesystem(target)[1])
        fs.rm_file(path)


def write_pieces(
    location: str,
    pieces: Iterable[bytes | memoryview],
    proof: Proof = has_our_name,
    *,
    durable: bool = True,
    like: str = "",
) -> None:
    """Write a file of any size, which appears only when it is whole. It gets the owner and mode of `like`."""
    require(location, proof)
    draft = Draft(location, pieces, durable=durable)
    try:
        if like:
            with suppress(OSError):  # SMB shares and FAT drives give all files one mode
                shutil.copymode(like, draft.location)
            with suppress(OSError, AttributeError):  # only root may give a file away; Windows has no chown
                os.chown(draft.location, os.stat(like).st_uid, os.stat(like).st_gid)
        move(draft.location, location, proof)
    except BaseException:
        draft.discard()
        raise
    if durable and not files.is_url(location):
        with suppress(OSError), ExitStack() as stack:  # Windows cannot open a folder, and has no need to
            stack.callback(os.close, folder := os.open(os.path.dirname(location), os.O_RDONLY))
            _sync(folder)


def write(
    location: str,
    data: bytes | memoryview,
    proof: Proof = has_our_name,
    *,
    durable: bool = False,
    like: str = "",
) -> None:
    """Write a small file. An object store shows an upload only when it is whole, and so needs no draft."""
    if files.is_url(location):
        require(location, proof)
        fs, path = files.filesystem(location)
        fs.pipe_file(path, bytes(data))
    else:
        with_retries(write_pieces, location, [data], proof, durable=durable, like=like)


def append(draft: str, data: bytes) -> None:
    """Add to a local draft, which arrives in pieces."""
    require(draft, lambda at: bool(DRAFT.search(at)))
    os.makedirs(os.path.dirname(draft), exist_ok=True)
    with open(draft, "ab") as stream:
        stream.write(data)


def link(location: str, target: str) -> None:
    """Make a local symbolic link where nothing is."""
    os.makedirs(os.path.dirname(location), exist_ok=True)
    os.symlink(target, location)


def json_bytes(value: object, indent: int | None = None) -> bytes:
    return json.dumps(value, indent=indent, allow_nan=False).encode() + b"\n"


def renew(location: str, data: bytes) -> None:
    """Rewrite one of our small files in place. One that has been removed stays so, and is an error."""
    require(location, has_our_name)
    if not files.is_url(location):
        os.utime(location)  # which works on a full disk too
        with open(location, "r+b") as stream:
            stream.truncate(stream.write(data))
    elif files.exists(location):
        write(location, data)


def touch(location: str) -> None:
    """Make an empty file with one of our names, or renew its time. That works on a full disk too."""
    require(location, has_our_name)
    fs, path = files.filesystem(location)
    if not files.is_url(location):
        fs.makedirs(os.path.dirname(path), exist_ok=True)
    fs.touch(path)


def remove(location: str, proof: Proof = has_our_name) -> None:
    """Remove one file, if it is there and is ours. fsspec's `rm` would read brackets as a pattern."""
    fs, path = files.filesystem(location)
    with suppress(FileNotFoundError, NotADirectoryError):
        if proof(location):
            fs.rm_file(path)


def remove_if_empty(folder: str) -> bool:
    """Remove a local folder that holds nothing. Object stores have no folders."""
    with suppress(OSError):
        if not files.is_url(folder):
            os.rmdir(folder)
            return True
    return False


def remove_below(folder: str, names: Iterable[str] | None = None, proof: Proof = has_our_name) -> None:
    """Remove our files below a folder, or those of them in `names`, and the folders that this empties."""

    def remove_one(name: str) -> None:
        remove(files.join(folder, name), proof)
        while (name := name.rpartition("/")[0]) and remove_if_empty(files.join(folder, name)):
            pass

    with ThreadPoolExecutor(16 if files.is_url(folder) else 1) as pool:
        list(pool.map(remove_one, files.tree(folder) if names is None else names))
    if names is None:
        for below, _, _ in os.walk(folder):  # a failed write leaves the folder of an array or its chunks
            if has_our_name(f"{below}/zarr.json") or has_our_name(f"{below}/0"):
                remove_one(os.path.relpath(below, folder) + "/zarr.json")
        remove_if_empty(folder)
