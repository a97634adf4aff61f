"""Camera raw files, through LibRaw."""

import io
from collections.abc import Callable
from contextlib import suppress

from PIL import ExifTags, Image

#: From LibRaw's flips to EXIF's orientations.
_ORIENTATIONS = {1: 2, 2: 4, 3: 3, 4: 5, 5: 8, 6: 6, 7: 7}
#: A preview of another shape than the sensor's was cropped by an editor, or padded.
MAX_SHAPE_CHANGE = 1.04


def is_raw_tiff(image: Image.Image, data: bytes) -> bool:
    """Tell whether what opens as a TIFF is only the small picture at the head of a raw file."""
    if image.format != "TIFF":
        return False
    tags = image.tag_v2  # type: ignore[attr-defined]
    is_reduced = tags.get(ExifTags.Base.NewSubfileType) == 1 and ExifTags.Base.Make in tags
    return is_reduced or ExifTags.Base.DNGVersion in tags or data[8:10] == b"CR"


def raw_size(data: bytes) -> tuple[int, int] | None:
    """Give the upright width and height. None if the file is not raw."""
    import rawpy

    with suppress(rawpy.LibRawError), rawpy.RawPy() as raw:
        raw.open_buffer(io.BytesIO(data))
        sizes = raw.sizes
        return (sizes.height, sizes.width) if sizes.flip & 4 else (sizes.width, sizes.height)
    return None


def open_raw(data: bytes, wanted_size: Callable[[int, int], tuple[int, int]]) -> Image.Image | None:
    """Return the camera's own preview if it will do, or else develop the file. None if it is not raw.

    `wanted_size` is given the picture's width and height before any pixel is read.
    """
    import rawpy

    with rawpy.RawPy() as raw:
        try:
            raw.open_buffer(io.BytesIO(data))
        except rawpy.LibRawError:
            return None
        sizes = raw.sizes
        wanted = max(wanted_size(sizes.width, sizes.height))
        with suppress(rawpy.LibRawError, OSError):
            if (thumb := raw.extract_thumb()).format == rawpy.ThumbFormat.JPEG:
                preview = Image.open(io.BytesIO(bytes(thumb.data)), formats=["JPEG"])
                shapes = [max(each) / min(each) for each in (preview.size, (sizes.width, sizes.height))]
                if max(preview.size) >= wanted and max(shapes) / min(shapes) <= MAX_SHAPE_CHANGE:
                    preview.getexif()[ExifTags.Base.Orientation] = _ORIENTATIONS.get(sizes.flip, 1)
                    return preview
        halved = max(sizes.width, sizes.height) >= 2 * wanted
        pixels = raw.postprocess(half_size=halved, use_camera_wb=True)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
