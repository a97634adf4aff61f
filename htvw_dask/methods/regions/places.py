"""From a detector's values on a photo's cells to boxes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from htvw_dask.methods.arrays import Array
from htvw_dask.methods.regions.cells import Cells
from htvw_dask.methods.regions.detector import Detector

MAX_PLACES = 20
#: Of the best cell's value, another place needs this share, and a cell this share of its place's to be in it.
OTHER_PLACE, INSIDE = 0.75, 0.6


class Region(NamedTuple):
    """A place in the results, in pixels of the upright photo."""

    concept: str
    score: float  # the photo's, times the place's value as a share of the best one's
    x: int
    y: int
    width: int
    height: int


def as_regions(concept: str, score: float, boxes: Array, size: Sequence[int]) -> list[Region]:
    return [Region(concept, score * share, *in_pixels(box, size)) for share, *box in boxes.tolist()]


def in_pixels(box: Sequence[float], size: Sequence[int]) -> tuple[int, ...]:
    """Scale a relative x, y, width and height to a photo's width and height."""
    x, y = round(box[0] * size[0]), round(box[1] * size[1])
    return x, y, round((box[0] + box[2]) * size[0]) - x, round((box[1] + box[3]) * size[1]) - y


def heat_map(cells: Cells, weights: Array) -> Array:
    """Give the grid of values, as shares of the best one, from 0 to 1."""
    values = (cells.vectors @ weights).reshape(cells.shape)
    return np.asarray((values / max(values.max(), 1e-6)).clip(0, 1))


def places(cells: Cells, detector: Detector, count: int = MAX_PLACES) -> Array:
    """List (n, 5) boxes, best first: each one's value as a share of the best, and its x, y, width and height.

    A box lies at the centroid around a peak. Its size is that of the drawn ones, or else of the peak.
    """
    from scipy import ndimage

    heat, reach = heat_map(cells, detector.weights), max(round(detector.extent / 2), 1)
    is_peak = (heat == ndimage.maximum_filter(heat, 2 * reach + 1)) & (heat >= OTHER_PLACE)
    heat, size, found = heat.ravel(), cells.size, []
    for peak in sorted(np.flatnonzero(is_peak), key=lambda cell: -heat[cell])[:count]:
        is_near = (abs(cells.centres - cells.centres[peak]) < (reach + 0.5) * size).all(axis=1)
        masses = (heat - INSIDE * heat[peak]).clip(0) * is_near
        middle = np.average(cells.centres, axis=0, weights=masses)
        spread = np.sqrt(12 * np.average((cells.centres - middle) ** 2, axis=0, weights=masses) + size**2)
        half = (detector.extent * size if detector.extent else spread) / 2
        start, end = (middle - half).clip(0, 1), (middle + half).clip(0, 1)
        found.append([heat[peak], *start, *end - start])
    return np.reshape(found, (-1, 5))
