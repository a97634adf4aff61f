"""The tables of results: scores.csv, annotations.csv, photos.csv and origins.csv."""

import csv
import io
import math
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, islice

import numpy as np

from htvw_dask.errors import InputError
from htvw_dask.methods.arrays import Array
from htvw_dask.redaction import redact
from htvw_dask.runtime.storage import files
from htvw_dask.runtime.storage.outputs import OutputFolder
from htvw_dask.sources.losses import EarlierPhotos
from htvw_dask.sources.rows import Row, fold
from htvw_dask.sources.table import PhotoTable
from htvw_dask.sources.tables.escaping import protect, restore
from htvw_dask.sources.tables.sheets import Sheet, number_in, read_sheet, text
from htvw_dask.sources.text_columns import text_column

ORIGINS = "origins.csv"
_NEEDS_QUOTES = re.compile(r'[",\r\n]|^\s|\s$')


def as_cell(value: str) -> str:
    """Text as it stands between the commas of a table."""
    value = protect(redact(value))
    return '"' + value.replace('"', '""') + '"' if _NEEDS_QUOTES.search(value) else value


def _line(values: Iterable[str]) -> str:
    return ",".join(map(as_cell, values)) + "\n"


def _table(header: Sequence[str], lines: Iterable[str]) -> Iterator[bytes]:
    lines = iter(lines)
    yield _line(header).encode()
    while block := "".join(islice(lines, 4096)):
        yield block.encode()


def table_of(header: Sequence[str], rows: Iterable[Iterable[str]]) -> Iterator[bytes]:
    return _table(header, map(_line, rows))


def open_table(location: str, name: str, encoding: str | None = None) -> Sheet:
    location = files.absolute(location)
    return read_sheet(files.join(location, name) if files.is_folder(location) else location, encoding)


def scores_table(paths: Iterable[str], concepts: Sequence[str], scores: Iterable[Array]) -> Iterator[bytes]:
    """`scores` is (n_paths, n_concepts), in [0, 1], and keeps 10 significant digits. NaN is left empty."""
    numbers = ",%.10g" * len(concepts) + "\n"
    # Adding 0 turns -0.0 into 0.0.
    lines = (
        as_cell(path) + (numbers % tuple((row + 0.0).tolist())).replace("nan", "")
        for path, row in zip(paths, scores, strict=True)
    )
    return _table(["path", *concepts], lines)


def read_scores(
    location: str, *, gaps: bool = False, encoding: str | None = None
) -> tuple[list[str], list[str], Array]:
    """Paths, concepts and float64 scores (n_paths, n_concepts), from a file or a folder with scores.csv.

    A column without any number, such as somebody's remarks, is no concept. With `gaps`, an empty cell is NaN,
    as `predict --only-new` leaves it for a photo that was gone before its concept came, and
    there may be no concept.
    """
    sheet = open_table(location, "scores.csv", encoding)
    first = [fold(name) for name in sheet.header].index("path")  # A concept may be named "path" too.
    columns = [position for position, name in enumerate(sheet.header) if name and position != first]
    numbers: dict[str, int] = {}
    values = array("d")
    faults: dict[int, tuple[int, str]] = {}
    for number, cells in sheet.rows():
        path = restore(cells[first].rstrip())
        if not path:
            raise sheet.error(number, "the path is empty")
        if numbers.setdefault(path, number) != number:
            raise sheet.error(number, f"{path!r} already has scores in row {numbers[path]}")
        for column in columns:
            value = number_in(cells[column])
            values.append(value)
            if not math.isfinite(value) and (cells[column] or not gaps):
                faults.setdefault(column, (number, cells[column]))
    scores = np.frombuffer(values).reshape(len(numbers), len(columns))
    # A column that opens with "nan" or "inf" is a concept gone wrong, not a remark.
    broken = [column in faults and fold(faults[column][1]) in ("nan", "inf", "-inf") for column in columns]
    numeric = np.isfinite(scores).any(axis=0) | np.array(broken, bool) | (not numbers)
    concepts = [sheet.header[column] for column in compress(columns, numeric)]
    for column in compress(columns, numeric):
        if column in faults:
            number, cell = faults[column]
            raise sheet.error(number, f"the score of {sheet.header[column]!r} must be a number, got {cell!r}")
    if not (concepts or gaps) or len(set(map(fold, concepts))) < len(concepts):
        raise InputError(
            f"{sheet.location}: scores need one column of numbers for each concept, got {sheet.header}"
        )
    return list(numbers), concepts, scores if numeric.all() else scores[:, numeric]


