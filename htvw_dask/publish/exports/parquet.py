"""Parquet files: the scores with the labels, and what the export of vectors needs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, compress
from tempfile import TemporaryFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from htvw_dask.errors import InputError
from htvw_dask.methods.arrays import Array
from htvw_dask.publish.exports.labels import Label, read_labels
from htvw_dask.publish.exports.places import read_rows
from htvw_dask.publish.exports.subset import EVERYTHING, Subset
from htvw_dask.publish.exports.summary import ExportSummary
from htvw_dask.publish.exports.tables import read_scores
from htvw_dask.runtime.storage import files, writing
from htvw_dask.sources.details import FROM_EXIF, Details

_MARK = b"htvw_bytes"
_EXIF_TYPES = dict(
    zip(FROM_EXIF, ("timestamp[s]", "double", "double", "string", "int32", "int32"), strict=True)
)


def as_text(paths: Iterable[str | None]) -> pa.Array:
    """Spell bytes that are not UTF-8 as the tables do."""
    return pa.array([path and path.encode(errors="backslashreplace").decode() for path in paths], pa.string())


def _is_ours(location: str) -> bool:
    """The footer says where the rows end, which no longer holds once another program has written the file."""
    with suppress(OSError, pa.ArrowException, KeyError, TypeError), files.open_stream(location) as stream:
        footer = pq.read_metadata(stream)
        return bool(int(footer.metadata[_MARK]) == stream.seek(0, 2) - footer.serialized_size - 8)
    return False


def write_parquet(out: str, parts: Iterable[pa.Table]) -> None:
    """Write tables of one schema as a file, holding one at a time."""
    if files.is_folder(out):
        raise InputError(f"{out} is a folder; name a file, such as results.parquet")
    writing.require(out, _is_ours)
    first = next(parts := iter(parts))
    with TemporaryFile() as spool:
        with pq.ParquetWriter(spool, first.schema) as writer:
            for part in chain([first], parts):
                writer.write_table(part)
            writer.add_key_value_metadata({_MARK: str(spool.tell())})
        spool.seek(0)
        writing.write_pieces(out, iter(partial(spool.read, 2**23), b""), _is_ours)


def detail_columns(run: str, paths: Sequence[str]) -> dict[str, pa.Array]:
    """What the cameras noted has its own types. The user's columns are text."""
    details, columns = Details(rows := read_rows(run)), {}
    frame = details.frame.set_axis(pd.Index(list(rows.paths()), object))
    for name, cells in frame[~frame.index.duplicated()].reindex(pd.Index(paths, object)).items():
        kind = pa.string() if name in details.columns else _EXIF_TYPES[name]
        columns[name] = as_text(cells.map(str, na_action="ignore").replace({np.nan: None})).cast(kind)
    return columns


def results_table(paths: list[str], concepts: list[str], scores: Array, labels: Iterable[Label]) -> pa.Table:
    """A row for each photo: path, scores, and its labels in all and by source."""
    lists = {name: defaultdict[str, list[str]](list) for name in ("labels", "given", "answered", "predicted")}
    for label in labels:
        for name in ("labels", label.source):
            lists[name][label.path].append(label.concept.encode(errors="backslashreplace").decode())
    columns = {
        name: pa.array([by_path.get(path, ()) for path in paths], pa.list_(pa.string()))
        for name, by_path in lists.items()
    }
    names = [
        f"{name} (score)" if name in ("path", *lists) else name for name in as_text(concepts).to_pylist()
    ]
    return pa.table({"path": as_text(paths)} | dict(zip(names, scores.T, strict=True)) | columns)


def export(run: str, out: str, *, subset: Subset = EVERYTHING) -> ExportSummary:
    """Write the results, with what is known of each photo."""
    paths, concepts, scores = read_scores(run, gaps=True)
    paths = list(compress(paths, kept := subset.marks(run, paths)))
    table = results_table(paths, concepts, scores[kept], read_labels(run))
    for name, cells in detail_columns(run, paths).items():
        table = table.append_column(f"{name} (column)" if name in table.column_names else name, cells)
    write_parquet(out, [table])
    return ExportSummary(len(paths), 0)
