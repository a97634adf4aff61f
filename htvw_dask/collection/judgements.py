"""Tables of single judgements, `path,concept,value`, laid over a collection."""

import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from htvw_dask.arrays import NEGATIVE, POSITIVE, UNKNOWN
from htvw_dask.collection.cells import restore
from htvw_dask.collection.row_table import RowTable
from htvw_dask.collection.rows import Collection, concepts_of, fold, names_in, one_spelling
from htvw_dask.collection.sheets import Sheet, number_in, read_sheet, text
from htvw_dask.storage import files

#: For a row's position and a folded concept: the concept as spelled, and its value.
Judgements = dict[tuple[int, str], tuple[str, int]]

_WORDS = {"": UNKNOWN, "true": POSITIVE, "yes": POSITIVE, "false": NEGATIVE, "no": NEGATIVE}
_NUMBERS = {1.0: POSITIVE, 0.0: NEGATIVE}


def apply_judgements(collection: Collection, tables: Sequence[str], *, exclusive: bool = False) -> Collection:
    """Lay judgements over a collection, and a later table over an earlier one. No row changes its split."""
    if not tables:
        return collection
    rows = RowTable.of(collection.rows)
    find = _finder(rows)
    judgements: Judgements = {}
    notices = list(collection.notices)
    for table in tables:
        sheet = read_sheet(files.absolute(table))
        judgements |= _read(sheet, find)
        notices += sheet.notices

    known = {fold(name): name for name in concepts_of(rows.stated[~rows.is_test])}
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
        # A judgement on a labelled photo corrects an example. On any other it is an answer.
        changed[position] = row if row.listed else replace(row, asked=row.judged)

    rows = rows.with_labels(changed)
    rows = rows.restated(one_spelling(rows.stated))
    judged_rows = (rows[position] for position in by_row if rows[position].split != "test")
    if known and (new := [name for name in concepts_of(judged_rows) if fold(name) not in known]):
        notices.append(f"the judgements add concepts that the collection does not have: {new}")
    return replace(collection, rows=rows, notices=notices)


def _loose(path: str) -> str:
    return posixpath.normpath(unicodedata.normalize("NFC", path.strip()).replace("\\", "/"))


def _finder(rows: RowTable) -> Callable[[str], list[int]]:
    """Find rows by their path as in scores.csv or, failing that, by another spelling of it."""

    @cache
    def loose() -> dict[str, list[int]]:
        index = defaultdict(list)
        for position, row in enumerate(rows):
            for key in {_loose(row.path), _loose(row.location)}:
                index[key].append(position)
        return index

    return lambda path: loose().get(_loose(path), []) if (at := rows.paths.find(path)) is None else [at]


def _read(sheet: Sheet, find: Callable[[str], list[int]]) -> Judgements:
    columns = [sheet.required(name) for name in ("path", "concept", "value")]
    judgements: Judgements = {}
    numbers: dict[tuple[int, str], int] = {}
    for number, cells in sheet.rows():
        path, concept, word = (text(cells[column]) for column in columns)
        # A file's name may really begin with a space.
        positions = find(restore(cells[columns[0]])) or find(path)
        if not positions:
            raise sheet.error(number, f"{path!r} is not in the collection; write paths as in scores.csv")
        if not (names := names_in(concept)):
            raise sheet.error(number, "the concept is empty")
        if (value := _WORDS.get(fold(word), _NUMBERS.get(number_in(word)))) is None:
            raise sheet.error(number, f"value must be 1, 0 or empty, got {word!r}")
        for position in positions:
            for name in names:
                key = position, fold(name)
                earlier = judgements.get(key, (name, value))
                if earlier[1] != value:
                    raise sheet.error(
                        number, f"{name!r} for {path!r} contradicts row {numbers[key]}; keep one"
                    )
                judgements[key], numbers[key] = (min(name, earlier[0]), value), number
    return judgements
