"""The page's one picture format."""

import io

from PIL import Image


def as_webp(image: Image.Image, quality: int = 65) -> bytes:
    stream = io.BytesIO()
    image.save(stream, "WEBP", quality=quality, method=2)
    return stream.getvalue()
