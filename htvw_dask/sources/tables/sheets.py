"""CSV, TSV, spreadsheets, Parquet and JSON records as a header and numbered rows of text."""

import csv
import io
import json
import math
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, dropwhile, islice
from typing import Any

import pyarrow as pa

from htvw_dask.errors import InputError
from htvw_dask.runtime.storage import containers, files
from htvw_dask.sources.paths.listing import is_photo
from htvw_dask.sources.paths.omissions import UNREAD
from htvw_dask.sources.rows import fold, tidy
from htvw_dask.sources.tables.documents import expecting, text_lines
from htvw_dask.sources.tables.escaping import restore
from htvw_dask.sources.tables.headers import (
    HEADER_ROWS,
    Header,
    guessed_header,
    is_photo_column,
    named_header,
)
from htvw_dask.sources.tables.json_tables import records_in
from htvw_dask.sources.text_columns import lines_in, text_table, texts_in

Records = Iterator[tuple[int, list[str]]]
HeaderFinder = Callable[[Sequence[Sequence[str]]], Header | None]

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
_PACKED = (".7z", ".rar", ".gz", ".bz2", ".xz", ".zst")
#: Every key of any object becomes a column of all rows.
MAX_JSON_KEYS = 2000
_SURE = 6


@dataclass
class Sheet:
    location: str
    header: list[str]
    #: What follows the header. Rows are numbered as an editor or a spreadsheet shows them.
    records: Records
    notices: list[str] = field(default_factory=list)

    def error(self, number: int, cause: str) -> InputError:
        return InputError(f"{self.location}, row {number}: {cause}")

    def column(self, *names: str) -> int | None:
        """Return the position of the one column that has one of these names, in any case."""
        found = [position for position, name in enumerate(self.header) if fold(name) in names]
        if len(found) > 1:
            raise InputError(f"{self.location}: {len(found)} columns are named '{names[0]}'; keep one")
        return found[0] if found else None

    def required(self, *names: str) -> int:
        position = self.column(*names)
        if position is None:
            raise InputError(f"{self.location}: no column is named '{names[0]}'; the header is {self.header}")
        return position

    def rows(self) -> Records:
        """Yield the rows that hold something, each as long as the header. Pass their cells through `text`."""
        width = len(self.header)
        for number, cells in self.records:
            if not "".join(cells).strip() or self._repeats_header(cells):
                continue
            if extra := "".join(cells[width:]).strip():
                raise self.error(
                    number,
                    f"more cells than the header's {width} (the rest is {extra[:60]!r}); "
                    "put quotes around a cell that holds the delimiter",
                )
            yield number, cells[:width] + [""] * (width - len(cells))

    def _repeats_header(self, cells: list[str]) -> bool:
        return self.header[0] in cells[0] and _header(cells) == self.header


@dataclass(kw_only=True)
class Table(Sheet):
    """A sheet that is read whole, so that its columns can be looked at."""

    numbers: "array[int]"
    cells: pa.Table

    def lines(self, at: slice = slice(None)) -> Iterator[tuple[str, ...]]:
        return lines_in(self.cells[at])

    def texts(self, position: int) -> Iterator[str]:
        return map(text, texts_in(self.cells[position]))

    def distinct(self, position: int) -> set[str]:
        return set(map(text, texts_in(self.cells[position].unique())))

    def first_with(self, position: int, test: Callable[[str], object]) -> tuple[int, str] | None:
        """Return the number and the text of the first row whose cell in this column passes a test."""
        return next(
            (pair for pair in zip(self.numbers, self.texts(position), strict=True) if test(pair[1])), None
        )


def text(cell: str) -> str:
    return restore(cell.strip())


