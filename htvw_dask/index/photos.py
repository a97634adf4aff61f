"""A run's index: its photos, and where the store keeps each of their features."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from htvw_dask.index.backbones.network import Network, Networks
from htvw_dask.methods.arrays import Array
from htvw_dask.methods.packed import Coded, Coder, Digests
from htvw_dask.redaction import redact
from htvw_dask.runtime.storage import files, store
from htvw_dask.runtime.storage.matrix import Matrix
from htvw_dask.sources.table import RowTable

#: Stands among the features' names for the signature, which is stored like a feature.
SIGNATURE = "(signature)"


def _as_bytes(texts: Digests) -> Array:
    return texts.array[:, None].view(np.uint8)


def _as_texts(array: Array) -> Digests:
    return Digests(array.view(f"S{array.shape[1]}")[:, 0])


@dataclass
class Items:
    """Each distinct photo with its tags and the user's vectors. Items are matrices' rows and graphs' nodes.

    They stand in the order of their hashes, so neither row order, paths, labels nor copies affect a matrix.
    """

    digests: Digests
    #: See images/identity.py. They are "" where no file was opened, and in an index of release 0.2.
    keys: Digests
    tags: Coded[tuple[str, ...]]
    of_row: Array  # each row's item; −1 if it is skipped
    reasons: list[str]  # by row; why it is skipped

    def rows(self) -> Array:
        """Return one row of each item."""
        kept = np.flatnonzero(self.of_row >= 0)
        return kept[np.unique(self.of_row[kept], return_index=True)[1]]


@dataclass
class Index:
    collection: str
    rows: RowTable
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

    def scored_rows(self) -> Array:
        """Return the rows that get a result."""
        return np.flatnonzero((self.items.of_row >= 0) & ~self.rows.is_gone)

    def signatures(self, items: Array) -> Array:
        signatures = np.empty(len(items), np.uint64)
        for at, piece in self.matrices[SIGNATURE].pieces(items):
            signatures[at] = piece.astype(np.uint8).view(np.uint64).ravel()
        return signatures

    def listed(self) -> tuple[RowTable, list[str]]:
        """Return the collection's rows, which come before the gone ones, and why each is skipped."""
        n_listed = len(self.rows) - int(self.rows.is_gone.sum())
        return self.rows[:n_listed], self.items.reasons[:n_listed]

    def stored(self, root: str) -> tuple[dict[str, Array], store.Meta]:
        """Return the arrays and meta data to store. They name no place in the store by its whole URL."""
        items, reasons = self.items, Coder()
        for reason in items.reasons:
            reasons.add(reason)
        by_item = {
            "digests": _as_bytes(items.digests),
            "keys": _as_bytes(items.keys),
            "tags": items.tags.codes,
        }
        by_row = {"of_row": items.of_row, "reasons": reasons.column().codes}
        return self.rows.redacted().arrays() | by_item | by_row, {
            "reasons": list(reasons),
            "tags": items.tags.values,
            "computed": self.computed,
            "collection": redact(self.collection),
            "matrices": {name: matrix.as_json() for name, matrix in self.matrices.items()},
            "vocabularies": {name: url.removeprefix(root + "/") for name, url in self.vocabularies.items()},
            "networks": {name: network.model_dump() for name, network in self.networks.items()},
        }

    @classmethod
    def read(cls, root: str, name: str) -> Self:
        arrays, meta = store.read(url := files.join(root, name)), store.read_meta(url)
        digests = _as_texts(arrays["digests"])
        keys = _as_texts(arrays.get("keys", np.zeros((len(digests), 1), np.uint8)))
        tags, reasons = Coded(meta["tags"], arrays["tags"]), Coded(meta["reasons"], arrays["reasons"])
        return cls(
            meta["collection"],
            RowTable.from_arrays(arrays),
            Items(digests, keys, tags.mapped(tuple), arrays["of_row"], list(reasons)),
            {feature: Matrix.from_json(root, matrix) for feature, matrix in meta["matrices"].items()},
            {feature: files.join(root, stored) for feature, stored in meta["vocabularies"].items()},
            {feature: Network(**network) for feature, network in meta["networks"].items()},
            meta.get("computed", {}),
        )
