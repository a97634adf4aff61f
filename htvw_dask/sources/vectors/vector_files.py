"""A file of the user's own vectors, with the path of each one's photo: .npy, Zarr or Parquet.

Opening one reads its paths and no vectors. The handle is small, and reads any range of rows.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any, Literal

import numpy as np

from htvw_dask.errors import HtvwError, InputError
from htvw_dask.methods.arrays import Array
from htvw_dask.redaction import redact
from htvw_dask.runtime.storage import files
from htvw_dask.runtime.storage.retry import is_storage_error, with_retries
from htvw_dask.sources.paths.finding import locate
from htvw_dask.sources.rows import Row
from htvw_dask.sources.tables.documents import text_lines
from htvw_dask.sources.tables.sheets import PARQUET, read_sheet, text
from htvw_dask.sources.vectors import parquet

MIN_DIMS, MAX_DIMS = 2, 65_536

Format = Literal[".npy", "Zarr", "Parquet"]


@dataclass(frozen=True)
class VectorFile:
    location: str
    format: Format
    n_rows: int
    n_dims: int
    layout: parquet.Layout | None = None

    @property
    def rows_at_once(self) -> int:
        """How many rows it is safe to read in one piece."""
        return 2**24 // self.n_dims

    def read(self, rows: range) -> Array:
        """(len(rows), n_dims) in the file's own type. A Parquet null is NaN."""
        reader = {".npy": _npy_rows, "Zarr": _zarr_rows, "Parquet": _parquet_rows}[self.format]
        with _reading(self.location, self.format):
            return np.asarray(with_retries(reader, self, rows))

    def stamp(self) -> list[Any]:
        """Changes whenever the vectors do."""
        fs, path = files.filesystem(self.location)
        found = files.tree(self.location) or {"": fs.info(path)}
        return sorted([name, d["size"], files.modified(d), d.get("ETag", "")] for name, d in found.items())

    def match(self, paths: Sequence[str], rows: Sequence[Row]) -> Array:
        """Each row's number in the file, or −1: by its path as written, else by the file that it leads to."""
        by_path = self._numbered([_plain(path) for path in paths])
        numbers = np.array([by_path.get(_plain(row.path), -1) for row in rows], np.int64)
        if (lacking := np.flatnonzero(numbers < 0)).size:
            folder = self.location.rpartition("/")[0]
            by_location = self._numbered([_plain(locate(folder, path)) for path in paths])
            numbers[lacking] = [by_location.get(_plain(rows[at].location), -1) for at in lacking.tolist()]
        return numbers

    def _numbered(self, paths: Sequence[str]) -> dict[str, int]:
        numbers: dict[str, int] = {}
        for number, path in enumerate(paths):
            if numbers.setdefault(path, number) != number:
                raise InputError(
                    f"{self.location}: vectors {numbers[path]} and {number} (counted from 0) both have "
                    f"the path {path!r}; keep one"
                )
        return numbers


def _plain(path: str) -> str:
    return unicodedata.normalize("NFC", redact(path.strip()).replace("\\", "/").removeprefix("./"))


@contextmanager
def _reading(location: str, format: str) -> Iterator[None]:
    try:
        yield
    except (HtvwError, MemoryError):
        raise
    except Exception as error:  # the three libraries raise a dozen types for a damaged file
        if is_storage_error(error) and not isinstance(error, FileNotFoundError | PermissionError):
            raise
        raise InputError(
            f"{location}: cannot be read as {format} ({' '.join(str(error).split())})"
        ) from error


def _check_array(location: str, shape: tuple[int, ...], dtype: Any) -> None:
    if len(shape) != 2:
        raise InputError(f"{location}: the vectors must have the shape (photos, values), got {shape}")
    if dtype.kind not in "fiub":
        raise InputError(f"{location}: the vectors must be real numbers, got the type {dtype}")
    if not MIN_DIMS <= shape[1] <= MAX_DIMS:
        raise InputError(
            f"{location}: a vector must have {MIN_DIMS} to {MAX_DIMS:,} values, got {shape[1]:,}"
        )


def _paths_beside(location: str, encoding: str | None) -> list[str]:
    """NAME.npy has its paths in NAME.txt, one a line, or in the `path` column of NAME.csv."""
    folder, _, name = location.rpartition("/")
    stem = files.join(folder, name.rpartition(".")[0] or name)
    if files.exists(f"{stem}.txt"):
        lines = text_lines(f"{stem}.txt", files.read_bytes(f"{stem}.txt"), encoding)
        return [path for line in lines if (path := text(line.lstrip("\ufeff")))]
    if files.exists(f"{stem}.csv"):
        sheet = read_sheet(f"{stem}.csv", encoding)
        column = sheet.required("path")
        return [text(cells[column]) for _, cells in sheet.rows()]
    raise InputError(
        f"{location}: nothing says whose vectors these are; write the photos' paths in the same order "
        f"into {stem}.txt, one a line, or into the path column of {stem}.csv"
    )


