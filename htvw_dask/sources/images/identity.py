"""Know a picture by its encoded pixels, whatever meta data its file has been given. Nothing is decoded.

A file's key is the hash of its pixels, which is its picture, and then a short hash of its look: whatever
else decides how they are shown, such as the orientation and the colour profile. Answers are stored by
picture, so the parts that make one must never change. A file that cannot be taken apart is all pixels.
"""

import hashlib
import io
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from mmap import mmap

from PIL import ExifTags, Image
from PIL.TiffImagePlugin import ImageFileDirectory_v2

PICTURE_DIGITS, KEY_DIGITS = 24, 32

Data = bytes | mmap
#: Each is marked as PIXELS, LOOK or EXIF, and is a stretch of the file or some bytes that stand for one.
Parts = Iterator[tuple[int, slice | bytes]]
PIXELS, LOOK, EXIF = range(3)

_TAGS = ExifTags.Base
#: A TIFF's size, bits, compression, colour model, channels, layout, predictor, palette and JPEG tables.
_TIFF_LAYOUT = 256, 257, 258, 259, 262, 277, 284, 317, 320, 322, 323, 338, 339, 347
#: Where Panasonic's raw data starts. It runs to the end of the file.
_RW2_START = 0x118
_MAX_DIRECTORIES, _MAX_EXIF_BYTES = 64, 2**26


def _number(data: Data, at: int, n_bytes: int) -> int:
    return int.from_bytes(data[at : at + n_bytes])


def _orientation(meta_data: bytes) -> Parts:
    """Find the turn in a block of EXIF or XMP. An upright picture may as well have no block."""
    turn = found[1].decode() if (found := re.search(rb'tiff:Orientation(?:="|>)(\d)', meta_data)) else "1"
    with suppress(Exception):  # no EXIF, or damaged
        (exif := Image.Exif()).load(meta_data)
        turn = str(exif.get(_TAGS.Orientation, 1))
        yield EXIF, meta_data
    if turn != "1":
        yield LOOK, turn.encode()


def _jpeg(data: Data) -> Parts:
    """What follows the end marker is a preview, a video or more meta data."""
    at = 2
    while data[at] == 0xFF and (marker := data[at + 1]) != 0xDA:
        end = at + 1 if marker == 0xFF else at + 2 + _number(data, at + 2, 2)
        if marker == 0xE1:
            yield from _orientation(data[at + 4 : end])
        elif data[at + 4 : end].startswith((b"ICC_PROFILE", b"Adobe")):
            yield LOOK, slice(at, end)
        elif marker < 0xE0:
            yield PIXELS, slice(at, end)
        at = end
    end = data.find(b"\xff\xd9", at) if data[at] == 0xFF else -1
    yield PIXELS, slice(at, end if end > 0 else len(data))


def _chunk(kind: bytes, content: slice, data: Data) -> Parts:
    """Sort a chunk of PNG or WebP."""
    if kind in (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"VP8 ", b"VP8L", b"ALPH", b"ANMF"):
        yield PIXELS, content
    elif kind in (b"iCCP", b"ICCP"):
        yield LOOK, content
    elif kind in (b"eXIf", b"iTXt", b"EXIF", b"XMP "):
        yield from _orientation(data[content])


def _png(data: Data) -> Parts:
    at, kind = 8, b""
    while kind != b"IEND":
        size, kind = struct.unpack_from(">I4s", data, at)
        yield from _chunk(kind, slice(at + 8, at + 8 + size), data)
        at += size + 12


def _webp(data: Data) -> Parts:
    at = 12
    while at < 8 + struct.unpack_from("<I", data, 4)[0]:
        kind, size = struct.unpack_from("<4sI", data, at)
        yield from _chunk(kind, slice(at + 8, at + 8 + size), data)
        at += 8 + size + size % 2


def _gif(data: Data) -> Parts:
    def palette(flags: int) -> int:
        return 6 << (flags & 7) if flags & 0x80 else 0

    yield PIXELS, slice(6, at := 13 + palette(data[10]))
    while (kind := data[at : at + 2]) != b";":
        start, at = at, at + (2 if kind[0] == 0x21 else 11 + palette(data[at + 9]))
        while data[at]:
            at += data[at] + 1
        at += 1
        if kind not in (b"\x21\xfe", b"\x21\xff"):  # a comment, or a program's own data
            yield PIXELS, slice(start, at)


def _listed(value: object) -> tuple[int, ...]:
    return value if isinstance(value, tuple) else (value,) if isinstance(value, int) else ()


def _tiff(data: Data) -> Parts:
    """Most raw files are TIFFs too. Their previews, which an editor may render anew, count as the look."""
    header = data[:16] if data[2] == 43 else {b"II": b"II*\0", b"MM": b"MM\0*"}[data[:2]] + data[4:8]
    stream, offsets = (
        io.BytesIO(data) if isinstance(data, bytes) else data,
        [ImageFileDirectory_v2(header).next],
    )
    yield EXIF, header + data[len(header) : _MAX_EXIF_BYTES]
    for offset in offsets:
        stream.seek(offset)
        (tags := ImageFileDirectory_v2(header)).load(stream)  # type: ignore[arg-type]
        offsets += [at for at in (*_listed(tags.get(_TAGS.SubIFDs)), tags.next) if at and at not in offsets]
        if len(offsets) > _MAX_DIRECTORIES:
            raise ValueError
        if (turn := tags.get(_TAGS.Orientation, 1)) != 1:
            yield LOOK, str(turn).encode()
        yield LOOK, tags.get(_TAGS.InterColorProfile, b"")
        if data[2:4] == b"U\0" and _RW2_START in tags:
            yield PIXELS, slice(tags[_RW2_START], len(data))
            return
        role = LOOK if tags.get(_TAGS.NewSubfileType, 0) & 1 else PIXELS
        for starts, sizes in (
            (_TAGS.StripOffsets, _TAGS.StripByteCounts),
            (_TAGS.TileOffsets, _TAGS.TileByteCounts),
        ):
            if starts in tags:
                yield role, repr([tags.get(tag) for tag in _TIFF_LAYOUT]).encode()
                for start, size in zip(_listed(tags[starts]), _listed(tags[sizes]), strict=True):
                    yield role, slice(start, start + size)


