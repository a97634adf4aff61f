"""Roboflow's exports with a file of labels in each split's folder: _classes.csv, COCO, CSV and CreateML."""

import re
from dataclasses import replace

from htvw_dask.sources.paths.finding import PhotoFinder
from htvw_dask.sources.readers import coco
from htvw_dask.sources.readers.annotations import with_splits
from htvw_dask.sources.readers.source import Source
from htvw_dask.sources.readers.tables import read_rows
from htvw_dask.sources.rows import Collection, Row, fold

_FILES = ("_classes.csv", "_annotations.csv", "_annotations.coco.json", "_annotations.createml.json")
_COPY = re.compile(r"([^/]+)\.rf\.[0-9a-f]{32}\.\w+$")


def read(source: Source) -> Collection | None:
    if source.file_name not in _FILES:
        return None
    if (collection := coco.read(source)) is None:
        finder = PhotoFinder(source.location, source.settings.root)
        every_column = source.file_name == "_classes.csv"  # even one named "label" or "width"
        collection = with_splits(read_rows(source, "", finder, all_concepts=every_column), finder)
    collection.form = "a Roboflow export"
    collection.rows = [with_group(_unlabelled_if_marked(row)) for row in collection.rows]
    return collection


def with_group(row: Row) -> Row:
    """Put the augmented copies of one photo in one group, since they would flatter a cross-validation."""
    match = _COPY.search(row.path) if ".rf." in row.path else None
    return replace(row, group=match[1]) if match else row


def _unlabelled_if_marked(row: Row) -> Row:
    """Take the column "Unlabeled" for what it says, and not for a concept."""
    marks = {name for name in row.positives | row.negatives if fold(name) == "unlabeled"}
    if row.positives and row.positives <= marks:
        return row.without_labels()
    return replace(row, positives=row.positives - marks, negatives=row.negatives - marks) if marks else row
