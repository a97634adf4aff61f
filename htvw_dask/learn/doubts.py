"""The given labels that look wrong. The table, the report and the review page all show this list."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from htvw_dask.methods.arrays import POSITIVE, UNKNOWN, Array
from htvw_dask.methods.statistics.label_noise import chance_wrong, chance_wrong_alone
from htvw_dask.sources.labels import label_matrix
from htvw_dask.sources.rows import fold
from htvw_dask.sources.table import PhotoTable

#: A label is listed from this posterior probability of being wrong.
MIN_CHANCE = 0.4


class Doubt(NamedTuple):
    chance: float
    row: int
    concept: int
    is_positive: bool
    #: Where every photo has one label, the concept that would fit better.
    suggested: str = ""


def doubtful_labels(
    rows: PhotoTable,
    concepts: Sequence[str],
    missing: Literal["negative", "unknown"],
    values_of: Callable[[Array], Array],
) -> list[Doubt]:
    """List them, likeliest first, but for answers. `values_of` gives some rows' held-out values."""
    if not (concepts and (stated := np.flatnonzero(rows.where(lambda row: row.labelled))).size):
        return []
    labels, values, doubts = label_matrix(rows[stated], concepts, missing), values_of(stated), []
    if ((shown := labels == POSITIVE).sum(axis=1) == 1).all() and (labels != UNKNOWN).all():
        chances, better = (
            chance_wrong(values, shown.argmax(axis=1)),
            np.where(shown, -np.inf, values).argmax(axis=1),
        )
        for at in np.flatnonzero(chances >= MIN_CHANCE):
            doubts.append(Doubt(chances[at], stated[at], shown[at].argmax(), True, concepts[better[at]]))
    else:
        for c in np.flatnonzero((labels != UNKNOWN).any(axis=0)).tolist():
            chances, known = np.zeros(len(stated)), labels[:, c] != UNKNOWN
            chances[known] = chance_wrong_alone(values[known, c], shown[known, c])
            doubts += [
                Doubt(chances[at], stated[at], c, shown[at, c])
                for at in np.flatnonzero(chances >= MIN_CHANCE)
            ]
    given = [doubt for doubt in doubts if fold(concepts[doubt.concept]) not in rows[doubt.row].judged]
    return sorted(given, key=lambda doubt: -doubt.chance)
