"""Extract: decode photos and store their descriptors, as a Dask bag of batches.

A batch holds flat uint8 `values`, their `frames`, and int64 `offsets` to where each photo's start.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from htvw_dask.arrays import Array
from htvw_dask.descriptors.local import Local
from htvw_dask.errors import HtvwError, PhotoError
from htvw_dask.features.visual import Probe, describe_photo, nothing, probe_bytes
from htvw_dask.io import store
from htvw_dask.io.photos import digest_of, read_photo
from htvw_dask.io.shelf import Shelf, batch_url
from htvw_dask.settings.schema import Images
from htvw_dask.stages.catalog import Catalog
from htvw_dask.stages.job import Job, batches
from htvw_dask.tasks import Photo, PhotoTask, Task


class Output(NamedTuple):
    shelf: str
    probe: Probe
    n_kept: int | None  # of each photo's descriptors; None keeps them all


@dataclass
class Extracted:
    samples: dict[Probe, Shelf]
    whole: dict[Probe, Shelf]  # empty past the disk budget
    reasons: dict[str, str]


def batch_size(job: Job, n_photos: int, photo_bytes: int) -> int:
    """Small enough for memory and for a lively progress bar, large enough that tasks stay few."""
    by_count = min(max(n_photos // 8, 8), max(n_photos // 256, 64), 2048)
    return job.settings.resources.batch or max(1, min(by_count, job.block_bytes // max(photo_bytes, 1)))


def describe_catalogued(
    photo: Photo, images: Images, probes: Sequence[Probe]
) -> tuple[dict[Probe, Local], str]:
    """A photo's descriptors, or empty ones and the reason."""
    reason = photo.reason
    if not reason:
        try:
            data = read_photo(photo.location)
        except PhotoError:
            data = None
        if data is None or digest_of(data) != photo.digest:
            raise HtvwError(f"{photo.location} changed while the job ran; run the same command again")
        try:
            return describe_photo(data, images, probes), ""
        except PhotoError as error:
            reason = str(error)
    return {probe: nothing(probe) for probe in probes}, reason


def _draw(local: Local, n_kept: int | None, seed: int, digest: str) -> Local:
    if n_kept is None or len(local.values) <= n_kept:
        return local
    chosen = np.random.default_rng([seed, int(digest, 16)]).choice(len(local.values), n_kept, replace=False)
    return Local(local.values[chosen], local.frames[chosen])


def _extract(photos: list[Photo], images: Images, outputs: Sequence[Output], seed: int) -> list[str]:
    kept: list[list[Local]] = [[] for _ in outputs]
    reasons = {}
    for photo in photos:
        described, reason = describe_catalogued(photo, images, list(dict.fromkeys(o.probe for o in outputs)))
        if reason:
            reasons[photo.digest] = reason
        for output, own in zip(outputs, kept, strict=True):
            own.append(_draw(described[output.probe], output.n_kept, seed, photo.digest))
    digests = [photo.digest for photo in photos]
    for output, own in zip(outputs, kept, strict=True):
        arrays = {
            "values": np.concatenate([local.values for local in own]),
            "frames": np.concatenate([local.frames for local in own]),
            "offsets": np.cumsum([0, *(len(local.values) for local in own)], dtype=np.int64),
        }
        own.clear()
        store.write(batch_url(output.shelf, digests), arrays, {"photos": digests, "reasons": reasons})
    return []


def from_batch(batch: Mapping[str, Array], row: int) -> Local:
    rows = slice(*batch["offsets"][row : row + 2])
    return Local(batch["values"][rows], batch["frames"][rows])


def descriptor_bytes(images: Images, probes: Iterable[Probe], n_photos: int) -> int:
    return n_photos * sum(probe_bytes(probe, images) for probe in probes)


def descriptors_url(job: Job, probe: Probe, n_kept: int | None = None) -> str:
    return job.url("descriptors", job.settings.images, probe, n_kept and (n_kept, job.settings.seed))


def extract(
    job: Job,
    catalog: Catalog,
    wanted: Mapping[Probe, set[str]],
    sampled: Mapping[Probe, Sequence[str]],
    n_kept: int,
) -> Extracted:
    """Store some descriptors of the `sampled` photos and, within the budget, all of the `wanted` ones."""
    images, n_photos = job.settings.images, len(catalog.locations)
    fits = descriptor_bytes(images, wanted, n_photos) <= job.settings.resources.descriptors_gb * 2**30
    samples = {probe: Shelf(descriptors_url(job, probe, n_kept)) for probe in sampled}
    whole = {probe: Shelf(descriptors_url(job, probe)) for probe in wanted if fits}

    needs: dict[str, list[Output]] = defaultdict(list)
    for shelves, photos, count in ((samples, sampled, n_kept), (whole, wanted, None)):
        for probe, shelf in shelves.items():
            output = Output(shelf.url, probe, count)
            for digest in set(photos[probe]) - shelf.places.keys():
                needs[digest].append(output)
    groups: dict[tuple[Output, ...], list[Photo]] = defaultdict(list)
    for digest in sorted(needs):
        groups[tuple(needs[digest])].append(Photo(catalog.locations[digest], digest))

    tasks: list[Task] = []
    for outputs, group in groups.items():
        stored = descriptor_bytes(images, [output.probe for output in outputs if output.n_kept is None], 1)
        for batch in batches(group, batch_size(job, len(needs), 2 * stored)):
            tasks.append(PhotoTask(_extract, batch, images, outputs, job.settings.seed))
    job.compute(tasks, "bag")

    reasons: dict[str, str] = {}
    for shelf in (*samples.values(), *whole.values()):
        shelf.refresh()
        reasons |= shelf.reasons
    return Extracted(samples, whole, reasons)
