"""Export a run's features and eigenmaps from its store, as a Parquet file with a row for each path."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from htvw_dask.api.updating import ensure_index
from htvw_dask.errors import InputError
from htvw_dask.index.photos import SIGNATURE
from htvw_dask.index.run import OpenedRun
from htvw_dask.index.step import graph_and_embed, graphed_views
from htvw_dask.methods.arrays import dense
from htvw_dask.publish.exports.parquet import as_text, write_parquet
from htvw_dask.publish.exports.subset import EVERYTHING, Subset
from htvw_dask.publish.exports.summary import ExportSummary
from htvw_dask.runtime.storage.outputs import OutputFolder


def export(run: str, out: str, *, subset: Subset = EVERYTHING) -> ExportSummary:
    """Each feature is a column of float32 lists, and so are its eigenmaps, as FEATURE@K."""
    if OutputFolder(run).holds_predictions():
        raise InputError(f"{run} holds predictions, which keep no vectors; get those with `htvw index`")
    ensure_index(run)
    opened = OpenedRun.from_store(run)
    index, settings = opened.index, opened.settings
    _, eigenmaps = graph_and_embed(opened.cache, settings, graphed_views(settings, index), shown=False)
    matrices = {name: matrix for name, matrix in index.matrices.items() if name != SIGNATURE}
    matrices |= {name: views[-1] for name, views in eigenmaps.views.items()}
    items, rows = index.items.of_row, index.scored_rows()
    rows = rows[subset.marks(run, list(index.rows[rows].paths()))]
    ranks = np.argsort(max(matrices.values(), key=lambda matrix: matrix.n_dims).stored_order())
    rows = rows[np.argsort(ranks[items[rows]], kind="stable")]

    def parts() -> Iterator[pa.Table]:
        for block in opened.cache.ranges(
            len(rows), 16 * sum(matrix.n_dims for matrix in matrices.values()), 1
        ):
            columns = {"path": as_text(index.rows[rows[block]].paths())}
            for name, matrix in matrices.items():
                values = dense(matrix.take(items[rows[block]])).astype(np.float32).ravel()
                columns[name if name != "path" else "path (feature)"] = pa.FixedSizeListArray.from_arrays(
                    values, matrix.n_dims
                )
            yield pa.table(columns)

    write_parquet(out, parts())
    return ExportSummary(len(rows), 0)
