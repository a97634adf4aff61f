"""Tell whether a HEIF file's preview shows its picture, for an editor may leave an old one behind.

Cameras store the picture as a grid of tiles. Two of them are decoded alone, by making each the file's primary
item, and are compared with their places in the preview. A picture in one piece cannot be checked so. It comes
from a program that encoded the whole file anew, and its preview is trusted.
"""

import re
import struct
from collections.abc import Iterator
from itertools import product

import numpy as np
import pillow_heif
from PIL import Image

from htvw_dask.methods.arrays import Array

#: Which tiles are compared, as shares of the way through the grid.
PLACES = 0.38, 0.61
#: Both are averaged to so many squares a side, and their grey levels may then differ by so much on average.
SQUARES, MAX_DIFFERENCE = 8, 5


def _tile(data: bytes, item: int) -> Image.Image:
    """In the boxes of ISO/IEC 23008-12, `pitm` names the primary item, and a flag of `infe` hides one."""
    changed, number = bytearray(data), struct.pack(">H", item)
    primary = data.index(b"\0\0\0\x0epitm\0\0\0\0") + 12
    changed[primary : primary + 2] = number
    if hidden := re.search(rb"infe\x02\0\0\x01" + re.escape(number), data):
        changed[hidden.start() + 7] = 0
    return pillow_heif.open_heif(bytes(changed)).to_pillow().convert("RGB")


def _tile_items(data: bytes, n_tiles: int) -> tuple[int, ...]:
    """A `dimg` box lists the items that make up the primary one."""
    primary = data.index(b"\0\0\0\x0epitm\0\0\0\0") + 12
    header = b"dimg" + data[primary : primary + 2] + struct.pack(">H", n_tiles)
    return struct.unpack_from(f">{n_tiles}H", data, data.index(header) + len(header))


def _squares(image: Image.Image, box: tuple[float, float, float, float]) -> Array:
    return np.asarray(image.resize((SQUARES, SQUARES), Image.Resampling.BOX, box), np.float32)


def _turned(preview: Image.Image, size: tuple[int, int]) -> Iterator[tuple[Image.Image, tuple[int, int]]]:
    """Tiles lie as the sensor did, and the preview upright. Give it in all eight ways, with the full size."""
    for quarters, mirrored in product(range(4), (False, True)):
        turned = preview.rotate(90 * quarters, expand=True)
        yield (
            turned.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if mirrored else turned,
            size[::-1] if quarters % 2 else size,
        )


def _difference(tile: Image.Image, number: int, preview: Image.Image, size: tuple[int, int]) -> float:
    row, column = divmod(number, -(-size[0] // tile.width))
    left, top = column * tile.width, row * tile.height
    width, height = min(tile.width, size[0] - left), min(tile.height, size[1] - top)
    if height <= 0:
        return np.inf
    x, y = preview.width / size[0], preview.height / size[1]
    ends = min((left + width) * x, preview.width), min((top + height) * y, preview.height)
    return float(
        abs(_squares(tile, (0, 0, width, height)) - _squares(preview, (left * x, top * y, *ends))).mean()
    )


def shows_the_picture(preview: Image.Image, data: bytes, size: tuple[int, int]) -> bool:
    """`size` is the whole picture's. Whatever is laid out in another way is not trusted."""
    grid = pillow_heif.open_heif(data).info.get("tiling")
    if not grid or (n_tiles := grid["num_columns"] * grid["num_rows"]) == 1:
        return True
    try:
        items = _tile_items(data, n_tiles)
        tiles = {number: _tile(data, items[number]) for number in (int(at * n_tiles) for at in PLACES)}
    except (ValueError, RuntimeError, EOFError, SyntaxError, struct.error):
        return False
    return any(
        all(_difference(tile, number, *way) <= MAX_DIFFERENCE for number, tile in tiles.items())
        for way in _turned(preview.convert("RGB"), size)
    )
