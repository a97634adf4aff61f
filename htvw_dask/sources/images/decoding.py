"""A photo's bytes to upright 8-bit RGB pixels of the working size."""

import io
import math
import re
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import IO

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageFile, PngImagePlugin, UnidentifiedImageError

from htvw_dask.errors import NO_PICTURE, SHORT_OF_MEMORY, PhotoError
from htvw_dask.methods.arrays import Array
from htvw_dask.runtime.execution.time_limit import in_time
from htvw_dask.sources.images import hdr, tiff
from htvw_dask.sources.images.depth import Levels, levels_of
from htvw_dask.sources.images.heif import shows_the_picture
from htvw_dask.sources.images.profiles import in_srgb
from htvw_dask.sources.images.raw import is_raw_tiff, open_raw, raw_size
from htvw_dask.sources.images.unended_jpeg import with_end

pillow_heif.register_heif_opener()
# Pillow warns of odd metadata and of large pictures. A photo is either used or skipped with a reason.
warnings.filterwarnings("ignore", module=r"PIL\.")
# Pillow's limit of 1 MB holds for colour profiles too.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, 32 * 2**20)

_JPEG = b"\xff\xd8\xff"
#: TIFF's name for that sample format.
_FLOATS = 3
#: Tried in this order, whatever the file's name. The first three need no further plugin.
_FORMATS = ("JPEG", "PNG", "HEIF", "WEBP", "AVIF", "TIFF", "GIF", "BMP", "PPM", "JPEG2000")
_ORIENTATION = ExifTags.Base.Orientation
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
#: A picture is converted and shrunk this many pixels at a time.
STRIP_PIXELS = 2**22
#: Blocks of pixels are averaged down to this many times the working size, and the rest is filtered.
_GAP = 3
#: A preview serves from this share of the working size.
LEAST_PREVIEW = 0.9

#: One photo as it was decoded so far, by size.
Loaded = dict[tuple[int, int], Image.Image]


def open_picture(stream: IO[bytes]) -> ImageFile.ImageFile:
    """Read a picture's header."""
    return Image.open(stream, formats=_FORMATS)


def may_be_picture(start: bytes) -> bool:
    """Judge a file by its first megabytes."""
    try:
        open_picture(io.BytesIO(start))
    except (Image.DecompressionBombError, MemoryError):
        pass
    except Exception:  # These formats may keep their header anywhere, so their first bytes must do.
        tests = [Image.OPEN[name][1] for name in ("HEIF", "WEBP", "AVIF", "TIFF") if name in Image.OPEN]
        return any(test and test(start[:16]) for test in tests)
    return True


def decode(
    data: bytes,
    *,
    size: int,
    enlarge: float = 1.0,
    max_megapixels: float = 250,
    bands: Sequence[int] | None = None,
    version: int = 3,
    loaded: Loaded | None = None,
) -> Array:
    """Upright RGB pixels, uint8 (height, width, 3), scaled so that sqrt(width * height) is about `size`.

    The picture keeps its shape. It grows by at most `enlarge`, and its long side is at most 4 * `size`.
    Version 1 applies no colour profile, knows only 8, 12 and 16 bits, and may take a raw file for a TIFF.
    Version 2 reads a TIFF as Pillow does unless `bands` are named, and takes PQ and HLG for sRGB.
    Calls for one photo at several sizes share their work through `loaded`.
    Raises PhotoError with the reason if it cannot be used.
    """
    if not data:
        raise PhotoError("the file is empty")
    limit = int(max_megapixels * 1e6)
    if Image.MAX_IMAGE_PIXELS is not None and limit > Image.MAX_IMAGE_PIXELS:
        Image.MAX_IMAGE_PIXELS = limit  # Pillow's own limit is global, and must not undercut ours.
    too_large = (
        f"the picture is larger than the limit of {max_megapixels:g} megapixels (images.max_megapixels)"
    )

    def target_of(width: int, height: int) -> tuple[int, int]:
        if width * height > limit:
            raise PhotoError(f"{too_large}: {width} x {height}")
        return working_size(width, height, size, enlarge)

    def attempt() -> Array:
        image = _opened(data, target_of, version, bands)
        return _pixels(image, data, target_of(*image.size), version, {} if loaded is None else loaded)

    try:
        return in_time(attempt)
    except (PhotoError, MemoryError, ImportError):
        raise
    except Image.DecompressionBombError as error:
        raise PhotoError(too_large) from error
    except UnidentifiedImageError as error:
        if data.startswith(_JPEG):
            raise PhotoError(
                "the JPEG is damaged, or of a rare kind (12-bit, or without a height)"
            ) from error
        raise PhotoError(NO_PICTURE) from error
    except Exception as error:  # The decoders raise a dozen types for damaged data.
        if re.search("(?i)memory|error -9|start new thread", str(error)):  # -9 is Pillow's code for the first
            raise PhotoError(SHORT_OF_MEMORY) from error
        raise PhotoError(f"the picture is truncated or damaged: {' '.join(str(error).split())}") from error


