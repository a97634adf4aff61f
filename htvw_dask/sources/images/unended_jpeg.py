"""JPEGs that hold all their pixels but no end marker, as some phones write panoramas and motion photos."""

import io
import re

from PIL import Image

_MARKER = re.compile(rb"\xff([^\x00\xd0-\xd7\xff])")
_SCAN, _BETWEEN_SCANS, _END = b"\xda", b"\xda\xc4\xdb\xdd", b"\xff\xd9"


def with_end(data: bytes, target: tuple[int, int]) -> bytes | None:
    """Return the file up to the end of its pixels, with the marker. None if any pixels are missing."""
    position, is_scanning, finished = 2, False, set[int]()
    while (marker := _MARKER.search(data, position)) and (not is_scanning or marker[1] in _BETWEEN_SCANS):
        position = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
        if marker[1] == _SCAN:
            is_scanning = True
            *channels, _, last_frequency, bits = data[marker.end() + 3 : position]
            if last_frequency == 63 and not bits & 15:
                finished.update(channels[::2])
    body = data[: marker.start() if marker else None]

    # The decoder fills a gap in silence. If nothing is missing, what follows the data makes no difference.
    pictures = []
    for filler in (b"\x00", b"\xaa"):
        image = Image.open(io.BytesIO(body + filler * 64 + _END), formats=["JPEG"])
        if len(finished) < len(image.getbands()):
            return None
        image.draft(None, target)
        pictures.append(image.tobytes())
    return body + _END if pictures[0] == pictures[1] else None
