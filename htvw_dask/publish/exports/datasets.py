"""A data set for training: the labelled photos' own bytes and columns, as an image folder or as shards."""

import hashlib
import io
import json
import posixpath
import tarfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from htvw_dask.errors import InputError, PhotoError
from htvw_dask.methods.arrays import batches
from htvw_dask.publish.exports.places import read_places, read_rows
from htvw_dask.publish.exports.subset import EVERYTHING, Subset
from htvw_dask.publish.exports.summary import ExportSummary
from htvw_dask.runtime.execution.progress import Journal
from htvw_dask.runtime.execution.runners import open_runner
from htvw_dask.runtime.execution.tasks import PhotoFile, Task
from htvw_dask.runtime.storage import files, writing
from htvw_dask.runtime.storage.outputs import OutputFolder
from htvw_dask.sources.images.photos import fetch, reader_of
from htvw_dask.sources.losses import if_moved
from htvw_dask.sources.paths.listing import is_photo
from htvw_dask.sources.rows import from_json

PHOTOS_A_SHARD, PHOTOS_A_TASK = 1000, 250
#: If none of so many photos can be read, nothing is written.
N_PROBED = 20
#: A column of the user's with one of these names gets "_column" added.
_OURS = "file_name", "image", "path", "labels", "scores", "sources"
METADATA = "train/metadata.jsonl"


def _is_there(location: str) -> bool:
    with suppress(PhotoError):
        return bool(fetch(location)[1])
    return False


def _photos(run: str, subset: Subset) -> list[PhotoFile]:
    """A photo's `extra` is its record. All records have the same keys, as the readers need."""
    labels, places, rows = defaultdict(list), read_places(run), read_rows(run)
    for label in subset.labels(run):
        labels[label.path].append(label)
    if not labels:
        raise InputError(f"{run} has no labels to export, or none that passes the options")
    if not any(map(_is_there, [places[path] for path in labels][:: len(labels) // N_PROBED + 1])):
        raise InputError(
            f"the photos of {run} cannot be read, such as {places[min(labels)]}. {if_moved(run)}"
        )
    cells = {
        path: from_json(text)
        for path, text in zip(rows.paths(), rows.texts("columns"), strict=True)
        if path in labels
    }
    keys = {key: f"{key}_column" if key in _OURS else key for each in cells.values() for key in each}

    def record(path: str) -> dict[str, Any]:
        _, names, scores, sources = zip(*labels[path], strict=True)
        own = {name: cells.get(path, {}).get(key, "") for key, name in keys.items()}
        return {
            "path": path,
            "labels": names,
            "scores": [score if score == score else 0.0 for score in scores],
            "sources": sources,
        } | own

    return [PhotoFile(places[path], extra=record(path)) for path in labels]


def _suffix(photo: PhotoFile) -> str:
    """Readers go by a picture's content, and need only some picture's suffix."""
    return posixpath.splitext(path)[1].lower() if is_photo(path := photo.extra["path"]) else ".jpg"


def _line(record: dict[str, Any]) -> bytes:
    return json.dumps(record, ensure_ascii=False).encode(errors="replace") + b"\n"


def _readable(photos: Sequence[PhotoFile], first: int) -> Iterator[tuple[str, PhotoFile, bytes]]:
    read = reader_of(photo.location for photo in photos)
    for number, photo in enumerate(photos, first):
        with suppress(PhotoError):
            yield f"{number:09}", photo, read(photo.location)


def _write(location: str, pieces: Callable[[], Iterator[bytes]]) -> None:
    """A file that is there already stays, if it has these very bytes."""
    if not writing.is_taken(location):
        return writing.write_pieces(location, pieces(), durable=False)
    checksum = hashlib.sha256()
    for piece in pieces():
        checksum.update(piece)
    with files.open_stream(location) as stream:
        if hashlib.file_digest(stream, "sha256").digest() != checksum.digest():  # type: ignore[call-overload]
            raise writing.in_the_way(location, "it is not what this export writes")
    return None


def _write_files(photos: Sequence[PhotoFile], first: int, out: str) -> list[dict[str, Any]]:
    records = []
    for key, photo, data in _readable(photos, first):
        _write(files.join(out, "train", key + _suffix(photo)), partial(iter, [data]))
        records.append({"file_name": key + _suffix(photo)} | photo.extra)
    return records


def _write_shard(photos: Sequence[PhotoFile], first: int, location: str, suffix: str) -> int:
    keys = set()

    def pieces() -> Iterator[bytes]:
        with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w|") as archive:
            for key, photo, data in _readable(photos, first):
                caption = (
                    {".txt": photo.extra["caption"].encode(errors="replace")}
                    if "caption" in photo.extra
                    else {}
                )
                for ending, content in ({suffix: data, ".json": _line(photo.extra)} | caption).items():
                    (entry := tarfile.TarInfo(key + ending)).size = len(content)
                    archive.addfile(entry, io.BytesIO(content))
                keys.add(key)
                yield buffer.getvalue()
                buffer.truncate(buffer.seek(0))
        yield buffer.getvalue()

    _write(location, pieces)
    return len(keys)


def _run(
    run: str, out: str, names: set[str], tasks: Sequence[Task], scheduler: str | None, workers: int | None
) -> list[Any]:
    """The folder must be empty, or hold a part of this same export."""
    collection = OutputFolder(run).ledger.collection
    if collection and files.join(out, "").startswith(files.join(collection, "")):
        raise InputError(f"--out: in {collection} the next run would take the data set for more photos")
    if others := sorted(name for name in files.tree(out) if writing.DRAFT.sub("", name) not in names):
        raise writing.in_the_way(files.join(out, others[0]), "a data set needs a folder of its own")
    places = [photo.location for task in tasks for photo in task.arguments[0]]
    with open_runner(scheduler, workers, Journal(quiet=True), places) as runner:
        results = runner.run(tasks)
    writing.remove_below(out, filter(writing.DRAFT.search, files.tree(out)), lambda _: True)
    return results


def export_folder(
    run: str,
    out: str,
    *,
    subset: Subset = EVERYTHING,
    scheduler: str | None = None,
    workers: int | None = None,
) -> ExportSummary:
    """Write Hugging Face's image folder."""
    photos = _photos(run, subset)
    names = {METADATA, *(f"train/{number:09}{_suffix(photo)}" for number, photo in enumerate(photos))}
    tasks = [
        Task(_write_files, part, n * PHOTOS_A_TASK, out)
        for n, part in enumerate(batches(photos, PHOTOS_A_TASK))
    ]
    records = [record for part in _run(run, out, names, tasks, scheduler, workers) for record in part]
    _write(files.join(out, METADATA), partial(map, _line, records))
    return ExportSummary(len(records), len(photos) - len(records))


def export_shards(
    run: str,
    out: str,
    *,
    subset: Subset = EVERYTHING,
    scheduler: str | None = None,
    workers: int | None = None,
) -> ExportSummary:
    """Write WebDataset's tars. Its readers want one suffix for all pictures, so they get the commonest."""
    photos = _photos(run, subset)
    suffix, parts = Counter(map(_suffix, photos)).most_common(1)[0][0], batches(photos, PHOTOS_A_SHARD)
    names = [f"{number:05}.tar" for number in range(len(parts))]
    tasks = [
        Task(_write_shard, part, n * PHOTOS_A_SHARD, files.join(out, names[n]), suffix)
        for n, part in enumerate(parts)
    ]
    n_written = sum(_run(run, out, set(names), tasks, scheduler, workers))
    return ExportSummary(n_written, len(photos) - n_written)