def upright_size(data: bytes) -> tuple[int, int] | None:
    """Read a picture's width and height from its header, if Pillow or LibRaw can."""
    with suppress(Exception):  # whoever decodes it gives the reason
        if not is_raw_tiff(image := open_picture(io.BytesIO(data)), data):
            # TIFF and HEIC state their upright size. PNG's own method would decode the picture.
            turn = None if image.format in ("TIFF", "HEIF") else Image.Image.getexif(image).get(_ORIENTATION)
            return (image.height, image.width) if turn in (5, 6, 7, 8) else image.size
    return raw_size(data)


def working_size(width: int, height: int, size: int, enlarge: float) -> tuple[int, int]:
    scale = min(size / math.sqrt(width * height), enlarge, 4 * size / max(width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))


def _opened(
    data: bytes, target_of: Callable[[int, int], tuple[int, int]], version: int, bands: Sequence[int] | None
) -> Image.Image:
    """Open a picture as a raster of bands, with Pillow, or else as a raw file or a TIFF of floats."""
    raster = tiff.raster_in(data) if version > 2 or bands else None
    if raster and (not raster.is_ordinary or (bands and raster.n_colours > 1)):
        return raster.picture(bands, target_of)
    try:
        image = open_picture(io.BytesIO(data))
    except UnidentifiedImageError:
        if other := open_raw(data, target_of) or _float_colours(data, target_of):
            return other
        raise
    if image.format == "JPEG2000" and image.mode != "CMYK":
        target_of(*image.size)
        return tiff.raster_of_jpeg2000(data).picture(bands, target_of)
    return (version > 1 and is_raw_tiff(image, data) and open_raw(data, target_of)) or image


def _float_colours(data: bytes, check_size: Callable[[int, int], object]) -> Image.Image | None:
    """Only versions 1 and 2 come here."""
    if not data.startswith(tiff.MAGIC):
        return None
    tags = Image.Exif()
    tags.load_from_fp(io.BytesIO(data))
    is_planar = tags.get(ExifTags.Base.PlanarConfiguration) == 2  # OpenCV would scramble it
    if is_planar or _FLOATS not in np.ravel(tags.get(ExifTags.Base.SampleFormat, 1)):
        return None
    check_size(tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength])
    if not (values := _all_bits(data)).shape:
        return None
    return Image.fromarray(levels_of(lambda: [values], from_sensor=True).to_8_bits(values))


def _drafted(
    image: Image.Image, data: bytes, target: tuple[int, int], version: int
) -> tuple[Image.Image, tuple[float, ...] | None]:
    """Have no more decoded than is needed: a JPEG at a fraction of its size, or a HEIF file's preview.

    Also give the box that the picture fills. Some room above the target is left for the antialiasing filter.
    """
    whole, may_preview = image.size, image.format == "HEIF" and version > 1
    room = LEAST_PREVIEW if may_preview else 1.5 if version > 1 else 2
    if not (drafted := image.draft(None, (math.ceil(room * target[0]), math.ceil(room * target[1])))):
        return image, None
    if may_preview and not shows_the_picture(image, data, whole):
        return open_picture(io.BytesIO(data)), None
    return image, drafted[1]


