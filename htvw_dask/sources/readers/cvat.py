"""CVAT's annotations.xml, of a task, a job or a project. Tags and shapes label the whole photo."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from htvw_dask.sources.readers.annotations import Annotation, box_around, from_annotations
from htvw_dask.sources.readers.source import Source
from htvw_dask.sources.rows import Collection, LabelledBox, one_name
from htvw_dask.sources.tables.documents import expecting
from htvw_dask.sources.tables.lists import labels_in
from htvw_dask.sources.tables.sheets import number_in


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
        shapes, size = (
            [each for each in image if each.get("outside") != "1"],
            [image.get(side, "0") for side in ("width", "height")],
        )
        labels, boxes = (
            labels_in([shape.get("label") for shape in shapes]),
            [_box(shape, shape, size) for shape in shapes],
        )
        yield Annotation(
            image.attrib["name"], labels or None, subset=image.get("subset", subset), boxes=boxes
        )


def _box(shape: Element, labelled: Element, size: Sequence[str]) -> LabelledBox:
    """Boxes, points and outlines have a place. Tags, masks and skeletons get none that is kept."""
    corners = [shape.get(name, "") for name in ("xtl", "ytl", "xbr", "ybr")]
    numbers = re.split("[,;]", shape.get("points", "")) if "points" in shape.attrib else corners
    return box_around(
        one_name(labelled.get("label", "")), list(map(number_in, numbers)), list(map(number_in, size))
    )


def _frames(root: Element) -> Iterator[Annotation]:
    """Read "CVAT for video", whose tracks have a shape in each frame. A picture is named by its frame."""
    labels = defaultdict(list)
    for track in root.iterfind("track"):
        for shape in track:
            if "frame" in shape.attrib and shape.get("outside") != "1":
                labels[track.get("subset", ""), int(shape.attrib["frame"])].append(
                    _box(shape, track, ("0", "0"))
                )
    for (subset, frame), boxes in sorted(labels.items()):
        yield Annotation(
            f"frame_{frame:06d}",
            labels_in([box.concept for box in boxes]) or None,
            subset=subset,
            boxes=boxes,
        )
