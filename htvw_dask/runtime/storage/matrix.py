"""A matrix with a row for each photo, kept as blocks of rows in stored objects.

A block holds `rows`, or the three arrays of a sparse matrix. Its meta data has `n_dims`, and `absent`, the
rows that are all zeros. An index object says in which block, and where in it, each row of the matrix lies.
Blocks are only ever added, so a matrix grows or shrinks by getting a new index.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache

import numpy as np
from scipy import sparse

from htvw_dask.methods.arrays import Array, Rows, stack
from htvw_dask.methods.simd.half import from_half, to_half
from htvw_dask.runtime.storage import files, store


def sparse_arrays(rows: Rows) -> dict[str, Array]:
    return {"data": rows.data, "indices": rows.indices, "indptr": rows.indptr}


def sparse_rows(arrays: Mapping[str, Array], n_dims: int) -> Rows:
    parts = arrays["data"], arrays["indices"], arrays["indptr"]
    return sparse.csr_array(parts, shape=(len(arrays["indptr"]) - 1, n_dims))


def write_block(
    url: str, rows: Rows, meta: store.Meta | None = None, *, half: bool = False, **more: Array
) -> None:
    """With `half`, dense rows are stored as float16, which suits vectors of unit length.

    `more` arrays are kept beside them.
    """
    if sparse.issparse(rows):
        arrays, meta = sparse_arrays(rows), {"sparse": True, **(meta or {})}
        absent = np.diff(rows.indptr) == 0
    else:
        arrays = {"rows": to_half(rows) if half else rows}
        absent = ~rows.any(axis=1)
    store.write(
        url,
        arrays | more,
        {"n_dims": rows.shape[1], "absent": np.flatnonzero(absent).tolist(), **(meta or {})},
    )


@lru_cache(maxsize=64)
def _index(url: str) -> tuple[list[str], dict[str, Array]]:
    """An index's name covers its content, so it is safe to remember."""
    return store.read_meta(url)["blocks"], store.read(url, ["blocks", "offsets"])


@lru_cache(maxsize=32)
def _column(url: str, name: str) -> Array:
    return store.read(url, [name])[name]


@dataclass(frozen=True)
class Matrix:
    """A small handle that tasks can carry."""

    root: str  # the store's folder, which the blocks' names are relative to
    index: str
    fingerprint: str  # of the content, however it is divided into blocks
    n_rows: int
    n_dims: int
    is_sparse: bool
    #: Names the function that made the rows. Within one space, equal ids mean equal rows.
    space: str = ""

    @classmethod
    def stored(
        cls, root: str, space: str, blocks: Sequence[str], by_row: dict[str, Array], form: store.Meta
    ) -> "Matrix":
        """`by_row` has `ids`, `present`, and `blocks` and `offsets` into the named blocks."""
        index = files.join(root, "index", store.fingerprint(space, blocks, by_row))
        if store.find(index) is None:
            store.write(index, by_row, {"blocks": blocks})
        fingerprint = store.fingerprint(space, ids := by_row["ids"])
        return cls(root, index, fingerprint, len(ids), form["n_dims"], bool(form.get("sparse")), space)

    def as_json(self) -> store.Meta:
        """Describe it without the store's folder, which may move."""
        return asdict(self) | {"root": "", "index": self.index.removeprefix(self.root + "/")}

    @classmethod
    def from_json(cls, root: str, fields: store.Meta) -> "Matrix":
        return replace(cls(**fields), root=root, index=files.join(root, fields["index"]))

    @property
    def present(self) -> Array:
        """Which photos have the feature at all."""
        return _column(self.index, "present")

    def ids(self) -> Array:
        return _column(self.index, "ids")

    def fingerprint_of(self, rows: Array) -> str:
        """Name the content of some rows, whatever the other rows are."""
        return store.fingerprint(self.space, self.ids()[rows])

    def stored_order(self) -> Array:
        """List the rows block by block, which is the quickest order to read them in."""
        index = _index(self.index)[1]
        _, first_rows, of_row = np.unique(index["blocks"], return_index=True, return_inverse=True)
        return np.argsort(first_rows[of_row], kind="stable")

    def blocks(self, rows: Array) -> Iterator[tuple[Array, str, Array]]:
        """Yield, block by block, the wanted rows' positions in `rows`, the URL, and their numbers there."""
        names, index = _index(self.index)
        blocks = index["blocks"][rows]
        order = np.argsort(blocks, kind="stable")
        numbers, starts = np.unique(blocks[order], return_index=True)
        for number, at in zip(numbers, np.split(order, starts[1:]), strict=False):
            yield at, files.join(self.root, names[number]), index["offsets"][rows[at]]

    def pieces(self, rows: Array) -> Iterator[tuple[Array, Rows]]:
        """The wanted rows, a stored block at a time, each piece with its positions in `rows`."""
        for at, url, wanted in self.blocks(rows):
            if self.is_sparse:
                piece = sparse_rows(store.read(url), self.n_dims)[wanted]
            else:
                piece = store.read_rows(url, "rows", wanted)
            yield at, from_half(piece) if piece.dtype == np.float16 else piece

    def take_half(self, rows: Array, n_dims: int | None = None) -> Array:
        """The wanted rows of a dense matrix as float16, with at most `n_dims` columns."""
        result = np.empty((len(rows), min(n_dims or self.n_dims, self.n_dims)), np.float16)
        for at, piece in self.pieces(rows):
            result[at] = to_half(piece[:, :n_dims])
        return result

    def take(self, rows: Array) -> Rows:
        """The wanted rows as float32, in the order asked for."""
        result, loose = None, []
        for at, piece in self.pieces(rows):
            if sparse.issparse(piece):
                loose.append((at, piece))
                continue
            if result is None:
                result = np.empty((len(rows), self.n_dims), np.float32)
            result[at] = piece
        if loose:
            return stack([piece for _, piece in loose])[np.argsort(np.concatenate([at for at, _ in loose]))]
        return np.empty((0, self.n_dims), np.float32) if result is None else result


#: For each input of the learner, its matrix in each view. They differ only if a feature reads labels.
Views = dict[str, list[Matrix]]