def _npy_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, Any]:
    if np.lib.format.read_magic(stream) == (1, 0):
        return np.lib.format.read_array_header_1_0(stream)
    return np.lib.format.read_array_header_2_0(stream)


def _open_npy(location: str, encoding: str | None) -> tuple[VectorFile, list[str]]:
    with files.open_stream(location) as stream:
        shape, _, dtype = _npy_header(stream)
        _check_array(location, shape, dtype)
        if stream.tell() + shape[0] * shape[1] * dtype.itemsize > stream.seek(0, 2):
            raise InputError(f"{location}: the file is cut short of its shape {shape}")
    return VectorFile(location, ".npy", shape[0], shape[1]), _paths_beside(location, encoding)


def _npy_rows(file: VectorFile, rows: range) -> Array:
    with files.open_stream(file.location) as stream:
        _, by_column, dtype = _npy_header(stream)
        origin = stream.tell()

        def values(first: int, count: int) -> Array:
            stream.seek(origin + first * dtype.itemsize)
            return np.frombuffer(stream.read(count * dtype.itemsize), dtype, count)

        if by_column:  # as a data frame's values are saved
            return np.stack([values(c * file.n_rows + rows.start, len(rows)) for c in range(file.n_dims)], 1)
        return values(rows.start * file.n_dims, len(rows) * file.n_dims).reshape(len(rows), -1)


def _zarr_arrays(location: str) -> tuple[Any, Any]:
    """The vectors, and the paths if they are stored with them."""
    import zarr

    node = zarr.open(location, mode="r")
    if isinstance(node, zarr.Array):
        return node, None
    if "vectors" not in node:
        raise InputError(f"{location}: the Zarr group needs an array named vectors, and has {sorted(node)}")
    return node["vectors"], node.get("paths")


def _open_zarr(location: str, encoding: str | None) -> tuple[VectorFile, list[str]]:
    vectors, paths = _zarr_arrays(location)
    _check_array(location, vectors.shape, vectors.dtype)
    file = VectorFile(location, "Zarr", vectors.shape[0], vectors.shape[1])
    return file, _paths_beside(location, encoding) if paths is None else _as_paths(
        location, paths[...].tolist()
    )


def _zarr_rows(file: VectorFile, rows: range) -> Array:
    return np.asarray(_zarr_arrays(file.location)[0][rows.start : rows.stop])


def _as_paths(location: str, values: Sequence[Any]) -> list[str]:
    for number, value in enumerate(values):
        if not (value and isinstance(value, str | bytes)):
            raise InputError(f"{location}: the path of vector {number} must be text, got {value!r:.60}")
    return [value if isinstance(value, str) else value.decode(errors="surrogateescape") for value in values]


def _open_parquet(location: str, members: Sequence[str]) -> tuple[VectorFile, list[str]]:
    layout, paths = parquet.inspect(location, members)
    _check_array(location, (len(paths), layout.n_dims), np.dtype(float))
    return VectorFile(location, "Parquet", len(paths), layout.n_dims, layout), _as_paths(location, paths)


def _parquet_rows(file: VectorFile, rows: range) -> Array:
    assert file.layout
    return parquet.read_rows(file.layout, rows)


def open_vectors(source: str, encoding: str | None = None) -> tuple[VectorFile, list[str]]:
    """The file, and the path of each of its rows. Raises InputError."""
    location = files.absolute(source)
    if not files.exists(location):
        raise InputError(f"{location}: no such file or folder")
    fs, path = files.filesystem(location)
    inside = files.children(location) if fs.isdir(path) else []
    members = [files.join(location, n) for n in inside if n.lower().endswith(PARQUET) and n[0] not in "._"]
    if {"zarr.json", ".zarray", ".zgroup"}.intersection(inside):
        with _reading(location, "Zarr"):
            file, paths = with_retries(_open_zarr, location, encoding)
    elif members or (location.lower().endswith(PARQUET) and not fs.isdir(path)):
        with _reading(location, "Parquet"):
            file, paths = with_retries(_open_parquet, location, members or [location])
    elif location.lower().endswith(".npy") and not fs.isdir(path):
        with _reading(location, ".npy"):
            file, paths = with_retries(_open_npy, location, encoding)
    else:
        raise InputError(f"{location}: vectors must be in a .npy file, a Zarr folder, or Parquet files")
    if len(paths) != file.n_rows:
        raise InputError(f"{location}: there are {file.n_rows:,} vectors and {len(paths):,} paths")
    return file, paths
