"""Convert a picture from its ICC colour profile to sRGB."""

import io
from functools import lru_cache
from itertools import product

import numpy as np
from PIL import Image, ImageCms

_MODES = {b"RGB ": "RGB", b"GRAY": "L", b"CMYK": "CMYK"}
#: A profile that moves colours by less than this many of 255 levels, on average, is a copy of sRGB.
_NEGLIGIBLE = 0.5


def in_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    """Apply a profile. One that is damaged, or made for other channels than the picture's, is ignored."""
    transform = transform_of(profile)
    return transform.apply(image) if transform and transform.input_mode == image.mode else image


@lru_cache(maxsize=8)
def transform_of(profile: bytes) -> ImageCms.ImageCmsTransform | None:
    """Return the way from a profile to sRGB, or None if there is none or it changes nothing."""
    if (mode := _MODES.get(profile[16:20])) is None:
        return None
    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(profile),
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            flags=ImageCms.Flags.NOCACHE,  # so that threads may share it
        )
    except ImageCms.PyCMSError:
        return None
    colours = Image.fromarray(np.array([list(product(range(0, 256, 17), repeat=3))], np.uint8)).convert(mode)
    moved = np.asarray(transform.apply(colours), float) - np.asarray(colours.convert("RGB"))
    return transform if np.abs(moved).mean() > _NEGLIGIBLE else None


def profile_in(data: bytes) -> bytes:
    """Find a profile that lies whole and unpacked in a file, by its signature."""
    if (start := data.find(b"acsp", 36) - 36) < 0:
        return b""
    return data[start : start + int.from_bytes(data[start : start + 4])]
