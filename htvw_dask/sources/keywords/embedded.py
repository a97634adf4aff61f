"""The metadata inside a photo that a photo manager shows, read without decoding its pixels."""

import errno
import io
import struct
from collections.abc import Mapping
from contextlib import suppress
from typing import IO, NamedTuple

from PIL import ExifTags, Image, ImageFile, IptcImagePlugin

from htvw_dask.runtime.storage import files
from htvw_dask.sources.images.decoding import open_picture
from htvw_dask.sources.paths.listing import is_raw

_TAGS, _IPTC_KEYWORDS = ExifTags.Base, (2, 25)
#: XMP properties, each with the IPTC record and the EXIF tag that say the same.
_OLDER = {
    "xmp:Rating": ((0, 0), _TAGS.Rating),
    "dc:creator": ((2, 80), _TAGS.Artist),
    "dc:rights": ((2, 116), _TAGS.Copyright),
    "dc:description": ((2, 120), _TAGS.ImageDescription),
}


class Embedded(NamedTuple):
    packet: bytes = b""  # its XMP
    older_keywords: frozenset[str] = frozenset()  # IPTC's and Windows'
    older_fields: Mapping[str, str] = {}  # IPTC's and EXIF's, by the name of their XMP property


def _in_raw(stream: IO[bytes]) -> Embedded:
    """Read the XMP of a DNG, or of another raw file that is built as a TIFF."""
    tags = Image.Exif()
    try:
        tags.load_from_fp(stream)
        return Embedded(bytes(tags.get(_TAGS.XMLPacket, b"")))
    except (SyntaxError, ValueError, TypeError, OverflowError, struct.error):
        return Embedded()


def read_embedded(location: str) -> Embedded:
    """Raises ValueError for a damaged photo."""
    fs, path = files.filesystem(location)
    with fs.open(path, "rb", block_size=2**18) as stream:
        if is_raw(location):
            return _in_raw(stream)
        try:
            whole = getattr(stream, "size", 0) is None  # a reply without a length allows no seeking
            image = open_picture(io.BytesIO(stream.read()) if whole else stream)
            if image.format == "PNG" and "xmp" not in image.info:
                image.load()  # Its metadata may follow the pixels.
        except Exception as error:  # Pillow raises a dozen types for damaged data.
            # A fault of the storage must not pass for "no keywords". EINVAL is a seek to a damaged offset.
            if isinstance(error, MemoryError) or getattr(error, "errno", None) not in (None, errno.EINVAL):
                raise
            raise ValueError(location) from error
        iptc = _iptc(image)
        keywords = frozenset(filter(None, [*iptc.get(_IPTC_KEYWORDS, ()), _exif(image, _TAGS.XPKeywords)]))
        older = {
            name: [*iptc.get(record, ()), _exif(image, tag)][0] for name, (record, tag) in _OLDER.items()
        }
        return Embedded(image.info.get("xmp") or b"", keywords, {name: v for name, v in older.items() if v})


def _as_text(value: bytes) -> str:
    """IPTC and EXIF are UTF-8 or Latin-1, and often do not say which."""
    return value.decode("cp1252", "replace") if "\ufffd" in (text := value.decode(errors="replace")) else text


def _iptc(image: ImageFile.ImageFile) -> dict[tuple[int, int], list[str]]:
    with suppress(SyntaxError, OSError, TypeError):
        return {
            record: [
                _as_text(value) for value in ([values] if isinstance(values, bytes) else values) if value
            ]
            for record, values in (IptcImagePlugin.getiptcinfo(image) or {}).items()
            if values
        }
    return {}


def _exif(image: ImageFile.ImageFile, tag: int) -> str:
    with suppress(SyntaxError, OSError, TypeError, ValueError):
        if not (value := image.getexif().get(tag)):
            return ""
        if tag == _TAGS.XPKeywords:
            return bytes(value).decode("utf-16-le", "replace").rstrip("\0")
        return _as_text(str(value).encode("latin-1")).strip("\0 ")
    return ""
