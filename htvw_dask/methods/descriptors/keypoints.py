"""What the two detectors share. A keypoint is a row x, y, side, angle of its patch, then its strength."""

import numpy as np

from htvw_dask.methods.arrays import Array
from htvw_dask.methods.simd.lanes import F, kernel

#: Only the strongest keypoints are kept, at most one for this many pixels.
MIN_PIXELS_EACH = 64
#: In grey levels. A fainter photo is not stretched further, or its noise would become keypoints.
MIN_DEVIATION = 8


def standardised(grey: Array) -> Array:
    """Scale a plane to mean 0 and deviation 1, so that exposure does not decide what passes a threshold."""
    return (grey - grey.mean()) / F(max(grey.std(), MIN_DEVIATION))


def strongest(found: list[Array], n_pixels: int) -> Array:
    """Keep the strongest of lists of keypoints (·, 5), in that order, as patches, float32 (n, 4)."""
    keypoints = np.concatenate([np.zeros((0, 5), F), *found])
    return keypoints[np.argsort(-keypoints[:, 4], kind="stable")[: n_pixels // MIN_PIXELS_EACH], :4].copy()


@kernel
def vertex(before: float, peak: float, after: float) -> float:
    """Locate the peak of the parabola through three values, in [−½, ½] from the middle, largest one."""
    return (after - before) / max(F(4) * peak - F(2) * (before + after), F(1e-30))


@kernel
def peaks(response: Array, threshold: float) -> Array:
    """Find the y and x (n, 2) of values over the threshold and their 8 neighbours. Of equals, the last."""
    height, width = response.shape
    found = np.empty((((height + 1) // 2) * ((width + 1) // 2) + 1, 2), np.int64)
    is_peak = np.empty(width, np.bool_)
    n = 0
    for y in range(1, height - 1):
        above, row, below = response[y - 1], response[y], response[y + 1]
        for x in range(width - 2):
            earlier = max(max(above[x], above[x + 1]), max(above[x + 2], row[x]))
            later = max(max(below[x], below[x + 1]), max(below[x + 2], row[x + 2]))
            is_peak[x] = (row[x + 1] >= earlier) & (row[x + 1] > max(later, F(threshold)))
        for x in range(width - 2):
            if is_peak[x]:
                found[n, 0], found[n, 1] = y, x + 1
                n += 1
    return found[:n]
