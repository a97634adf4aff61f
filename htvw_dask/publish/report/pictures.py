"""The page's one picture format."""

import io
from collections.abc import Iterable, Sequence

from PIL import Image, ImageDraw

from htvw_dask.methods.arrays import Array
from htvw_dask.methods.regions.places import in_pixels


def as_webp(image: Image.Image, quality: int = 65) -> bytes:
    stream = io.BytesIO()
    image.save(stream, "WEBP", quality=quality, method=2)
    return stream.getvalue()


def outlined(picture: Image.Image, boxes: Iterable[Sequence[float]]) -> Image.Image:
    """Draw around relative boxes, in a colour that shows on any ground."""
    pen = ImageDraw.Draw(picture := picture.convert("RGB"))
    for x, y, width, height in (in_pixels(box, picture.size) for box in boxes):
        pen.rectangle((x - 4, y - 4, x + width + 3, y + height + 3), outline="black")
        pen.rectangle((x - 3, y - 3, x + width + 2, y + height + 2), outline="#ffd400", width=2)
    return picture


def outlined_webp(data: bytes, boxes: Array) -> bytes:
    return as_webp(outlined(Image.open(io.BytesIO(data)), boxes)) if data and len(boxes) else data