def _raf(data: Data) -> Parts:
    """Fujifilm's raw file keeps its meta data in a JPEG preview."""
    preview, preview_size, _, _, start, size = struct.unpack_from(">6I", data, 84)
    yield PIXELS, slice(start, start + size)
    yield from (part for part in _jpeg(data[preview : preview + preview_size]) if isinstance(part[1], bytes))


def _boxes(data: Data, at: int, end: int) -> Iterator[tuple[bytes, slice]]:
    """List the boxes of ISO/IEC 14496-12, each with its content."""
    while at + 8 <= end:
        size, kind = struct.unpack_from(">I4s", data, at)
        start, size = (at + 16, _number(data, at + 8, 8)) if size == 1 else (at + 8, size or end - at)
        yield kind, slice(start, at := max(at + size, start))


def _extents(box: bytes) -> Iterator[tuple[int, slice]]:
    """Read from an `iloc` box which stretches of the file each item has."""
    stream, version = io.BytesIO(box[6:]), box[0]
    offset_size, length_size, base_size, index_size = (int(digit, 16) for digit in box[4:6].hex())

    def take(n_bytes: int) -> int:
        if len(read := stream.read(n_bytes)) < n_bytes:
            raise ValueError
        return int.from_bytes(read)

    for _ in range(take(id_size := 4 if version == 2 else 2)):
        item, is_elsewhere, _, base = take(id_size), version and take(2), take(2), take(base_size)
        for _ in range(take(2)):
            _, start, length = version and take(index_size), base + take(offset_size), take(length_size)
            if not length:  # which means all the rest
                raise ValueError
            if not is_elsewhere:
                yield item, slice(start, start + length)


def _heif(data: Data) -> Parts:
    """HEIC and AVIF store their EXIF and XMP as items among those of the picture. Canon's CR3 does not."""
    top = dict(_boxes(data, 0, len(data)))
    if data[8:12] == b"crx ":
        yield PIXELS, top[b"mdat"]
        yield from _orientation(data[top[b"moov"]].partition(b"CMT1")[2])
        yield EXIF, data[top[b"moov"]].partition(b"CMT2")[2]
        return
    meta = dict(_boxes(data, top[b"meta"].start + 4, top[b"meta"].stop))
    entries = _boxes(data, meta[b"iinf"].start + (8 if data[meta[b"iinf"].start] else 6), meta[b"iinf"].stop)
    kinds = dict(
        struct.unpack_from(">H2x4s" if data[e.start] < 3 else ">I2x4s", data, e.start + 4) for _, e in entries
    )
    for item, extent in _extents(data[meta[b"iloc"]]):
        if kinds[item] not in (b"Exif", b"mime", b"uri "):
            yield PIXELS, extent
        elif kinds[item] == b"Exif":
            yield EXIF, data[extent][4 + _number(data, extent.start, 4) :]
    yield LOOK, meta[b"iprp"]


_FORMATS: dict[bytes, Callable[[Data], Parts]] = {
    rb"\xff\xd8\xff": _jpeg,
    rb"\x89PNG": _png,
    rb"RIFF....WEBP": _webp,
    rb"GIF8": _gif,
    rb"II|MM": _tiff,
    rb"FUJIFILM": _raf,
    rb"....ftyp": _heif,
}


def _parts(data: Data) -> list[tuple[int, slice | bytes]]:
    for magic, take_apart in _FORMATS.items():
        if re.match(magic, data[:12], re.DOTALL):
            with suppress(
                ValueError, LookupError, TypeError, OSError, OverflowError, SyntaxError, struct.error
            ):
                parts = list(take_apart(data))
                pixels = [part for role, part in parts if role == PIXELS and isinstance(part, slice)]
                is_inside = all(0 <= part.start <= part.stop <= len(data) for part in pixels)
                if is_inside and 0 < sum(part.stop - part.start for part in pixels) <= len(data):
                    return parts
    return [(PIXELS, slice(None))]


def exif_blocks(data: Data) -> list[bytes]:
    return [part for role, part in _parts(data) if role == EXIF and isinstance(part, bytes)]


def key_of(data: Data) -> str:
    """Return a file's picture, followed by its look."""
    hashes = hashlib.sha256(), hashlib.sha256()
    with memoryview(data) as view:
        for role, part in _parts(data):
            if role != EXIF:
                hashes[role].update(view[part] if isinstance(part, slice) else part)
    return (hashes[PIXELS].hexdigest()[:PICTURE_DIGITS] + hashes[LOOK].hexdigest())[:KEY_DIGITS]
