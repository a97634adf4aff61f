"""Extract: decode photos and store their descriptors, over a Dask bag of photos.

A batch holds flat uint8 `values`, their `frames`, and int64 `offsets` to where each photo's start.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from htvw_dask.errors import NO_PICTURE, PASSING, HtvwError, PhotoError
from htvw_dask.index.catalog.pixel_cache import PixelCache
from htvw_dask.index.catalog.stage import Catalog
from htvw_dask.index.describers import Decoded, Described, Describer, decodings_of, describe_photos
from htvw_dask.index.run import OpenedRun
from htvw_dask.methods.arrays import Array, batches, places_in
from htvw_dask.methods.descriptors.local import Local
from htvw_dask.runtime.cache import Cache
from htvw_dask.runtime.execution.tasks import PhotoFile, PhotoTask, as_records
from htvw_dask.runtime.settings.schema import Images, Settings
from htvw_dask.runtime.storage import store
from htvw_dask.runtime.storage.batches import BatchIndex, batch_url
from htvw_dask.sources.images.photos import is_photo_of, read_photo, reader_of

#: Fewer shards than this are divided, so that all workers have a part.
MANY_SHARDS = 48


class Output(NamedTuple):
    folder: str
    describer: Describer
    n_kept: int | None  # of each photo's descriptors; None keeps them all


@dataclass
class Extracted:
    samples: dict[Describer, BatchIndex]
    whole: dict[Describer, BatchIndex]  # those within the disk budget

    @cached_property
    def reasons(self) -> dict[str, str]:
        every = *self.samples.values(), *self.whole.values()
        return {digest: reason for stored in every for digest, reason in stored.reasons.items()}


def batch_size(cache: Cache, settings: Settings, catalog: Catalog, n_photos: int, photo_bytes: int) -> int:
    """Small enough for memory and for a lively progress bar, large enough that tasks stay few.

    Among many shards, each is one batch if that fits.
    """
    by_count = max(8, min(n_photos // 8, 64), min(n_photos // 64, 128), min(n_photos // 256, 2048))
    if n_shards := catalog.shards.max(initial=0):
        by_count = max(by_count, min(n_photos if n_shards >= MANY_SHARDS else n_photos // MANY_SHARDS, 2**14))
    return settings.resources.batch or max(1, min(by_count, cache.block_bytes // max(photo_bytes, 1)))


def _read(photo: PhotoFile, read: Callable[[str], bytes] = read_photo) -> bytes | str:
    try:
        data = read(photo.location)
    except PhotoError as error:
        if str(error).startswith((NO_PICTURE, *PASSING)):
            return str(error)
        data = None
    if data is None or not is_photo_of(data, photo.digest, photo.key):
        raise HtvwError(f"{photo.location} changed while the job ran; run the same command again")
    return data


def alike(columns: Sequence[Array], numbers: Array) -> list[Array]:
    """Divide rising numbers into the groups that agree in every column."""
    keys = np.zeros(len(numbers), np.int64)
    for column in columns:
        values = column[numbers].astype(np.int64) + 1
        keys = np.unique(keys * (values.max(initial=0) + 1) + values, return_inverse=True)[1]
    order = np.argsort(keys, kind="stable")
    return np.split(numbers[order], np.flatnonzero(np.diff(keys[order])) + 1) if numbers.size else []


def photo_batches(
    catalog: Catalog, numbers: Array, extracted: Extracted, describers: Sequence[Describer], size: int
) -> tuple[Iterator[list[PhotoFile]], int]:
    """Yield and count batches of photos in their source's order, so that a container is read front to back.

    They are divided along shards and the stored batches of their descriptors, so that each is read once too.
    A photo's `extra` says, for each describer, where its descriptors are stored, if they are.
    """
    stored = [extracted.whole.get(describer) for describer in describers]
    groups = alike([catalog.shards, *(each.blocks for each in stored if each)], numbers)
    in_source_order = (group[np.argsort(catalog.first_rows[group])] for group in groups)
    parts = [part for group in in_source_order for part in batches(group, size)]

    def photos(part: Array) -> list[PhotoFile]:
        locations, digests, keys = catalog.files(part)
        places = zip(*(map(each.place, part) if each else repeat(None) for each in stored), strict=False)
        return list(
            map(PhotoFile, locations, digests, map(extracted.reasons.get, digests, repeat("")), places, keys)
        )

    return map(photos, parts), len(parts)


def describe_catalogued(
    photos: Sequence[PhotoFile], images: Images, pixels: PixelCache, describers: Sequence[Describer]
) -> Iterator[tuple[Described, str]]:
    """For one batch of `photo_batches`, yield each photo's descriptors, or empty ones and the reason."""
    read, read_file = cache(store.read), reader_of(photo.location for photo in photos)
    missing = [describer for describer, place in zip(describers, photos[0].extra, strict=True) if not place]
    decodings = decodings_of(images, missing)

    def source(photo: PhotoFile) -> bytes | Decoded | str:
        return photo.reason or (
            (pixels.read(photo.digest, decodings) or _read(photo, read_file)) if missing else {}
        )

    for photo, fresh in zip(photos, describe_photos(map(source, photos), images, missing), strict=True):
        if isinstance(fresh, str):
            yield {describer: describer.nothing() for describer in describers}, fresh
        else:
            places = zip(describers, photo.extra, strict=True)
            yield fresh | {describer: from_batch(read(at[0]), at[1]) for describer, at in places if at}, ""


