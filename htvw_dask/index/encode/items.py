"""From rows to items: leave out what has nothing to go on, and join the copies."""

from collections.abc import Sequence

import numpy as np

from htvw_dask.index.catalog.hashing import Catalog
from htvw_dask.index.encode.pixels import PixelVectors
from htvw_dask.index.photos import SIGNATURE, Items
from htvw_dask.index.run import OpenedRun
from htvw_dask.learn.model import NOTHING_TO_GO_ON
from htvw_dask.methods.arrays import Array
from htvw_dask.methods.packed import Coded


def _ranks(values: Sequence[tuple[str, ...]]) -> Array:
    return np.argsort(sorted(range(len(values)), key=values.__getitem__))


def list_items(run: OpenedRun, catalog: Catalog, vectors: PixelVectors, vector_keys: Array | None) -> Items:
    """A row's key stands for the user's vectors of it."""
    photos, tags, reasons = catalog.of_row, catalog.rows.tags, list(catalog.reasons)
    if not any(map(run.settings.needs_tags, run.settings.features)):
        tags = Coded([()], np.zeros(len(photos), np.int32))
    empty = [stored.empty() for name, stored in vectors.stored.items() if name != SIGNATURE]
    if empty and vector_keys is None:
        for row in np.flatnonzero((photos >= 0) & np.all(empty, axis=0)[photos] & ~tags.where(len)):
            reasons[row] = NOTHING_TO_GO_ON
    undecoded = {digest: why for stored in vectors.stored.values() for digest, why in stored.reasons.items()}
    by_photo = dict(zip(catalog.digests.places_of(undecoded).tolist(), undecoded.values(), strict=True))
    for row in np.flatnonzero((photos >= 0) & np.isin(photos, list(by_photo))):
        reasons[row] = by_photo[photos[row]]

    kept = np.flatnonzero([not reason for reason in reasons])
    keys = photos[kept] * len(tags.values) + _ranks(tags.values)[tags.codes[kept]]
    if vector_keys is not None:
        keys = np.unique(keys, return_inverse=True)[1] * len(photos)
        keys += np.unique(vector_keys[kept], return_inverse=True)[1]
    _, firsts, items = np.unique(keys, return_index=True, return_inverse=True)
    of_row = np.full(len(photos), -1)
    of_row[kept] = items
    chosen = photos[kept[firsts]]
    return Items(catalog.digests[chosen], catalog.keys[chosen], tags[kept[firsts]], of_row, reasons)
