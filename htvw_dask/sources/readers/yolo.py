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
from functools import cache, partial
from typing import Any, NamedTuple

import yaml

from htvw_dask.errors import InputError
from htvw_dask.sources.paths.splits import is_unlabelled, part_named
from htvw_dask.sources.readers import folders
from htvw_dask.sources.readers.annotations import box_around
from htvw_dask.sources.readers.roboflow import with_group
from htvw_dask.sources.readers.source import Source
from htvw_dask.sources.readers.text_lists import lines_of, lines_of_each
from htvw_dask.sources.rows import Collection, LabelledBox, one_name
from htvw_dask.sources.table import PhotoTable
from htvw_dask.sources.tables.documents import expecting
from htvw_dask.sources.tables.sheets import number_in

_CLASS_LIST = re.compile(r"(?i).*\.(?:ya?ml|names)|(?:.*/)?(?:(?:\w*classes|labels)\.txt|_darknet\.labels)")
_BOX_LINE = re.compile(r"\s*\d+(\.\d*(e\+\d+)?)?(\s+-?(\d?[.,]\d+|[01]\.?)(e[-+]\d+)?){4}.*")
#: So many files show whether text files without a list of classes hold boxes.
N_PROBED = 20


class ClassList(NamedTuple):
    file: str
    names: dict[str, str]  # by number; empty if the numbers are the names
    fields: dict[str, Any]  # of a YAML file


def read(source: Source) -> Collection | None:
    if not (box_files := source.sidecars(".txt")):
        return None
    found, lists = list(box_files.values()), list(_class_lists(source))
    probed = lines_of_each(source.location, found[:: len(found) // N_PROBED + 1], found)
    fits = [_BOX_LINE.fullmatch(lines[0]) for lines in probed if lines]
    if not (any(fits) or not fits if lists else fits and all(fits)):
        return None
    photos, classes_in = folders.without_concepts(source), cache(partial(_classes_in, source.location, lists))
    fields = next((each.fields for each in lists if each.fields), {})
    is_draft = str(fields.get("train", "")).lower() == "train.txt" or any(
        re.search(r"(^|/)(notes\.json$|obj_\w+_data/)", name) for name in source.names or ()
    )
    complete, rows = set(map(_part_of, box_files)) if fields and not is_draft else (), []
    names = [box_files.get(path, "") for path in PhotoTable.of(photos.rows).paths()]
    for row, name, lines in zip(
        photos.rows, names, lines_of_each(source.location, names, found), strict=True
    ):
        classes = classes_in(posixpath.dirname(name)) if lines else ClassList("", {}, {})
        boxes = list(_boxes(f"{source.location}/{name}", lines, classes, "kpt_shape" in fields))
        is_annotated = boxes or (not is_draft if name else _part_of(row.path) in complete)
        labels = frozenset(box.concept for box in boxes) - {""}
        rows.append(with_group(folders.labelled(row, labels, boxes) if is_annotated else row))
    notices = [f"{source.location}: no file names the classes, so they go by number"]
    return replace(
        photos, rows=rows, notices=notices * (not any(each.names for each in lists)), form="a YOLO export"
    )


def _part_of(photo: str) -> str:
    """Give the folder of a photo's split or of its kind of unlabelled photos, or else its outermost one."""
    parts = photo.split("/")[:-1]
    ends = [at for at, name in enumerate(parts) if is_unlabelled(name) or part_named(name)]
    return "/".join(parts[: max(ends, default=0) + 1])


def _boxes(
    location: str, lines: Sequence[str], classes: ClassList, has_keypoints: bool
) -> Iterator[LabelledBox]:
    """A line has a class, and then a centre and a size, or the corners of an outline."""
    for first, *rest in filter(None, map(str.split, lines)):
        number = f"{number_in(first):.9g}"
        if not number.isdecimal() or (classes.names and number not in classes.names):
            raise InputError(f"{location}: {first[:40]!r} is no class of {classes.file or 'YOLO'}")
        name, box = classes.names.get(number, number), None
        with suppress(ValueError):
            values = list(map(number_in, rest))
            if len(values) >= 6 and len(values) % 2 == 0 and not has_keypoints:
                box = box_around(name, values, (1, 1))
            else:
                x, y, width, height = values[:4]
                box = LabelledBox(name, x - width / 2, y - height / 2, width, height, is_relative=True)
        yield box or LabelledBox(name, 0, 0, -1, -1)


def _classes_in(location: str, lists: Sequence[ClassList], folder: str) -> ClassList:
    """Choose the list that is nearest above a folder of boxes, or else any that names classes."""
    depths = {
        each.file: each.file.count("/")
        if f"{folder}/".startswith(each.file[: each.file.rfind("/") + 1])
        else -1
        for each in lists
        if each.names
    }
    nearest = [each for each in lists if each.names and depths[each.file] == max(depths.values())]
    if other := next((each for each in nearest if each.names != nearest[0].names), None):
        raise InputError(
            f"{location}: {nearest[0].file!r} and {other.file!r} name different classes; "
            "give the right YAML file as the collection, or remove the other"
        )
    return nearest[0] if nearest else ClassList("", {}, {})


def _class_lists(source: Source) -> Iterator[ClassList]:
    """A YAML file of any name serves if it has `names` or `nc`."""
    names = [source.class_list] if source.class_list else filter(_CLASS_LIST.fullmatch, source.names or ())
    for name in sorted(names, key=lambda name: name.count("/")):
        lines, fields = lines_of(source.location, name, source.settings.encoding), {}
        with expecting(location := f"{source.location}/{name}", "YOLO's list of classes"):
            if name.lower().endswith("ml"):
                if not any(re.match(r"""\W{0,3}(names|nc)\W*:""", line) for line in lines):
                    continue
                try:  # This loader leaves the class "no" a word.
                    lines = (fields := yaml.load("\n".join(lines), yaml.BaseLoader)).get("names") or []
                except yaml.YAMLError as error:
                    raise InputError(f"{location}: not valid YAML; export it again") from error
            pairs = (
                lines.items()
                if isinstance(lines, Mapping)
                else enumerate(lines if isinstance(lines, list) else ())
            )
            yield ClassList(
                name, {str(number): one_name(label) for number, label in pairs if label.strip()}, fields
            )
