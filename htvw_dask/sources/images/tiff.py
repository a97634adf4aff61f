"""The TIFFs of satellites, drones and microscopes: many bands, stacks of channels, and no-data values."""

import io
import logging
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image

from htvw_dask.errors import PhotoError
from htvw_dask.methods.arrays import Array
from htvw_dask.sources.images.depth import levels_of_bands

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # a photo is either used or skipped with a reason

MAGIC = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
_WHITE_IS_ZERO, _GREY, _RGB = range(3)
_ALPHAS, _NO_DATA, _GDAL, _ORIENTATION = (1, 2), 42113, 42112, 274
#: These mean no data even where a file does not declare them.
_FILLERS, _HUGE = (-9999, -32767, -32768), np.float32(1e30)
#: None, LZW, JPEG, Deflate, PackBits, LZMA and Zstandard.
_PILLOW_COMPRESSIONS = 1, 5, 6, 7, 8, 32946, 32773, 34925, 50000
#: A microscope's channel is scaled by itself if it fills less than this share of the range of all.
_FAINT = 1 / 4
#: An alpha band is a mask if more than this share of it is clear or opaque.
_LEAST_MASKED = 0.8
#: An unnamed first axis that is longer than this is depth or time.
_MAX_UNNAMED_BANDS = 16
#: A file counts against the limit of pixels once for each so many bands.
BANDS_A_PIXEL = 4


def _axes_of(series: Any) -> str:
    """Name the axes. An array that was saved without names has its bands along a short first or last one."""
    if series.axes != "QYX":
        return str(series.axes)
    *others, last = series.shape
    return "YXC" if 2 * last <= min(others) else "CYX" if others[0] <= _MAX_UNNAMED_BANDS else "ZYX"


