"""Items: the distinct pairs of a photo and its tags. They are the rows of every matrix and the graph's nodes.

They stand in the order of their hashes, so neither row order, paths, labels nor copies affect a matrix.
"""

from dataclasses import dataclass

import numpy as np

from htvw_dask.arrays import Array
from htvw_dask.io.matrix import Matrix
from htvw_dask.model import NOTHING_TO_GO_ON
from htvw_dask.stages.catalog import Catalog
from htvw_dask.stages.encode import SIGNATURE, Vectors
from htvw_dask.stages.job import Job


@dataclass
class Items:
    digests: list[str]
    tags: list[tuple[str, ...]]
    of_row: Array  # each row's item; −1 if it is skipped
    reasons: list[str]  # by row

    def matrix(self, job: Job, vectors: Vectors, name: str) -> Matrix:
        matrix = vectors.shelves[name].matrix(job.root, self.digests)
        job.used.add(job.name(matrix.index))
        return matrix


def list_items(job: Job, catalog: Catalog, vectors: Vectors) -> Items:
    reads_tags = any(map(job.settings.needs_tags, job.settings.features))
    empty = [shelf.empty() for name, shelf in vectors.shelves.items() if name != SIGNATURE]
    blank = set.intersection(*empty) if empty else set()
    undecoded = vectors.reasons
    keys, reasons = [], []
    for row, digest, reason in zip(catalog.rows, catalog.digests, catalog.reasons, strict=True):
        tags = row.tags if reads_tags else ()
        keys.append((digest, tags))
        reasons.append(
            reason or undecoded.get(digest) or (NOTHING_TO_GO_ON if digest in blank and not tags else "")
        )
    distinct = sorted({key for key, reason in zip(keys, reasons, strict=True) if not reason})
    number = {key: item for item, key in enumerate(distinct)}
    of_row = np.array([number.get(key, -1) for key in keys])
    return Items([digest for digest, _ in distinct], [tags for _, tags in distinct], of_row, reasons)
