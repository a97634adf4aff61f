"""YOLO's folders, as Ultralytics, Roboflow, CVAT and Label Studio have them: a text file of boxes a photo.

Label Studio and CVAT write an empty file for a photo that is not annotated yet. They are known by notes.json,
obj_train_data/, or a YAML that names train.txt. Elsewhere an empty file says that the photo shows nothing.
With a YAML, which is Ultralytics' form, so does a missing one, if its split has any.
"""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import yaml

from htvw_dask.errors import InputError
from htvw_dask.sources.paths.listing import is_photo
from htvw_dask.sources.paths.splits import is_unlabelled, part_named
from htvw_dask.sources.readers import folders
from htvw_dask.sources.readers.annotations import box_around
from htvw_dask.sources.readers.roboflow import with_group
from htvw_dask.sources.readers.source import Source
from htvw_dask.sources.readers.text_lists import lines_of, lines_of_each
from htvw_dask.sources.rows import Collection, LabelledBox, one_name
from htvw_dask.sources.tables.documents import expecting

_CLASS_LIST = re.compile(r"(?:[^/]+/){0,3}(?:[^/]+\.(?:ya?ml|names)|classes\.txt|_darknet\.labels)")
_BOX_LINE = re.compile(r"\s*\d+(\.0*)?(\s+-?(\d?\.\d+|[01]\.?)(e-\d+)?){4}.*")
#: So many files show whether text files without a list of classes hold boxes.
N_PROBED = 20


class ClassList(NamedTuple):
    file: str
    names: dict[str, str]  # by number; empty if the numbers are the names
    fields: dict[str, Any]  # of a YAML file


def read(source: Source) -> Collection | None:
    texts = (
        {name for name in source.names or () if name.endswith(".txt")} if source.reads_label_files else set()
    )
    found = [
        box for name in source.names or () if texts and is_photo(name) and (box := _box_file(name, texts))
    ]
    if not found:
        return None
    classes = _class_list(source)
    probed = lines_of_each(source.location, found[:: len(found) // N_PROBED + 1], found)
    if not classes.file and not (
        (lines := [each[0] for each in probed if each]) and all(map(_BOX_LINE.fullmatch, lines))
    ):
        return None
    photos = folders.without_concepts(source)
    box_files = [_box_file(row.path, texts) for row in photos.rows]
    is_draft = str(classes.fields.get("train", "")).lower() == "train.txt" or any(
        re.search(r"(^|/)(notes\.json$|obj_\w+_data/)", name) for name in source.names or ()
    )
    with_files = {_part_of(row.path) for row, name in zip(photos.rows, box_files, strict=True) if name}
    complete, rows = with_files if classes.fields and not is_draft else (), []
    for row, name, lines in zip(
        photos.rows, box_files, lines_of_each(source.location, box_files, found), strict=True
    ):
        boxes = list(_boxes(f"{source.location}/{name}", lines, classes))
        is_annotated = boxes or (not is_draft if name else _part_of(row.path) in complete)
        labels = frozenset(box.concept for box in boxes) - {""}
        rows.append(with_group(folders.labelled(row, labels, boxes) if is_annotated else row))
    notices = [] if classes.names else [f"{source.location}: no file names the classes, so they go by number"]
    return replace(photos, rows=rows, notices=notices, form="a YOLO export")


def _part_of(photo: str) -> str:
    """Give the folder of a photo's split or of its kind of unlabelled photos, or else its outermost one."""
    parts = photo.split("/")[:-1]
    ends = [at for at, name in enumerate(parts) if is_unlabelled(name) or part_named(name)]
    return "/".join(parts[: max(ends, default=0) + 1])


def _box_file(photo: str, texts: set[str]) -> str:
    """Find a photo's boxes: in labels/ where the photo is in images/, or beside it."""
    beside = posixpath.splitext(photo)[0] + ".txt"
    apart = "/labels/".join(f"/{beside}".rsplit("/images/", 1))[1:]
    return next((name for name in (apart, beside, f"labels/{beside}") if name in texts), "")


def _boxes(location: str, lines: Sequence[str], classes: ClassList) -> Iterator[LabelledBox]:
    """A line has a class, and then a centre and a size, or the corners of an outline."""
    for first, *rest in filter(None, map(str.split, lines)):
        number = re.sub(r"\.0*$", "", first)
        if not number.isdecimal() or (classes.names and number not in classes.names):
            raise InputError(f"{location}: {first[:40]!r} is no class of {classes.file or 'YOLO'}")
        name, box = classes.names.get(number, number), None
        with suppress(ValueError):
            values = list(map(float, rest))
            if len(values) >= 6 and len(values) % 2 == 0 and "kpt_shape" not in classes.fields:
                box = box_around(name, values, (1, 1))
            else:
                x, y, width, height = values[:4]
                box = LabelledBox(name, x - width / 2, y - height / 2, width, height, is_relative=True)
        yield box or LabelledBox(name, 0, 0, -1, -1)


def _class_list(source: Source) -> ClassList:
    """A YAML file of any name serves if it has `names` or `nc`."""
    for name in sorted(
        filter(_CLASS_LIST.fullmatch, source.names or ()),
        key=lambda name: (name.count("/"), not name.endswith("ml"), name),
    ):
        lines, fields = lines_of(source.location, name, source.settings.encoding), {}
        with expecting(location := f"{source.location}/{name}", "YOLO's list of classes"):
            if name.endswith("ml"):
                if not any(re.match(r"""\W{0,3}(names|nc)\W*:""", line) for line in lines):
                    continue
                try:  # This loader leaves the class "no" a word.
                    lines = (fields := yaml.load("\n".join(lines), yaml.BaseLoader)).get("names") or []
                except yaml.YAMLError as error:
                    raise InputError(f"{location}: not valid YAML; export it again") from error
            pairs = lines.items() if isinstance(lines, Mapping) else enumerate(lines)
            return ClassList(name, {str(number): one_name(label) for number, label in pairs}, fields)
    return ClassList("", {}, {})
