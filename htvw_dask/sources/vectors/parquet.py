"""Vectors in Parquet files: one column of lists, or a column for each value."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from htvw_dask.errors import InputError
from htvw_dask.methods.arrays import Array
from htvw_dask.runtime.storage import files

_BATCH_VALUES = 2**21


class Layout(NamedTuple):
    location: str
    n_dims: int
    columns: tuple[str, ...]  # those that make a vector
    parts: tuple[tuple[str, int], ...]  # each file, with its number of rows


def _columns(location: str, schema: Any) -> tuple[str, tuple[str, ...]]:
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


def inspect(location: str, members: Sequence[str]) -> tuple[Layout, list[Any]]:
    """The layout of the files `members`, and their column of paths."""
    from pyarrow import parquet

    paths: list[Any] = []
    parts, layouts, n_dims = [], set(), 0
    for member in members:
        with files.open_stream(member) as stream:
            table = parquet.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
            path, columns = _columns(member, table.schema_arrow)
            paths += table.read([path]).column(0).to_pylist()
            parts.append((member, table.metadata.num_rows))
            layouts.add(columns)
            batches = table.iter_batches(1, columns=columns)
            while not n_dims and (batch := next(batches, None)) is not None:
                first = batch.column(0)[0].as_py()
                n_dims = len(columns) if len(columns) > 1 else 0 if first is None else np.size(first)
    if len(layouts) > 1:
        raise InputError(f"{location}: its Parquet files differ in their columns")
    return Layout(location, n_dims, columns, tuple(parts)), paths


def _batch_rows(layout: Layout, batch: Any, first: int) -> Array:
    if len(layout.columns) > 1:
        return np.stack([column.to_numpy(zero_copy_only=False) for column in batch.columns], 1)
    from pyarrow import compute

    lists = batch.column(0)
    lengths = compute.list_value_length(lists).fill_null(layout.n_dims).to_numpy()
    if (odd := np.flatnonzero(lengths != layout.n_dims)).size:
        raise InputError(
            f"{layout.location}: vector {first + odd[0]} (counted from 0) has {lengths[odd[0]]} values, "
            f"and the first has {layout.n_dims}"
        )
    values = lists.drop_null().flatten().to_numpy(zero_copy_only=False).reshape(-1, layout.n_dims)
    rows = np.full((len(lists), layout.n_dims), np.nan, np.result_type(values, np.float32))
    rows[lists.is_valid().to_numpy(zero_copy_only=False)] = values
    return rows


def read_rows(layout: Layout, rows: range) -> Array:
    """A row group can only be read from its start, so it passes by in batches that are mostly let go."""
    from pyarrow import parquet

    pieces, start, size = [], 0, max(1, _BATCH_VALUES // layout.n_dims)
    for member, n_rows in layout.parts:
        if start < rows.stop and start + n_rows > rows.start:
            with files.open_stream(member) as stream:
                table = parquet.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
                counts = [table.metadata.row_group(group).num_rows for group in range(table.num_row_groups)]
                skipped = int(np.searchsorted(np.cumsum(counts), rows.start - start, side="right"))
                at = start + sum(counts[:skipped])
                for batch in table.iter_batches(size, range(skipped, len(counts)), layout.columns, False):
                    first, last = max(at, rows.start), min(at + len(batch), rows.stop)
                    if first < last:
                        pieces.append(_batch_rows(layout, batch.slice(first - at, last - first), first))
                    if (at := at + len(batch)) >= rows.stop:
                        break
        start += n_rows
    return np.concatenate(pieces)
