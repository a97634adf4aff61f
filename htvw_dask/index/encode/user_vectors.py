"""Bring the user's own vectors into the store, in blocks on the workers.

The first pass checks and hashes each vector, so that items are known by their content. Items stand in the
order of those hashes and not in the file's. So the second pass deals each block of the file out into a
piece for every block of the matrix, and the third joins the pieces. No pass reads anything twice.
"""

import hashlib
from binascii import hexlify
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from htvw_dask.errors import HtvwError
from htvw_dask.index.features.user_vectors import NO_VECTOR, UserVectors, read_unit, reason_for
from htvw_dask.index.run import OpenedRun, block_url
from htvw_dask.methods.arrays import Array
from htvw_dask.methods.simd.half import to_half
from htvw_dask.runtime.storage import files, store, writing
from htvw_dask.runtime.storage.matrix import Matrix, write_block
from htvw_dask.sources.rows import Row
from htvw_dask.sources.vectors.vector_files import VectorFile

_HASH_BYTES, N_COMPARED = 16, 64


@dataclass
class MatchedVectors:
    """One feature's vectors, by the rows of the collection."""

    file: VectorFile
    numbers: Array  # in the file
    hashes: Array  # uint8 (n_rows, _HASH_BYTES)
    faults: Array
    #: The vectors of gone photos, whose numbers follow the file's.
    kept: Array = field(default_factory=lambda: np.empty((0, 0), np.float16))

    def continues(self, earlier: Matrix) -> bool:
        """Tell whether the file still has any of the first vectors of a matrix, and so is of its space."""
        hashes = _hashes(to_half(earlier.take(np.arange(min(earlier.n_rows, N_COMPARED)))))
        return bool(np.isin(hashes.view(f"V{_HASH_BYTES}"), self.hashes.view(f"V{_HASH_BYTES}")).any())

    def extended(self, vectors: Array) -> "MatchedVectors":
        numbers, faults = self.file.n_rows + np.arange(len(vectors)), np.zeros(len(vectors), np.uint8)
        hashes = np.vstack([self.hashes, _hashes(kept := to_half(vectors))])
        return MatchedVectors(
            self.file, np.append(self.numbers, numbers), hashes, np.append(self.faults, faults), kept
        )


def _hashes(vectors: Array) -> Array:
    joined = b"".join(hashlib.sha256(vector).digest()[:_HASH_BYTES] for vector in vectors)
    return np.frombuffer(joined, np.uint8).reshape(-1, _HASH_BYTES)


def _inspect(url: str, rows: range, file: VectorFile) -> None:
    vectors, faults = read_unit(file, np.asarray(rows))
    store.write(url, {"hashes": _hashes(vectors), "faults": faults})


def _blocks(run: OpenedRun, folder: str, n_rows: int, n_dims: int) -> list[tuple[str, range]]:
    return [(block_url(folder, rows), rows) for rows in run.ranges(n_rows, 16 * n_dims, 2)]


def inspect_vectors(run: OpenedRun, rows: Sequence[Row]) -> dict[str, MatchedVectors]:
    """Raises InputError for a faulty vector that the collection needs."""
    found = {}
    for name, feature in run.settings.features_of(UserVectors).items():
        file, numbers = feature.match(name, feature.file, rows)
        run.runner.require(files={"the vectors": file.location})
        blocks = _blocks(run, run.url("hashes", file.location, file.stamp()), file.n_rows, file.n_dims)
        run.ensure(_inspect, [(*block, file) for block in blocks])
        parts = [store.read(url) for url, _ in blocks]
        hashes, faults = (
            np.concatenate([part[key] for part in parts])[numbers] for key in ("hashes", "faults")
        )
        faults[numbers < 0] = NO_VECTOR
        feature.refuse_faults(name, file, rows, faults)
        found[name] = MatchedVectors(file, numbers, hashes, faults)
    return found


def row_keys(matched: Mapping[str, MatchedVectors], n_rows: int) -> tuple[Array | None, list[str]]:
    """For each row, the text in bytes that stands for all its vectors, and why it is skipped."""
    reasons = [""] * n_rows
    if not matched:
        return None, reasons
    for name, vectors in matched.items():
        for row in np.flatnonzero(vectors.faults):
            reasons[row] = reasons[row] or reason_for(name, vectors.faults[row])
    hashes = np.hstack([matched[name].hashes for name in sorted(matched)])
    return np.frombuffer(hexlify(hashes.data), f"S{2 * hashes.shape[1]}"), reasons


def _deal(url: str, rows: range, file: VectorFile, order: str, block_rows: int) -> None:
    wanted = store.read(order)
    items = np.flatnonzero((wanted["numbers"] >= rows.start) & (wanted["numbers"] < rows.stop))
    vectors, _ = read_unit(file, wanted["numbers"][items])
    if not np.array_equal(_hashes(vectors), wanted["hashes"][items]):
        raise HtvwError(f"{file.location} changed while the job ran; run the same command again")
    blocks = items // block_rows
    store.write(url, {str(block): vectors[blocks == block] for block in np.unique(blocks)})


def _join(
    url: str, rows: range, order: str, dealt: Sequence[tuple[str, range]], block_rows: int, n_dims: int
) -> None:
    piece = str(rows.start // block_rows)
    wanted = store.read(order, ["numbers", "kept"])
    numbers, n_in_file = wanted["numbers"][rows.start : rows.stop], dealt[-1][1].stop
    block = np.empty((len(rows), n_dims), np.float16)
    block[numbers >= n_in_file] = wanted["kept"][numbers[numbers >= n_in_file] - n_in_file]
    for source, held in dealt:
        if (at := (numbers >= held.start) & (numbers < held.stop)).any():
            block[at] = store.read(source, [piece])[piece]
    write_block(url, block, half=True)


def user_matrix(run: OpenedRun, matched: MatchedVectors, item_rows: Array) -> Matrix:
    """`item_rows` names a row of the collection for each item."""
    file, order = matched.file, {"numbers": matched.numbers[item_rows], "hashes": matched.hashes[item_rows]}
    order["kept"] = matched.kept.reshape(-1, file.n_dims)
    folder = run.url("vectors", "own", order["hashes"])
    blocks = _blocks(run, folder, len(item_rows), file.n_dims)
    block_rows = len(blocks[0][1])
    scratch = files.join(folder, "pieces")
    pieces = files.join(scratch, store.fingerprint(order, block_rows))
    order_url, dealt = files.join(pieces, "order"), _blocks(run, pieces, file.n_rows, file.n_dims)
    if None in store.find_all([url for url, _ in blocks]):
        run.put(order_url, order)
        run.ensure(_deal, [(*block, file, order_url, block_rows) for block in dealt])
    arguments = order_url, dealt, block_rows, file.n_dims
    (matrix,) = run.matrices(_join, [(folder, [rows for _, rows in blocks], arguments)])
    writing.remove_below(scratch)
    return matrix