def number_in(cell: str) -> float:
    """Read a number, or return NaN. No number of ours is in the thousands, so a comma is a decimal mark."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return math.nan


def read_file(location: str) -> bytes:
    """Read a file that the user named, or raise InputError."""
    try:
        return files.read_bytes(location)
    except FileNotFoundError as error:
        raise InputError(f"{location}: no such file") from error
    except (IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"{location}: cannot be read as a table ({error.strerror or error})") from error


def read_sheet(location: str, encoding: str | None = None) -> Sheet:
    """Open a table whose header is the first row with a cell `path`."""
    sheet = _open(location, lambda rows: named_header(rows, "path"), encoding)
    if sheet is None:
        raise InputError(
            f"{location}: no column is named 'path' in the first {HEADER_ROWS} rows; "
            "a table (CSV, TSV, xlsx or Parquet) needs a header such as path,labels"
        )
    return sheet


def read_table(location: str, photo_column: str, document: Any = None, encoding: str | None = None) -> Table:
    """Read a table of photos whole, whatever its columns are named. `document` is its parsed JSON, if any."""
    if document is not None:
        sheet = _json_records(location, document)
    else:
        sheet = _open(location, lambda rows: guessed_header(rows, photo_column), encoding)
    if sheet is None:
        raise InputError(
            f"{location}: holds no table of photos; "
            "give a row for each photo, under a header such as path,labels"
        )
    numbers = array("q")

    def lines(rows: Records) -> Iterator[list[str]]:
        for number, cells in rows:
            numbers.append(number)
            yield cells

    cells = text_table(numbered(len(sheet.header)), lines(sheet.rows()))
    return Table(location, sheet.header, iter(()), sheet.notices, numbers=numbers, cells=cells)


def _open(location: str, find_header: HeaderFinder, encoding: str | None) -> Sheet | None:
    if location.lower().endswith(_PACKED):
        raise InputError(f"{location}: only zip and tar are read packed; unpack it and name what it holds")
    if kind := UNREAD.get(location.rpartition(".")[2].lower()):
        raise InputError(
            f"{location} is a {kind}; htvw reads JPEG, PNG, TIFF and other photos, so save it as those"
        )
    data = read_file(location)
    if location.lower().endswith(WORKBOOKS):
        return _workbook(location, data, find_header)
    if location.lower().endswith(PARQUET):
        records = _parquet(location, data)
        names = next(records)[1]
        return (
            Sheet(location, _header(names), records) if any(_header(names)) and find_header([names]) else None
        )
    return _delimited(location, text_lines(location, data, encoding), find_header)


def _header(cells: Sequence[str]) -> list[str]:
    names = [tidy(text(cell)) for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names


def _names(head: Sequence[Sequence[str]], header: Header) -> list[str]:
    """Return the columns' names. Those of a table without a header are their numbers."""
    if header.absent:
        return numbered(max(map(len, head[header.position :])))
    names, below = _header(head[header.position]), list(filter(None, head[header.position + 1 :]))
    # R gives the column of the rows' names no place in the header.
    is_short = below and all(len(_header(cells)) == len(names) + 1 and is_photo(cells[0]) for cells in below)
    return ["photo", *names] if is_short and not any(map(is_photo_column, names)) else names


def numbered(width: int) -> list[str]:
    return [str(number + 1) for number in range(width)]


def _rank(head: Sequence[Sequence[str]], header: Header) -> int:
    """Rank one reading of a file, or one sheet of a workbook, as the table of photos."""
    has_photos = any(is_photo(cell.strip()) for cells in head for cell in cells)
    return _SURE if header.certainty == 3 else header.certainty + 3 * has_photos


def _delimited(location: str, lines: Iterator[str], find_header: HeaderFinder) -> Sheet | None:
    first_lines = [line.lstrip("\ufeff") for line in islice(lines, HEADER_ROWS)]
    cut = [line[: csv.field_size_limit()] for line in first_lines]
    readings = []
    # The delimiter is the one that parts the header. A lone column takes the tab, which no path holds.
    for mark in "\t,;| ":
        head = [next(csv.reader([line], delimiter=mark, skipinitialspace=True), []) for line in cut]
        # Spaces part only a list such as "a.jpg 3", in which nothing else sets the photo apart.
        listed = list(dropwhile(lambda cells: not is_photo(cells[0]), filter(None, head)))
        is_list = listed and all(is_photo(cells[0]) and "," not in cells[0] and cells[1:] for cells in listed)
        if (mark != " " or is_list) and (header := find_header(head)):
            width = len(head[header.position])
            fit = (
                -header.position if header.certainty == 3 else sum(len(cells) == width > 1 for cells in head)
            )
            readings.append(((_rank(head, header), fit, width), mark, head, header))
    if not readings:
        return None
    _, mark, head, header = max(readings, key=lambda reading: reading[0])
    start = header.position + (not header.absent)
    records = _csv_records(location, chain(first_lines[start:], lines), mark, start + 1)
    return Sheet(location, _names(head, header), records) if _names(head, header) else None


