"""When, where and with which camera a photo was taken, and its size."""

import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from htvw_dask.sources.images import tiff
from htvw_dask.sources.images.decoding import upright_size
from htvw_dask.sources.images.identity import Data, exif_blocks
from htvw_dask.sources.rows import as_json, from_json, tidy

Tags = Mapping[int, Any]
MAX_HEADER_BYTES = 2**28


def _taken(tags: Tags) -> dict[str, object]:
    """The camera's own time, without a zone. The tag DateTime tells of the last edit, and is not used."""
    written = tags.get(Base.DateTimeOriginal) or tags[Base.DateTimeDigitized]
    return {
        "taken": datetime.strptime(" ".join(re.findall(r"\d+", written)[:6]), "%Y %m %d %H %M %S").isoformat()
    }


def _camera(tags: Tags) -> dict[str, object]:
    make, model = tidy(tags.get(Base.Make, "")), tidy(tags[Base.Model])
    return {"camera": model if make.partition(" ")[0].lower() in model.lower() else f"{make} {model}"}


def _position(tags: Tags) -> dict[str, object]:
    def degrees(tag: int, side: int) -> float:
        angle = sum(float(part) / 60**place for place, part in enumerate(tags[IFD.GPSInfo][tag]))
        return round(-angle if tags[IFD.GPSInfo].get(side, "")[:1] in ("S", "W") else angle, 6)

    north, east = degrees(GPS.GPSLatitude, GPS.GPSLatitudeRef), degrees(GPS.GPSLongitude, GPS.GPSLongitudeRef)
    has_fix = math.isfinite(north + east) and (north or east)  # without one, cameras write zeros
    return {"latitude": north, "longitude": east} if has_fix else {}


_READERS: tuple[Callable[[Tags], dict[str, object]], ...] = _taken, _position, _camera


def exif_of(data: Data) -> str:
    """Return a JSON object with those of `details.FROM_EXIF` that a file has.

    A raster of over three bands also has `bands`, which says those that are used unless others are named.
    """
    tags: dict[int, Any] = {}
    for block in exif_blocks(data):
        with suppress(Exception):  # Pillow raises many types for a damaged block
            (exif := Image.Exif()).load(block)
            tags = {**exif, **exif.get_ifd(IFD.Exif), IFD.GPSInfo: exif.get_ifd(IFD.GPSInfo)} | tags
    found: dict[str, object] = {}
    for read in _READERS if tags else ():
        with suppress(KeyError, TypeError, ValueError, ArithmeticError):
            found |= read(tags)
    raster = tiff.raster_in(header := data[:MAX_HEADER_BYTES])
    if raster and raster.is_ordinary:
        raster = None
    if size := raster.upright_size if raster else upright_size(header):
        found |= {"width": size[0], "height": size[1]}
    if raster and raster.n_bands > 3:
        found["bands"] = f"{raster.bands(None)} of {raster.n_bands}"
    return as_json(found)


def size_in(exif: str) -> tuple[int, int]:
    """Give the upright photo's width and height. Without them, places are in thousandths."""
    return (known := from_json(exif)).get("width", 1000), known.get("height", 1000)
