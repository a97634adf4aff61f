"""Tables of single judgements, `path,concept,value`, laid over a collection."""

import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from htvw_dask.methods.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array
from htvw_dask.methods.regions.cells import Box
from htvw_dask.redaction import redact
from htvw_dask.runtime.storage import files
from htvw_dask.sources.images.identity import PICTURE_DIGITS
from htvw_dask.sources.labels import concepts_of, one_spelling
from htvw_dask.sources.rows import Collection, LabelledBox, fold, kept_boxes, named_few, names_in
from htvw_dask.sources.table import PhotoTable
from htvw_dask.sources.tables.escaping import restore
from htvw_dask.sources.tables.sheets import Sheet, number_in, read_sheet, text

#: For a row's position and a folded concept: the concept as spelled, and its value.
Judgements = dict[tuple[int, str], tuple[str, int]]
BOX_COLUMNS = "x", "y", "width", "height"

#: Each row's digest and key.
Hashes = tuple[Array, Array]

#: The column in which an export names each photo's identity, after a mark, so that it is no number to a
#: spreadsheet.
PICTURE, MARK = "htvw_picture", "#"
_WORDS = {"": UNKNOWN, "true": POSITIVE, "yes": POSITIVE, "false": NEGATIVE, "no": NEGATIVE}
_NUMBERS = {1.0: POSITIVE, 0.0: NEGATIVE}


def name_pictures(tables: Sequence[str], encoding: str | None) -> bool:
    return any(read_sheet(files.absolute(table), encoding).column(PICTURE) is not None for table in tables)


def apply_judgements(
    collection: Collection,
    tables: Sequence[str],
    *,
    exclusive: bool = False,
    hashes: Hashes | None = None,
    encoding: str | None = None,
) -> Collection:
    """Lay judgements over a collection, and a later table over an earlier one. No row changes its split.

    Until the `hashes` are known, a judgement that names its picture goes by its path, or waits.
    """
    if not tables:
        return collection
    rows = PhotoTable.of(collection.rows)
    find = _finder(rows)
    judgements: Judgements = {}
    boxes: dict[int, list[LabelledBox]] = defaultdict(list)
    notices = list(collection.notices)
    for table in tables:
        sheet = read_sheet(files.absolute(table), encoding)
        of_table, absent = _read(sheet, find, hashes, boxes)
        judgements |= of_table
        notices += sheet.notices
        if absent and hashes:
            notices.append(f"{sheet.location} judges photos that the collection lacks: {named_few(absent)}")

    known = {fold(name): name for name in concepts_of(rows[~rows.is_test])}
    by_row: dict[int, dict[str, tuple[str, int]]] = defaultdict(dict)
    for (position, key), (name, value) in judgements.items():
        by_row[position][key] = known.get(key, name), value
    changed = {}
    for position, judged in by_row.items():
        row = rows[position]
        positives, negatives, unknowns = (
            frozenset(name for name in names if fold(name) not in judged)
            | {name for name, value in judged.values() if value == kind}
            for kind, names in ((POSITIVE, row.positives), (NEGATIVE, row.negatives), (UNKNOWN, row.unknowns))
        )
        if exclusive and (chosen := {name for name, value in judged.values() if value == POSITIVE}):
            positives, negatives = frozenset(chosen), negatives | (positives - chosen)
        row = replace(
            row, positives=positives, negatives=negatives, unknowns=unknowns, judged=frozenset(judged)
        )
        row = replace(row, boxes=kept_boxes([*boxes[position], *row.boxes]))
        # A judgement on a labelled photo corrects an example. On any other it is an answer.
        changed[position] = row if row.listed else replace(row, asked=row.judged)

    rows = rows.with_labels(changed)
    rows = rows.restated(one_spelling(rows))
    judged_rows = (rows[position] for position in by_row if rows[position].split != "test")
    if known and (new := [name for name in concepts_of(judged_rows) if fold(name) not in known]):
        notices.append(f"the judgements add concepts that the collection does not have: {new}")
    return replace(collection, rows=rows, notices=notices)


