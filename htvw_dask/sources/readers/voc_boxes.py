"""An XML file of boxes for each photo, in PASCAL VOC's form, as LabelImg, Roboflow and CVAT write it."""

from collections.abc import Iterator
from dataclasses import replace
from xml.etree.ElementTree import Element

from htvw_dask.runtime.storage import files
from htvw_dask.sources.readers import folders
from htvw_dask.sources.readers.annotations import box_around
from htvw_dask.sources.readers.roboflow import with_group
from htvw_dask.sources.readers.source import Source
from htvw_dask.sources.rows import Collection, LabelledBox, one_name
from htvw_dask.sources.tables.documents import parse_xml
from htvw_dask.sources.tables.sheets import number_in, read_file


def read(source: Source) -> Collection | None:
    if not (documents := source.sidecars(".xml")):
        return None
    photos, rows = folders.without_concepts(source), []
    is_cvat = any(name.endswith("labelmap.txt") for name in source.names or ())
    for row in photos.rows:
        if name := documents.get(row.path):
            root = parse_xml(location := files.join(source.location, name), read_file(location))
            if root.tag != "annotation":
                return None
            objects = [
                (one_name(each.findtext("name") or ""), each.findtext("difficult") == "1")
                for each in root.iterfind("object")
            ]
            clear = frozenset(label for label, is_difficult in objects if label and not is_difficult)
            # These two tools write a file for a photo that nobody has looked at.
            if objects or not (is_cvat or root.findtext("owner/name") == "Label Studio"):
                row = replace(
                    folders.labelled(row, clear, boxes_of(root)),
                    unknowns=frozenset(dict(objects)) - clear - {""},
                )
        rows.append(with_group(row))
    return (
        replace(photos, rows=rows, form="boxes in PASCAL VOC's XML")
        if any(row.listed for row in rows)
        else None
    )


def boxes_of(root: Element) -> Iterator[LabelledBox]:
    size = [number_in(root.findtext(f"size/{side}") or "0") for side in ("width", "height")]
    for each in root.iterfind("object"):
        corners = [
            number_in(each.findtext(f"bndbox/{end}") or "") for end in ("xmin", "ymin", "xmax", "ymax")
        ]
        if each.findtext("difficult") != "1":
            yield box_around(one_name(each.findtext("name") or ""), corners, size)
