"""CVAT's annotations.xml, of a task, a job or a project. Tags and shapes label the whole photo."""

from collections import defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from htvw_dask.sources.readers.annotations import Annotation, from_annotations
from htvw_dask.sources.readers.source import Source
from htvw_dask.sources.rows import Collection
from htvw_dask.sources.tables.documents import expecting
from htvw_dask.sources.tables.lists import labels_in


def read(source: Source) -> Collection | None:
    root = source.xml
    if root is None or root.tag != "annotations":
        return None
    with expecting(source.location, "a CVAT export"):
        annotations = list(_images(root) if root.find("image") is not None else _frames(root))
    return from_annotations(source, "a CVAT export", annotations)


def _images(root: Element) -> Iterator[Annotation]:
    """Read "CVAT for images". It cannot tell a photo without objects from one that nobody has looked at."""
    subset = root.findtext("meta/*/subset") or ""
    for image in root.iterfind("image"):
        # Only direct children: the points inside a skeleton have labels too.
        labels = labels_in([shape.get("label") for shape in image if shape.get("outside") != "1"])
        yield Annotation(image.attrib["name"], labels or None, subset=image.get("subset", subset))


def _frames(root: Element) -> Iterator[Annotation]:
    """Read "CVAT for video", whose tracks have a shape in each frame. A picture is named by its frame."""
    labels = defaultdict(list)
    for track in root.iterfind("track"):
        for shape in track:
            if "frame" in shape.attrib and shape.get("outside") != "1":
                labels[track.get("subset", ""), int(shape.attrib["frame"])].append(track.get("label"))
    for (subset, frame), names in sorted(labels.items()):
        yield Annotation(f"frame_{frame:06d}", labels_in(names) or None, subset=subset)
