"""Pair photos with the files that a labelling tool writes for each of them."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from htvw_dask.errors import InputError
from htvw_dask.sources.paths.listing import is_photo
from htvw_dask.sources.paths.splits import part_named

#: Such words in a folder's name say what kind of files it holds.
_LABELS = re.compile(r"label+s?|annot[a-z]*|xmls?|txts?|\bann\b", re.IGNORECASE)
_KINDS = re.compile(rf"{_LABELS.pattern}|(?:jpeg)?images?|imgs?|photos", re.IGNORECASE)


def photo_stem(name: str) -> str:
    """Give "a" for a.jpg, a.txt and a.jpg.txt."""
    stem = posixpath.splitext(posixpath.basename(name))[0]
    return posixpath.splitext(stem)[0] if is_photo(stem) and not is_photo(name) else stem


@lru_cache(maxsize=4096)
def _place(folder: str) -> tuple[str, ...]:
    """Give the same for images/train and labels/train."""
    return tuple(filter(None, (_KINDS.sub("", part).strip(" _-.").lower() for part in folder.split("/"))))


def _closeness(folder: str, other: str) -> int:
    """Count the folders that two paths share. A file never belongs to a photo of another split."""
    splits = {*map(part_named, _place(folder))} - {""}, {*map(part_named, _place(other))} - {""}
    return -1 if all(splits) and splits[0] != splits[1] else len({*_place(folder)} & {*_place(other)})


def sidecars_of(location: str, names: Iterable[str], suffix: str) -> dict[str, str]:
    """Give each photo's file: the one beside it, or else the closest of its name in a folder of labels."""
    photos, documents = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for name in (names := list(names)):
        if name.lower().endswith(suffix):
            documents[photo_stem(name)].append(name)
    for name in names if documents else ():
        if is_photo(name) and (stem := photo_stem(name)) in documents:
            photos[stem].append(name)
    return {
        photo: document
        for stem, namesakes in photos.items()
        for photo, document in _paired(location, namesakes, documents[stem]).items()
    }


def _paired(location: str, photos: list[str], documents: list[str]) -> dict[str, str]:
    folder_of = {name: posixpath.dirname(name) for name in (*photos, *documents)}
    beside = {folder_of[name]: name for name in documents}
    apart = {_place(folder): name for folder, name in beside.items() if _LABELS.search(folder)}
    found = {p: own for p in photos if (own := apart.get(_place(folder_of[p])) or beside.get(folder_of[p]))}
    for name in sorted({*apart.values()} - {*found.values()}):
        shared = {p: _closeness(folder_of[p], folder_of[name]) for p in photos if p not in found}
        found |= {photo: name for photo, count in shared.items() if count == max(0, *shared.values())}
    owners = {name: photo for photo, name in found.items()}
    for photo, name in found.items():
        if folder_of[photo] != folder_of[owners[name]]:
            raise InputError(
                f"{location}: {name!r} fits {photo!r} and {owners[name]!r}; put it beside its photo"
            )
    return found
