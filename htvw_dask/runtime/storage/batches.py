"""A folder of batches that together hold one result for each photo, found by its digest or its id."""

from collections.abc import Sequence

import numpy as np

from htvw_dask.errors import PASSING
from htvw_dask.methods.arrays import Array, batches, places_in
from htvw_dask.runtime.storage import files, store
from htvw_dask.runtime.storage.matrix import Matrix
from htvw_dask.runtime.upgrade import OUTDATED_REASON

#: So many batches' lists of photos are held at a time.
BATCHES_AT_ONCE = 32


def batch_url(folder: str, keys: Sequence[str | int]) -> str:
    return files.join(folder, store.fingerprint(list(keys)))


class BatchIndex:
    """Where some photos lie, given their distinct keys in rising order. They are known by number there.

    A batch's meta data lists its `photos`, and the `reasons` for those that could not be decoded.
    A photo that an earlier run skipped for a fault that can pass has no place, and so is tried again.
    """

    def __init__(self, url: str, keys: Array) -> None:
        self.url, self.keys = url, keys
        self.batches: list[str] = []
        self.metas: list[store.Meta] = []
        #: Each photo's batch, or −1, and its row there.
        self.blocks, self.offsets = np.full((2, len(keys)), -1, np.int32)
        self.reasons: dict[str, str] = {}
        self.refresh(forget=(*PASSING, OUTDATED_REASON))

    def refresh(self, forget: tuple[str, ...] = ()) -> None:
        known = set(self.batches)
        urls = [url for name in files.children(self.url) if (url := files.join(self.url, name)) not in known]
        for some in batches(urls, BATCHES_AT_ONCE):
            for url, meta in zip(some, store.find_all(some), strict=True):
                if meta is not None:
                    self._add(url, meta, forget)

    def _numbers(self, keys: Sequence[str | int]) -> Array:
        return places_in(self.keys, np.array(keys, self.keys.dtype.char))

    def _add(self, url: str, meta: store.Meta, forget: tuple[str, ...]) -> None:
        photos, reasons = meta.pop("photos"), meta.pop("reasons", {})
        if len(again := [photo for photo, why in reasons.items() if why.startswith(forget)]) == len(photos):
            store.drop(url)  # the next attempt may have the same name
            return
        numbers = self._numbers(photos)
        rows = np.flatnonzero((numbers >= 0) & ~np.isin(numbers, self._numbers(again)))
        self.blocks[numbers[rows]], self.offsets[numbers[rows]] = len(self.batches), rows
        self.reasons |= {digest: why for digest, why in reasons.items() if not why.startswith(forget)}
        self.batches.append(url)
        self.metas.append(meta)

    @property
    def lacking(self) -> Array:
        return self.blocks < 0

    def place(self, number: int) -> tuple[str, int] | None:
        if number < 0 or (block := self.blocks[number]) < 0:
            return None
        return self.batches[block], int(self.offsets[number])

    def locate(self, digest: str) -> tuple[str, int] | None:
        return self.place(self._numbers([digest])[0])

    def empty(self) -> Array:
        """Mark the photos whose vector is all zeros."""
        absent = [(number << 32) + row for number, meta in enumerate(self.metas) for row in meta["absent"]]
        return np.isin((self.blocks.astype(np.int64) << 32) + self.offsets, absent)

    def matrix(self, root: str, numbers: Array, ids: Array) -> Matrix:
        """Make a matrix of the photos with these numbers."""
        space, *names = (url.removeprefix(root + "/") for url in (self.url, *self.batches))
        by_photo = {"blocks": self.blocks, "offsets": self.offsets, "present": ~self.empty()}
        by_row = {name: column[numbers] for name, column in by_photo.items()}
        return Matrix.stored(root, space, names, by_row | {"ids": ids}, self.metas[0])
