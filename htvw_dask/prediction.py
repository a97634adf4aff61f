"""`predict`: annotate new photos with a saved model."""

import json
import os
from typing import Any

import numpy as np

from htvw_dask.errors import DamagedError, InputError, PhotoError
from htvw_dask.io import files
from htvw_dask.io.collection import read_collection
from htvw_dask.io.photos import read_photo, stamp
from htvw_dask.model import NOTHING_TO_GO_ON, Model, load_model, read_description
from htvw_dask.progress import Journal
from htvw_dask.results import Result, write_tables
from htvw_dask.runners import open_runner
from htvw_dask.tasks import Photo, PhotoTask

PHOTOS_AT_ONCE = 32


def _vectors(model: Model, photo: Photo) -> dict[str, Any]:
    if photo.reason:
        raise PhotoError(photo.reason)
    stamp(photo.location)
    vectors = model.encode(read_photo(photo.location))
    has_tags = photo.extra and any(map(model.settings.needs_tags, model.settings.features))
    if vectors and not (has_tags or any(vector.any() for vector in vectors.values())):
        raise PhotoError(NOTHING_TO_GO_ON)
    return vectors


def _predict(photos: list[Photo], folder: str, settings: str, n_heads: int) -> list[Any]:
    """For each photo, its scores and decisions, or the reason why it has none. `extra` holds its tags."""
    model = load_model(folder, settings, n_heads)
    results: list[Any] = [None] * len(photos)
    for start in range(0, len(photos), PHOTOS_AT_ONCE):
        vectors = {}
        for number, photo in enumerate(photos[start : start + PHOTOS_AT_ONCE], start):
            try:
                vectors[number] = _vectors(model, photo)
            except PhotoError as error:
                results[number] = str(error)
        if vectors:
            scored = model.score(list(vectors.values()), [photos[number].extra for number in vectors])
            for number, *own in zip(vectors, *scored, strict=True):
                results[number] = own
    return results


def predict(
    run: str | os.PathLike[str],
    collection: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    scheduler: str | None = None,
    workers: int | None = None,
    quiet: bool = False,
) -> Result:
    """Annotate a collection with a run's model, into scores.csv, annotations.csv and photos.csv in `out`.

    The collection's labels are ignored. A few photos are done in this process unless a scheduler is named.
    """
    description, out = read_description(files.absolute(run)), files.absolute(out)
    files.check_folder(out)
    if files.exists(files.join(out, "run.json")):
        raise InputError(f"--out: {out} is a run folder, whose results would be lost; choose another folder")
    if files.absolute(collection) in [
        files.join(out, f"{name}.csv") for name in ("scores", "annotations", "photos")
    ]:
        raise InputError(f"--out: writing into {out} would replace the collection; choose another folder")
    settings, concepts = description["settings"], description["concepts"]
    found = read_collection(os.fspath(collection), labels_from="none", tags_from=settings["tags"]["from"])
    journal = Journal(quiet=quiet)
    for text in found.notices:
        journal.notice(text)

    photos = [Photo(row.location, extra=row.tags) for row in found.rows]
    size = min(max(len(photos) // 256, PHOTOS_AT_ONCE), 1024)
    model = description["folder"], json.dumps(settings), description["n_heads"]
    tasks = [
        PhotoTask(_predict, photos[start : start + size], *model) for start in range(0, len(photos), size)
    ]
    try:
        locations = [photo.location for photo in photos]
        with (
            open_runner(scheduler, workers, journal, locations, model[0]) as runner,
            journal.stage("annotate"),
        ):
            journal.worked()
            results = [result for part in runner.run(tasks) for result in part]
    except DamagedError as error:
        raise InputError(f"{error}; run `htvw run` again to write the model anew") from error

    reasons = [result if isinstance(result, str) else "" for result in results]
    scored: list[Any] = [
        (row, *result) for row, result in zip(found.rows, results, strict=True) if not isinstance(result, str)
    ]
    names = np.array(concepts, object)
    annotations = ((row.path, list(names[decided]), "predicted") for row, _, decided in scored)
    scores = np.array([own for _, own, _ in scored]).reshape(-1, len(concepts))
    write_tables(out, found.rows, reasons, concepts, scores, annotations)
    return Result(out, concepts, len(scored), len(results) - len(scored), journal.notices)
