"""A reader for each form that a collection may take.

A reader takes a Source and returns its Collection, or None if the source has another form.
"""

from collections.abc import Callable

from htvw_dask.errors import InputError
from htvw_dask.sources.readers import (
    coco,
    cvat,
    folders,
    huggingface,
    imageclef,
    label_studio,
    mirflickr,
    roboflow,
    tables,
    voc,
    voc_boxes,
    yolo,
)
from htvw_dask.sources.readers.source import Source
from htvw_dask.sources.rows import Collection

#: Tried in this order. `folders` reads any folder, and `tables` any file that is left.
READERS: tuple[Callable[[Source], Collection | None], ...] = (
    voc.read,
    mirflickr.read,
    imageclef.read,
    yolo.read,
    voc_boxes.read,
    folders.read,
    roboflow.read,
    coco.read,
    cvat.read,
    label_studio.read,
    huggingface.read,
    tables.read,
)


def read_source(source: Source) -> tuple[Collection, int]:
    """Read a source with the first reader that knows its form, and give that reader's place in READERS."""
    for place, read in enumerate(READERS):
        if (collection := read(source)) is not None:
            return collection, place
    raise InputError(
        f"{source.location}: not an export that is known; of XML, CVAT's annotations.xml is read"
    )
