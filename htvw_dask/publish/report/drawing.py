"""The report's map and visual words. Each is one task, and is kept in the store for later runs."""

from collections.abc import Sequence

import numpy as np

from htvw_dask.errors import PhotoError
from htvw_dask.index.catalog.pixel_cache import PixelCache
from htvw_dask.index.describers import Describer, decode_to_show, describe_photo
from htvw_dask.index.extract import descriptors_url, from_batch
from htvw_dask.index.features.visual_words import Words
from htvw_dask.index.run import OpenedRun
from htvw_dask.methods.arrays import Array, unit_rows
from htvw_dask.methods.encoding.encoder import Encoder
from htvw_dask.methods.graph.projection import Sketch
from htvw_dask.publish.report import content, mosaic
from htvw_dask.publish.report.content import Word
from htvw_dask.publish.report.patches import nearest_patches, show_words
from htvw_dask.publish.report.thumbnails import Places, bytes_of, read_thumbnails
from htvw_dask.runtime.cache import Cache
from htvw_dask.runtime.execution.tasks import PhotoFile
from htvw_dask.runtime.settings.schema import Images
from htvw_dask.runtime.storage import store
from htvw_dask.runtime.storage.batches import BatchIndex
from htvw_dask.runtime.storage.matrix import Matrix

N_WORD_PHOTOS, DESCRIPTORS_A_PHOTO = 32, 1500
#: The size of the photo that a patch is cut from, unless the store has a copy.
SHARP_PIXELS = 512


def _array(data: bytes) -> Array:
    return np.frombuffer(data, np.uint8)


def _draw_map(
    url: str, items: Array, digests: Sequence[str], places: Places, sources: Sequence[tuple[Matrix, float]]
) -> None:
    parts = []
    for matrix, weight in sources:
        sketch = Sketch.draw(matrix.n_dims, 0)
        at, pieces = zip(*((at, sketch.apply(piece)) for at, piece in matrix.pieces(items)), strict=True)
        parts.append(weight**0.5 * unit_rows(np.concatenate(pieces)[np.argsort(np.concatenate(at))]))
    shape = mosaic.grid_shape(len(items))
    order = mosaic.arrange(np.hstack(parts), shape)
    thumbnails = read_thumbnails(places)
    picture = mosaic.draw([thumbnails.get(digests[number], b"") for number in order], shape[1])
    store.write(url, {"picture": _array(picture), "order": order})


def draw_map(
    cache: Cache,
    items: Array,
    digests: Sequence[str],
    places: Places,
    sources: Sequence[tuple[Matrix, float]],
) -> tuple[bytes, Array]:
    """The mosaic of these items by the weighted `sources`, and which of them is in each cell."""
    places = {digest: places[digest] for digest in digests if digest in places}
    url = cache.url("pictures", list(places), [(m.fingerprint_of(items), weight) for m, weight in sources])
    cache.ensure(_draw_map, [(url, items, digests, places, sources)])
    arrays = store.read(url)
    return arrays["picture"].tobytes(), arrays["order"]


def _draw_words(
    url: str,
    photos: Sequence[PhotoFile],
    images: Images,
    copies: PixelCache,
    feature: Words,
    describer: Describer,
    vocabulary: str,
) -> None:
    encoder = Encoder.from_arrays(feature.encoder_spec(), store.read(vocabulary))
    rng, found, decoding = np.random.default_rng(0), [], describer.decoding(images)
    for photo in photos:
        try:
            data = copies.read(photo.digest, [decoding]) or bytes_of(photo)
            if photo.extra:
                values, frames = from_batch(store.read(photo.extra[0]), photo.extra[1])
            else:
                values, frames = describe_photo(data, images, describer.for_display())
            pixels = decode_to_show(data, images, SHARP_PIXELS) if isinstance(data, bytes) else data[decoding]
        except (PhotoError, MemoryError):  # no run fails for an illustration
            continue
        if len(values):
            larger = np.flatnonzero(frames[:, 2] >= np.median(frames[:, 2]))  # they are easier to make out
            kept = rng.permutation(larger)[:DESCRIPTORS_A_PHOTO]
            points = encoder.reduction.apply(values[kept], frames[kept])
            found.append(nearest_patches(pixels, points, frames[kept], encoder.centres))
    shown = show_words(found, encoder.centres, encoder.related) if found else []
    strips = [each.patches for word in shown for each in (word, *word.related)]
    numbers = [[each.number for each in (word, *word.related)] for word in shown]
    meta = {"numbers": numbers, "sizes": list(map(len, strips)), "n_words": len(encoder.centres)}
    store.write(url, {"strips": _array(b"".join(strips))}, meta)


def draw_words(run: OpenedRun, photos: Sequence[PhotoFile]) -> content.Vocabulary | None:
    """Draw those of the feature with the highest order of topology, and among equals the most words."""
    every = run.settings.features_of(Words).items()
    if not (features := {name: feature for name, feature in every if feature.describer(None).is_kept}):
        return None
    name, feature = max(features.items(), key=lambda entry: (entry[1].topology.order, entry[1].words))
    describer, vocabulary = feature.describer(run.index.networks.get(name)), run.index.vocabularies[name]
    photos = photos[:N_WORD_PHOTOS]
    url = run.cache.url("pictures", run.cache.name(vocabulary), [photo.digest for photo in photos])
    if describer.is_costly and store.find(url) is None:
        stored = BatchIndex(
            descriptors_url(run.cache, run.settings, describer),
            np.unique(np.array([p.digest for p in photos], "S")),
        )
        photos = [photo._replace(extra=stored.locate(photo.digest)) for photo in photos]
    copies = PixelCache.of(run.cache, [describer.decoding(images := run.settings.images)]).existing()
    (meta,) = run.cache.ensure(_draw_words, [(url, photos, images, copies, feature, describer, vocabulary)])
    strips = (
        part.tobytes() for part in np.split(store.read(url)["strips"], np.cumsum(meta["sizes"], dtype=int))
    )
    shown = [
        Word(number, next(strips), [Word(other, next(strips), []) for other in related])
        for number, *related in meta["numbers"]
    ]
    return content.Vocabulary(name, meta["n_words"], shown) if shown else None
