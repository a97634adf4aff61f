"""Read a collection of any kind: a folder, an archive, one photo, a table or another tool's export."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pyarrow.compute as pc

from htvw_dask.errors import InputError
from htvw_dask.runtime.settings.schema import TableSettings
from htvw_dask.runtime.storage import containers, files
from htvw_dask.sources.corpus.shards import Lister, is_pattern, read_corpus, shards_of
from htvw_dask.sources.label_files import with_label_files
from htvw_dask.sources.labels import concepts_of, one_spelling
from htvw_dask.sources.paths.listing import Listing, is_photo, is_raw, list_files, raw_twins
from htvw_dask.sources.paths.omissions import TWINS, omission, omissions
from htvw_dask.sources.readers import READERS, folders, read_source, yolo
from htvw_dask.sources.readers.source import Source
from htvw_dask.sources.rows import Collection, Row, merged
from htvw_dask.sources.table import PhotoTable
from htvw_dask.sources.text_columns import text_column


def read_collection(
    source: str,
    *,
    labels_from: Literal["folders", "keywords", "none"] = "folders",
    tags_from: Literal["table", "keywords"] = "table",
    keywords: Sequence[str] = (),
    concept_folders: Sequence[str] = (),
    table: TableSettings | None = None,
    exclude: Sequence[str] = (),
    lister: Lister | None = None,
) -> Collection:
    """Read the rows of a collection. Photos are opened only for their keywords, so some may be missing.

    With `labels_from` "none", no kind of collection gives labels. With "keywords", they replace the
    names of folders, and add to the labels of a table or a layout; `keywords` names those to learn.
    `exclude` names folders to stay out of. A `lister` reads the shards of a corpus elsewhere.
    """
    if labels_from == tags_from == "keywords":
        raise InputError(
            "labels.from and tags.from cannot both be 'keywords': the tags would give the labels away"
        )
    if not source:
        raise InputError("the collection must be a folder, a photo or a table, got ''")
    location, table = files.absolute(source), table or TableSettings()
    twins: dict[str, str] = {}
    if not (is_pattern(location) or files.is_folder(location) or files.exists(location)):
        raise InputError(f"{source}: no such file or folder")
    location, _, class_list = location.rpartition("/") if _is_yaml(location) else (location, "", "")
    place, listing = Source(location, table, None, labels_from, concept_folders, class_list), None
    if not is_pattern(location) and files.is_folder(location):
        listing = list_files(location, list(map(files.absolute, exclude))).with_masks_in(concept_folders)
        place.names = listing.names
    if (corpus := shards_of(place))[1]:
        found = read_corpus(place, *corpus, lister)
    elif listing or is_listed(location):
        found, twins = _read_folder(place, listing or list_files(location).with_masks_in(concept_folders))
    elif is_photo(location):
        found = Collection([Row(source, location)], form="a photo")
    else:
        found, _ = read_source(place)
    if not found.rows:
        raise InputError("; ".join([f"{source} holds no photos", *_left_out(found), *found.notices]))

    rows = PhotoTable.of(found.rows)
    found.rows = rows = rows if found.hashed else _merge_twins(rows, found.left_out)
    if labels_from == "none":
        found.rows = rows.restated(Row.without_labels)
    elif found.splits_inferred and {row.split for row in rows.labels() if row.positives} == {"test"}:
        found.rows = rows.restated(lambda row: replace(row, split="") if row.split == "test" else row)
        found.notices.append("only the test split has labels, so it is used for training")
    if "keywords" in (labels_from, tags_from):
        from htvw_dask.sources.keywords.reading import add_as_labels, add_as_tags

        found = (
            add_as_labels(found, twins, keywords) if labels_from == "keywords" else add_as_tags(found, twins)
        )
    rows = PhotoTable.of(found.rows)
    found.rows = rows.restated(one_spelling(rows))
    found.notices = [*_left_out(found), *found.notices]
    if found.why_no_photos and found.has_plain_paths:
        found.notices.append(found.why_no_photos)
    found.summary = _summary(source, found)
    return found


def read_after_run(source: str, table: TableSettings, given: TableSettings, **options: Any) -> Collection:
    """Read another collection for a finished run: as `given`, or else with as much of its `table` as fits."""
    attempts = dict.fromkeys([table, table.model_copy(update={"root": None})])
    for settings in [one for one in attempts if one != given == TableSettings()]:
        with suppress(InputError):
            if not (found := read_collection(source, table=settings, **options)).why_no_photos:
                return found
    return read_collection(source, table=given, **options)


def _is_yaml(location: str) -> bool:
    """A YOLO export may be named by its YAML file."""
    return location.lower().endswith((".yaml", ".yml")) and not files.is_folder(location)


def is_listed(location: str) -> bool:
    """Tell whether a collection is a folder or an archive."""
    return is_pattern(location) or files.is_folder(location) or location.lower().endswith(containers.SUFFIXES)


def _read_folder(folder: Source, listing: Listing) -> tuple[Collection, dict[str, str]]:
    """Read a folder or an archive. Also give the raw file of each photo that has one, by their locations."""
    folder.names = listing.names
    found, reader = read_source(folder)
    if folder.class_list and folder.reads_label_files and READERS[reader] is not yolo.read:
        raise InputError(
            f"{folder.location} holds no YOLO export for {folder.class_list}; name the photos' folder"
        )
    if READERS[reader] is folders.read and folder.labelled:
        found = with_label_files(folder, found)
    found.rows = rows = PhotoTable.of(found.rows)
    photos = [name for name in listing.names if is_photo(name)]
    places = text_column(files.join(folder.location, name) for name in photos)
    unnamed = [photos[at] for at in np.flatnonzero(pc.invert(pc.is_in(places, rows.location_column())))]
    all_twins = raw_twins(photos)
    twins = {raw: all_twins[raw] for raw in unnamed if raw in all_twins}
    unlisted = [name for name in unnamed if name not in twins]
    found.left_out = omissions(listing, list(twins), unlisted)
    return found, {
        files.join(folder.location, twin): files.join(folder.location, raw) for raw, twin in twins.items()
    }


def _merge_twins(rows: PhotoTable, left_out: list[str]) -> PhotoTable:
    """Make one row of a raw file and its JPEG, where a table names both."""
    if not (twins := any(map(is_raw, rows.texts("name"))) and raw_twins(list(rows.locations()))):
        return rows
    raws = {twins[row.location]: row for row in rows if row.location in twins}
    left_out.append(omission([row.path for row in raws.values()], TWINS))
    return PhotoTable.of(
        merged(row, raws[row.location]) if row.location in raws else row
        for row in rows
        if row.location not in twins
    )


def _left_out(collection: Collection) -> list[str]:
    return [f"left out {line}" for line in collection.left_out]


def _summary(source: str, collection: Collection) -> str:
    rows = PhotoTable.of(collection.rows)
    counts = [f"{len(rows):,} photo(s)"]
    if n_labelled := rows.where(lambda row: row.labelled).sum():
        counts.append(f"{n_labelled:,} labelled with {len(concepts_of(rows)):,} concept(s)")
    if n_test := rows.is_test.sum():
        counts.append(f"{n_test:,} in the test split")
    return f"read {source} as {collection.form}: {', '.join(counts)}"
