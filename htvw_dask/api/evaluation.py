"""`evaluate`: measure a table of scores against a labelled collection."""

import os
from typing import Any

import numpy as np

from htvw_dask.api.unsaved import save_answers
from htvw_dask.errors import InputError
from htvw_dask.methods.statistics.metrics import measure
from htvw_dask.publish.exports.tables import read_annotations, read_scores
from htvw_dask.runtime.execution.progress import Journal
from htvw_dask.runtime.settings.loading import Overrides, load_table_settings
from htvw_dask.runtime.settings.schema import Labels, TableSettings
from htvw_dask.runtime.storage import files
from htvw_dask.runtime.storage.outputs import OutputFolder
from htvw_dask.sources.labels import concepts_of, label_matrix
from htvw_dask.sources.reading import read_after_run
from htvw_dask.sources.rows import fold


def _key(path: str) -> str:
    return os.path.normpath(path.replace("\\", "/"))


def _folder_of(scores: str) -> str | None:
    """The folder whose other files belong to these scores."""
    folder, _, name = scores.rpartition("/")
    return (
        folder if name == "scores.csv" else scores if files.exists(files.join(scores, "scores.csv")) else None
    )


def evaluate(
    scores: str | os.PathLike[str], truth: str | os.PathLike[str], *, overrides: Overrides = ()
) -> dict[str, Any]:
    """Measure scores against a collection's test split, or against all its labelled rows.

    Parameters
    ----------
    scores : path or URL
        A scores.csv or the folder that holds it. A photo's decisions are its predicted labels in the
        annotations.csv beside it; otherwise they are its scores of at least 0.5.
    truth : path or URL
        A labelled collection.
    overrides : mapping or list of str
        The `table.*` settings for it. By default those of the scores' run apply, as far as they fit.

    Returns
    -------
    dict
        The measures of metrics.json, with `photos_without_scores` and `concepts_without_scores`.

    Examples
    --------
    >>> htvw_dask.evaluate("run", "photos/collection.csv")["map"] > 0.5
    True
    """
    location = files.absolute(scores)
    if files.is_folder(location):
        save_answers(location, Journal(quiet=True))
    OutputFolder(location.removesuffix("/scores.csv")).check_whole()
    paths, concepts, values = read_scores(location, encoding=load_table_settings(overrides).encoding)
    folder = _folder_of(location)
    labels, table = Labels(), TableSettings()
    if folder and files.exists(description := files.join(folder, "run.json")):
        settings = files.read_json(description)["settings"]
        labels, table = Labels(**settings["labels"]), TableSettings(**settings.get("table", {}))
    options = {"labels_from": labels.source.replace("none", "folders"), "keywords": labels.keywords}
    found = read_after_run(os.fspath(truth), table, load_table_settings(overrides), **options)
    rows = [row for row in found.rows if row.split == "test"] or found.rows
    if not (rows := [row for row in rows if row.labelled]):
        raise InputError(found.why_no_labels or f"--truth: {truth} has no labelled photos to measure against")

    place = {_key(path): number for number, path in enumerate(paths)}
    places = [place.get(_key(row.path), place.get(_key(row.location), -1)) for row in rows]
    matched = [row for row, number in zip(rows, places, strict=True) if number >= 0]
    if not matched:
        raise InputError(f"no photo of {truth} is in {scores}; its paths look like {rows[0].path}")
    numbers = [number for number in places if number >= 0]

    decisions = values >= 0.5
    if folder and files.exists(files.join(folder, "annotations.csv")):
        for path, names, origin in read_annotations(folder):
            if origin != "given" and _key(path) in place:
                decisions[place[_key(path)]] = np.isin(concepts, names)
    result = measure(
        values[numbers], decisions[numbers], label_matrix(matched, concepts, labels.missing), concepts
    )
    if result is None:
        raise InputError(f"{truth} has no photo of any concept in {scores}, such as {concepts[0]}")
    scored = set(map(fold, concepts))
    unscored = [concept for concept in concepts_of(matched) if fold(concept) not in scored]
    return result | {"photos_without_scores": len(rows) - len(matched), "concepts_without_scores": unscored}
