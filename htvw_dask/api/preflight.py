"""Read a run's inputs and refuse what cannot work, before any worker starts."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import PurePath
from typing import NamedTuple

from htvw_dask.api.last_job import own_settings
from htvw_dask.api.request import Request
from htvw_dask.api.taking_over import settings_of
from htvw_dask.errors import InputError
from htvw_dask.index.backbones import network
from htvw_dask.index.features.base import check_features, wanted_models
from htvw_dask.index.features.prompts import require_words
from htvw_dask.index.features.user_vectors import UserVectors, reads_photos
from htvw_dask.index.step import Check, Relabel
from htvw_dask.learn.description import check_format
from htvw_dask.learn.train.labels import check_labelled, trainable
from htvw_dask.publish.exports.tables import earlier_photos
from htvw_dask.runtime.execution.progress import Journal
from htvw_dask.runtime.settings.loading import load_settings, preset_for
from htvw_dask.runtime.settings.schema import Settings
from htvw_dask.runtime.storage import files
from htvw_dask.runtime.storage.outputs import RUN_FILES, OutputFolder
from htvw_dask.runtime.storage.writing import check_folder, in_the_way
from htvw_dask.sources.answers.judgements import Hashes, apply_judgements, name_pictures
from htvw_dask.sources.answers.log import AnswerLog
from htvw_dask.sources.corpus.shards import Lister
from htvw_dask.sources.images.photos import Hashed
from htvw_dask.sources.labels import concepts_of, with_labels_of_copies
from htvw_dask.sources.losses import EarlierPhotos
from htvw_dask.sources.paths.listing import is_photo, list_files
from htvw_dask.sources.reading import is_listed, read_collection
from htvw_dask.sources.rows import Collection, fold, names_in
from htvw_dask.sources.table import PhotoTable


def check_run_folder(out: str) -> OutputFolder:
    """Refuse a folder in which a run would replace or hide anything that is not its own."""
    check_folder(out)
    folder = OutputFolder(out)
    with suppress(OSError, json.JSONDecodeError, UnicodeError):  # a damaged description is set aside
        check_format(files.read_json(description := files.join(out, "run.json")), description)
    folder.check(RUN_FILES, subfolders=("model", "store"))
    if folder.names() and not folder.is_run_folder():
        raise in_the_way(files.join(out, "scores.csv"), "it holds predictions, which a run would replace")
    return folder


def settings_for(request: Request) -> Settings:
    """Lay the overrides over `config`, or else over the run folder's own settings, or a preset."""
    check_folder(out := files.absolute(request.out))
    config, overrides, folders_are_labels = request.config, request.overrides, request.folders_are_labels
    if config is None and (own := own_settings(out, index_only=not folders_are_labels)):
        return load_settings(own, overrides)
    if config is None and request.from_run:
        return load_settings(settings_of(request.from_run, files.absolute(request.collection)), overrides)
    settings = load_settings(preset_for(overrides) if config is None else config, overrides)
    if (
        folders_are_labels
        or settings.labels.source != "folders"
        or not is_listed(files.absolute(request.collection))
    ):
        return settings
    return settings.model_copy(update={"labels": settings.labels.model_copy(update={"source": "none"})})


def _check_nothing_hidden(collection: str, folder: OutputFolder, journal: Journal) -> None:
    """A run folder inside the collection is left out of it, and with it any photos that it holds."""
    inner, outer = (at if files.is_url(at) else os.path.realpath(at) for at in (folder.location, collection))
    if inner == outer or not PurePath(inner).is_relative_to(outer) or not files.exists(inner):
        return
    if hidden := [name for name in list_files(inner, [files.join(inner, "store")]).names if is_photo(name)]:
        photos = f"{len(hidden):,} of the collection's photos, such as {hidden[0]}"
        if not folder.is_run_folder():
            raise InputError(
                f"--out: {folder.location} holds {photos}; choose a folder for the results alone"
            )
        journal.notice(f"the run folder holds {photos}; they are left out")


