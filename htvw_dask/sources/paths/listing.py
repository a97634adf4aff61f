"""The files below a folder, without the litter that systems and photo programs leave beside photos."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from htvw_dask.errors import InputError
from htvw_dask.runtime.storage import files
from htvw_dask.sources.images.suffixes import PHOTO_SUFFIXES, RAW_SUFFIXES

#: A server may hold hundreds of snapshots of every photo, so the files in litter are counted only this far.
MAX_LITTER = 20_000

_LITTER = re.compile(
    r"""\..* | __macosx | system\ volume\ information | lost\+found | found\.\d{3} | dfsrprivate
    | [#@~$]recycle(\.bin|\ bin)? | recycler | network\ trash\ folder | temporary\ items | recently\ deleted
    | [#@~$_]trash | trash-\d+ | deleted\ items | _?previews | derivatives | _thumb
    | [#@~]snapshots? | ~snapsht | @recently-snapshot | @sharesnap | @gmt-[\d.-]+ | _gsdata_
    | @eadir | @tmp | @__thumb | @transcode | @syno\w+ | \#?syno\w*thumb\w* | _?thumbnails | _?thumbs
    | .*\.(lrdata|lrcat-data|lrlibrary|photos?library|aplibrary|cocatalog)
    | captureone | nksc_param | \[originals\] | picasa\ originals""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
#: These may be concepts, unless they hold a copy of a folder that stands beside them.
_MAYBE_LITTER = re.compile(
    r"_?(trash|bin|recycled|deleted|papierkorb|corbeille|papelera|snapshots?|backups?|cache|thumb(nail)?)",
    re.IGNORECASE,
)
_MASK_FOLDER = re.compile(
    r"(?:^|/)((?:\w+[ _-])?(?:masks?|ground[ _-]?truths?|gt|segmentation\w*|labels|annotations|trimaps))/",
    re.I,
)
_MASK_ENDING = re.compile(r"(?<=.)[_-](mask|gt|seg|segmentation|label)(_\d+)?$", re.I)


@dataclass
class Listing:
    #: Sorted paths relative to the folder.
    names: list[str] = field(default_factory=list)
    #: The files that are hidden or lie in litter, up to MAX_LITTER of them.
    litter: list[str] = field(default_factory=list)
    #: The pictures that are masks of others.
    masks: list[str] = field(default_factory=list)

    def with_masks_in(self, folders: Sequence[str]) -> "Listing":
        """Take the masks for photos after all, in the folders that the user calls concepts."""
        wanted = {name.casefold() for names in folders for name in names.split(",")}
        kept = {name for name in self.masks if wanted.intersection(name.casefold().split("/")[:-1])}
        return Listing(
            sorted([*self.names, *kept]), self.litter, [name for name in self.masks if name not in kept]
        )


def is_photo(name: str) -> bool:
    return name.lower().endswith(PHOTO_SUFFIXES)


def stem_of(name: str) -> str:
    return posixpath.splitext(posixpath.basename(name))[0]


def is_raw(name: str) -> bool:
    return name.lower().endswith(RAW_SUFFIXES)


def raw_twins(photos: Sequence[str]) -> dict[str, str]:
    """Map each camera raw file to the JPEG, or other developed picture, of the same name beside it."""
    if not (raws := [name for name in photos if is_raw(name)]):
        return {}
    developed = {posixpath.splitext(name)[0].lower(): name for name in reversed(photos) if not is_raw(name)}
    twins = (
        (raw, developed.get(posixpath.splitext(raw)[0].lower(), developed.get(raw.lower()))) for raw in raws
    )
    return {raw: twin for raw, twin in twins if twin}


def list_files(folder: str, exclude: Sequence[str] = (), *, lenient: bool = False) -> Listing:
    """List the files below a folder or in an archive, less the folders that `exclude` names.

    A folder that may not be listed is an error, unless `lenient`.
    """
    listing = Listing()
    if os.path.isdir(folder):
        closed = frozenset(os.path.realpath(other) for other in exclude if not files.is_url(other))
        listing.names = sorted(_walk(folder, "", closed, listing.litter, lenient))
        return _without_copies(listing)
    inside = tuple(f"{other[len(folder) + 1 :]}/" for other in exclude if other.startswith(folder + "/"))
    fs, root = files.filesystem(files.join(folder, ""))
    for name in sorted(name[len(root.rstrip("/")) :].lstrip("/") for name in fs.find(root)):
        if name and not name.startswith(inside):
            is_litter = any(map(_LITTER.fullmatch, name.split("/")))
            (listing.litter if is_litter else listing.names).append(name)
    return _without_copies(listing)


def _without_copies(listing: Listing) -> Listing:
    """Set masks apart, and a top folder such as Trash/ if it holds Trash/cat/ and there is a cat/."""
    folders = [folder.split("/") for folder in {name.rpartition("/")[0] for name in listing.names}]
    tops = {top for top, *_ in folders if not _MAYBE_LITTER.fullmatch(top)}
    if copies := tuple({f"{top}/" for top, *below in folders if top not in tops and tops & set(below)}):
        listing.litter += [name for name in listing.names if name.startswith(copies)]
        listing.names = [name for name in listing.names if not name.startswith(copies)]
    del listing.litter[MAX_LITTER:]
    if masks := _masks(listing.names):
        listing.names, listing.masks = [name for name in listing.names if name not in masks], sorted(masks)
    return listing


def _masks(names: Sequence[str]) -> set[str]:
    """A mask is lossless, is marked as one by its folder or its name, and repeats the name of a photo.

    Beside `no_mask/` or `without_mask/`, a folder `mask/` is a concept.
    """
    lossless = (name for name in names if name.lower().endswith((".png", ".bmp", ".gif", ".tif", ".tiff")))
    marked = {name for name in lossless if _MASK_FOLDER.search(name) or _MASK_ENDING.search(stem_of(name))}
    if not marked or any(
        re.search(r"(?i)(\b|_)(no|non|not|un|with|without)[ _-]?mask", name) for name in names
    ):
        return set()
    stems = {stem_of(name) for name in names if is_photo(name) and name not in marked}
    masks = {name for name in marked if _MASK_ENDING.sub("", stem_of(name)) in stems}
    return masks if 2 * len(masks) > len(marked) else set()


def _walk(
    folder: str, prefix: str, closed: frozenset[str], litter: list[str], lenient: bool
) -> Iterator[str]:
    """Follow links, except to the `closed` folders, which include those above this one."""
    closed |= {os.path.realpath(folder)}
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except PermissionError as error:
        if lenient:
            return
        raise InputError(f"{folder}: no permission to list this folder") from error
    for entry in entries:
        name, is_folder = prefix + entry.name, os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
        if is_folder and os.path.realpath(entry) in closed:
            continue
        if _LITTER.fullmatch(entry.name):
            litter += islice(_all_files(entry.path, name) if is_folder else [name], MAX_LITTER - len(litter))
        elif is_folder:
            yield from _walk(entry.path, f"{name}/", closed, litter, lenient)
        else:
            yield name


def _all_files(folder: str, name: str) -> Iterable[str]:
    for below, folders, names in os.walk(folder):
        folders.sort()
        yield from (f"{name}{below[len(folder) :]}/{file}" for file in sorted(names))
