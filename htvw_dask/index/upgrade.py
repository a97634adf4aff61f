"""Read an older index.

In format 2 the table was packed into NumPy arrays, and matrices had no ids. In 3 it may lack columns.
"""

import json
import zlib
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from htvw_dask.index.photos import Index, Items
from htvw_dask.methods.arrays import Array
from htvw_dask.runtime.cache import Cache
from htvw_dask.runtime.storage import files, store
from htvw_dask.runtime.storage.ids import ids_of
from htvw_dask.runtime.storage.matrix import Matrix
from htvw_dask.sources.rows import Row
from htvw_dask.sources.table import PhotoTable, tag_column
from htvw_dask.sources.text_columns import TEXT, as_array, as_table

_LABEL_FIELDS = "positives negatives unknowns listed split judged asked checked incomplete".split()  # noqa: SIM905


def _rows(arrays: Mapping[str, Array]) -> Iterator[Row]:
    data, (folders, tags, groups, labels) = (
        arrays["texts"].tobytes(),
        json.loads(zlib.decompress(arrays["values"].data)),
    )
    labels = [
        {
            name: frozenset(v) if isinstance(v, list) else v
            for name, v in zip(_LABEL_FIELDS, each, strict=True)
        }
        for each in labels
    ]
    for starts, lengths, codes in zip(*(arrays[n].T for n in ("starts", "lengths", "codes")), strict=True):
        spans = zip(starts, starts + lengths, strict=True)
        path, name = (data[start:end].decode("utf-8", "surrogatepass") for start, end in spans)
        yield Row(
            path,
            folders[codes[0]] + name,
            tags=tuple(tags[codes[1]]),
            group=groups[codes[2]],
            **labels[codes[3]],
        )


def _with_ids(cache: Cache, old: store.Meta, ids: Array) -> Matrix:
    blocks = store.read_meta(url := files.join(cache.root, old["index"]))["blocks"]
    form = {"n_dims": old["n_dims"], "sparse": old["is_sparse"]}
    matrix = Matrix.stored(
        cache.root, blocks[0].rpartition("/")[0], blocks, store.read(url) | {"ids": ids}, form
    )
    cache.used.add(cache.name(matrix.index))
    return matrix


def _with_all_columns(stored: Array) -> Array:
    table, schema = as_table(stored), PhotoTable.of([]).arrow.schema
    if table.num_columns == len(schema):
        return stored
    for field in list(schema)[table.num_columns :]:
        empty = pa.repeat(pa.scalar(b"", TEXT), len(table))
        table = table.append_column(field, empty if field.type == TEXT else empty.dictionary_encode())
    return as_array(table)


def current_index(
    cache: Cache, arrays: dict[str, Array], meta: store.Meta
) -> tuple[dict[str, Array], store.Meta]:
    if "texts" not in arrays:
        return arrays | {"rows": _with_all_columns(arrays["rows"])}, meta
    digests = arrays["digests"].view(f"S{arrays['digests'].shape[1]}")[:, 0]
    items = Items(
        digests,
        keys=np.zeros(len(digests), "S1"),
        tags=tag_column(meta["tags"]).take(arrays["tags"]),
        is_settled=np.ones(len(digests), bool),
        of_row=arrays["of_row"],
        reasons=[meta["reasons"][code] for code in arrays["reasons"].tolist()],
    )
    matrices = {name: _with_ids(cache, old, ids_of(digests)) for name, old in meta["matrices"].items()}
    arrays, new = Index(meta["collection"], PhotoTable.of(_rows(arrays)), items, matrices, {}, {}).stored(
        cache.root
    )
    return arrays, new | {name: meta[name] for name in ("vocabularies", "networks")}
