"""From a wanted precision to a threshold."""

import numpy as np

from htvw_dask.methods.arrays import Array

#: A saved model has a threshold for each of these.
PRECISIONS = np.append(np.arange(1, 100) / 100, [0.995, 0.999])
#: The threshold for a precision that is out of reach. No probability comes up to it.
UNREACHABLE = float(np.nextafter(1, 2))


def lowest_cuts(scores: Array, n_taken: Array, gains: Array) -> Array:
    """Find on a ranking curve the lowest threshold that reaches each of PRECISIONS; NaN where none does."""
    best_from_here = np.maximum.accumulate((gains / n_taken)[::-1])
    n_reaching = len(scores) - np.searchsorted(best_from_here, PRECISIONS)
    return np.append(np.nan, (scores + np.append(scores[1:], scores[-1])) / 2)[n_reaching]


def thresholds_for(table: Array | None, precision: float) -> Array:
    """Look up each concept's threshold for the next tabulated precision, or else UNREACHABLE."""
    assert table is not None
    row = min(int(np.searchsorted(PRECISIONS, precision - 1e-9)), len(table) - 1)
    return np.nan_to_num(table[row], nan=UNREACHABLE)
