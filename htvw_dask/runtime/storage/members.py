"""Pictures that lie inside a shard, and are read without opening it as a whole.

Their locations say where: `SHARD.tar/NAME#bytes=OFFSET,SIZE`, and `FILE.parquet/NAME#row=NUMBER,COLUMN`.
"""

import io
import re
import time
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import accumulate
from typing import IO, Any, NamedTuple

import fsspec

from htvw_dask.errors import DamagedContainerError

#: Members that lie this near each other are fetched by one request, of at most so many bytes.
MAX_GAP, MAX_REQUEST = 8 * 2**20, 128 * 2**20
#: A shard's size and time are taken to hold for so many seconds.
STAMP_SECONDS = 2
_LOCATION = re.compile(r"(?s)(.*?\.(?i:tar|parquet))/.*#(?:bytes=(\d+),(\d+)|row=(\d+),([^#]+))")

FileSystemOf = Callable[[str], tuple[Any, str]]


class Member(NamedTuple):
    shard: str
    start: int  # a byte, or a row
    size: int
    column: str


def member_at(location: str) -> Member | None:
    if "#" not in location or not (found := _LOCATION.fullmatch(location)):
        return None
    return Member(found[1], int(found[2] or found[4]), int(found[3] or 0), found[5] or "")


def picture_in(cell: Any) -> bytes:
    """Hugging Face keeps a picture's bytes beside its path."""
    return (cell.get("bytes") if isinstance(cell, dict) else cell) or b""


class MemberReader:
    """Reads members. Those that are `expected` come with their neighbours, so take them in order."""

    def __init__(self, filesystem_of: FileSystemOf, expected: Iterable[Member] = ()) -> None:
        self._filesystem_of, self._expected = filesystem_of, defaultdict[str, list[Member]](list)
        for member in sorted(expected):
            self._expected[member.shard].append(member)
        self._shard, self._held = "", range(0)
        self._content: Any = None

    def _fetch_bytes(self, member: Member) -> tuple[range, bytes]:
        (fs, path), end = self._filesystem_of(member.shard), member.start + member.size
        for other in (known := self._expected[member.shard])[bisect_left(known, member) :]:
            if other.start > end + MAX_GAP or other.start + other.size > member.start + MAX_REQUEST:
                break
            end = max(end, other.start + other.size)
        return range(member.start, end), fs.cat_file(path, start=member.start, end=end)

    def _fetch_rows(self, member: Member) -> tuple[range, Any]:
        import pyarrow as pa
        import pyarrow.parquet as pq

        fs, path = self._filesystem_of(member.shard)
        with fs.open(path, "rb", cache_type="none") as stream:
            try:
                groups = (file := pq.ParquetFile(stream)).metadata
                starts = [0, *accumulate(groups.row_group(n).num_rows for n in range(groups.num_row_groups))]
                group = bisect_right(starts, member.start) - 1
                return range(*starts[group : group + 2]), file.read_row_group(group, [member.column])[0]
            except (pa.ArrowException, IndexError) as error:
                raise DamagedContainerError(f"{member.shard}: cannot be read as Parquet ({error})") from error

    def read(self, member: Member) -> bytes:
        last = member.start + max(member.size - 1, 0)
        if member.shard != self._shard or member.start not in self._held or last not in self._held:
            self._held, self._content = (self._fetch_rows if member.column else self._fetch_bytes)(member)
            self._shard = member.shard
        at = member.start - self._held.start
        return (
            picture_in(self._content[at].as_py())
            if member.column
            else bytes(self._content[at : at + member.size])
        )


@lru_cache(maxsize=64)
def _shard_info(shard: str, filesystem_of: FileSystemOf, _period: int) -> dict[str, Any]:
    fs, path = filesystem_of(shard)
    return dict(fs.info(path))


class MemberFile(fsspec.AbstractFileSystem):
    """One member, as a file with its shard's time."""

    cachable = False

    def __init__(self, member: Member, filesystem_of: FileSystemOf) -> None:
        super().__init__()
        self._member, self._filesystem_of = member, filesystem_of

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        shard = _shard_info(self._member.shard, self._filesystem_of, int(time.monotonic() / STAMP_SECONDS))
        return shard | {"name": path, "size": self._member.size}

    def cat_file(self, path: str, start: int | None = None, end: int | None = None, **_: Any) -> bytes:
        return MemberReader(self._filesystem_of).read(self._member)[start:end]

    def open(self, path: str, mode: str = "rb", **_: Any) -> IO[bytes]:
        if mode != "rb":
            raise PermissionError(f"{self._member.shard}: a shard is only read")
        return io.BytesIO(self.cat_file(path))
