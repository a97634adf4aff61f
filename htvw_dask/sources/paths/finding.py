"""Find the files that a table or an export names.

A name is first taken as a path from the table's folder, or from `table.root`. It may lack its suffix, and its
accents, case and leading zeros may differ from the file's. If most names lead nowhere, the folders below are
searched for paths that end as the names do. A name that tells of another place, by a URL or by a folder that
the found file is not in, is never taken for that file unless `table.root` says where to look.
"""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property, lru_cache
from urllib.parse import unquote

from htvw_dask.errors import InputError
from htvw_dask.runtime.storage import files
from htvw_dask.runtime.storage.retry import StorageError
from htvw_dask.sources.paths.listing import is_photo, is_raw, list_files, raw_twins
from htvw_dask.sources.paths.splits import is_container, split_name
from htvw_dask.sources.rows import fold

#: A file in a folder of such a name has its photos beside that folder, if there are none in it.
_LABEL_FOLDER = re.compile(r"(annot\w*|labels?|meta(data)?|csvs?|tables?|lists?|splits?|exports?|json)")
_MAX_DEPTH = 64
#: So many files on remote storage vouch for the other plain names of a table.
_PROBES = 8

Index = dict[str, list[str]]


def locate(base: str, path: str) -> str:
    """Return where a path points that was written in a table in the folder `base`."""
    if files.is_url(path):
        return files.absolute(path)
    path = path.replace("\\", "/")
    if path.startswith(("/", "~/")):
        return files.absolute(path)
    scheme, mark, folder = base.rpartition("://")
    return scheme + mark + posixpath.normpath(f"{folder.rstrip('/')}/{path}")


def _loose(name: str) -> str:
    return name.lower() if name.isascii() else unicodedata.normalize("NFC", name).casefold()


def _key(name: str) -> str:
    """Return what a file's name has in common with all the ways of writing it."""
    stem = _loose(name.rpartition(".")[0] if is_photo(name) else name)
    return number.lstrip("0") if (number := stem.removesuffix(".0")).isdigit() else stem


def _index(paths: Iterable[str]) -> Index:
    index = defaultdict(list)
    for path in paths:
        index[_key(path.rpartition("/")[2])].append(path)
    return index


def _matches(index: Index, name: str) -> list[str]:
    """Return the paths whose last part is `name`, in the strictest sense in which there are any."""
    if not (paths := index.get(_key(name), [])):
        return []
    composed = unicodedata.normalize("NFC", name)
    senses: list[Callable[[str], bool]] = [
        lambda file: unicodedata.normalize("NFC", file) == composed,
        lambda file: _loose(file) == _loose(name),
    ]
    if not is_photo(name):
        senses += [
            lambda file: is_photo(file) and not is_raw(file) and file.rpartition(".")[0] == name,
            lambda file: is_photo(file) and not is_raw(file),
            is_raw,
        ]
    for sense in senses:
        if found := [path for path in paths if sense(path.rpartition("/")[2])]:
            return found
    return []


