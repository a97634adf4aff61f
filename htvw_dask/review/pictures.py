"""The page's pictures, made when they are asked for. They share no lock with answering."""

import io
from functools import lru_cache
from threading import Semaphore

from PIL import Image

from htvw_dask.index.describers import decode_to_show
from htvw_dask.methods.regions.cells import Box
from htvw_dask.methods.regions.places import in_pixels
from htvw_dask.publish.report.pictures import outlined
from htvw_dask.review.measuring import Measurer

#: The square root of each size's area, in pixels. A place is cut from a picture of its size.
SIZES = {"small": 300, "large": 1400, "place": 2000}
N_DECODERS, N_KEPT = 2, 4000
#: A place is shown with its surroundings, in a square of so many times its longer side.
SURROUNDINGS = 2.5


def _around(picture: Image.Image, box: Box) -> Image.Image:
    x, y, width, height = in_pixels(box, picture.size)
    side = min(max(round(SURROUNDINGS * max(width, height)), 64), *picture.size)
    left = min(max(x + (width - side) // 2, 0), picture.width - side)
    top = min(max(y + (height - side) // 2, 0), picture.height - side)
    return picture.resize(
        (SIZES["small"],) * 2, Image.Resampling.BICUBIC, (left, top, left + side, top + side)
    )


class Pictures:
    def __init__(self, review: Measurer) -> None:
        self._review, self._decoders = review, Semaphore(N_DECODERS)
        self._kept = lru_cache(N_KEPT)(self._make)

    def get(self, digest: str, size: str, box: Box | None = None) -> bytes:
        """Return a JPEG of the run's photo with this hash. Raises PhotoError if there is none."""
        return (self._make if size == "large" else self._kept)(digest, size, box)

    def _make(self, digest: str, size: str, box: Box | None) -> bytes:
        with self._decoders:
            pixels = decode_to_show(*self._review.picture_file(digest), SIZES[size])
            picture = Image.fromarray(pixels)
            if box:
                picture = _around(picture, box) if size == "place" else outlined(picture, [box])
            picture.save(stream := io.BytesIO(), "JPEG", quality=85)
        return stream.getvalue()