def _loose(path: str) -> str:
    return posixpath.normpath(unicodedata.normalize("NFC", redact(path.strip())).replace("\\", "/"))


def _finder(rows: PhotoTable) -> Callable[[str], list[int]]:
    """Find rows by their path as in scores.csv or, failing that, by another spelling of it."""

    @cache
    def loose() -> dict[str, list[int]]:
        index = defaultdict(list)
        for position, row in enumerate(rows):
            for key in {_loose(row.path), _loose(row.location)}:
                index[key].append(position)
        return index

    return lambda path: loose().get(_loose(path), []) if (at := rows.find(path)) is None else [at]


def _rows_with(wanted: set[str], hashes: Hashes) -> dict[str, list[int]]:
    found, (digests, keys) = defaultdict(list), hashes
    for column in digests, keys.astype(f"S{PICTURE_DIGITS}"):
        for row in np.flatnonzero(
            np.isin(column, [each.encode(errors="replace") for each in wanted])
        ).tolist():
            found[column[row].decode()].append(row)
    return found


def _box(sheet: Sheet, number: int, cells: Sequence[str]) -> Box | None:
    """Read a row's box, in pixels. With only x and y it is a click."""
    written = ["" if at is None else text(cells[at]) for at in map(sheet.column, BOX_COLUMNS)]
    if not any(written[:2]):
        return None
    x, y, width, height = map(number_in, [*written[:2], *(cell or "0" for cell in written[2:])])
    if not (np.isfinite(x + y + width + height) and min(width, height) >= 0):
        raise sheet.error(number, f"x, y, width and height must be numbers of pixels, got {written}")
    return x, y, width, height


def _read(
    sheet: Sheet, find: Callable[[str], list[int]], hashes: Hashes | None, boxes: dict[int, list[LabelledBox]]
) -> tuple[Judgements, list[str]]:
    """Also list the paths of the pictures that no row has, and add to each row's `boxes`."""
    columns, lines = [sheet.required(name) for name in ("path", "concept", "value")], list(sheet.rows())
    at, absent = sheet.column(PICTURE), dict[str, None]()
    pictures = {number: "" if at is None else text(cells[at]).removeprefix(MARK) for number, cells in lines}
    by_picture = _rows_with(set(pictures.values()) - {""}, hashes) if hashes else {}
    has_keys = hashes is not None and (hashes[1] != b"").any()
    judgements: Judgements = {}
    numbers: dict[tuple[int, str], int] = {}
    for number, cells in lines:
        path, concept, word = (text(cells[column]) for column in columns)
        # A file's name may really begin with a space.
        positions = find(restore(cells[columns[0]])) or find(path)
        if (picture := pictures[number]) in by_picture or (has_keys and len(picture) == PICTURE_DIGITS):
            positions = by_picture.get(picture, [])
        if picture and not positions:
            absent[path] = None
        elif not positions:
            raise sheet.error(number, f"{path!r} is not in the collection; write paths as in scores.csv")
        if not (names := names_in(concept)):
            raise sheet.error(number, "the concept is empty")
        if (value := _WORDS.get(fold(word), _NUMBERS.get(number_in(word)))) is None:
            raise sheet.error(number, f"value must be 1, 0 or empty, got {word!r}")
        box = _box(sheet, number, cells)
        for position in positions:
            for name in names:
                boxes[position] += [LabelledBox(name, *box)] if box and value == POSITIVE else []
                key = position, fold(name)
                earlier = judgements.get(key, (name, value))
                if earlier[1] != value:
                    raise sheet.error(
                        number, f"{name!r} for {path!r} contradicts row {numbers[key]}; keep one"
                    )
                judgements[key], numbers[key] = (min(name, earlier[0]), value), number
    return judgements, list(absent)
