"""YOLO's folders, as Roboflow, CVAT and Label Studio export them: a text file of boxes for each photo."""

import posixpath
import re
from dataclasses import replace

import yaml

from htvw_dask.errors import InputError
from htvw_dask.sources.readers import folders
from htvw_dask.sources.readers.roboflow import with_group
from htvw_dask.sources.readers.source import Source
from htvw_dask.sources.readers.text_lists import lines_of, lines_of_each
from htvw_dask.sources.rows import Collection, one_name
from htvw_dask.sources.tables.documents import expecting

_CLASS_LIST = re.compile(r"(?:[^/]+/){0,2}(?:data(?:set)?\.ya?ml|classes\.txt|obj\.names|_darknet\.labels)")


def read(source: Source) -> Collection | None:
    class_lists = [name for name in source.names or () if _CLASS_LIST.fullmatch(name)]
    if not class_lists or (photos := folders.without_concepts(source)) is None:
        return None
    texts = {name for name in source.names or () if name.endswith(".txt")}
    box_files = [_box_file(row.path, texts) for row in photos.rows]
    if not any(box_files):
        return None
    class_list = min(class_lists, key=len)
    classes = _classes(source.location, class_list)
    rows = []
    for row, name, lines in zip(
        photos.rows, box_files, lines_of_each(source.location, box_files, list(texts)), strict=True
    ):
        numbers = {line.split()[0] for line in lines if line.strip()}
        if unknown := sorted(numbers - classes.keys()):
            raise InputError(f"{source.location}/{name}: {unknown[0][:40]!r} is no class of {class_list}")
        # An empty file says that the photo shows nothing. Without a file, nobody has looked.
        labels = frozenset(filter(None, map(classes.get, numbers)))
        rows.append(with_group(folders.labelled(row, labels) if name else row))
    return replace(photos, rows=rows, form="a YOLO export", splits_inferred=True)


def _box_file(photo: str, texts: set[str]) -> str:
    """Find a photo's boxes: in labels/ where the photo is in images/, or beside it."""
    beside = posixpath.splitext(photo)[0] + ".txt"
    apart = "/labels/".join(f"/{beside}".rsplit("/images/", 1))[1:]
    return next((name for name in (apart, beside) if name in texts), "")


def _classes(folder: str, name: str) -> dict[str, str]:
    """Read the classes' names by their numbers."""
    names = lines = lines_of(folder, name)
    with expecting(f"{folder}/{name}", "YOLO's list of classes"):
        if name.endswith((".yaml", ".yml")):
            try:
                # This loader leaves the class "no" a word.
                names = yaml.load("\n".join(lines), yaml.BaseLoader)["names"]
            except yaml.YAMLError as error:
                raise InputError(f"{folder}/{name}: not valid YAML; export it again") from error
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        return {str(number): one_name(label) for number, label in pairs}
