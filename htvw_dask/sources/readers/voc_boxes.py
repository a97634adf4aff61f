"""An XML file of boxes for each photo, in PASCAL VOC's form, as LabelImg, Roboflow and CVAT write it."""

import posixpath
from dataclasses import replace

from htvw_dask.runtime.storage import files
from htvw_dask.sources.readers import folders
from htvw_dask.sources.readers.roboflow import with_group
from htvw_dask.sources.readers.source import Source
from htvw_dask.sources.rows import Collection
from htvw_dask.sources.tables.documents import parse_xml
from htvw_dask.sources.tables.lists import labels_in
from htvw_dask.sources.tables.sheets import read_file


def read(source: Source) -> Collection | None:
    documents = {name for name in source.names or () if name.endswith(".xml")}
    if not documents or (photos := folders.without_concepts(source)) is None:
        return None
    apart = {_stem(name): name for name in documents if "annot" in posixpath.dirname(name).lower()}
    stems = [_stem(row.path) for row in photos.rows]
    if len(set(stems)) < len(stems):
        apart = {}
    rows = []
    for row, stem in zip(photos.rows, stems, strict=True):
        beside = posixpath.splitext(row.path)[0] + ".xml"
        if name := beside if beside in documents else apart.get(stem):
            location = files.join(source.location, name)
            root = parse_xml(location, read_file(location))
            if root.tag != "annotation":
                return None
            boxes = [
                (box.findtext("name"), box.findtext("difficult") == "1") for box in root.iterfind("object")
            ]
            clear = labels_in([label for label, difficult in boxes if not difficult])
            row = replace(
                folders.labelled(row, clear), unknowns=labels_in([label for label, _ in boxes]) - clear
            )
        rows.append(with_group(row))
    if not any(row.listed for row in rows):
        return None
    return replace(photos, rows=rows, form="boxes in PASCAL VOC's XML", splits_inferred=True)


def _stem(name: str) -> str:
    return posixpath.splitext(posixpath.basename(name))[0]
