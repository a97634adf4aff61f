"""What each row of a table says of the concepts."""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from operator import itemgetter
from typing import NamedTuple

from htvw_dask.errors import InputError
from htvw_dask.sources.rows import one_name
from htvw_dask.sources.tables.columns import Columns
from htvw_dask.sources.tables.lists import are_vectors, parted, parted_by_spaces, serialised
from htvw_dask.sources.tables.sheets import Table, text
from htvw_dask.sources.tables.yes_no import Mark, mark_in

_SPREADSHEET_ERRORS = {"#N/A", "#REF!", "#NAME?", "#VALUE!", "#DIV/0!"}
_NO_VALUE = {"na", "n/a", "<na>", "nan", "null", "\\n", "?", "-", "unlabeled", "unlabelled"}
#: The commas and the semicolon of Chinese and Japanese.
_WIDE = re.compile("[、，；]")
_NONE: frozenset[str] = frozenset()
#: pandas writes the second in a column that has gaps.
_WITHHELD = {"-1", "-1.0"}


class Statement(NamedTuple):
    """As the fields of a Row."""

    positives: frozenset[str] = _NONE
    negatives: frozenset[str] = _NONE
    unknowns: frozenset[str] = _NONE
    listed: bool = False
    #: Its label is -1, which says that it has none, whatever its split.
    is_withheld: bool = False


def statements(table: Table, columns: Columns, *, plain: bool) -> tuple[list[Statement], str]:
    """Read each row's labels, and give a remark on any reading that is not the obvious one."""
    if not (columns.labels or columns.concepts):
        return [Statement()] * len(table.cells), ""
    parted_columns = [names_by_cell(table, at, plain=plain) for at in columns.labels]
    marked = columns.concepts or ([] if columns.value is None else [columns.value])
    meanings, remark = _meanings(table, marked)
    if any(separator == " " for _, separator in parted_columns):
        remark += ", parted by spaces"
    concepts = [one_name(table.header[at]) for at in columns.concepts]
    says_no = any("no" in meaning.values() for meaning in meanings)

    @cache
    def statement(cells: tuple[str, ...]) -> Statement:
        labels = _NONE.union(
            *(read(text(cell)) for (read, _), cell in zip(parted_columns, cells, strict=False))
        )
        marks = [
            meaning[text(cell)] for meaning, cell in zip(meanings, cells[len(parted_columns) :], strict=False)
        ]
        if marks and not concepts:  # One answer about the row's label. A table that has noes lists them all.
            yes, no, unknown = (labels if marks[0] == kind else _NONE for kind in ("yes", "no", "unknown"))
            return Statement(yes, no, unknown, bool(yes) and not says_no)
        yes, no, unknown = (
            frozenset(name for name, mark in zip(concepts, marks, strict=True) if mark == kind) or _NONE
            for kind in ("yes", "no", "unknown")
        )
        yes |= labels
        if not (yes or no):
            return Statement(is_withheld=bool(parted_columns) and text(cells[0]) in _WITHHELD)
        # A row that leaves some concepts open is like one of judgements, and gets them predicted.
        return Statement(
            yes, no - yes or _NONE, unknown - yes or _NONE, not unknown or "blank" in marks or bool(labels)
        )

    read = [*columns.labels, *marked]
    cells_of = itemgetter(*read, read[0])  # always a tuple
    return [statement(cells_of(cells)) for cells in table.lines()], remark


def _meanings(table: Table, positions: list[int]) -> tuple[list[dict[str, Mark]], str]:
    """Map each column's cells to yes, no, unknown, or blank where `labels.missing` is to decide."""
    columns: list[dict[str, Mark]] = []
    for at in positions:
        marks = {cell: mark for cell in table.distinct(at) if (mark := mark_in(cell))}
        if len(marks) < len(table.distinct(at)) and (
            bad := table.first_with(at, lambda cell: not mark_in(cell))
        ):
            raise table.error(
                bad[0], f"{table.header[at]!r} must be yes or no, 1 or 0, or empty, got {bad[1][:60]!r}"
            )
        cross: Mark = "no" if "tick" in marks.values() else "tick"
        columns.append({cell: cross if mark == "cross" else mark for cell, mark in marks.items()})
    seen = {mark for marks in columns for mark in marks.values()}
    remark = "" if "minus" not in seen else ", -1 as unknown" if "no" in seen else ", -1 as no"
    meanings = []
    for marks in columns:
        says_no = bool(seen & {"no", "minus"}) and not (
            "tick" in marks.values() and "no" not in marks.values()
        )
        meaning: dict[Mark, Mark] = {
            "tick": "yes",
            "minus": "unknown" if "no" in seen else "no",
            "blank": "unknown" if says_no else "blank",
        }
        meanings.append({cell: meaning.get(mark, mark) for cell, mark in marks.items()})
    return meanings, remark


def names_by_cell(table: Table, position: int, *, plain: bool) -> tuple[Callable[[str], frozenset[str]], str]:
    """Return a reader of this column's cells, and what parts them besides ; and |.

    Commas do if no cell holds ; or |. Unless the table is `plain`, spaces may too, and NA is no name.
    """
    name, cells = table.header[position], table.distinct(position)
    if cells & _SPREADSHEET_ERRORS and (
        failed := table.first_with(position, _SPREADSHEET_ERRORS.__contains__)
    ):
        table.notices.append(
            f"{table.location}, row {failed[0]}: {failed[1]} in '{name}' looks like a failed formula"
        )
    if are_vectors(cells):
        raise InputError(
            f"{table.location}: {name!r} holds rows of ones and zeros, which name no concepts; "
            "give each concept a column of its own"
        )
    lists = {cell: items for cell in cells if (items := serialised(cell)) is not None}
    if cells - {"", *_WITHHELD} not in ({"1"}, {"1.0"}):  # where -1 is not the opposite of 1
        lists |= dict.fromkeys(cells & _WITHHELD, _NONE)
    if not plain:
        lists |= {cell: _NONE for cell in cells if cell.lower() in _NO_VALUE}
        lists |= {
            cell: parted(_WIDE.sub(";", cell), "") for cell in cells - lists.keys() if _WIDE.search(cell)
        }
    cells -= lists.keys()
    also = " " if not plain and not any(lists.values()) and parted_by_spaces(cells) else ","
    if any(";" in cell or "|" in cell for cell in cells):
        also = ""
        if mixed := table.first_with(
            position, lambda cell: "," in cell and cell in cells and cell[-1] != ";"
        ):
            table.notices.append(
                f"{table.location}, row {mixed[0]}: the column '{name}' is parted by ; or |, "
                f"so the comma in {mixed[1]!r} is part of a name"
            )
    return lru_cache(maxsize=2**16)(lambda cell: lists[cell] if cell in lists else parted(cell, also)), also
