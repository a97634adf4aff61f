"""Where the photos of a result lie. `predict` keeps that in seen.csv, with each file's stamp."""

import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from htvw_dask.index.run import OpenedRun
from htvw_dask.publish.exports.tables import open_table, read_annotations, read_origins, table_of
from htvw_dask.runtime.cache import latest
from htvw_dask.runtime.storage import files
from htvw_dask.runtime.storage.outputs import SEEN, OutputFolder
from htvw_dask.sources.rows import Row
from htvw_dask.sources.table import PhotoTable
from htvw_dask.sources.tables.escaping import restore


class Seen(NamedTuple):
    row: Row
    stamp: str
    model: str  # the key of the one that scored it


def seen_table(rows: Iterable[Row], stamps: Iterable[str], models: Iterable[str]) -> Iterator[bytes]:
    entries = zip(rows, stamps, models, strict=True)
    cells = (
        (r.path, r.location, json.dumps(r.tags), stamp, model, r.columns, r.exif)
        for r, stamp, model in entries
    )
    return table_of(["path", "location", "tags", "stamp", "model", "columns", "exif"], cells)


def read_seen(folder: str) -> list[Seen]:
    """List the rows of the last predictions."""
    if not OutputFolder(folder).is_current(SEEN):
        return []
    seen = []
    for _, cells in open_table(folder, SEEN).rows():
        path, location, tags, stamp, model, columns, exif, *_ = *map(restore, cells), "", ""
        seen.append(
            Seen(Row(path, location, tags=tuple(json.loads(tags)), columns=columns, exif=exif), stamp, model)
        )
    return seen


def read_rows(folder: str) -> PhotoTable:
    """Give the photos of a run or of predictions, with what is known of them."""
    if latest(folder, "index"):
        return OpenedRun.from_store(folder).index.listed()[0]
    return PhotoTable.of(each.row for each in read_seen(folder))


def read_places(folder: str) -> dict[str, str]:
    """Give each scored photo's location, by its path. The predictions of format 1 kept only paths."""
    if files.exists(files.join(folder, "run.json")):
        known = {path: location for path, (location, _) in read_origins(folder).items()}
    else:
        known = {row.path: row.location for row, _, _ in read_seen(folder)}
    return {path: known.get(path, path) for path, _, _ in read_annotations(folder)}