class Raster:
    """A file's main image. Its bands are its channels or samples.

    Of a stack in depth the middle plane is used, as the likeliest to be in focus; of others the first.
    """

    def __init__(self, file: Any) -> None:
        self._series = first = file.series[0]
        if first.keyframe.is_reduced:  # a thumbnail
            whole = (each for each in file.series if not each.keyframe.is_reduced)
            self._series = next((each for each in whole if each.keyframe.photometric == _RGB), first)
        self._page, self._axes = self._series.keyframe, _axes_of(self._series)
        self._sizes = sizes = dict(zip(self._axes, self._series.shape, strict=True))
        self._size, self._turn = (sizes["X"], sizes["Y"]), int(self._page.tags.valueof(_ORIENTATION, 1))
        self.upright_size = self._size[::-1] if self._turn > 4 else self._size
        self._axis = "S" if sizes.get("S", 1) > 1 else "C"
        extra = list(self._page.extrasamples)
        self._has_alpha = self._axis == "S" and bool(extra) and extra[-1] in _ALPHAS
        self.n_bands: int = sizes.get(self._axis, 1)
        self.n_colours = self.n_bands - self._has_alpha
        # GDAL and tifffile call a fourth band alpha unless they are told, though it is often near infrared.
        may_be_mislabelled = self._has_alpha and (file.is_geotiff or file.is_shaped)
        #: Pillow reads all that it holds, as it is meant.
        self.is_ordinary = self._series is first and not may_be_mislabelled and self._is_ordinary()

    def _is_ordinary(self) -> bool:
        page = self._page
        if page.photometric not in (_WHITE_IS_ZERO, _GREY, _RGB) or page.bitspersample == 1:
            return True
        if page.dtype.kind != "u" or self.n_colours != (3 if page.photometric == _RGB else 1):
            return False
        if page.compression not in _PILLOW_COMPRESSIONS or self._sizes.get("Z", 1) > 1:
            return False
        is_simple = page.planarconfig == 1 and _NO_DATA not in page.tags and page.samplesperpixel != 2
        return bool(page.bitspersample <= 8 or (page.bitspersample <= 16 and is_simple))

    def bands(self, wanted: Sequence[int] | None) -> list[int]:
        """Number, from 1, the bands to show: the wanted ones, those that GDAL calls colours, or the first."""
        if wanted and self.n_colours > 1:
            if max(wanted) > self.n_bands:
                raise PhotoError(f"it has {self.n_bands} bands, and images.bands asks for band {max(wanted)}")
            return list(wanted)
        notes = self._page.tags[_GDAL].value if _GDAL in self._page.tags else ""
        named = {
            colour.lower(): int(at) + 1
            for at, colour in re.findall(r'(?i)sample="(\d+)"[^>]*>(red|green|blue)<', notes)
        }
        colours = [named.get(colour, 0) for colour in ("red", "green", "blue")]
        return colours if 0 < min(colours) <= max(colours) <= self.n_bands else [1, 2, 3][: self.n_colours]

    def _planes(self, numbers: Sequence[int], target: tuple[int, int]) -> list[Array]:
        """Read some bands, from the smallest level of a pyramid that is large enough."""
        if self._axes == "YXC":  # each page is a row
            bands = np.moveaxis(self._series.asarray(), 2, 0)
            return [bands[number - 1] for number in numbers]
        level = [
            self._series,
            *(each for each in self._series.levels if each.keyframe.imagewidth >= target[0]),
        ][-1]
        paged = self._axes.partition(level.keyframe.axes)[0]

        def page_of(band: int) -> Array:
            at = [{"C": band, "Z": (self._sizes.get("Z", 1) - 1) // 2}.get(axis, 0) for axis in paged]
            return np.asarray(
                level.asarray(key=int(np.ravel_multi_index(at, level.shape[: len(at)])) if at else 0)
            )

        if self._axis == "S":
            samples = np.moveaxis(page_of(0), level.keyframe.axes.index("S"), 0)
            return [samples[number - 1] for number in numbers]
        return [page_of(number - 1) for number in numbers]

    def _in_8_bits(self, planes: list[Array]) -> list[Array]:
        """Scale the bands together, so that their colours stay."""
        joint = levels_of_bands(planes)
        own = [levels_of_bands([plane]) if self._axis == "C" and planes[1:] else joint for plane in planes]
        chosen = (levels if levels.span < _FAINT * joint.span else joint for levels in own)
        return [levels.to_8_bits(plane) for levels, plane in zip(chosen, planes, strict=True)]

    def picture(
        self, wanted: Sequence[int] | None, target_of: Callable[[int, int], tuple[int, int]]
    ) -> Image.Image:
        """Give the bands in 8 bits. Where there is no data, each gets its median."""
        n_read = self.n_bands if self._axes == "YXC" else self._page.samplesperpixel
        target_of(self._size[0], self._size[1] * -(-n_read // BANDS_A_PIXEL))
        planes = self._planes(self.bands(wanted) + [self.n_bands] * self._has_alpha, target_of(*self._size))
        alpha = planes.pop().copy() if self._has_alpha else None
        for plane in planes if self._page.bitspersample > 8 else ():
            is_missing = ~(abs(plane) < _HUGE) if plane.dtype.kind == "f" else np.zeros(plane.shape, bool)
            for filler in [self._page.nodata] if _NO_DATA in self._page.tags else _FILLERS:
                is_missing |= plane == filler
            plane[is_missing] = (
                0 if is_missing.all() else np.median(plane[~is_missing][:: plane.size // 10**6 + 1])
            )
        if planes[0].dtype != np.uint8:
            planes = self._in_8_bits(planes)
        if len(planes) == 2:  # as microscopy shows two channels: magenta and green
            planes.append(planes[0])
        picture = Image.fromarray(
            np.dstack(planes)
            if planes[1:]
            else ~planes[0]
            if self._page.photometric == _WHITE_IS_ZERO
            else planes[0]
        )
        if alpha is not None and np.mean((alpha == 0) | (alpha == alpha.max())) > _LEAST_MASKED:
            picture.putalpha(Image.fromarray(alpha > 0))
        picture.getexif()[_ORIENTATION] = self._turn
        return picture


def raster_in(data: bytes) -> Raster | None:
    """Read a TIFF's header. A file that is none, or is damaged, is left to the other decoders."""
    if data.startswith(MAGIC):
        import tifffile

        with suppress(Exception):  # of many types
            return Raster(tifffile.TiffFile(io.BytesIO(data)))
    return None


def raster_of_jpeg2000(data: bytes) -> Raster:
    """Decode the samples as they are stored. Pillow would turn 16-bit white black, and infrared clear."""
    import imagecodecs
    import tifffile

    values = imagecodecs.jpeg2k_decode(data)
    n_bands = np.atleast_3d(values).shape[2]
    tifffile.imwrite(
        stream := io.BytesIO(),
        values,
        photometric="rgb" if n_bands > 2 else "minisblack",
        extrasamples=["unassalpha"] if n_bands in (2, 4) else None,
    )
    stream.seek(0)
    return Raster(tifffile.TiffFile(stream))
