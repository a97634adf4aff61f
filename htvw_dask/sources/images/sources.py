"""The forms in which Python code gives a photo. Each becomes a file, so that all are decoded alike."""

import io
import os
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from htvw_dask.errors import PhotoError
from htvw_dask.methods.arrays import Array
from htvw_dask.runtime.storage import files
from htvw_dask.sources.images.photos import fetch


def _from_pixels(pixels: Array) -> Image.Image:
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)) or not pixels.size:
        raise PhotoError(
            f"the shape must be (height, width), with 3 or 4 channels or none, got {pixels.shape}"
        )
    white = 1 if pixels.dtype.kind in "fb" else 255
    if pixels.dtype.kind not in "fbiu" or not 0 <= pixels.min() <= pixels.max() <= white:
        raise PhotoError(
            f"pixels must be integers from 0 to 255 or floats from 0 to 1, got other {pixels.dtype}"
        )
    return Image.fromarray((np.rint(pixels * 255.0) if white == 1 else pixels).astype(np.uint8))


def _as_tiff(image: Image.Image) -> bytes:
    stream = io.BytesIO()
    try:
        image = ImageOps.exif_transpose(image)
        image = image.convert("RGBA") if "transparency" in image.info else image
        image.save(stream, "TIFF", compression="raw")
    except (OSError, ValueError, SyntaxError) as error:  # Pillow reads an opened file only now
        raise PhotoError(f"the image cannot be read: {error}") from error
    return stream.getvalue()


def as_file(photo: Any) -> bytes:
    """Take a path, a URL, bytes, a PIL image or RGB pixels. Raises PhotoError."""
    match photo:
        case str() | os.PathLike():
            return fetch(files.absolute(photo))[1]
        case bytes() | bytearray() | memoryview():
            return bytes(photo)
        case Image.Image():
            return _as_tiff(photo)
        case np.ndarray():
            return _as_tiff(_from_pixels(photo))
    raise PhotoError(f"must be a path or a pixel array, bytes or a PIL image, got a {type(photo).__name__}")
