"""The three tables of results: scores.csv, annotations.csv and photos.csv."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from htvw_dask.arrays import Array
from htvw_dask.errors import InputError
from htvw_dask.io import files
from htvw_dask.io.cells import protect, restore
from htvw_dask.io.rows import fold
from htvw_dask.io.sheets import Sheet, read_sheet, text

_NEEDS_QUOTES = re.compile(r'[",\r\n]|^\s|\s$')


def _cell(value: str) -> str:
    value = protect(value)
    return '"' + value.replace('"', '""') + '"' if _NEEDS_QUOTES.search(value) else value


def _line(values: Iterable[str]) -> str:
    return ",".join(map(_cell, values)) + "\n"


def _write(location: str, header: Sequence[str], lines: Iterable[str]) -> None:
    lines = iter(lines)
    with files.replacing(location) as stream:
        stream.write(_line(header).encode())
        while block := "".join(islice(lines, 4096)):
            stream.write(block.encode())


def _open(location: str, name: str) -> Sheet:
    location = files.absolute(location)
    fs, path = files.filesystem(location)
    return read_sheet(files.join(location, name) if fs.isdir(path) else location)


def write_scores(location: str, paths: Sequence[str], concepts: Sequence[str], scores: Array) -> None:
    """`scores` is (n_paths, n_concepts), in [0, 1], and keeps 10 significant digits."""
    numbers = ",%.10g" * len(concepts) + "\n"
    # Adding 0 turns -0.0 into 0.0.
    lines = (
        _cell(path) + numbers % tuple((row + 0.0).tolist()) for path, row in zip(paths, scores, strict=True)
    )
    _write(location, ["path", *concepts], lines)


def read_scores(location: str) -> tuple[list[str], list[str], Array]:
    """Paths, concepts and float64 scores (n_paths, n_concepts), from a file or a folder with scores.csv."""
    sheet = _open(location, "scores.csv")
    first = [fold(name) for name in sheet.header].index("path")  # A concept may be named "path" too.
    columns = [position for position, name in enumerate(sheet.header) if name and position != first]
    concepts = [sheet.header[column] for column in columns]
    if not concepts or len(set(map(fold, concepts))) < len(concepts):
        raise InputError(
            f"{sheet.location}: scores need one column for each concept; the header is {sheet.header}"
        )
    numbers: dict[str, int] = {}
    scores = []
    for number, cells in sheet.rows():
        path = restore(cells[first].rstrip())
        if not path:
            raise sheet.error(number, "the path is empty")
        if numbers.setdefault(path, number) != number:
            raise sheet.error(number, f"{path!r} already has scores in row {numbers[path]}")
        row = np.array([_number(cells[column]) for column in columns])
        if not np.isfinite(row).all():
            bad = int(np.isfinite(row).argmin())
            raise sheet.error(
                number, f"the score of {concepts[bad]!r} must be a number, got {cells[columns[bad]]!r}"
            )
        scores.append(row)
    return list(numbers), concepts, np.array(scores).reshape(len(scores), len(concepts))


def _number(cell: str) -> float:
    """NaN if it is none. No score is in the thousands, so a comma is a decimal mark."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return np.nan


def write_annotations(location: str, entries: Iterable[tuple[str, Sequence[str], str]]) -> None:
    """An entry is a path, its labels, and their source: "given" or "predicted"."""
    lines = (_line((path, ";".join(labels), source)) for path, labels, source in entries)
    _write(location, ["path", "labels", "source"], lines)


def read_annotations(location: str) -> list[tuple[str, list[str], str]]:
    """The entries of `write_annotations`, from a file or a folder with annotations.csv."""
    sheet = _open(location, "annotations.csv")
    path, labels, source = (sheet.required(name) for name in ("path", "labels", "source"))
    return [
        (
            restore(cells[path].rstrip()),
            list(filter(None, text(cells[labels]).split(";"))),
            text(cells[source]),
        )
        for _, cells in sheet.rows()
    ]


def write_photos(location: str, entries: Iterable[tuple[str, str]]) -> None:
    """An entry is a path and the reason why it was skipped, which is "" for a photo that was used."""
    lines = (_line((path, "skipped" if reason else "ok", reason)) for path, reason in entries)
    _write(location, ["path", "status", "reason"], lines)
