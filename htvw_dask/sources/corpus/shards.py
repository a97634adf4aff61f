"""Find a corpus's shards, and make each one's rows. A shard is listed and hashed in one pass, on a worker."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from glob import has_magic
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from braceexpand import braceexpand

from htvw_dask.errors import InputError
from htvw_dask.redaction import redact
from htvw_dask.runtime.settings.schema import TableSettings
from htvw_dask.runtime.storage import files
from htvw_dask.runtime.storage.retry import with_retries
from htvw_dask.sources.corpus.samples import (
    DAMAGE,
    LABEL_FIELDS,
    Sample,
    named_class,
    names_only_files,
    open_tar,
    parquet_samples,
    picture_column,
    tar_samples,
)
from htvw_dask.sources.images.photos import Hashed, Hashes, hashes_of
from htvw_dask.sources.paths.listing import is_photo
from htvw_dask.sources.paths.splits import as_split, part_named, split_name
from htvw_dask.sources.readers.source import Source
from htvw_dask.sources.readers.text_lists import lines_of
from htvw_dask.sources.rows import Collection, Row, Split, as_json, as_tags, names_in, one_name
from htvw_dask.sources.table import COLUMNS, PhotoTable
from htvw_dask.sources.tables.lists import labels_in
from htvw_dask.sources.text_columns import TEXT, encoded, text_table

TARS = ".tar", ".tar.gz", ".tgz"
MAX_SHARDS = 10**6
#: A folder of shards may hold so many loose pictures, such as those of its README.
MAX_LOOSE = 2
BLOCK_BYTES = 64 * 2**20
#: img2dataset's notes on its own work.
_NOT_KEPT = "key", "status", "error_message", "exif"


class Shard(NamedTuple):
    location: str
    path: str  # what its photos' paths begin with
    split: Split
    class_names: list[str]
    settings: TableSettings


#: A shard's rows, with locations relative to it and their Hashes, and why it ended early, if it did.
Listed = tuple[pa.Table, str]
Lister = Callable[[Sequence[Shard]], Iterable[Listed]]


def _as_row(shard: Shard, sample: Sample) -> Row:
    def names(keys: Iterable[str]) -> frozenset[str]:
        values = (named_class(sample.fields.get(key), shard.class_names) for key in keys)
        return frozenset().union(*(names_in(v) if isinstance(v, str) else labels_in(v) for v in values))

    def cell(value: Any) -> Any:
        return redact(json.dumps(value, default=str) if isinstance(value, dict | list) else str(value))

    label_keys = [key for given in shard.settings.labels for key in given.split(",")] or LABEL_FIELDS
    labels, tags = names(label_keys), (tag for text in names(shard.settings.tags) for tag in text.split())
    kept = {
        key: cell(value)
        for key, value in sample.fields.items()
        if value is not None and key not in (*label_keys, *_NOT_KEPT)
    }
    split = shard.split if labels or shard.split == "test" else ""
    location = f"/{sample.name}{sample.place}"
    return Row(
        shard.path + sample.name,
        location,
        labels,
        listed=bool(labels),
        tags=as_tags(tags),
        split=split,
        columns=as_json(kept),
    )


def _list(location: str, shard: Shard, with_exif: bool) -> Listed:
    fs, path = files.outer_filesystem(location)
    rows, hashes, damage = dict[str, Row](), dict[str, Hashes](), ""
    try:
        with fs.unwrapped.open(path, "rb", block_size=BLOCK_BYTES) as stream:
            if location.lower().endswith(TARS):
                samples = tar_samples(stream, location)
            else:
                samples = parquet_samples(stream, shard.settings.path)
            for sample in samples:
                rows[sample.name] = _as_row(shard, sample)
                hashes[sample.name] = hashes_of(sample.picture, with_exif=with_exif)
    except DAMAGE as error:
        damage = " ".join(str(error).split())[:200] or "it is cut short"
    table, of_files = PhotoTable.of(rows.values()).arrow, text_table(Hashes._fields, hashes.values())
    return pa.table(
        {name: (of_files if name in Hashes._fields else table)[name] for name in (*COLUMNS, "digest", "key")}
    ), damage


def list_shard(shard: Shard, *, with_exif: bool = True) -> Listed:
    try:
        return with_retries(_list, shard.location, shard, with_exif)
    except FileNotFoundError:
        raise InputError(f"{shard.location}: no such shard") from None


def _holds_pictures(location: str, settings: TableSettings) -> bool:
    with suppress(*DAMAGE, OSError), files.open_stream(location) as stream:
        column = picture_column((file := pq.ParquetFile(stream)).schema_arrow, settings.path)
        return column is not None and not names_only_files(file, column)
    return False


def _is_webdataset(location: str) -> bool:
    """A tar alone is one if it begins with pictures beside their classes or their meta data."""
    fs, path = files.outer_filesystem(location)
    with (
        suppress(*DAMAGE),
        fs.open(path, "rb", block_size=2**18) as stream,
        open_tar(stream, location) as archive,
    ):
        names = [entry.name for entry in islice(archive, 12) if entry.isreg()]
        stems = {name.rpartition(".")[0] for name in names if is_photo(name)}
        return any(name.endswith((".cls", ".json")) and name.rpartition(".")[0] in stems for name in names)
    return False


def is_pattern(location: str) -> bool:
    is_of_shards = location.lower().rstrip("}").endswith((*TARS, ".parquet", "*"))
    return (
        is_of_shards
        and ("{" in location or has_magic(location))
        and (files.is_url(location) or not files.exists(location))
    )


def _expanded(pattern: str, base: str) -> Iterator[str]:
    for each in islice(braceexpand(pattern), MAX_SHARDS):
        if has_magic(each):
            fs, root = files.outer_filesystem(base + "/")
            found = fs.glob(root.rstrip("/") + each.removeprefix(base))
            yield from sorted(name.removeprefix(root.rstrip("/")).lstrip("/") for name in found)
        else:
            yield each.removeprefix(base + "/")


def shards_of(source: Source) -> tuple[str, list[str]]:
    """Give a corpus's folder and its shards' names there. Anything else has none."""
    folder, _, name = source.location.rpartition("/")
    if source.names is not None:
        folder, names = source.location, source.names if sum(map(is_photo, source.names)) <= MAX_LOOSE else ()
    elif is_pattern(source.location):
        folder = re.split(r"[{*?\[]", source.location)[0].rpartition("/")[0]
        if not (names := list(dict.fromkeys(_expanded(source.location, folder)))):
            raise InputError(f"{source.location}: no file matches this pattern")
    else:
        names = [name] if not name.lower().endswith(TARS) or _is_webdataset(source.location) else []
    tables = [name for name in names if name.lower().endswith(".parquet")]
    if tars := [name for name in names if name.lower().endswith(TARS)]:
        return folder, tars
    tables = [name for name in tables if not name.endswith("metadata.parquet")]
    return folder, tables if tables and _holds_pictures(
        files.join(folder, tables[0]), source.settings
    ) else []


def _class_names(folder: str, first: str, encoding: str | None) -> list[str]:
    """classnames.txt lies beside the shards, or one folder above."""
    place = files.join(folder, first).rpartition("/")[0]
    for at in place, place.rpartition("/")[0]:
        with suppress(OSError, ValueError):
            return list(map(one_name, lines_of(at, "classnames.txt", encoding)))
    return []


def _split_of(location: str) -> Split:
    *_, folder, name = location.split("/")
    return as_split(split_name(name).part or part_named(folder))


def read_corpus(
    source: Source, folder: str, names: Sequence[str], lister: Lister | None = None
) -> Collection:
    """Without a `lister`, the shards are read in this process."""
    classes = (
        _class_names(folder, names[0], source.settings.encoding) if names[0].lower().endswith(TARS) else []
    )
    is_alone = source.location.lower().endswith(TARS) and source.location == files.join(folder, names[0])
    shards = [
        Shard(
            at := files.join(folder, name),
            "" if is_alone else f"{name}/",
            _split_of(at),
            classes,
            source.settings,
        )
        for name in names
    ]
    parts, notices = [], []
    for shard, (table, damage) in zip(
        shards, lister(shards) if lister else map(list_shard, shards), strict=True
    ):
        inner = table["folder"].combine_chunks()
        whole = pc.binary_join_element_wise(
            pa.scalar(encoded(shard.location), TEXT), inner.dictionary, pa.scalar(b"", TEXT)
        )
        parts.append(
            table.set_column(
                COLUMNS.index("folder"), "folder", pa.DictionaryArray.from_arrays(inner.indices, whole)
            )
        )
        if damage:
            notices.append(f"{shard.location} is damaged ({damage}), and gives only {len(table):,} photo(s)")
    table = pa.concat_tables(parts)
    rows, hashed = PhotoTable.joined([table.select(COLUMNS)]), Hashed.of(table, [""] * len(table))
    form = f"{len(shards):,} {'WebDataset' if names[0].lower().endswith(TARS) else 'Parquet'} shard(s)"
    why = f"{source.location}: no photo has a label; give --concept, or their field: --set table.labels=FIELD"
    return Collection(
        rows,
        notices,
        form,
        why_no_labels=why,
        splits_inferred=True,
        hashed=hashed._replace(exif=rows.arrow["exif"]),
    )
