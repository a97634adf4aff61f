"""Turn the photos' names and labels in a table or an export into rows."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from htvw_dask.errors import InputError
from htvw_dask.sources.paths.finding import PhotoFinder, locate
from htvw_dask.sources.paths.omissions import omission
from htvw_dask.sources.paths.splits import as_split, part_named, split_name
from htvw_dask.sources.readers.source import Source
from htvw_dask.sources.rows import Collection, LabelledBox, Row, kept_boxes, merged, tidy
from htvw_dask.sources.table import PhotoTable


class Annotation(NamedTuple):
    """What a tool says of one photo."""

    name: str
    #: None if nobody has annotated the photo yet. Empty if somebody has, and saw nothing.
    labels: frozenset[str] | None
    unknowns: frozenset[str] = frozenset()
    #: The tool's name for the photo's split, if it has one.
    subset: str = ""
    boxes: Sequence[LabelledBox] = ()


def box_around(concept: str, points: Sequence[float], size: Sequence[float]) -> LabelledBox:
    """Give the box of some points, as x, y, x, y and so on, in a picture of this width and height."""
    xs, ys = points[::2], points[1::2]
    is_sound = len(points) > 1 and all(map(math.isfinite, points))
    box = (min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)) if is_sound else (0, 0, -1, -1)
    return LabelledBox(concept, *box).relative(size)


def from_annotations(
    source: Source, form: str, annotations: Iterable[Annotation], finder: PhotoFinder | None = None
) -> Collection:
    """Make the collection of an export. `form` says what it is, as in "a COCO export"."""
    finder = finder or PhotoFinder(source.location, source.settings.root)
    entries = list(annotations)
    if bad := [entry.name for entry in entries if not entry.name.strip() or "\0" in entry.name]:
        raise InputError(f"{source.location}: a photo's name is {bad[0]!r}; export it again")
    found = finder.find([entry.name for entry in entries], lambda at: [entries[at].subset], is_plain=False)
    rows: dict[tuple[str, str], Row] = {}
    for entry, location in zip(entries, found, strict=True):
        split, listed = as_split(part_named(entry.subset)), entry.labels is not None
        row = Row(
            entry.name,
            # A missing photo is looked for where its tool would have put it.
            location or locate(finder.base, entry.name),
            entry.labels or frozenset(),
            unknowns=entry.unknowns,
            listed=listed,
            boxes=kept_boxes(entry.boxes),
            split=split if listed or split == "test" else "",
        )
        key = row.path, row.location
        rows[key] = merged(rows[key], row) if key in rows else row
    return with_splits(with_photos(Collection(list(rows.values()), form=form), finder, found), finder)


def with_photos(collection: Collection, finder: PhotoFinder, found: Sequence[str]) -> Collection:
    """Add what the finder learned: where the photos lie, which it saw besides, or that it found none."""
    rows, top = PhotoTable.of(collection.rows), finder.searched + "/"
    if not rows.has_distinct_paths():  # one name in several folders
        collection.rows = [replace(row, path=row.location.removeprefix(top)) for row in rows]
    if rows and not any(found):
        collection.why_no_photos = (
            f"{finder.label_file}: none of its photos, such as {rows[0].path!r}, is in or below "
            f"{finder.searched or '/'}; name their folder: --set table.root=FOLDER"
        )
    elif moved := next((row for row in rows if _is_elsewhere(row, finder.base)), None):
        collection.form += f" ({moved.path!r} is {moved.location.removeprefix(top)!r})"
    if finder.unnamed:
        collection.left_out.append(
            omission(finder.unnamed, "photo(s) beside the named ones that have no row")
        )
    return collection


def _is_elsewhere(row: Row, base: str) -> bool:
    written = locate(base, row.path)
    return row.location != written and tidy(row.location) != tidy(written)


def with_splits(collection: Collection, finder: PhotoFinder) -> Collection:
    """Give rows without a split that of their folder, or else the one in the export's name."""
    top = finder.searched + "/"
    *_, folder, file_name = ["", *finder.label_file.split("/")]
    of_file = split_name(file_name).part or part_named(folder)
    collection.rows = rows = list(collection.rows)
    for at, row in enumerate(rows):
        folders = row.location.removeprefix(top).split("/")[:-1] if row.location.startswith(top) else []
        labels = set(map(str.casefold, row.positives))  # train/a.jpg may show a train
        parts = (part_named(name) for name in folders if name.casefold() not in labels)
        split = row.split or as_split(next(filter(None, parts), of_file))
        if split != row.split and (row.labelled or split == "test"):
            rows[at] = replace(row, split=split)
    collection.splits_inferred = True
    return collection
