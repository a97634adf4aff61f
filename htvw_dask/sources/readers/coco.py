"""COCO's JSON for boxes, masks, keypoints and panoptic segments. Each object labels its whole photo."""

from collections import defaultdict
from typing import Any

from htvw_dask.errors import InputError
from htvw_dask.sources.readers.annotations import Annotation, from_annotations
from htvw_dask.sources.readers.source import Source
from htvw_dask.sources.rows import Collection, LabelledBox, one_name
from htvw_dask.sources.tables.documents import expecting


def read(source: Source) -> Collection | None:
    document = source.json
    if not (
        isinstance(document, dict)
        and "images" in document
        and document.keys() & {"annotations", "categories"}
    ):
        return None
    with expecting(source.location, "a COCO export"):
        labels, boxes = _labels(source.location, document)
        images = {
            str(image["id"]): image.get("file_name") or image["coco_url"] for image in document["images"]
        }
        if len(images) < len(document["images"]):
            raise InputError(
                f"{source.location}: several images have one id, so their labels are mixed; export it again"
            )
        # COCO cannot tell a photo without objects from one that nobody has looked at.
        annotations = [
            Annotation(str(name), frozenset(labels[key]) or None, boxes=boxes[key])
            for key, name in images.items()
        ]
    collection = from_annotations(source, "a COCO export", annotations)
    if stray := sorted(labels.keys() - images.keys()):
        collection.notices.append(
            f"{source.location}: {len(stray)} image id(s) have annotations but no image, such as {stray[0]}"
        )
    if not any(labels.values()):
        collection.why_no_labels = (
            f"{source.location}: no annotation has a category; name the file of instances"
        )
    return collection


def _labels(
    location: str, document: dict[str, Any]
) -> tuple[dict[str, set[str]], dict[str, list[LabelledBox]]]:
    """Collect the names of the categories and the boxes in each image, by its id."""
    names = {
        str(category["id"]): one_name(str(category["name"])) for category in document.get("categories") or ()
    }
    labels: dict[str, set[str]] = defaultdict(set)
    sizes = {
        str(each["id"]): (each.get("width") or 0, each.get("height") or 0) for each in document["images"]
    }
    boxes: dict[str, list[LabelledBox]] = defaultdict(list)
    for annotation in document.get("annotations") or ():
        for part in annotation.get("segments_info", [annotation]):
            if "category_id" not in part:  # a caption
                continue
            if (name := names.get(str(part["category_id"]))) is None:
                raise InputError(
                    f"{location}: the category {part['category_id']!r} is used but not listed; add it"
                )
            labels[image := str(annotation["image_id"])].update(filter(None, [name]))
            if len(part.get("bbox") or ()) == 4 and not part.get("iscrowd"):
                x, y, width, height = map(float, part["bbox"])
                boxes[image].append(
                    LabelledBox(name, x, y, width, height).relative(
                        list(map(float, sizes.get(image, (0, 0))))
                    )
                )
    return labels, boxes
