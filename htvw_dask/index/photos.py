"""A run's index: its photos, and where the store keeps each of their features."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from htvw_dask.index.backbones.network import Network, Networks
from htvw_dask.methods.arrays import Array
from htvw_dask.redaction import redact
from htvw_dask.runtime.storage import files, store
from htvw_dask.runtime.storage.matrix import Matrix
from htvw_dask.sources.table import PhotoTable
from htvw_dask.sources.text_columns import as_array, as_table

#: Stands among the features' names for the signature, which is stored like a feature.
SIGNATURE = "(signature)"


def signatures_in(matrix: Matrix) -> Array:
    signatures = np.zeros(matrix.n_rows, np.uint64)
    for at, piece in matrix.pieces(np.arange(matrix.n_rows)):
        signatures[at] = piece.astype(np.uint8).view(np.uint64).ravel()
    return signatures


def _as_bytes(texts: Array) -> Array:
    return texts[:, None].view(np.uint8)


def _as_texts(array: Array) -> Array:
    return array.view(f"S{array.shape[1]}")[:, 0]


@dataclass
class Items:
    """Each distinct photo with its tags and the user's vectors. Items are matrices' rows and graphs' nodes.

    They are numbered in the order of their digests, which is a random one, and which neither the order of the
    rows nor paths, labels or copies affect.
    """

    digests: Array  # (n_items,) bytes
    keys: Array  # (n_items,) bytes: see sources/images/identity.py; empty where no file was opened
    tags: pa.ChunkedArray  # (n_items,)
    #: (n_items,) bool: it was there at the last fit. Samples prefer those, so a few more photos change none.
    is_settled: Array
    of_row: Array  # (n_rows,): each row's item; −1 if it is skipped
    reasons: list[str]  # by row; why it is skipped

    def __len__(self) -> int:
        return len(self.digests)

    def rows(self) -> Array:
        """Return one row of each item."""
        kept = np.flatnonzero(self.of_row >= 0)
        return kept[np.unique(self.of_row[kept], return_index=True)[1]]

    def in_sampling_order(self, items: Array) -> Array:
        """Order rising items so that the first ones are a random sample which lasts."""
        return items[np.argsort(~self.is_settled[items], kind="stable")]

    def sample(self, items: Array, count: int) -> Array:
        return np.sort(self.in_sampling_order(items)[:count])


@dataclass
class Index:
    collection: str
    rows: PhotoTable
    items: Items
    #: The signature, and every feature that reads no labels.
    matrices: dict[str, Matrix]
    #: The URLs of what a saved model keeps of those features.
    vocabularies: dict[str, str]
    networks: Networks
    #: By feature, each device and arithmetic with which a model made any of its stored vectors.
    computed: dict[str, list[str]] = field(default_factory=dict)

    def usable_rows(self) -> Array:
        """Return the rows that may be learned from: those outside the test split that were not skipped."""
        return np.flatnonzero((self.items.of_row >= 0) & ~self.rows.is_test)

    def usable_items(self) -> Array:
        return np.flatnonzero(np.bincount(self.items.of_row[self.usable_rows()]))

    def scored_rows(self) -> Array:
        """Return the rows that get a result."""
        return np.flatnonzero((self.items.of_row >= 0) & ~self.rows.is_gone)

    @cached_property
    def signatures(self) -> Array:
        """Each item's perceptual hash, as uint64; 0 where no file was opened."""
        matrix = self.matrices.get(SIGNATURE)
        return signatures_in(matrix) if matrix else np.zeros(len(self.items), np.uint64)

    def listed(self) -> tuple[PhotoTable, list[str]]:
        """Return the collection's rows, which come before the gone ones, and why each is skipped."""
        n_listed = len(self.rows) - int(self.rows.is_gone.sum())
        return self.rows[:n_listed], self.items.reasons[:n_listed]

    def stored(self, root: str) -> tuple[dict[str, Array], store.Meta]:
        """Return the arrays and meta data to store. They name no place in the store by its whole URL."""
        items, reasons = self.items, {reason: n for n, reason in enumerate(dict.fromkeys(self.items.reasons))}
        arrays = {
            "rows": as_array(self.rows.redacted().arrow),
            "digests": _as_bytes(items.digests),
            "keys": _as_bytes(items.keys),
            "tags": as_array(pa.table({"tags": items.tags})),
            "is_settled": items.is_settled,
            "of_row": items.of_row,
            "reasons": np.fromiter(map(reasons.get, items.reasons), np.int32),
        }
        return arrays, {
            "reasons": list(reasons),
            "computed": self.computed,
            "collection": redact(self.collection),
            "matrices": {name: matrix.as_json() for name, matrix in self.matrices.items()},
            "vocabularies": {name: url.removeprefix(root + "/") for name, url in self.vocabularies.items()},
            "networks": {name: network.model_dump() for name, network in self.networks.items()},
        }

    @classmethod
    def from_stored(cls, root: str, arrays: dict[str, Array], meta: store.Meta) -> Self:
        digests, keys, tags = (
            _as_texts(arrays["digests"]),
            _as_texts(arrays["keys"]),
            as_table(arrays["tags"])[0],
        )
        reasons = [meta["reasons"][code] for code in arrays["reasons"].tolist()]
        return cls(
            meta["collection"],
            PhotoTable(as_table(arrays["rows"])),
            Items(digests, keys, tags, arrays["is_settled"], arrays["of_row"], reasons),
            {feature: Matrix.from_json(root, matrix) for feature, matrix in meta["matrices"].items()},
            {feature: files.join(root, stored) for feature, stored in meta["vocabularies"].items()},
            {feature: Network(**network) for feature, network in meta["networks"].items()},
            meta["computed"],
        )
