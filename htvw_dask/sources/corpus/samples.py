"""Read one shard from front to back, as samples."""

import gzip
import io
import json
import re
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from htvw_dask.errors import InputError
from htvw_dask.runtime.storage.containers import Bounded
from htvw_dask.runtime.storage.members import picture_in
from htvw_dask.sources.images.photos import MAX_FILE_BYTES
from htvw_dask.sources.paths.listing import is_photo

#: What reading a damaged shard raises.
DAMAGE = tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile, pa.ArrowException, InputError
MAX_SIDECAR_BYTES = 2**20
LABEL_FIELDS = "label", "labels", "cls"
_MASK = re.compile(r"(?i).*\.(mask|seg|segmentation|depth|label)\.\w+")
_PICTURE_COLUMN = re.compile(r"(?i)(image|img|photo|picture|jpe?g|png|webp)(_?(bytes|data))?|bytes|content")


class Sample(NamedTuple):
    name: str
    #: What its location ends in; see members.py. A compressed tar has no such place.
    place: str
    picture: bytes
    fields: dict[str, Any]


def key_of_member(name: str) -> str:
    """WebDataset's members belong together if they agree up to the first dot of their base name."""
    folder, slash, base = name.rpartition("/")
    return folder + slash + base.partition(".")[0]


def _fields(name: str, data: bytes) -> dict[str, Any]:
    kind, text = name.rpartition(".")[2].lower(), data.decode(errors="surrogateescape").strip()
    if kind != "json":
        return {{"txt": "caption", "cls": "label"}[kind]: text}
    with suppress(ValueError, RecursionError):
        return fields if isinstance(fields := json.loads(text), dict) else {"json": fields}
    return {"json": text}


def open_tar(stream: IO[bytes], location: str) -> tarfile.TarFile:
    size, _ = stream.seek(0, io.SEEK_END), stream.seek(0)
    unpacked: Any = Bounded(stream if _is_plain(location) else gzip.open(stream), location, size)  # noqa: SIM115
    return tarfile.TarFile(fileobj=unpacked)


def _is_plain(location: str) -> bool:
    return location.lower().endswith(".tar")


def tar_samples(stream: IO[bytes], location: str) -> Iterator[Sample]:
    with open_tar(stream, location) as archive:

        def read(entry: tarfile.TarInfo) -> bytes:
            return content.read() if (content := archive.extractfile(entry)) else b""

        shown = (
            each for each in archive if each.isreg() and not each.name.rpartition("/")[2].startswith(".")
        )
        for _, entries in groupby(shown, lambda entry: key_of_member(entry.name)):
            pictures, fields = [], dict[str, Any]()
            for entry in entries:
                if is_photo(name := entry.name.removeprefix("./")) and not _MASK.fullmatch(name):
                    place = f"#bytes={entry.offset_data},{entry.size}" if _is_plain(location) else ""
                    pictures.append((name, place, read(entry) if entry.size <= MAX_FILE_BYTES else b""))
                elif name.lower().endswith((".cls", ".txt", ".json")) and entry.size <= MAX_SIDECAR_BYTES:
                    more = _fields(name, read(entry))
                    fields = more | fields if name.endswith("json") else fields | more
            yield from (Sample(*picture, fields) for picture in pictures)
        # tarfile takes a damaged header for the end.
        if not archive.fileobj or archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("its end is missing")


def _holds_bytes(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return any(field.name == "bytes" for field in kind)
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def picture_column(schema: pa.Schema, named: str | None) -> str | None:
    """Beside a column `path`, only Hugging Face's Image counts, which is a struct."""
    holding = [field for field in schema if _holds_bytes(field.type)]
    if named:
        return named if named in (field.name for field in holding) else None
    holding = [field for field in holding if "path" not in schema.names or pa.types.is_struct(field.type)]
    likely = [field for field in holding if _PICTURE_COLUMN.fullmatch(field.name)]
    return next((field.name for field in likely or holding if likely or pa.types.is_struct(field.type)), None)


def names_only_files(file: pq.ParquetFile, column: str) -> bool:
    """Tell whether Hugging Face has left the pictures in their files, and kept only the paths."""
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    chunks = [group.column(n) for group in groups for n in range(group.num_columns)]
    counts = [
        (each.statistics, each.num_values) for each in chunks if each.path_in_schema == f"{column}.bytes"
    ]
    return bool(counts) and all(known and known.null_count == n_values for known, n_values in counts)


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """Give the names of Hugging Face's columns of classes, and of lists of those."""
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        inner = {
            name: each[0] if isinstance(each, list) else each.get("feature", each)
            for name, each in features.items()
        }
        return {name: each["names"] for name, each in inner.items() if isinstance(each.get("names"), list)}
    return {}


def named_class(value: Any, names: list[str]) -> Any:
    """Replace classes' numbers by their names. −1 is no class."""
    if isinstance(value, list):
        return [named_class(each, names) for each in value]
    if str(value) == "-1":
        return None
    return names[int(value)] if str(value).isdecimal() and int(value) < len(names) else value


def parquet_samples(stream: IO[bytes], named: str | None) -> Iterator[Sample]:
    schema, seen = (file := pq.ParquetFile(stream)).schema_arrow, set[str]()
    if (column := picture_column(schema, named)) is None:
        raise pa.ArrowInvalid("no column holds pictures")
    columns, classes = (
        [f.name for f in schema if f.name == column or not _holds_bytes(f.type)],
        _class_names(schema),
    )
    sole = next(iter(classes)) if len(classes) == 1 and not {*LABEL_FIELDS} & {*schema.names} else None
    rows = (
        row
        for batch in file.iter_batches(64, columns=columns, use_threads=False)
        for row in batch.to_pylist()
    )
    for number, row in enumerate(rows):
        cell = row.pop(column)
        name = re.split(r"[/\\]", (cell.get("path") if isinstance(cell, dict) else "") or "")[-1]
        seen.add(name := name if name and name not in seen else f"{number}{name and '-'}{name}")
        fields = {
            key: named_class(value, classes[key]) if key in classes else value for key, value in row.items()
        }
        label = {"label": fields[sole]} if sole else {}
        yield Sample(name, f"#row={number},{column}", picture_in(cell), fields | label)
