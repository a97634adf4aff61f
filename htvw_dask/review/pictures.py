"""The page's pictures, made when they are asked for. They share no lock with answering."""

import io
from functools import lru_cache
from threading import Semaphore

from PIL import Image

from htvw_dask.errors import PhotoError
from htvw_dask.index.features.user_vectors import reads_photos
from htvw_dask.review.session import Session
from htvw_dask.sources.images.decoding import decode
from htvw_dask.sources.images.photos import is_photo_of, read_photo, stamp

#: The square root of each size's area, in pixels.
SIZES = {"small": 300, "large": 1400}
N_DECODERS, N_KEPT = 2, 4000


class Pictures:
    def __init__(self, review: Session) -> None:
        self._review, self._decoders = review, Semaphore(N_DECODERS)
        self._small = lru_cache(N_KEPT)(lambda digest: self._make(digest, SIZES["small"]))

    def get(self, digest: str, size: str) -> bytes:
        """Return a JPEG of the run's photo with this hash. Raises PhotoError if there is none."""
        return self._small(digest) if size == "small" else self._make(digest, SIZES[size])

    def _make(self, digest: str, size: int) -> bytes:
        gallery = self._review.gallery
        if not (rows := gallery.rows_with(digest)):
            raise PhotoError("the run has no such photo")
        photo, settings, is_gone = gallery.file(rows[0]), gallery.run.settings, gallery.rows.is_gone[rows[0]]
        if not photo.location:
            raise PhotoError("the photo has left the collection")
        with self._decoders:
            stamp(photo.location)
            data = read_photo(photo.location)
            if reads_photos(settings) and not (is_gone or is_photo_of(data, digest, photo.key)):
                raise PhotoError("the file has changed since it was indexed")
            pixels = decode(data, size=size, max_megapixels=settings.images.max_megapixels)
            Image.fromarray(pixels).save(stream := io.BytesIO(), "JPEG", quality=85)
        return stream.getvalue()
