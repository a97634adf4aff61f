"""A file of the user's own vectors, with the path of each one's photo: .npy, Zarr or Parquet.

Opening one reads its paths and no vectors. The handle is small, and reads any range of rows.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any, Literal

import numpy as np

from htvw_dask.arrays import Array
from htvw_dask.errors import HtvwError, InputError
from htvw_dask.io import files
from htvw_dask.io.retry import is_storage_error, patiently
from htvw_dask.io.rows import Row
from htvw_dask.io.sheets import read_sheet, text
from htvw_dask.io.tables import locate

MIN_DIMS, MAX_DIMS = 2, 65_536
_PARQUET = (".parquet", ".pq")
_PARQUET_BATCH_VALUES = 2**21

Format = Literal[".npy", "Zarr", "Parquet"]


@dataclass(frozen=True)
class VectorFile:
    location: str
    format: Format
    n_rows: int
    n_dims: int
    #: Parquet only: the columns that make a vector, and each file with its number of rows.
    columns: tuple[str, ...] = ()
    parts: tuple[tuple[str, int], ...] = ()

    @property
    def rows_at_once(self) -> int:
        """How many rows it is safe to read in one piece."""
        return 2**24 // self.n_dims

    def read(self, rows: range) -> Array:
        """(len(rows), n_dims) in the file's own type. A Parquet null is NaN."""
        reader = {".npy": _npy_rows, "Zarr": _zarr_rows, "Parquet": _parquet_rows}[self.format]
        with _reading(self.location, self.format):
            return np.asarray(patiently(reader, self, rows))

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
    return unicodedata.normalize("NFC", path.strip().replace("\\", "/").removeprefix("./"))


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


def _open(location: str) -> IO[bytes]:
    fs, path = files.filesystem(location)
    stream: IO[bytes] = fs.open(path, "rb", cache_type="none")
    return stream


def _check_array(location: str, shape: tuple[int, ...], dtype: Any) -> None:
    if len(shape) != 2:
        raise InputError(f"{location}: the vectors must have the shape (photos, values), got {shape}")
    if dtype.kind not in "fiub":
        raise InputError(f"{location}: the vectors must be real numbers, got the type {dtype}")
    if not MIN_DIMS <= shape[1] <= MAX_DIMS:
        raise InputError(
            f"{location}: a vector must have {MIN_DIMS} to {MAX_DIMS:,} values, got {shape[1]:,}"
        )


def _paths_beside(location: str) -> list[str]:
    """NAME.npy has its paths in NAME.txt, one a line, or in the `path` column of NAME.csv."""
    folder, _, name = location.rpartition("/")
    stem = files.join(folder, name.rpartition(".")[0] or name)
    if files.exists(f"{stem}.txt"):
        data = files.read_bytes(f"{stem}.txt")
        encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
        lines = data.decode(encoding, "surrogateescape").replace("\r", "\n").split("\n")
        return [line for line in lines if line.strip()]
    if files.exists(f"{stem}.csv"):
        sheet = read_sheet(f"{stem}.csv")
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


def _open_npy(location: str) -> tuple[VectorFile, list[str]]:
    with _open(location) as stream:
        shape, _, dtype = _npy_header(stream)
        _check_array(location, shape, dtype)
        if stream.tell() + shape[0] * shape[1] * dtype.itemsize > stream.seek(0, 2):
            raise InputError(f"{location}: the file is cut short of its shape {shape}")
    return VectorFile(location, ".npy", shape[0], shape[1]), _paths_beside(location)


def _npy_rows(file: VectorFile, rows: range) -> Array:
    with _open(file.location) as stream:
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


def _open_zarr(location: str) -> tuple[VectorFile, list[str]]:
    vectors, paths = _zarr_arrays(location)
    _check_array(location, vectors.shape, vectors.dtype)
    file = VectorFile(location, "Zarr", vectors.shape[0], vectors.shape[1])
    return file, _paths_beside(location) if paths is None else _as_paths(location, paths[...].tolist())


def _zarr_rows(file: VectorFile, rows: range) -> Array:
    return np.asarray(_zarr_arrays(file.location)[0][rows.start : rows.stop])


def _as_paths(location: str, values: Sequence[Any]) -> list[str]:
    for number, value in enumerate(values):
        if not (value and isinstance(value, str | bytes)):
            raise InputError(f"{location}: the path of vector {number} must be text, got {value!r:.60}")
    return [value if isinstance(value, str) else value.decode(errors="surrogateescape") for value in values]


