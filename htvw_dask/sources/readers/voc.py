"""PASCAL VOC as it is published, with a list of ids for each concept and split."""

import posixpath
import re
from collections import defaultdict

from htvw_dask.errors import InputError
from htvw_dask.runtime.storage import files
from htvw_dask.sources.paths.listing import is_photo
from htvw_dask.sources.readers.source import Source
from htvw_dask.sources.readers.text_lists import lines_of, matches
from htvw_dask.sources.readers.voc_boxes import boxes_of
from htvw_dask.sources.rows import Collection, Row, Split, kept_boxes, names_in
from htvw_dask.sources.tables.documents import parse_xml
from htvw_dask.sources.tables.sheets import read_file

_VOC_LIST = re.compile(r"((?:VOCdevkit/)?(?:VOC\d+/)?)ImageSets/Main/([^/]+)_(trainval|train|val|test)\.txt")


def read(source: Source) -> Collection | None:
    folder, names = source.location, source.names or ()
    lists = [name for name in names if name.endswith(".txt")]
    found = matches(_VOC_LIST, lists)
    if not found:
        return None
    root, *others = sorted({match[1] for match in found})
    if others:
        raise InputError(f"{folder} holds several PASCAL VOC sets, {[root, *others]}; name one of them")
    whole = {match[2] for match in found if match[3] == "trainval"}
    splits: dict[str, Split] = {}
    stated: dict[tuple[str, str], set[str]] = defaultdict(set)
    for match in found:
        name, concept, part = match[0], match[2], match[3]
        if part in ("train", "val") and concept in whole:
            continue
        split: Split = "test" if part == "test" else "train"
        concepts = names_in(concept)
        for number, line in enumerate(lines_of(folder, name), 1):
            if not (fields := line.split()):
                continue
            if len(fields) != 2 or fields[1] not in ("1", "0", "-1"):
                raise InputError(
                    f"{folder}/{name}, row {number}: expected an id and 1, 0 or -1, got {line!r}"
                )
            if splits.setdefault(fields[0], split) != split:
                raise InputError(f"{folder}/{name}, row {number}: {fields[0]} is listed to train and to test")
            stated[fields[0], fields[1]] |= concepts
    pictures = {posixpath.splitext(name)[0]: name for name in sorted(names, reverse=True) if is_photo(name)}
    rows, documents = [], {name for name in names if name.endswith(".xml")}
    for photo, split in sorted(splits.items()):
        path, boxes = pictures.get(stem := f"{root}JPEGImages/{photo}", f"{stem}.jpg"), kept_boxes([])
        if (document := f"{root}Annotations/{photo}.xml") in documents and split == "train":
            boxes = kept_boxes(boxes_of(parse_xml(at := files.join(folder, document), read_file(at))))
        positives, negatives, difficult = (frozenset(stated[photo, value]) for value in ("1", "-1", "0"))
        rows.append(
            Row(
                path,
                files.join(folder, path),
                positives,
                negatives,
                difficult,
                True,
                split=split,
                boxes=boxes,
            )
        )
    return Collection(rows, form="PASCAL VOC")
