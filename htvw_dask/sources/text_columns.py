"""Text in Arrow columns. They hold bytes, because a file's name need not be valid Unicode."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from htvw_dask.methods.arrays import Array

#: So many rows are Python objects at a time.
BATCH_ROWS = 2**14
TEXT = pa.large_binary()


def encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def decoded(cell: bytes) -> str:
    return cell.decode("utf-8", "surrogatepass")


def text_batches(names: Sequence[str], lines: Iterable[Sequence[str]]) -> Iterator[pa.Table]:
    """Yield tables of some lines each. The last is empty."""
    lines = iter(lines)
    while batch := list(islice(lines, BATCH_ROWS)):
        yield pa.table(
            [pa.array(map(encoded, cells), TEXT) for cells in zip(*batch, strict=True)], names=names
        )
    yield pa.table([pa.array([], TEXT)] * len(names), names=names)


def text_table(names: Sequence[str], lines: Iterable[Sequence[str]]) -> pa.Table:
    return pa.concat_tables(text_batches(names, lines))


def text_column(texts: Iterable[str]) -> pa.ChunkedArray:
    return text_table(["text"], zip(texts))["text"]


def texts_in(column: pa.ChunkedArray) -> Iterator[str]:
    for start in range(0, len(column), BATCH_ROWS):
        yield from map(decoded, column.slice(start, BATCH_ROWS).cast(TEXT).to_pylist())


def as_fixed(column: pa.ChunkedArray, width: int) -> Array:
    """Give short ASCII texts as an array of bytes."""
    padded = (
        pc.ascii_rpad(column.cast(pa.large_string()), width, "\0").cast(pa.binary(width)).combine_chunks()
    )
    return np.frombuffer(padded.buffers()[1] or b"", f"S{width}", len(padded))


def lines_in(table: pa.Table) -> Iterator[tuple[str, ...]]:
    return zip(*map(texts_in, table.columns), strict=True)


def as_array(table: pa.Table) -> Array:
    """Serialise a table in Arrow's IPC format, as an array for the store."""
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table.combine_chunks())
    return np.frombuffer(sink.getvalue(), np.uint8)


def as_table(array: Array) -> pa.Table:
    return pa.ipc.open_stream(pa.py_buffer(array)).read_all()
