"""An XML file of boxes for each photo, in PASCAL VOC's form, as LabelImg, Roboflow and CVAT write it."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from xml.etree.ElementTree import Element

from htvw_dask.errors import InputError
from htvw_dask.runtime.storage import files
from htvw_dask.sources.paths.listing import stem_of
from htvw_dask.sources.readers import folders
from htvw_dask.sources.readers.annotations import box_around
from htvw_dask.sources.readers.roboflow import with_group
from htvw_dask.sources.readers.source import Source
from htvw_dask.sources.rows import Collection, LabelledBox, one_name
from htvw_dask.sources.tables.documents import parse_xml
from htvw_dask.sources.tables.sheets import number_in, read_file


def read(source: Source) -> Collection | None:
    documents = {name for name in source.names or () if name.endswith(".xml")}
    if not (documents and source.reads_label_files):
        return None
    photos, rows = folders.without_concepts(source), []
    is_cvat = any(name.endswith("labelmap.txt") for name in source.names or ())
    for row, name in zip(
        photos.rows, _documents_of(source, [row.path for row in photos.rows], documents), strict=True
    ):
        if name:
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


def _documents_of(source: Source, photos: Sequence[str], documents: set[str]) -> Iterator[str]:
    """Find each photo's file beside it, or else the one of its name that shares the most of its folders."""
    apart, owners = defaultdict[str, list[str]](list), dict[str, str]()
    for name in sorted(documents):
        apart[stem_of(name)] += [name] * any(
            word in posixpath.dirname(name).lower() for word in ("annot", "label", "xml")
        )
    namesakes = defaultdict(list)
    for photo in photos:
        namesakes[stem_of(photo)].append(photo)
    for stem, names in apart.items():
        for name in names if stem in namesakes else ():
            shared = {
                photo: len(set(photo.split("/")[:-1]) & set(name.split("/"))) for photo in namesakes[stem]
            }
            first, *others = (photo for photo, count in shared.items() if count == max(shared.values()))
            if others:
                raise InputError(
                    f"{source.location}: {name!r} fits {first!r} and {others[0]!r}; put it beside its photo"
                )
            owners[first] = name
    for photo in photos:
        yield (
            beside
            if (beside := posixpath.splitext(photo)[0] + ".xml") in documents
            else owners.get(photo, "")
        )