def _parquet_columns(location: str, schema: Any) -> tuple[str, tuple[str, ...]]:
    """The path's column, and the vector's: one of lists, or else all that hold floats."""
    from pyarrow import types

    def holds_numbers(kind: Any) -> bool:
        is_list = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
        return is_list and (types.is_floating(kind.value_type) or types.is_integer(kind.value_type))

    paths = [name for name in schema.names if name.strip().lower() == "path"]
    lists = [field.name for field in schema if holds_numbers(field.type)]
    floats = [field.name for field in schema if types.is_floating(field.type)]
    columns = ["vector"] if "vector" in lists else lists or floats
    if len(paths) != 1:
        raise InputError(f"{location}: one column must be named 'path'; the columns are {schema.names[:8]}")
    if len(lists) > 1 and "vector" not in lists:
        raise InputError(f"{location}: the columns {lists} all hold lists; name the one to use 'vector'")
    if not columns:
        raise InputError(f"{location}: no column holds flat lists of numbers, and none holds floats")
    return paths[0], tuple(columns)


def _open_parquet(location: str, members: Sequence[str]) -> tuple[VectorFile, list[str]]:
    from pyarrow import parquet

    paths: list[Any] = []
    parts, layouts, n_dims = [], set(), 0
    for member in members:
        with _open(member) as stream:
            table = parquet.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
            path, columns = _parquet_columns(member, table.schema_arrow)
            paths += table.read([path]).column(0).to_pylist()
            parts.append((member, table.metadata.num_rows))
            layouts.add(columns)
            batches = table.iter_batches(1, columns=columns)
            while not n_dims and (batch := next(batches, None)) is not None:
                first = batch.column(0)[0].as_py()
                n_dims = len(columns) if len(columns) > 1 else 0 if first is None else np.size(first)
    if len(layouts) > 1:
        raise InputError(f"{location}: its Parquet files differ in their columns")
    _check_array(location, (len(paths), n_dims), np.dtype(float))
    file = VectorFile(location, "Parquet", len(paths), n_dims, columns, tuple(parts))
    return file, _as_paths(location, paths)


def _batch_rows(file: VectorFile, batch: Any, first: int) -> Array:
    if len(file.columns) > 1:
        return np.stack([column.to_numpy(zero_copy_only=False) for column in batch.columns], 1)
    from pyarrow import compute

    lists = batch.column(0)
    lengths = compute.list_value_length(lists).fill_null(file.n_dims).to_numpy()
    if (odd := np.flatnonzero(lengths != file.n_dims)).size:
        raise InputError(
            f"{file.location}: vector {first + odd[0]} (counted from 0) has {lengths[odd[0]]} values, "
            f"and the first has {file.n_dims}"
        )
    values = lists.drop_null().flatten().to_numpy(zero_copy_only=False).reshape(-1, file.n_dims)
    rows = np.full((len(lists), file.n_dims), np.nan, np.result_type(values, np.float32))
    rows[lists.is_valid().to_numpy(zero_copy_only=False)] = values
    return rows


def _parquet_rows(file: VectorFile, rows: range) -> Array:
    """A row group can only be read from its start, so it passes by in batches that are mostly let go."""
    from pyarrow import parquet

    pieces, start, size = [], 0, max(1, _PARQUET_BATCH_VALUES // file.n_dims)
    for member, n_rows in file.parts:
        if start < rows.stop and start + n_rows > rows.start:
            with _open(member) as stream:
                table = parquet.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
                counts = [table.metadata.row_group(group).num_rows for group in range(table.num_row_groups)]
                skipped = int(np.searchsorted(np.cumsum(counts), rows.start - start, side="right"))
                at = start + sum(counts[:skipped])
                for batch in table.iter_batches(size, range(skipped, len(counts)), file.columns, False):
                    first, last = max(at, rows.start), min(at + len(batch), rows.stop)
                    if first < last:
                        pieces.append(_batch_rows(file, batch.slice(first - at, last - first), first))
                    if (at := at + len(batch)) >= rows.stop:
                        break
        start += n_rows
    return np.concatenate(pieces)


def open_vectors(source: str) -> tuple[VectorFile, list[str]]:
    """The file, and the path of each of its rows. Raises InputError."""
    location = files.absolute(source)
    if not files.exists(location):
        raise InputError(f"{location}: no such file or folder")
    fs, path = files.filesystem(location)
    inside = files.children(location) if fs.isdir(path) else []
    members = [files.join(location, n) for n in inside if n.lower().endswith(_PARQUET) and n[0] not in "._"]
    if {"zarr.json", ".zarray", ".zgroup"}.intersection(inside):
        with _reading(location, "Zarr"):
            file, paths = patiently(_open_zarr, location)
    elif members or (location.lower().endswith(_PARQUET) and not fs.isdir(path)):
        with _reading(location, "Parquet"):
            file, paths = patiently(_open_parquet, location, members or [location])
    elif location.lower().endswith(".npy") and not fs.isdir(path):
        with _reading(location, ".npy"):
            file, paths = patiently(_open_npy, location)
    else:
        raise InputError(f"{location}: vectors must be in a .npy file, a Zarr folder, or Parquet files")
    if len(paths) != file.n_rows:
        raise InputError(f"{location}: there are {file.n_rows:,} vectors and {len(paths):,} paths")
    return file, paths
