"""Hugging Face's image folders: metadata.csv, .jsonl or .parquet, with the column file_name."""

from dataclasses import replace

from htvw_dask.sources.paths.finding import PhotoFinder
from htvw_dask.sources.readers import tables
from htvw_dask.sources.readers.annotations import with_splits
from htvw_dask.sources.readers.source import Source
from htvw_dask.sources.rows import Collection

_FILES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")


def read(source: Source) -> Collection | None:
    if source.file_name not in _FILES:
        return None
    header = source.table.header
    columns = [name for name in header if name == "file_name" or name.endswith("_file_name")]
    if not columns:
        return None
    if "path" in header and (by_path := tables.read(replace(source))) and not by_path.why_no_photos:
        return by_path
    if len(columns) == 1 and not source.settings.path:
        source.settings = source.settings.model_copy(update={"path": columns[0]})
    finder = PhotoFinder(source.location, source.settings.root)
    collection = tables.read_rows(source, "a Hugging Face image folder", finder)
    return collection if "split" in header else with_splits(collection, finder)