def read_concepts(location: str) -> list[str]:
    return open_table(location, "scores.csv").header[1:]


def annotations_table(entries: Iterable[tuple[str, Sequence[str], str]]) -> Iterator[bytes]:
    """An entry is a path, its labels, and their source: given, answered or predicted."""
    return table_of(
        ["path", "labels", "source"], ((path, ";".join(labels), source) for path, labels, source in entries)
    )


def read_annotations(location: str) -> list[tuple[str, list[str], str]]:
    """The entries of `annotations_table`, from a file or a folder with annotations.csv."""
    sheet = open_table(location, "annotations.csv")
    path, labels, source = (sheet.required(name) for name in ("path", "labels", "source"))
    return [
        (
            restore(cells[path].rstrip()),
            list(filter(None, text(cells[labels]).split(";"))),
            text(cells[source]),
        )
        for _, cells in sheet.rows()
    ]


def photos_table(entries: Iterable[tuple[str, str]]) -> Iterator[bytes]:
    """An entry is a path and the reason why it was skipped, which is "" for a photo that was used."""
    return table_of(
        ["path", "status", "reason"], ((path, "skipped" if why else "ok", why) for path, why in entries)
    )


def read_skipped(location: str) -> dict[str, str]:
    """Each skipped photo's reason, from photos.csv."""
    rows = open_table(location, "photos.csv").rows()
    return {restore(path): restore(reason) for _, (path, _, reason, *_) in rows if reason}


def result_tables(
    rows: Sequence[Row],
    reasons: Sequence[str],
    concepts: Sequence[str],
    scores: Iterable[Array],
    annotations: Iterable[tuple[str, Sequence[str], str]],
) -> dict[str, Iterable[bytes]]:
    """Compose what `run` and `predict` write. `scores` and `annotations` cover the rows without a reason."""
    table = PhotoTable.of(rows)
    return {
        "scores.csv": scores_table(compress(table.paths(), (not why for why in reasons)), concepts, scores),
        "annotations.csv": annotations_table(annotations),
        "photos.csv": photos_table(zip(table.paths(), reasons, strict=True)),
    }


def origins_table(rows: Iterable[Row]) -> Iterator[bytes]:
    """Where each photo lies, and the labels that were given for it. Those of `test` rows stay out."""
    lines = (
        _line((row.path, row.location, "" if row.split == "test" else ";".join(sorted(row.positives))))
        for row in rows
    )
    return _table(["path", "location", "given"], lines)


def earlier_photos(folder: OutputFolder, collection: str) -> EarlierPhotos:
    """Read which photos the result in a folder scored, before one of `collection` replaces it."""
    given: dict[int, list[str]] = {}

    def origins() -> Iterator[str]:
        """The file is just as we wrote it, and may be long, so it is read as it comes."""
        with io.TextIOWrapper(files.open_stream(location), "utf-8", newline="") as lines:
            for number, (path, _, names) in enumerate(islice(csv.reader(lines), 1, None)):
                if names:
                    given[number] = restore(names).split(";")
                yield restore(path)

    paths: Iterable[str] = ()
    if folder.wrote(location := files.join(folder.location, ORIGINS)):
        paths = origins()
    elif folder.wrote(files.join(folder.location, "annotations.csv")):
        paths = (path for path, _, _ in read_annotations(folder.location))
    same_folder = folder.ledger.collection in ("", redact(collection)) and files.is_folder(collection)
    return EarlierPhotos(
        text_column(paths), given, same_folder, folder.location if folder.is_run_folder() else ""
    )


def read_origins(location: str) -> dict[str, tuple[str, list[str]]]:
    """Each path's location and given labels, in the order written."""
    sheet = open_table(location, ORIGINS)
    path, place, given = (sheet.required(name) for name in ("path", "location", "given"))
    return {
        restore(cells[path].rstrip()): (
            restore(cells[place]),
            list(filter(None, text(cells[given]).split(";"))),
        )
        for _, cells in sheet.rows()
    }
