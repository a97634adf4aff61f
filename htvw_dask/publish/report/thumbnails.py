"""The report's small photos, made on the workers and stored, so that each is made once.

A batch holds the WebP files end to end in `data`, and `offsets` to where each starts.
"""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress

import numpy as np
from PIL import Image

from htvw_dask.errors import HtvwError, PhotoError
from htvw_dask.index.catalog.pixel_cache import PixelCache
from htvw_dask.index.describers import decode_to_show
from htvw_dask.methods.arrays import Array, batches
from htvw_dask.publish.report.pictures import as_webp
from htvw_dask.runtime.cache import Cache
from htvw_dask.runtime.execution.tasks import PhotoFile, PhotoTask
from htvw_dask.runtime.settings.schema import Images, Settings
from htvw_dask.runtime.storage import store
from htvw_dask.runtime.storage.batches import BatchIndex, batch_url
from htvw_dask.sources.images.decoding import working_size
from htvw_dask.sources.images.photos import fetch

#: For a photo's hash: its batch, and its number there.
Places = Mapping[str, tuple[str, int]]


def bytes_of(photo: PhotoFile) -> bytes:
    """Raises PhotoError. A run on the user's own vectors has not looked at its files before."""
    if photo.reason:
        raise PhotoError(photo.reason)
    return fetch(photo.location)[1]


def _small(photo: PhotoFile, size: int, images: Images, copies: PixelCache) -> Array:
    if photo.reason or not (copy := copies.read(photo.digest, [images])):
        return decode_to_show(bytes_of(photo), images, size)
    picture = Image.fromarray(copy[images])
    return np.asarray(picture.resize(working_size(*picture.size, size, 1), Image.Resampling.BICUBIC))


def _shrink(photos: list[PhotoFile], folder: str, size: int, images: Images, copies: PixelCache) -> list[str]:
    made = {}
    with suppress(OSError, HtvwError):  # no run fails because the photos' storage is out of reach by now
        for photo in photos:
            with suppress(PhotoError, MemoryError):
                pixels = _small(photo, size, images, copies)
                made[photo.digest] = as_webp(Image.fromarray(pixels))
    if made:
        arrays = {
            "data": np.frombuffer(b"".join(made.values()), np.uint8),
            "offsets": np.cumsum([0, *map(len, made.values())]),
        }
        store.write(batch_url(folder, list(made)), arrays, {"photos": list(made), "reasons": {}})
    return []


def make_thumbnails(cache: Cache, settings: Settings, locations: Mapping[str, str], size: int) -> Places:
    """For photos by their hash. One that cannot be read gets no place, and is tried again by the next run."""
    stored = BatchIndex(
        cache.url("thumbnails", size, *(settings.images.bands or ())), np.array(sorted(locations), "S")
    )
    missing = sorted(PhotoFile(locations[d], d) for d in stored.keys[stored.lacking].astype(str).tolist())
    parts, images = batches(missing, min(max(len(missing) // 8, 32), 128)), settings.images
    copies = PixelCache.of(cache, [images]).existing()
    cache.compute((PhotoTask(_shrink, part, stored.url, size, images, copies) for part in parts), len(parts))
    stored.refresh()
    return {digest: place for digest in locations if (place := stored.locate(digest))}


def read_thumbnails(places: Places) -> dict[str, bytes]:
    by_batch = defaultdict(list)
    for digest, (url, row) in places.items():
        by_batch[url].append((digest, row))
    thumbnails = {}
    for url, wanted in by_batch.items():
        batch = store.read(url)
        for digest, row in wanted:
            thumbnails[digest] = batch["data"][slice(*batch["offsets"][row : row + 2])].tobytes()
    return thumbnails