def batch_meta(
    photos: Sequence[PhotoFile],
    describers: Sequence[Describer],
    describer: Describer,
    reasons: Mapping[str, str],
) -> store.Meta:
    """Describe what was made of one batch of `photo_batches` for one of its describers."""
    meta: store.Meta = {"photos": [photo.digest for photo in photos], "reasons": reasons}
    if describer.uses_network:
        place = photos[0].extra[describers.index(describer)]
        meta["computed"] = store.read_meta(place[0]).get("computed") if place else describer.computed_with()
    return meta


def _draw(local: Local, n_kept: int | None, seed: int, digest: str) -> Local:
    if n_kept is None or len(local.values) <= n_kept:
        return local
    chosen = np.random.default_rng([seed, int(digest, 16)]).choice(len(local.values), n_kept, replace=False)
    return Local(local.values[chosen], local.frames[chosen])


def _describers(outputs: Iterable[Output]) -> list[Describer]:
    return list(dict.fromkeys(output.describer for output in outputs))


def _extract(
    photos: list[PhotoFile], images: Images, pixels: PixelCache, outputs: Sequence[Output], seed: int
) -> list[str]:
    kept: list[list[Local]] = [[] for _ in outputs]
    reasons = {}
    for photo, (described, reason) in zip(
        photos, describe_catalogued(photos, images, pixels, _describers(outputs)), strict=True
    ):
        if reason:
            reasons[photo.digest] = reason
        for output, drawn in zip(outputs, kept, strict=True):
            drawn.append(_draw(described[output.describer], output.n_kept, seed, photo.digest))
    digests = [photo.digest for photo in photos]
    for output, drawn in zip(outputs, kept, strict=True):
        arrays = {
            "values": np.concatenate([local.values for local in drawn]),
            "frames": np.concatenate([local.frames for local in drawn]),
            "offsets": np.cumsum([0, *(len(local.values) for local in drawn)], dtype=np.int64),
        }
        drawn.clear()
        meta = batch_meta(photos, _describers(outputs), output.describer, reasons)
        store.write(batch_url(output.folder, digests), arrays, meta)
    return []


def _over_bag(parts: Sequence[Sequence[PhotoFile]], extract_batch: Callable[..., Any]) -> Any:
    """Build a bag of photos with a partition for each batch, and extract each partition."""
    from dask import bag

    photos = bag.from_sequence(map(as_records, parts), partition_size=1).flatten()
    return photos.map_partitions(extract_batch)


def from_batch(batch: Mapping[str, Array], row: int) -> Local:
    rows = slice(*batch["offsets"][row : row + 2])
    return Local(batch["values"][rows], batch["frames"][rows])


def descriptor_bytes(images: Images, describers: Iterable[Describer], n_photos: int) -> int:
    return n_photos * sum(describer.n_bytes(images) for describer in describers)


def descriptors_url(cache: Cache, settings: Settings, describer: Describer, n_kept: int | None = None) -> str:
    sample = n_kept and (n_kept, settings.seed)
    return cache.disposable(cache.url("descriptors", *describer.identity(settings.images), sample))


def stored_describers(settings: Settings, describers: Iterable[Describer], n_photos: int) -> list[Describer]:
    """Select those that are costly to make again, if they stay within the disk budget."""
    costly = [describer for describer in describers if describer.is_costly]
    fits = descriptor_bytes(settings.images, costly, n_photos) <= settings.resources.descriptors_gb * 2**30
    return costly if fits else []


def extract(
    run: OpenedRun,
    catalog: Catalog,
    wanted: Mapping[Describer, Array],
    sampled: Mapping[Describer, Sequence[str]],
    n_kept: int,
) -> Extracted:
    """Store some descriptors of the `sampled` photos and, within the budget, all of the `wanted` ones."""
    images, digests = run.settings.images, catalog.digests
    samples = {
        each: BatchIndex(descriptors_url(run.cache, run.settings, each, n_kept), digests) for each in sampled
    }
    whole = {
        describer: BatchIndex(descriptors_url(run.cache, run.settings, describer), digests)
        for describer in stored_describers(run.settings, wanted, len(digests))
    }
    needs = {Output(s.url, each, None): wanted[each] & s.lacking for each, s in whole.items()}
    for each, stored in samples.items():
        is_sampled = np.isin(np.arange(len(digests)), places_in(digests, np.array(sampled[each], "S")))
        needs[Output(stored.url, each, n_kept)] = is_sampled & stored.lacking

    needy, earlier = np.flatnonzero(np.any(list(needs.values()), axis=0)), Extracted(samples, whole)
    run.journal.expect_photos(len(needy))
    for numbers in alike(list(needs.values()), needy):
        outputs = [output for output, marks in needs.items() if marks[numbers[0]]]
        kept_whole = [output.describer for output in outputs if output.n_kept is None]
        size = batch_size(
            run.cache, run.settings, catalog, len(needy), 2 * descriptor_bytes(images, kept_whole, 1)
        )
        task = PhotoTask(_extract, [], images, catalog.pixels, outputs, run.settings.seed)
        parts, n_parts = photo_batches(catalog, numbers, earlier, _describers(outputs), size)
        run.cache.compute(map(task.on, parts), n_parts, _over_bag)

    for stored in (*samples.values(), *whole.values()):
        stored.refresh()
    return Extracted(samples, whole)
