"""Copy a matrix's training rows out of the blocks that they are scattered over, and take their Gram matrix.

The copy is cut both ways, so that all training rows of some columns fit in memory at once. For a learner
that streams, it is cut into blocks of whole rows instead. Neither cut depends on `resources`, since it sets
the order of the sums.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from htvw_dask.learn.train.rows import TrainingRows
from htvw_dask.methods.arrays import Array, Rows, dense, ranges_of, stack
from htvw_dask.methods.simd.half import from_half, to_half
from htvw_dask.runtime.cache import Cache, block_url
from htvw_dask.runtime.storage import store
from htvw_dask.runtime.storage.matrix import Matrix, Views, sparse_arrays, sparse_rows

#: Rows shorter than this are copied in full precision; longer ones are float16 in the store already.
HALF_DIMS = 4096
SLICE_VALUES = 2**26
SPARSE_GRAM_ROWS = 1024
#: One task looks for its rows among about so many values.
READ_VALUES = 2**29
#: A block of whole rows holds about so many values, and at most so many rows.
BLOCK_VALUES, BLOCK_ROWS = 2**23, 8192


@dataclass(frozen=True)
class Gathered:
    """The learner's `Vectors`, in the store."""

    fingerprint: str
    blocks: tuple[str, ...]
    n_dims: int
    width: int  # of a stored slice of columns
    gram_url: str  # `compute_grams` fills it

    @property
    def n_blocks(self) -> int:
        return len(self.blocks)

    def block(self, number: int, start: int = 0) -> Rows:
        """Read one block's slice, in the precision that it is stored in."""
        arrays = store.Arrays(self.blocks[number])
        return sparse_rows(arrays, self.n_dims) if "indptr" in list(arrays) else arrays[f"from_{start}"]

    def slices(self) -> Iterator[Rows]:
        """A sparse matrix comes whole."""
        for start in range(0, self.n_dims, self.width):
            yield (rows := from_half(stack([self.block(number, start) for number in range(self.n_blocks)])))
            if sparse.issparse(rows):
                return

    def gram(self) -> Array:
        return store.read(self.gram_url)["gram"]


#: For each input of the learner, its training rows in each view.
GatheredViews = dict[str, list[Gathered]]


def _gather(url: str, rows: range, matrix: Matrix, training: str, width: int) -> None:
    taken = matrix.take(store.read(training, ["items"])["items"][rows.start : rows.stop])
    if sparse.issparse(taken):
        store.write(url, sparse_arrays(taken))
    else:
        taken = to_half(taken) if matrix.n_dims > HALF_DIMS else taken
        store.write(url, {f"from_{at}": taken[:, at : at + width] for at in range(0, matrix.n_dims, width)})


def _copy(
    cache: Cache, training: TrainingRows, inputs: Views, cut: Callable[[Matrix], tuple[list[range], int]]
) -> GatheredViews:
    copies, calls = {}, []
    for matrix in {matrix for views in inputs.values() for matrix in views}:
        ranges, width = cut(matrix)
        name = matrix.fingerprint_of(training.items[: ranges[-1].stop])
        folder = cache.url("gathered", name, width)
        calls += [(block_url(folder, rows), rows, matrix, training.url, width) for rows in ranges]
        blocks = tuple(block_url(folder, rows) for rows in ranges)
        copies[matrix] = Gathered(name, blocks, matrix.n_dims, width, cache.url("gram", name))
    cache.ensure(_gather, calls)
    return {source: [copies[matrix] for matrix in views] for source, views in inputs.items()}


def _n_tasks(matrix: Matrix) -> int:
    """A few training rows may lie in every block of a large matrix, so its size counts as well as theirs."""
    n_values = 0 if matrix.is_sparse else matrix.n_rows * matrix.n_dims
    return max(2 if matrix.n_dims > HALF_DIMS else 1, n_values // READ_VALUES)


def gather(cache: Cache, training: TrainingRows, inputs: Views, most: int | None = None) -> GatheredViews:
    """Copy all training rows, or at `most` the first so many, in slices of columns."""
    n_rows = len(training.items[:most])
    width = max(SLICE_VALUES // n_rows, 64)
    return _copy(cache, training, inputs, lambda m: (cache.ranges(n_rows, 6 * m.n_dims, _n_tasks(m)), width))


def gather_rows(cache: Cache, training: TrainingRows, inputs: Views) -> GatheredViews:
    """Copy the same blocks of whole rows of every matrix."""
    n_dims = sum(views[-1].n_dims for views in inputs.values() if not views[-1].is_sparse)
    ranges = ranges_of(len(training.items), min(max(BLOCK_VALUES // max(n_dims, 1), 16), BLOCK_ROWS))
    return _copy(cache, training, inputs, lambda matrix: (ranges, matrix.n_dims))


def _gram(url: str, gathered: Gathered) -> None:
    """A dense slice is multiplied whole, which BLAS does at half the cost. A sparse product is bulky."""
    gram = None
    for rows in gathered.slices():
        n_rows = rows.shape[0]
        gram = np.zeros((n_rows, n_rows), np.float32) if gram is None else gram
        step = SPARSE_GRAM_ROWS if sparse.issparse(rows) else n_rows
        for start in range(0, n_rows, step):
            gram[start : start + step] += dense(rows[start : start + step] @ rows.T)
    assert gram is not None
    store.write(url, {"gram": gram})


def compute_grams(cache: Cache, gathered: GatheredViews) -> None:
    longest_first = sorted(
        {rows for views in gathered.values() for rows in views}, key=lambda rows: -rows.n_dims
    )
    cache.ensure(_gram, [(rows.gram_url, rows) for rows in longest_first])