def _pixels(image: Image.Image, data: bytes, target: tuple[int, int], version: int, loaded: Loaded) -> Array:
    image, box = _drafted(image, data, target, version)
    if not (is_deep_colour := _is_deep_colour(image)):
        image = loaded.get(image.size, image)
    drafted_size = image.size
    try:
        image.load()
    except OSError:
        if not data.startswith(_JPEG) or (whole := with_end(data, target)) in (None, data):
            raise
        return _pixels(open_picture(io.BytesIO(whole)), b"", target, version, {})
    loaded[drafted_size] = image
    turn = _turn(image)  # After loading, as TIFF and HEIC turn themselves and drop the tag.
    profile, coding = (
        _profile(image) if version > 1 else b"",
        hdr.coding_of(image, data) if version > 2 else (0, 0),
    )
    # A picture with a profile has been developed, and means what its values say.
    from_sensor = version > 1 and not profile
    if is_deep_colour and _is_dim(image, from_sensor):
        image.close()
        values = _all_bits(data)
        levels = levels_of(lambda: (values[a:b] for a, b in _spans(image.size, 1)), from_sensor=from_sensor)
        image = _shrunk(
            lambda top, end: Image.fromarray(levels.to_8_bits(values[top:end])), image.size, box, target
        )
    else:
        image = _shrunk(_strips_of(image, from_sensor, profile), image.size, box, target)
    image = in_srgb(image, profile) if profile else hdr.tone_mapped(image, *coding)
    if turn is not None:
        image = image.transpose(turn)
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def _profile(image: Image.Image) -> bytes:
    return profile if isinstance(profile := image.info.get("icc_profile"), bytes) else b""


def _is_deep_grey(image: Image.Image) -> bool:
    return image.mode == "F" or image.mode.startswith("I")


def _is_deep_colour(image: Image.Image) -> bool:
    return image.mode == "RGB" and any(";16" in str(tile.args) for tile in getattr(image, "tile", ()))


def _is_dim(image: Image.Image, from_sensor: bool) -> bool:
    """Tell whether the high bytes of 16-bit colour, which are all that Pillow keeps, may not do."""
    counts = np.reshape(image.histogram(), (3, 256)).sum(axis=0)
    return bool(counts[128:].sum() < counts.sum() / 10 if from_sensor else not counts[16:].any())


def _strips_of(image: Image.Image, from_sensor: bool, profile: bytes) -> Callable[[int, int], Image.Image]:
    def rows(top: int, end: int) -> Image.Image:
        strip = image if end - top == image.height else image.crop((0, top, image.width, end))
        return in_srgb(strip, profile) if image.mode == "CMYK" else strip  # Others wait until they are small.

    levels = None
    if _is_deep_grey(image):
        spans = _spans(image.size, 1)
        levels = levels_of(lambda: (np.asarray(rows(*at)) for at in spans), from_sensor=from_sensor)
    return lambda top, end: _grey_or_rgb(rows(top, end), levels)


def _spans(size: tuple[int, int], multiple: int) -> list[tuple[int, int]]:
    step = multiple * max(1, STRIP_PIXELS // (size[0] * multiple))
    return [(top, min(top + step, size[1])) for top in range(0, size[1], step)]


def _shrunk(
    strip: Callable[[int, int], Image.Image],
    size: tuple[int, int],
    box: tuple[float, ...] | None,
    target: tuple[int, int],
) -> Image.Image:
    """The pixels of Pillow's `resize`, whose first step is taken by strips so as to copy no large picture."""
    width, height = box[2:] if box else size
    across, down = int(width / target[0] / _GAP) or 1, int(height / target[1] / _GAP) or 1
    parts = [strip(*span).reduce((across, down)) for span in _spans(size, down)]
    reduced = parts[0] if len(parts) == 1 else Image.fromarray(np.vstack(list(map(np.asarray, parts))))
    return reduced.resize(target, Image.Resampling.BICUBIC, (0, 0, width / across, height / down))


def _turn(image: Image.Image) -> Image.Transpose | None:
    try:
        return _UPRIGHT.get(image.getexif().get(_ORIENTATION, 1))
    except MemoryError:
        raise
    except Exception:  # Broken EXIF does not spoil the pixels.
        return None


def _all_bits(data: bytes) -> Array:
    import cv2

    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    return np.asarray(cv2.imdecode(np.frombuffer(data, np.uint8), flags))[..., ::-1]


def _grey_or_rgb(image: Image.Image, levels: Levels | None) -> Image.Image:
    """Mode L or RGB, with transparency laid on white. Deep grey comes with the whole picture's `levels`."""
    if levels is not None:
        values = np.asarray(image)
        grey = levels.to_8_bits(values)
        if "transparency" in image.info:
            grey[values == image.info["transparency"]] = 255
        return Image.fromarray(grey)
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        white = Image.new("RGB", image.size, "white")
        white.paste(layer, mask=layer)
        return white
    if image.mode in ("L", "RGB"):
        return image
    return image.convert("L" if image.mode == "1" else "RGB")
