"""The map: photos on a grid, sorted so that those with like vectors are neighbours.

The grid starts from the two leading principal axes. Each step blurs the vectors over the grid and gives
every photo the cell that suits it best, by one linear assignment. The blur narrows from step to step.
"""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageOps
from scipy.ndimage import gaussian_filter
from scipy.optimize import linear_sum_assignment

from htvw_dask.methods.arrays import Array, unit_rows
from htvw_dask.publish.report.pictures import as_webp

MAX_PHOTOS = 288
CELL_PIXELS = 72
N_STEPS, N_AXES = 24, 48


def grid_shape(n_photos: int) -> tuple[int, int]:
    """Choose rows and columns, about twice as wide as high, that so many photos can fill."""
    n_photos = min(n_photos, MAX_PHOTOS)
    n_rows = max(round((n_photos / 2) ** 0.5), 1)
    return n_rows, n_photos // n_rows


def arrange(vectors: Array, shape: tuple[int, int]) -> Array:
    """Assign one of the (n_cells, n_dims) vectors to each cell, in rows from the top."""
    centred = unit_rows(vectors - vectors.mean(axis=0))
    values, axes = np.linalg.eigh(centred @ centred.T)
    points = (axes * np.sqrt(np.maximum(values, 0)))[:, ::-1][:, :N_AXES]
    points = points * np.sign((points**3).sum(axis=0))
    columns = np.argsort(points[:, 0], kind="stable").reshape(shape[::-1])
    order = np.take_along_axis(columns, np.argsort(points[columns, 1], kind="stable"), axis=1).T.ravel()
    for width in np.geomspace(shape[1] / 6, 0.8, N_STEPS):
        blurred = gaussian_filter(points[order].reshape(*shape, -1), (width, width, 0)).reshape(points.shape)
        order = linear_sum_assignment(unit_rows(blurred) @ points.T, maximize=True)[1]
    return order


def draw(thumbnails: Sequence[bytes], n_columns: int) -> bytes:
    sheet = Image.new("RGB", (n_columns * CELL_PIXELS, len(thumbnails) // n_columns * CELL_PIXELS), "silver")
    for cell, data in enumerate(thumbnails):
        if data:
            row, column = divmod(cell, n_columns)
            square = ImageOps.fit(Image.open(io.BytesIO(data)), (CELL_PIXELS, CELL_PIXELS))
            sheet.paste(square, (column * CELL_PIXELS, row * CELL_PIXELS))
    return as_webp(sheet)
