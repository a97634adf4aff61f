"""A table with a row for each photo, or for each photo and label."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, reduce
from itertools import chain, islice
from operator import itemgetter
from typing import NamedTuple

from htvw_dask.redaction import redact
from htvw_dask.runtime.storage import files
from htvw_dask.runtime.storage.files import is_web
from htvw_dask.sources.paths.finding import PhotoFinder, locate
from htvw_dask.sources.paths.listing import is_photo
from htvw_dask.sources.paths.splits import VALIDATION_TRAINS, as_split, is_unlabelled, part_named
from htvw_dask.sources.readers.annotations import with_photos
from htvw_dask.sources.readers.source import Source
from htvw_dask.sources.rows import Collection, Row, Split, as_json, fold, merged
from htvw_dask.sources.table import PhotoTable
from htvw_dask.sources.tables.columns import Columns, has_plain_names, other_columns, photo_column, shown
from htvw_dask.sources.tables.headers import is_photo_column
from htvw_dask.sources.tables.sheets import Table, numbered, text
from htvw_dask.sources.tables.statements import Statement, names_by_cell, statements
from htvw_dask.sources.text_columns import text_table

_TOTALS = {"total", "totals", "grand total", "sum", "count", "summe", "gesamt"}


class Votes(NamedTuple):
    """How to read a table in which each row is one person's opinion of a photo."""

    of_line: Callable[[Row, Sequence[str]], Row]  # from its row and its cells
    joined: Callable[[Sequence[Row]], Row]


def read(source: Source) -> Collection | None:
    if source.xml is not None:
        return None
    return read_rows(source, "a table", PhotoFinder(source.location, source.settings.root))


def read_rows(
    source: Source, form: str, finder: PhotoFinder, *, all_concepts: bool = False, votes: Votes | None = None
) -> Collection:
    """Read a source's table. With `all_concepts`, every column but the photos' is a concept's."""
    table, settings = source.table, source.settings
    photo = photo_column(table, settings, finder)
    if not settings.path and not is_photo_column(table.header[photo]):
        _lower_header(table, photo, finder)
    _drop_totals(table, photo)
    if all_concepts and not settings.labels:
        columns = Columns(
            photo, concepts=[at for at, name in enumerate(table.header) if name and at != photo]
        )
    else:
        columns = other_columns(table, settings, photo, source.labels_from)
    used = columns.used()
    if source.labels_from == "none":
        columns.concepts, columns.value = [], None  # so that no slip in them stops the job
    columns.others = [at for at, name in enumerate(table.header) if name and at not in used - {columns.group}]
    if unused := [table.header[at] for at in columns.others if at != columns.group]:
        table.notices.append(
            f"{table.location}: kept the columns [{shown(unused)}] for counts and exports; "
            "to learn from one, name it in table.labels or table.tags"
        )

    plain = has_plain_names(table, columns)
    paths = list(table.texts(photo))
    if bad := table.first_with(photo, lambda path: not path or "\0" in path):
        raise table.error(bad[0], f"the path must name a photo, got {bad[1]!r}")
    stated, remark = statements(table, columns, plain=plain)
    splits = _splits(table, columns.split)

    def hints(at: int) -> list[str]:
        return [
            *stated[at].positives,
            *(cell for n, cell in enumerate(next(table.lines(slice(at, at + 1)))) if n != photo),
        ]

    plain_paths = fold(table.header[photo]) == "path"
    found = finder.find(paths, hints, is_plain=plain_paths)

    def locations() -> Iterator[str]:
        return (at or locate(finder.base, path) for path, at in zip(paths, found, strict=True))

    rows = _rows(table, columns, paths, locations(), stated, splits, votes)
    if odd := [
        at for at, location in enumerate(locations()) if not (is_photo(location) or files.is_web(location))
    ]:
        table.notices.append(
            f"{table.location}: {len({paths[at] for at in odd})} path(s) do not end like a photo's name, "
            f"first {paths[odd[0]]!r} in row {table.numbers[odd[0]]}"
        )
    collection = Collection(rows, table.notices, _described(form, table, columns) + remark)
    collection.why_no_labels = columns.why_no_labels
    collection.has_plain_paths = plain_paths
    return with_photos(collection, finder, found)


def _lower_header(table: Table, photo: int, finder: PhotoFinder) -> None:
    """Take the header for a row if it names a photo, as the first of a list of ids does."""
    name, below = table.header[photo], list(islice(table.texts(photo), 20))
    if table.header == numbered(len(table.header)) or name in below:
        return
    if is_web(name) or (name and finder.count([name], search=not finder.count(below, search=False))):
        table.cells = text_table(table.cells.column_names, chain([table.header], table.lines()))
        table.numbers.insert(0, table.numbers[0] - 1 if table.numbers else 1)
        table.header = numbered(len(table.header))