def _csv_records(location: str, lines: Iterable[str], delimiter: str, number: int) -> Records:
    spanned: list[str] = []

    def remembered() -> Iterator[str]:
        for line in lines:
            spanned.append(line)
            yield line

    try:
        for cells in csv.reader(remembered(), delimiter=delimiter, skipinitialspace=True):
            if len(spanned) > 1:  # A line break in a cell, unless a stray quote has swallowed rows.
                list(csv.reader(spanned, delimiter=delimiter, skipinitialspace=True, strict=True))
            yield number, cells
            number += len(spanned)
            spanned.clear()
    except csv.Error as error:
        raise InputError(f"{location}, row {number}: a quote is not closed, or a cell is too long") from error


def _workbook(location: str, data: bytes, find_header: HeaderFinder) -> Sheet | None:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    containers.refuse_zip_bomb(location, data)
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        shown = [page.name for page in book.sheets_metadata if page.visible == SheetVisibleEnum.Visible]
        pages = {name: _page(book.get_sheet_by_name(name)) for name in shown}
    except CalamineError as error:
        raise InputError(f"{location}: cannot be read as a spreadsheet ({error})") from error
    sheets: dict[int, dict[str, Sheet]] = {}
    for name, records in pages.items():
        first = list(islice(records, HEADER_ROWS))
        head = [cells for _, cells in first]
        if header := find_header(head):
            below = chain(first[header.position + (not header.absent) :], records)
            sheets.setdefault(_rank(head, header), {})[name] = Sheet(location, _names(head, header), below)
    best = sheets[max(sheets)] if sheets else {}
    if len(best) > 1:
        column = "'path'" if max(sheets) == _SURE else "that may name photos"
        raise InputError(f"{location}: the sheets {list(best)} each have a column {column}; keep or show one")
    return next(iter(best.values()), None)


def _json_records(location: str, document: Any) -> Sheet | None:
    with expecting(location, "a table"):
        if (document := records_in(document)) is None:
            return None
    keys = list({key: None for record in document for key in record})
    if len(keys) > MAX_JSON_KEYS:
        raise InputError(
            f"{location}: its objects have over {MAX_JSON_KEYS:,} keys; list the labels under one key"
        )
    records = ([_as_text(record.get(key)) for key in keys] for record in document)
    header = _header([str(key) for key in keys])
    return Sheet(location, header, enumerate(records, 1)) if header else None


def _page(page: Any) -> Records:
    grid = page.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in page.merged_cell_ranges or ():  # A merged cell speaks for all its rows.
        for cells in grid[top + 1 : bottom + 1]:
            cells[left : left + 1] = grid[top][left : left + 1]
    for number, cells in enumerate(grid, 1):
        yield number, [_as_text(cell) for cell in cells]


def _parquet(location: str, data: bytes) -> Records:
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(pa.BufferReader(data))
        groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
        unpacked = sum(group.total_byte_size + group.num_rows * group.num_columns for group in groups)
        containers.check_size(location, unpacked, len(data))
        table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{location}: cannot be read as Parquet ({' '.join(str(error).split())})") from error
    yield 0, table.column_names
    columns = ([_as_text(cell) for cell in column.to_pylist()] for column in table.columns)
    yield from enumerate(map(list, zip(*columns, strict=True)), 1)


def _as_text(value: Any) -> str:
    if value is None or value != value:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if isinstance(value, dict) and value.keys() == {"bytes", "path"}:  # Hugging Face's Image
        return _as_text(value["path"])
    if isinstance(value, dict) or (
        isinstance(value, list) and any(isinstance(v, dict | list) for v in value)
    ):
        return json.dumps(value, default=lambda _: None)
    if isinstance(value, list):
        return "".join(f"{_as_text(item)};" for item in value)
    return str(value)
