"""Copy a matrix's training rows out of the blocks that they are scattered over, and take their Gram matrix.

The copy is cut both ways, so that all training rows of some columns fit in memory at once.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from htvw_dask.arrays import Array, Rows, dense, stack
from htvw_dask.io import files, store
from htvw_dask.io.matrix import Matrix, from_half, to_half
from htvw_dask.stages.job import Job
from htvw_dask.stages.labels import Training

#: Rows shorter than this are copied in full precision; longer ones are float16 in the store already.
HALF_DIMS = 4096


@dataclass(frozen=True)
class Gathered:
    fingerprint: str
    blocks: tuple[str, ...]
    n_dims: int
    width: int  # of a stored slice of columns

    def _read(self, block: str, start: int) -> Rows:
        if store.read_meta(block)["sparse"]:
            parts = store.read(block)
            shape = len(parts["indptr"]) - 1, self.n_dims
            return sparse.csr_array((parts["data"], parts["indices"], parts["indptr"]), shape=shape)
        return from_half(store.read(block, [f"from_{start}"])[f"from_{start}"])

    def slices(self) -> Iterator[Rows]:
        """Every training row, for some columns at a time. A sparse matrix comes whole."""
        for start in range(0, self.n_dims, self.width):
            rows = stack([self._read(block, start) for block in self.blocks])
            yield rows
            if sparse.issparse(rows):
                return

    def whole(self) -> Rows:
        parts = list(self.slices())
        return parts[0] if len(parts) == 1 else np.hstack(parts)


def _gather(url: str, rows: range, matrix: Matrix, training: str, width: int) -> None:
    own = matrix.take(store.read(training, ["items"])["items"][rows.start : rows.stop])
    if sparse.issparse(own):
        arrays = {"data": own.data, "indices": own.indices, "indptr": own.indptr}
    else:
        own = to_half(own) if matrix.n_dims > HALF_DIMS else own
        arrays = {f"from_{start}": own[:, start : start + width] for start in range(0, matrix.n_dims, width)}
    store.write(url, arrays, {"sparse": sparse.issparse(own)})


def gather(job: Job, training: Training, matrices: Iterable[Matrix]) -> dict[str, Gathered]:
    """By the matrices' fingerprints."""
    n_rows, result, calls = len(training.items), {}, []
    width = max(job.block_bytes // (4 * n_rows), 64)
    items = store.fingerprint(training.items)
    for matrix in {matrix.fingerprint: matrix for matrix in matrices}.values():
        folder = job.url("gathered", matrix.fingerprint, items, width)
        ranges = job.ranges(n_rows, 6 * matrix.n_dims, at_least=2 if matrix.n_dims > HALF_DIMS else 1)
        blocks = [files.join(folder, f"{rows.start}-{rows.stop}") for rows in ranges]
        calls += [(url, rows, matrix, training.url, width) for url, rows in zip(blocks, ranges, strict=True)]
        name = store.fingerprint(matrix.fingerprint, items)
        result[matrix.fingerprint] = Gathered(name, tuple(blocks), matrix.n_dims, width)
    job.ensure(_gather, calls)
    return result


def _gram(url: str, gathered: Gathered) -> None:
    gram: Array = sum(dense(rows @ rows.T) for rows in gathered.slices())  # type: ignore[assignment]
    store.write(url, {"gram": gram})


def grams(job: Job, gathered: Iterable[Gathered]) -> dict[str, str]:
    """The URL of each Gram matrix, by the gathered rows' fingerprint."""
    longest_first = sorted(set(gathered), key=lambda rows: -rows.n_dims)
    urls = {rows.fingerprint: job.url("gram", rows.fingerprint) for rows in longest_first}
    job.ensure(_gram, [(urls[rows.fingerprint], rows) for rows in longest_first])
    return urls