def _drop_totals(table: Table, photo: int) -> None:
    """Drop the row of sums that a spreadsheet has below its columns of ones and zeros."""
    last = next(table.lines(slice(-1, None)), None)
    if not (last and fold(last[photo]).rstrip(":") in _TOTALS and any(c.strip().isdigit() for c in last)):
        return
    table.cells = table.cells[:-1]
    table.notices.append(f"{table.location}: row {table.numbers.pop()} holds totals, and is no photo")


def _splits(table: Table, position: int | None) -> list[Split]:
    if position is None:
        return [""] * len(table.cells)
    parts = {name: part_named(name) for name in table.distinct(position)}
    if bad := table.first_with(position, lambda name: name and not (parts[name] or is_unlabelled(name))):
        raise table.error(bad[0], f"split must be train, test or empty, got {bad[1]!r}")
    if "val" in parts.values():
        table.notices.append(f"{table.location}: validation rows {VALIDATION_TRAINS}")
    return [as_split(parts[name]) for name in table.texts(position)]


def _tag_reader(table: Table, positions: Sequence[int]) -> Callable[[Sequence[str]], tuple[str, ...]]:
    if not positions:
        return lambda cells: ()
    readers = [(itemgetter(at), names_by_cell(table, at, plain=True)[0]) for at in positions]
    folded = cache(fold)
    return lambda cells: tuple(
        sorted({folded(tag) for cell_in, names_in in readers for tag in names_in(text(cell_in(cells)))})
    )


def _rows(
    table: Table,
    columns: Columns,
    paths: Sequence[str],
    locations: Iterable[str],
    stated: Sequence[Statement],
    splits: Sequence[Split],
    votes: Votes | None,
) -> PhotoTable:
    """Make a row for each photo, of all the table's rows that name it."""
    tags_in = _tag_reader(table, columns.tags)
    test_labelled = any(split == "test" and said.listed for split, said in zip(splits, stated, strict=True))
    # A split makes a photo without labels a negative, but no unknown or empty answer a no.
    split_lists = not columns.concepts and columns.value is None

    def each_line() -> Iterator[Row]:
        for cells, path, location, said, split in zip(
            table.lines(), paths, locations, stated, splits, strict=True
        ):
            listed = said.listed or (
                split_lists and (split == "train" or (split == "test" and test_labelled))
            )
            group = "" if columns.group is None else text(cells[columns.group])
            others = as_json(
                {table.header[at]: redact(text(cells[at])) for at in columns.others if cells[at]}
            )
            if said.is_withheld:
                listed, split = False, "test" if split == "test" else ""
            row = Row(path, location, *said[:3], listed, tags_in(cells), split, group, columns=others)
            yield votes.of_line(row, cells) if votes else row

    lines = PhotoTable.of(each_line())
    if lines.has_distinct_paths():
        return lines
    rows: dict[tuple[str, str], list[Row]] = defaultdict(list)
    numbers: dict[tuple[str, str], int] = {}
    repeats = []
    for number, row in zip(table.numbers, lines, strict=True):
        if numbers.setdefault(key := (row.path, redact(row.location)), number) != number:
            _refuse_conflicts(table, rows[key][0], numbers[key], row, number)
            repeats.append(number)
        rows[key] = [*rows[key], row] if votes else [reduce(merged, [*rows[key], row])]
    if repeats and has_plain_names(table, columns):  # elsewhere, a row for each label or box is usual
        table.notices.append(
            f"{table.location}: {len(repeats)} row(s) repeat a path, first row {repeats[0]}; "
            "their labels and tags were merged"
        )
    return PhotoTable.of(votes.joined(each) if votes else each[0] for each in rows.values())


def _refuse_conflicts(table: Table, first: Row, first_number: int, row: Row, number: int) -> None:
    again = f"{row.path!r} is in row {first_number} too"
    if (first.split == "test") != (row.split == "test"):
        raise table.error(number, f"{again}, and only one has split test")
    if first.group and row.group and first.group != row.group:
        raise table.error(number, f"{again}, with another group")


def _described(form: str, table: Table, columns: Columns) -> str:
    def names(positions: Sequence[int]) -> str:
        return shown([table.header[at] for at in positions])

    roles = [f"photos in {names([columns.photo])}"]
    if columns.labels:
        roles.append(f"labels in {names(columns.labels)}")
    if columns.value is not None and columns.labels:
        roles.append(f"yes or no in {names([columns.value])}")
    if columns.concepts:
        roles.append(f"yes or no under {names(columns.concepts)}")
    if columns.tags:
        roles.append(f"tags in {names(columns.tags)}")
    if columns.split is not None:
        roles.append(f"splits in {names([columns.split])}")
    return f"{form} with {', '.join(roles)}"
