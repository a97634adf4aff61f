"""Bring the user's own vectors into the store, in blocks on the workers.

The first pass checks and hashes each vector, so that items are known by their content. The second copies
those that the store lacks, in the order of the file.
"""

import hashlib
from binascii import hexlify
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from htvw_dask.errors import HtvwError
from htvw_dask.index.features.user_vectors import NO_VECTOR, UserVectors, read_unit, reason_for
from htvw_dask.index.photos import Items
from htvw_dask.methods.arrays import Array
from htvw_dask.methods.simd.half import to_half
from htvw_dask.runtime.cache import Cache, MatrixPlan, block_url
from htvw_dask.runtime.settings.schema import Settings
from htvw_dask.runtime.storage import files, store
from htvw_dask.runtime.storage.ids import combined, ids_of
from htvw_dask.runtime.storage.matrix import Matrix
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
        hashes = _hashes(to_half(earlier.take(earlier.stored_order()[:N_COMPARED])))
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


def inspect_vectors(cache: Cache, settings: Settings, rows: Sequence[Row]) -> dict[str, MatchedVectors]:
    """Raises InputError for a faulty vector that the collection needs."""
    found = {}
    for name, feature in settings.features_of(UserVectors).items():
        file, numbers = feature.match(name, feature.file, rows, settings.table.encoding)
        cache.runner.require(files={"the vectors": file.location})
        folder = cache.url("hashes", file.location, file.stamp())
        blocks = [(block_url(folder, part), part) for part in cache.ranges(file.n_rows, 16 * file.n_dims, 2)]
        cache.ensure(_inspect, [(*block, file) for block in blocks])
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


def _copy(file: VectorFile, numbers: Array, hashes: Array, kept: Array) -> Array:
    """`kept` has the vectors of the numbers that follow the file's."""
    vectors, _ = read_unit(file, np.where(numbers < file.n_rows, numbers, -1))
    vectors[numbers >= file.n_rows] = kept
    if not np.array_equal(_hashes(vectors), hashes):
        raise HtvwError(f"{file.location} changed while the job ran; run the same command again")
    return vectors


def user_matrix(cache: Cache, name: str, matched: MatchedVectors, items: Items) -> Matrix:
    """Once many vectors have been replaced, they get a new folder, so that `clean` frees the old ones."""
    file, numbers, hashes = matched.file, matched.numbers[rows := items.rows()], matched.hashes[rows]
    ids, kept = (
        combined(ids_of(items.digests), hashes.view("<u8")[:, 0]),
        matched.kept.reshape(-1, file.n_dims),
    )

    def call_for(part: Array) -> Callable[[], Array]:
        beyond = numbers[part] - file.n_rows
        return partial(_copy, file, numbers[part], hashes[part], kept[beyond[beyond >= 0]])

    folder = files.join(cache.put(cache.lasting_url("vectors", ids, name, file.n_dims), {}), "unit")
    return cache.matrices(
        [MatrixPlan(folder, ids, np.argsort(numbers), 16 * file.n_dims, call_for, half=True)]
    )[0]
