"""Answered photos go on teaching after they have left the collection.

Each stays in the index, as a row of the split "gone" after all others, and gets no result. Its vectors are
those that the store holds. If the features have changed, they are made from a small copy in taught/.
"""

import io
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
from PIL import Image

from htvw_dask.errors import DamagedError, HtvwError
from htvw_dask.index.catalog.examples import lasting_examples
from htvw_dask.index.catalog.pixel_cache import PixelCache
from htvw_dask.index.catalog.stage import Catalog
from htvw_dask.index.describers import decode_to_show
from htvw_dask.index.encode.pixels import PixelVectors
from htvw_dask.index.encode.user_vectors import MatchedVectors
from htvw_dask.index.features.regions import Regions
from htvw_dask.index.lookup import RowFinder
from htvw_dask.index.photos import Index
from htvw_dask.methods.arrays import Array, batches
from htvw_dask.runtime.cache import Cache
from htvw_dask.runtime.execution.tasks import PhotoFile, PhotoTask
from htvw_dask.runtime.settings.schema import Settings
from htvw_dask.runtime.storage import files, writing
from htvw_dask.sources.answers.log import COPIES, Answer, Example
from htvw_dask.sources.images.identity import KEY_DIGITS, PICTURE_DIGITS
from htvw_dask.sources.images.photos import digest_of, is_photo_of, reader_of
from htvw_dask.sources.rows import Row
from htvw_dask.sources.table import PhotoTable

#: The square root of a copy's area, in pixels. A file of up to so many bytes is copied as it is.
COPY_SIZE, MAX_WHOLE_BYTES = 448, 2**17
Taught = Mapping[str, Answer | Example]


def _as_jpeg(pixels: Array) -> bytes:
    Image.fromarray(pixels).save(stream := io.BytesIO(), "JPEG", quality=92, subsampling=0)
    return stream.getvalue()


def make_copies(
    photos: Sequence[PhotoFile], run_folder: str, settings: Settings, cached: PixelCache | None = None
) -> list[str]:
    """A photo that cannot be read just now is left to the next job. Tiles keep their scale.

    The largest of a photo's `cached` pixels serve in place of its file.
    """
    describers = [feature.describer(None) for feature in settings.features_of(Regions).values()]
    size = max([COPY_SIZE, *(describer.decoding(settings.images).size for describer in describers)])
    largest = sorted(cached.folders if cached else (), key=lambda decoding: decoding.size)[-1:]
    read = reader_of(photo.location for photo in photos)
    for photo in photos:
        with suppress(HtvwError, OSError, MemoryError):
            target = files.join(run_folder, COPIES, photo.key[:PICTURE_DIGITS])
            if photo.reason or files.exists(target):
                continue
            if kept := cached and cached.read(photo.digest, largest):
                data = _as_jpeg(kept[largest[0]])
            elif not is_photo_of(data := read(photo.location), photo.digest, photo.key):
                continue
            elif len(data) > MAX_WHOLE_BYTES:
                data = _as_jpeg(decode_to_show(data, settings.images, size))
            writing.write(target, data, durable=not cached)
    return []


def worth_copying(finder: RowFinder, rows: Sequence[int]) -> list[PhotoFile]:
    """An answer for a test photo teaches nothing."""
    left_out = finder.index.rows.is_test, finder.index.rows.is_gone
    return [finder.file(row) for row in rows if finder.picture(row) and not any(m[row] for m in left_out)]


def keep_copies(cache: Cache, settings: Settings, found: Index, answered: Taught, pixels: PixelCache) -> None:
    """Copy some of the examples, and the answered photos that a review could not copy at the time."""
    finder, kept = RowFinder(found), set(files.children(files.join(cache.folder, COPIES)))
    rows = [row for identity in sorted(answered.keys() - kept) for row in finder.rows_with(identity)]
    examples = [row for row in lasting_examples(found) if finder.picture(row) not in kept]
    tasks = [
        PhotoTask(make_copies, part, cache.folder, settings, cached)
        for some, cached in ((rows, None), (examples, pixels))
        for part in batches(worth_copying(finder, sorted(some)), 64)
    ]
    cache.runner.run(tasks)


def _files(folder: str, lost: Mapping[str, PhotoFile], vectors: PixelVectors) -> dict[str, PhotoFile]:
    """Of the photos as they were last seen, select those that have vectors, or a copy to make them from."""
    digests = np.unique(np.array([photo.digest for photo in lost.values()], "S"))
    lacking = np.any(
        [np.zeros(len(digests)), *(s.lacking for s in vectors.of(digests).stored.values())], axis=0
    )
    copies, result = set(files.children(files.join(folder, COPIES))), {}
    for identity, photo in lost.items():
        copy = files.join(folder, COPIES, identity) if identity in copies else ""
        key = identity.ljust(KEY_DIGITS, "0") if len(identity) == PICTURE_DIGITS else ""
        if not lacking[digests.searchsorted(photo.digest.encode())]:
            result[identity] = PhotoFile(copy, photo.digest, key=photo.key or key)
        elif copy:
            result[identity] = PhotoFile(copy, digest_of(files.read_bytes(copy)), key=key)
    return result


def _own_vectors(earlier: Index, rows: list[int], matched: Mapping[str, MatchedVectors]) -> dict[str, Array]:
    """Take the user's vectors of some rows from the earlier index, unless all have been replaced since."""
    with suppress(KeyError, DamagedError):
        if all(vectors.continues(earlier.matrices[name]) for name, vectors in matched.items()):
            return {name: earlier.matrices[name].take(earlier.items.of_row[rows]) for name in matched}
    return {}


def with_gone(
    folder: str,
    earlier: Index | None,
    found: Index,
    answered: Taught,
    catalog: Catalog,
    vectors: PixelVectors,
    matched: Mapping[str, MatchedVectors],
) -> tuple[Catalog, dict[str, MatchedVectors]] | None:
    """Add the answered photos that `found` lacks to its catalog and vectors. None if there are none."""
    finder = RowFinder(found) if answered else None
    if not (missing := [at for at in sorted(answered) if finder and not finder.rows_with(at)]):
        return None
    before = RowFinder(earlier or found)
    old_rows = {identity: rows[0] for identity in missing if (rows := before.rows_with(identity))}
    lost = {at: before.file(row) for at, row in old_rows.items() if not before.index.rows.is_test[row]}
    if not matched and vectors.targets:
        lost |= {at: PhotoFile("", answered[at].photo) for at in missing if at not in old_rows}
    if not (gone := lost and _files(folder, lost, vectors)):
        return None
    own = _own_vectors(before.index, [old_rows[at] for at in gone], matched) if matched else {}
    if own.keys() != matched.keys():
        return None
    added = (
        Row(
            f"{answered[identity].path} (gone, {identity[:6]})",
            photo.location,
            tags=before.index.rows[old_rows[identity]].tags
            if identity in old_rows
            else tuple(getattr(answered[identity], "tags", ())),
            split="gone",
        )
        for identity, photo in gone.items()
    )
    digests, keys = catalog.by_row()
    extended = Catalog.of(
        PhotoTable.joined([catalog.rows.arrow, PhotoTable.of(added).arrow]),
        np.append(digests, [photo.digest.encode() for photo in gone.values()]),
        catalog.reasons + [""] * len(gone),
        np.append(keys, [photo.key.encode() for photo in gone.values()]),
    )
    extended.pixels = catalog.pixels
    return extended, {name: matched[name].extended(own[name]) for name in own}
