"""Apply a saved model to a collection's rows, in batches on the workers."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np

from htvw_dask.errors import InputError, PhotoError
from htvw_dask.index.backbones.network import offer
from htvw_dask.index.features.user_vectors import FAULTS, UserVectors, read_unit, reads_photos, reason_for
from htvw_dask.learn.description import ModelDescription
from htvw_dask.learn.model import (
    CANNOT_REACH,
    PHOTOS_AT_ONCE,
    Model,
    Verdict,
    cached_model,
    networks_now,
    unreachable,
)
from htvw_dask.methods.arrays import Array
from htvw_dask.methods.simd.half import from_half
from htvw_dask.runtime.execution.progress import Journal
from htvw_dask.runtime.execution.tasks import PhotoFile, PhotoTask, Runner
from htvw_dask.runtime.settings.schema import Settings
from htvw_dask.runtime.storage import files, store
from htvw_dask.runtime.storage.claim import reading
from htvw_dask.runtime.storage.members import member_at
from htvw_dask.sources.images.exif import exif_of
from htvw_dask.sources.images.photos import fetch, reader_of, stamp
from htvw_dask.sources.rows import Row, named_few
from htvw_dask.sources.vectors.vector_files import VectorFile

#: So many photos that are only vectors are scored together.
VECTORS_AT_ONCE = 1024

Sources = str | os.PathLike[str] | Sequence[str] | Mapping[str, str | os.PathLike[str]]


class Predicted(NamedTuple):
    result: Verdict | str  # or the reason why there is none
    stamp: str  # of the file before it was read, or ""
    exif: str


def _read(photos: Sequence[PhotoFile], facts: dict[str, tuple[str, str]]) -> Iterator[bytes | str]:
    read = reader_of(photo.location for photo in photos)
    for photo in photos:
        try:
            if photo.reason:
                raise PhotoError(photo.reason)
            is_member = member_at(photo.location)
            then, data = (stamp(photo.location), read(photo.location)) if is_member else fetch(photo.location)
            facts[photo.location] = then, exif_of(data)
            yield data
        except PhotoError as error:
            yield str(error)


def _score(
    model: Model,
    photos: Sequence[PhotoFile],
    user_vectors: Mapping[str, tuple[Array, Array]],
    precision: float | None,
) -> list[Predicted]:
    """`user_vectors` holds these photos' vectors and their faults, by feature."""
    facts: dict[str, tuple[str, str]] = {}
    encoded: list[dict[str, Array] | str] = (
        model.encode(_read(photos, facts)) if reads_photos(model.settings) else [{} for _ in photos]
    )
    for name, (rows, faults) in user_vectors.items():
        for number, vectors in enumerate(encoded):
            if not isinstance(vectors, str):
                added = vectors | {name: from_half(rows[number])}
                encoded[number] = reason_for(name, faults[number]) if faults[number] else added
    results = model.judge(encoded, [photo.extra[0] for photo in photos], precision)
    return [
        Predicted(r, *facts.get(photo.location, ("", ""))) for r, photo in zip(results, photos, strict=True)
    ]


def _predict(
    photos: list[PhotoFile],
    saved: tuple[Any, ...],
    sources: Mapping[str, VectorFile],
    precision: float | None,
) -> list[Predicted]:
    """A photo's `extra` holds its tags, then its row in each of the `sources`."""
    model = cached_model(*saved)
    user_vectors = {
        name: read_unit(file, np.array([photo.extra[place] for photo in photos]))
        for place, (name, file) in enumerate(sources.items(), 1)
    }
    size, results = PHOTOS_AT_ONCE if reads_photos(model.settings) else VECTORS_AT_ONCE, []
    for part in (slice(start, start + size) for start in range(0, len(photos), size)):
        results += _score(
            model,
            photos[part],
            {name: (v[part], f[part]) for name, (v, f) in user_vectors.items()},
            precision,
        )
    return results


def _named(given: Sources, names: Sequence[str]) -> dict[str, str]:
    """The file of each feature of kind vectors, from FILE, NAME=FILE, or a mapping."""
    if isinstance(given, Mapping):
        named = {name: os.fspath(file) for name, file in given.items()}
    else:
        named = {}
        for text in [os.fspath(given)] if isinstance(given, str | os.PathLike) else given:
            name, _, file = text.partition("=")
            named |= {name: file} if file and name in names else {names[0] if len(names) == 1 else "": text}
    if named and not names:
        raise InputError("--vectors: the run has no feature of kind vectors")
    if named.keys() != set(names):
        wanted = "--vectors FILE" if len(names) == 1 else " ".join(f"--vectors {n}=FILE" for n in names)
        raise InputError(f"the run learned from your own vectors, so give those of the new photos: {wanted}")
    return {name: named[name] for name in names}


def _open_sources(
    given: Sources, settings: Settings, folder: str, rows: Sequence[Row]
) -> dict[str, tuple[VectorFile, Array]]:
    recipes, opened = settings.features_of(UserVectors), {}
    for name, source in _named(given, list(recipes)).items():
        opened[name] = file, _ = recipes[name].match(name, source, rows, settings.table.encoding)
        if file.n_dims != (n_dims := store.read_meta(files.join(folder, "vocabulary", name))["n_dims"]):
            raise InputError(
                f"features.{name}: the run learned from vectors of {n_dims} values, and those in "
                f"{file.location} have {file.n_dims}"
            )
    return opened


def apply_model(
    description: ModelDescription,
    rows: Sequence[Row],
    vectors: Sources,
    pretrained: str | Sequence[str] | None,
    precision: float | None,
    runner_for: Callable[[list[str], str], AbstractContextManager[Runner]],
    journal: Journal,
) -> list[Predicted]:
    """Score the rows, on workers unless they are few."""
    folder, settings = description.folder, description.settings
    if precision is not None and (missed := unreachable(description, precision)):
        journal.notice(CANNOT_REACH.format(precision, named_few(missed)))
    saved = description, tuple(networks_now(description, pretrained).items())
    if not rows:
        return []
    opened = _open_sources(vectors, settings, folder, rows)
    sources = {name: file for name, (file, _) in opened.items()}
    columns = [numbers.tolist() for _, numbers in opened.values()]
    photos = [PhotoFile(row.location, extra=(row.tags, *at)) for row, *at in zip(rows, *columns, strict=True)]
    # In the order of the first file, so that a task reads one stretch of it.
    order = np.argsort(columns[0], kind="stable").tolist() if columns else range(len(rows))
    if reads_photos(settings):
        size, needed = min(max(len(rows) // 256, PHOTOS_AT_ONCE), 1024), [row.location for row in rows]
    else:
        first = next(iter(sources.values()))
        size = min(max(len(rows) // 32, VECTORS_AT_ONCE), *(file.rows_at_once for file in sources.values()))
        needed = [first.location] * -(-len(rows) // PHOTOS_AT_ONCE)
    tasks = [
        PhotoTask(
            _predict, [photos[number] for number in order[start : start + size]], saved, sources, precision
        )
        for start in range(0, len(rows), size)
    ]
    with reading(folder), runner_for(needed, folder) as runner, journal.stage("annotate"):
        journal.worked()
        offer(runner, dict(saved[1]).values())
        done = [result for part in runner.run(tasks) for result in part]
    results = [done[place] for place in np.argsort(order).tolist()]
    for name, recipe in settings.features_of(UserVectors).items():
        codes = {reason_for(name, fault): fault for fault in range(len(FAULTS))}
        faults = np.array([codes.get(result, 0) if isinstance(result, str) else 0 for result, *_ in results])
        recipe.refuse_faults(name, sources[name], rows, faults)
    return results