def _with_new_concepts(rows: PhotoTable, names: Mapping[str, str]) -> PhotoTable:
    """Whoever labelled the collection did not think of a concept that it never names, so that is unknown."""
    if not names:
        return rows
    new = {}
    for is_test, stated in (True, rows), (False, rows[~rows.is_test]):
        known = set(map(fold, concepts_of(stated)))
        new[is_test] = frozenset(name for name in names if fold(name) not in known)
    return rows.restated(
        lambda row: replace(row, unknowns=row.unknowns | new[row.split == "test"]) if row.listed else row
    )


def _shares_labels(found: Collection, settings: Settings) -> bool:
    return found.is_by_folder and not settings.labels.exclusive


def _judged(
    found: Collection, tables: Sequence[str], settings: Settings, hashes: Hashes | None
) -> Collection:
    if hashes and _shares_labels(found, settings):
        found = replace(found, rows=with_labels_of_copies(PhotoTable.of(found.rows), hashes[0]))
    found = apply_judgements(
        found, tables, exclusive=settings.labels.exclusive, hashes=hashes, encoding=settings.table.encoding
    )
    return replace(found, rows=_with_new_concepts(PhotoTable.of(found.rows), settings.descriptions))


def _noticed(found: Collection, journal: Journal) -> PhotoTable:
    for text in found.notices:
        journal.notice(text)
    return PhotoTable.of(found.rows)


class Inputs(NamedTuple):
    rows: PhotoTable
    #: A line for each reason why files have no row.
    left_out: list[str]
    #: What must hold once the photos are read.
    checks: list[Check]
    #: Gives the rows again, if their labels depend on the photos' hashes.
    relabel: Relabel | None
    hashed: Hashed | None


def read_inputs(
    request: Request, settings: Settings, journal: Journal, lister: Lister | None = None
) -> Inputs:
    check_features(settings)
    for name in settings.descriptions:
        require_words(settings, f"the concept {name!r} from words")
        if names_in(name) != {name}:
            raise InputError(f"a concept's name has no ; or |, and no stray spaces, got {name!r}")
    source, out, tables = files.absolute(request.collection), files.absolute(request.out), request.tables
    folder = check_run_folder(out)
    _check_nothing_hidden(source, folder, journal)
    earlier = EarlierPhotos() if request.allow_missing else earlier_photos(folder, source)
    with earlier.expecting(source):
        found = read_collection(
            request.collection,
            labels_from=settings.labels.source,
            tags_from=settings.tags.source,
            keywords=settings.labels.keywords,
            concept_folders=settings.labels.folders,
            table=settings.table,
            exclude=[out],
            lister=lister,
        )
    if reads_photos(settings):
        found.require_photos()
    earlier.check(found.rows, [""] * len(found.rows))
    by_picture = name_pictures(tables, settings.table.encoding)
    needs_labels = not (
        request.index_only
        or request.from_run
        or settings.descriptions
        or by_picture
        or AnswerLog(out).in_force()
    )
    judged = partial(_judged, found, tables, settings)
    rows = PhotoTable.of((found := judged(None)).rows)
    training_rows = rows[~rows.is_test]
    if found.why_no_labels and needs_labels and not training_rows.where(lambda row: row.positives).any():
        raise InputError(found.why_no_labels)
    journal.tell(found.summary)
    _noticed(found, journal)
    if needs_labels:
        trainable(training_rows, settings)
    if all(map(settings.needs_tags, settings.features)) and not any(training_rows.texts("tags")):
        used = ", ".join(name for name, recipe in settings.features.items() if recipe.weight)
        raise InputError(f"nothing can be trained: the features {used} need tags, and no photo has any")
    for name, feature in settings.features_of(UserVectors).items():
        feature.match(name, feature.file, found.rows, settings.table.encoding)
    for wanted in dict.fromkeys(wanted_models(settings).values()):
        network.pin(wanted)
    checks: list[Check] = [earlier.check, check_labelled] if needs_labels else [earlier.check]
    return Inputs(
        rows,
        found.left_out,
        checks,
        (lambda hashes: _noticed(judged(hashes), journal))
        if by_picture or _shares_labels(found, settings)
        else None,
        found.hashed,
    )
