"""`export`: a run's results in another program's format."""

import os
from collections.abc import Sequence
from inspect import signature
from pkgutil import resolve_name

from htvw_dask.api.unsaved import has_unsaved_answers, save_answers
from htvw_dask.errors import InputError
from htvw_dask.publish.exports.subset import Subset
from htvw_dask.publish.exports.summary import ExportSummary
from htvw_dask.runtime.execution.progress import Journal
from htvw_dask.runtime.storage import files, writing
from htvw_dask.runtime.storage.outputs import OutputFolder

#: Each format, and the function that writes it. Its keywords are the format's options.
FORMATS = {
    "xmp": "publish.exports.sidecars:export",
    "folders": "publish.exports.folders:export",
    "parquet": "publish.exports.parquet:export",
    "vectors": "api.vector_export:export",
    "judgements": "review.judgements:export",
    "coco": "publish.exports.coco:export",
    "imagefolder": "publish.exports.datasets:export_folder",
    "webdataset": "publish.exports.datasets:export_shards",
    "imageclef": "publish.exports.imageclef:export",
}


def export(
    run: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    format: str,
    concepts: str | Sequence[str] = (),
    min_score: float | None = None,
    top: int | None = None,
    distinct: bool = False,
    merge: bool = False,
    remove: bool = False,
    copy: bool = False,
    dry_run: bool = False,
    scheduler: str | None = None,
    workers: int | None = None,
) -> ExportSummary:
    """Write a run's labels for other programs. No photo is changed.

    Answers that the results do not have yet are saved first.

    Parameters
    ----------
    run : path or URL
        A folder that `run` or `predict` wrote.
    out : path or URL
        A folder for "xmp", "folders", "imagefolder" and "webdataset". A file for "parquet", "vectors",
        "judgements", "coco" and "imageclef".
    format : str
    concepts, min_score, top, distinct
        Keep only the labels of these concepts; from this score; the best so many of each concept; and of
        near-duplicates the best.
    merge, remove : bool
        For "xmp": add to other programs' sidecars too; or only take our predictions out of them.
    copy : bool
        For "folders": copy the photos instead of linking to them.
    dry_run : bool
        For those two: count, and write nothing.
    scheduler, workers
        For "imagefolder" and "webdataset", as for `predict`.

    Returns
    -------
    (written, kept)
        A named tuple: how many photos were exported, and how many were left as they were.

    Examples
    --------
    >>> htvw_dask.export("run", "run.txt", format="imageclef").written
    24
    """
    if format not in FORMATS:
        raise InputError(f"--format: must be one of {', '.join(FORMATS)}, got {format!r}")
    write = resolve_name(f"htvw_dask.{FORMATS[format]}")
    subset = Subset((concepts,) if isinstance(concepts, str) else tuple(concepts), min_score, top, distinct)
    given: dict[str, object] = {"merge": merge, "remove": remove, "copy": copy, "dry_run": dry_run}
    given |= {"subset": subset, "scheduler": scheduler, "workers": workers}
    options = {name: value for name, value in given.items() if value}
    if unknown := options.keys() - signature(write).parameters.keys():
        flag = min(unknown).replace("_", "-").replace("subset", "concept, --min-score, --top, --distinct")
        raise InputError(f"--{flag}: the format {format} has no such option")
    run, out = files.absolute(run), files.absolute(out)
    (folder := OutputFolder(run)).check_whole()
    if folder.wrote(out):
        raise writing.in_the_way(out, "it is one of the run's results")
    needed = (
        "annotations.csv"
        if subset
        else {"judgements": "answers", "vectors": "store"}.get(format, "annotations.csv")
    )
    if needed == "annotations.csv" and not dry_run:
        save_answers(run, Journal())
    elif dry_run and has_unsaved_answers(run):
        Journal().notice("these counts are without the answers that the export will save first")
    if not any(files.exists(files.join(run, name)) for name in ("annotations.csv", needed)):
        raise InputError(f"{run} holds no results; give the folder that `htvw run` or `htvw predict` wrote")
    if not os.path.isfile(out):
        writing.check_folder(out)
    summary: ExportSummary = write(run, out, **options)
    return summary
