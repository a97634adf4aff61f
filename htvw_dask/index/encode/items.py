"""From rows to items: leave out what has nothing to go on, and join the copies."""

import hashlib

import numpy as np
import pyarrow as pa

from htvw_dask.index.catalog.stage import Catalog
from htvw_dask.index.describers import NOTHING_TO_GO_ON
from htvw_dask.index.encode.pixels import PixelVectors
from htvw_dask.index.photos import SIGNATURE, Index, Items
from htvw_dask.methods.arrays import Array, places_in
from htvw_dask.runtime.cache import Cache
from htvw_dask.runtime.settings.schema import Settings
from htvw_dask.runtime.storage import store
from htvw_dask.runtime.storage.ids import ids_of
from htvw_dask.sources.table import has_text, tag_column


def tag_ids(tags: pa.ChunkedArray) -> Array:
    coded = tags.combine_chunks().dictionary_encode()
    hashes = b"".join(hashlib.blake2b(text.as_py(), digest_size=8).digest() for text in coded.dictionary)
    return np.frombuffer(hashes, "<u8")[np.asarray(coded.indices)]


def list_items(
    settings: Settings, catalog: Catalog, vectors: PixelVectors, vector_keys: Array | None
) -> Items:
    """A row's key stands for the user's vectors of it. All items count as settled."""
    photos, tags, reasons = catalog.of_row, catalog.rows.arrow["tags"], list(catalog.reasons)
    if not any(map(settings.needs_tags, settings.features)):
        tags = tag_column([()]).take(np.zeros(len(photos), np.int32))
    empty = [stored.empty() for name, stored in vectors.stored.items() if name != SIGNATURE]
    if empty and vector_keys is None:
        for row in np.flatnonzero((photos >= 0) & np.all(empty, axis=0)[photos] & ~has_text(tags)):
            reasons[row] = NOTHING_TO_GO_ON
    undecoded = {digest: why for stored in vectors.stored.values() for digest, why in stored.reasons.items()}
    numbers = places_in(catalog.digests, np.array(list(undecoded), "S"))
    by_photo = dict(zip(numbers.tolist(), undecoded.values(), strict=True))
    for row in np.flatnonzero((photos >= 0) & np.isin(photos, numbers)):
        reasons[row] = by_photo[photos[row]]

    kept, variants = np.flatnonzero([not reason for reason in reasons]), tag_ids(tags)
    keys = photos[kept] * len(photos) + np.unique(variants[kept], return_inverse=True)[1]
    if vector_keys is not None:
        keys = np.unique(keys, return_inverse=True)[1] * len(photos)
        keys += np.unique(vector_keys[kept], return_inverse=True)[1]
    of_row = np.full(len(photos), -1)
    _, firsts, of_row[kept] = np.unique(keys, return_index=True, return_inverse=True)
    chosen, is_settled = photos[kept[firsts]], np.ones(len(firsts), bool)
    return Items(
        catalog.digests[chosen], catalog.keys[chosen], tags.take(kept[firsts]), is_settled, of_row, reasons
    )


def settled_items(cache: Cache, index: Index) -> Array:
    """Mark the usable items that were there when the collection last changed by much."""
    ids = ids_of(index.items.digests)
    usable = ids[index.usable_items()]
    return np.isin(ids, store.read(cache.put(cache.lasting_url("basis", usable), {"ids": usable}))["ids"])
