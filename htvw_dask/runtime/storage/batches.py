"""A folder of batches that together hold one result for each photo, found by the hash of its bytes."""

from collections.abc import Sequence

import numpy as np

from htvw_dask.errors import OUTDATED, PASSING
from htvw_dask.methods.arrays import Array
from htvw_dask.methods.packed import Digests
from htvw_dask.runtime.storage import files, store
from htvw_dask.runtime.storage.matrix import Matrix

#: So many batches' lists of photos are held at a time.
BATCHES_AT_ONCE = 32


def batch_url(shelf: str, digests: Sequence[str]) -> str:
    return files.join(shelf, store.fingerprint(list(digests)))


class BatchIndex:
    """Where some photos lie, given their distinct hashes in rising order. They are known by number there.

    A batch's meta data lists its `photos`, and the `reasons` for those that could not be decoded.
    A photo that an earlier run skipped for a fault that can pass has no place, and so is tried again.
    """

    def __init__(self, url: str, digests: Digests) -> None:
        self.url, self.digests = url, digests
        self.batches: list[str] = []
        self.metas: list[store.Meta] = []
        #: Each photo's batch, or −1, and its row there.
        self.blocks, self.offsets = np.full((2, len(digests)), -1, np.int32)
        self.reasons: dict[str, str] = {}
        self.refresh(forget=(*PASSING, OUTDATED))

    def refresh(self, forget: tuple[str, ...] = ()) -> None:
        known = set(self.batches)
        urls = [url for name in files.children(self.url) if (url := files.join(self.url, name)) not in known]
        for start in range(0, len(urls), BATCHES_AT_ONCE):
            some = urls[start : start + BATCHES_AT_ONCE]
            for url, meta in zip(some, store.find_all(some), strict=True):
                if meta is not None:
                    self._add(url, meta, forget)

    def _add(self, url: str, meta: store.Meta, forget: tuple[str, ...]) -> None:
        photos, reasons = meta.pop("photos"), meta.pop("reasons")
        kept = np.array([not reasons.get(digest, "").startswith(forget) for digest in photos])
        if not kept.any():
            store.drop(url)  # the next attempt may have the same name
            return
        numbers = self.digests.places_of(photos)
        rows = np.flatnonzero(kept & (numbers >= 0))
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
        return self.place(self.digests.places_of([digest])[0])

    def empty(self) -> Array:
        """Mark the photos whose vector is all zeros."""
        absent = [(number << 32) + row for number, meta in enumerate(self.metas) for row in meta["absent"]]
        return np.isin((self.blocks.astype(np.int64) << 32) + self.offsets, absent)

    def matrix(self, root: str, digests: Digests) -> Matrix:
        numbers = self.digests.places_of(digests)
        fingerprint = store.fingerprint(self.url.removeprefix(root), digests)
        blocks, offsets = self.blocks[numbers], self.offsets[numbers]
        return Matrix.assemble(root, fingerprint, self.batches, self.metas, blocks, offsets)