class PhotoFinder:
    """Finds the photos of one file of labels. `aliases` gives other paths that a tool may mean by a name."""

    def __init__(
        self, label_file: str, root: str | None, aliases: Callable[[str], list[str]] = lambda name: [name]
    ) -> None:
        self.label_file, self._aliases, self._has_root = label_file, aliases, bool(root)
        self.base = self.searched = label_file.rpartition("/")[0]
        if root:
            self.base = self.searched = _root_folder(self.base, root)
        self._can_list = not self.base.startswith(("http://", "https://"))
        parent, _, name = self.base.rpartition("/")
        if (
            not root
            and _LABEL_FOLDER.fullmatch(fold(name))
            and parent.strip("/")
            and not parent.endswith(":/")
        ):
            self.searched = self.base if _photos_below(self.base, self._can_list) else parent
        self._entries = cache(self._list)
        self._folder = cache(self._find_folder)
        self._named = cache(lambda name: _matches(self._photo_index, name))
        self._by_folder: dict[tuple[str, ...], Index] = {}
        #: After `find`: the photos beside the found ones that no name led to, relative to `searched`.
        self.unnamed: list[str] = []

    def count(self, names: Iterable[str], *, search: bool) -> int:
        """Count the names that lead to a photo, directly or by a search."""
        if search:
            return sum(any(self._named(_parts(alias)[-1]) for alias in self._aliases(name)) for name in names)
        return sum(any(map(is_photo, self._direct(name))) for name in names)

    def find(
        self, names: Sequence[str], hints: Callable[[int], Iterable[str]], *, is_plain: bool
    ) -> list[str]:
        """Return each name's location, or "" if it has none.

        Among photos of one name, `hints` gives the folders that a row suggests, such as its split. In a table
        that `is_plain`, the photos are not looked for under other suffixes.
        """
        trusted = not self._can_list or (not os.path.isdir(self.base) and self._all_exist(names))
        found = []
        for name in names:
            if files.is_url(name):
                found.append("" if self._has_root or self._aliases(name)[0] != name else files.absolute(name))
            elif trusted and (not self._can_list or (name.isascii() and is_photo(name))):
                found.append(locate(self.base, name))
            else:
                found.append(self._only(name, self._direct(name)))
        if 2 * sum(map(bool, found)) < len(found) and self._photos:
            self._search(names, hints, found)
            if not (is_plain or any(found)):  # The photos may have been converted since.
                self._search(
                    [name.rpartition(".")[0] if is_photo(name) else name for name in names], hints, found
                )
        if not is_plain:
            self.unnamed = self._beside(set(filter(None, found)))
        return [
            location or (files.absolute(name) if files.is_url(name) else "")
            for name, location in zip(names, found, strict=True)
        ]

    def _all_exist(self, names: Sequence[str]) -> bool:
        plain = [name for name in names if not files.is_url(name)]
        probes = plain[:: len(plain) // _PROBES + 1]
        return len(plain) > _PROBES and all(files.is_readable(locate(self.base, name)) for name in probes)

    def _direct(self, name: str) -> list[str]:
        if files.is_url(name) or not self._can_list:
            return []
        location = locate(self.base, name)
        if os.path.isfile(location):
            return [location]
        folder, _, file = location.rpartition("/")
        if location.count("/") > _MAX_DEPTH or (folder_found := self._folder(folder)) is None:
            return []
        entries = self._entries(folder_found)
        found = [f"{folder_found}/{entry}" for entry in _matches(entries, file)]
        return [location] if location in found else found

    def _find_folder(self, folder: str) -> str | None:
        parent, _, name = folder.rpartition("/")
        if not name or parent.endswith(":/") or files.join(self.base, "").startswith(folder + "/"):
            return folder
        if os.path.isdir(folder):
            return folder
        if (parent_found := self._folder(parent)) is None:
            return None
        entries = [entry for entry in _matches(self._entries(parent_found), name) if not is_photo(entry)]
        return f"{parent_found}/{name if name in entries else entries[0]}" if entries else None

    def _list(self, folder: str) -> Index:
        try:
            return _index(files.children(files.join(folder, "")))
        except (OSError, ValueError) as error:
            if isinstance(error, StorageError | InputError):
                raise
            return {}

    def _only(self, name: str, locations: Sequence[str]) -> str:
        if len(locations) < 2:
            return locations[0] if locations else ""
        one, other = (location.removeprefix(files.join(self.searched, "")) for location in locations[:2])
        together = one.rpartition("/")[0] == other.rpartition("/")[0]
        remedy = (
            "write the whole file name" if together else "name the photos' folder: --set table.root=FOLDER"
        )
        raise InputError(f"{self.label_file}: {name!r} could be {one!r} or {other!r}; {remedy}")

    @cached_property
    def _photos(self) -> list[str]:
        return _photos_below(self.searched, self._can_list)

    @cached_property
    def _photo_index(self) -> Index:
        return _index(self._photos)

    def _ending_as(self, name: str) -> tuple[list[str], tuple[str, ...]]:
        """Return the photos that share the longest end with a name, and its folders before that end."""
        for parts in map(_parts, self._aliases(name)):
            if paths := self._named(parts[-1]):
                break
        else:
            return [], ()
        depth = 1
        while depth < len(parts):
            end = parts[-depth:]
            if (by_folder := self._by_folder.get(end)) is None:
                by_folder = defaultdict(list)
                for path in paths:
                    by_folder[_loose("".join(path.split("/")[-depth - 1 : -depth]))].append(path)
                if len(paths) > 1:
                    self._by_folder[end] = by_folder
            if not (closer := by_folder.get(_loose(parts[-depth - 1]))):
                break
            paths, depth = closer, depth + 1
        return paths if depth > 1 or self._may_lie_here(parts, name) else [], parts[:-depth]

    def _may_lie_here(self, parts: Sequence[str], name: str) -> bool:
        """Tell whether a file that has only its name in common with a path may be the one that is meant."""
        folder = parts[-2] if parts[1:] else ""
        is_here = folder.lower() == self.searched.rpartition("/")[2].lower()
        says_nothing = not folder or is_here or is_container(folder) or bool(split_name(folder).part)
        return self._has_root or (
            says_nothing and not (name.startswith("/") and os.path.isdir(os.path.dirname(name)))
        )

    def _search(self, names: Sequence[str], hints: Callable[[int], Iterable[str]], found: list[str]) -> None:
        """Fill the gaps in `found`, but never with a photo that merely shares the name of a missing one."""
        ends = {
            name: self._ending_as(name) for name, location in zip(names, found, strict=True) if not location
        }
        dropped = {before for paths, before in ends.values() if paths} | ({()} if any(found) else set())
        claims: dict[str, set[tuple[str, ...]]] = defaultdict(set)
        chosen = {}
        for at, name in enumerate(names):
            paths, before = ends.get(name, ([], ()))
            # Where cat/2.jpg was found as it is written, a missing cat/1.jpg is not dog/1.jpg.
            if paths and not any(before[:length] in dropped for length in range(len(before))):
                chosen[at] = self._only(name, self._suggested(paths, hints(at)) if paths[1:] else paths)
                claims[chosen[at]].add(before)
        for at, path in chosen.items():
            if len(claims[path]) == 1:
                found[at] = files.join(self.searched, path)

    def _beside(self, found: set[str]) -> list[str]:
        """List the photos that share a folder with the found ones, relative to `searched`."""
        near = (at for at in found if files.is_url(at) == files.is_url(self.base))
        folders = {location.rpartition("/")[0] for location in near} if self._can_list else set()
        photos = [
            f"{folder}/{name}"
            for folder in sorted(folders)
            for names in self._entries(folder).values()
            for name in names
            if is_photo(name) and not name.startswith(".")
        ]
        twins = raw_twins(photos)
        found = found | {twins.get(location, "") for location in found}
        others = (photo for photo in photos if photo not in found and photo not in twins)
        return sorted(photo.removeprefix(self.searched + "/") for photo in others)

    def _suggested(self, paths: Sequence[str], hints: Iterable[str]) -> list[str]:
        """Keep the paths whose folders agree most with a row's hints, then with the table's name."""
        words = frozenset().union(*(_folder_words(hint.replace("\\", "/")) for hint in hints))
        from_file = split_name(self.label_file.removeprefix(self.searched)).part
        scores = []
        for path in paths:
            folders = _folder_words(path.rpartition("/")[0])
            scores.append((len(words & folders), from_file in folders))
        best = max(scores)
        return [path for path, score in zip(paths, scores, strict=True) if score == best]


def _photos_below(folder: str, can_list: bool) -> list[str]:
    return list(filter(is_photo, list_files(folder, lenient=True).names)) if can_list and folder else []


@lru_cache(maxsize=4096)
def _folder_words(folder: str) -> frozenset[str]:
    return frozenset(
        word for name in folder.split("/") for word in (fold(name), split_name(name).part) if word
    )


def _parts(name: str) -> tuple[str, ...]:
    if files.is_url(name):
        name = unquote(name.partition("?")[0])
    return tuple(part for part in name.replace("\\", "/").split("/") if part not in ("", ".", ".."))[
        -_MAX_DEPTH:
    ] or ("",)


def _root_folder(base: str, root: str) -> str:
    """Resolve `table.root` from the table's folder or, failing that, from the current one."""
    for folder in (locate(base, root), files.absolute(root)):
        fs, path = files.filesystem(files.join(folder, ""))
        if folder.startswith(("http://", "https://")) or fs.isdir(path):
            return folder
    raise InputError(f"table.root: {root} is no folder, neither beside the table nor from the current folder")
