"""Label a folder's photos from the exports or tables that lie in it."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from htvw_dask.errors import InputError
from htvw_dask.runtime.settings.schema import TableSettings
from htvw_dask.runtime.storage import files
from htvw_dask.sources.labels import concepts_of
from htvw_dask.sources.paths.listing import is_photo
from htvw_dask.sources.paths.omissions import omission
from htvw_dask.sources.paths.sidecars import photo_stem
from htvw_dask.sources.paths.splits import as_split, is_container, split_name
from htvw_dask.sources.readers import folders, read_source
from htvw_dask.sources.readers.source import Source
from htvw_dask.sources.rows import Collection, Row
from htvw_dask.sources.tables.columns import shown
from htvw_dask.sources.tables.documents import JSON_LINES
from htvw_dask.sources.tables.sheets import PARQUET, WORKBOOKS

#: A folder with more such files than this is not an export.
MAX_FILES = 50
_SUFFIXES = (".csv", ".tsv", ".json", ".xml", *JSON_LINES, *WORKBOOKS, *PARQUET)
_OF_TOOLS = "a COCO", "a CVAT", "a Label Studio", "a Roboflow"
_SIDECARS = ".txt", ".json", ".xml", ".cls", ".mat", ".csv"
_NAMED_SO = re.compile(
    r"(?i)(?<!un)(?<!to_)(label|annotation|truth).*\.(?!xmp$|aae$|md$|py$|html$|ipynb$)\w+$"
)
_OF_TAKEOUT = re.compile(r"(?i)\.\w{3,4}\.json$")
_LIST = re.compile(r"[^/]*(label|annot|truth|train|val|test)[^/]*\.txt")
#: Our own results, and the files that come with an export and hold no labels, or the same ones again.
_NO_LABELS = re.compile(
    r"(scores|photos|origins)\.csv|(run|metrics|model|notes|metadata|\d+_stats)\.json|regions\.csv|~\$.*|.*submission.*|(captions|person_keypoints)_.*"
)


def _results_in(folder: Source) -> set[str]:
    return {posixpath.dirname(name) for name in folder.names or () if name.endswith("scores.csv")}


def _label_files(folder: Source, photos: Collection) -> list[str]:
    """List the files near the top of a folder that may hold labels. A photo's sidecar is not one."""
    names = [
        name
        for name in folder.names or ()
        if name.count("/") <= 3 and (name.lower().endswith(_SUFFIXES) or _LIST.fullmatch(name.lower()))
    ]
    names = [name for name in names if not _NO_LABELS.fullmatch(posixpath.basename(name).lower())]
    results = _results_in(folder)
    if not (
        names := [
            name for name in names if posixpath.dirname(name) not in results or "annotations" not in name
        ]
    ):
        return []
    stems = {path for row in photos.rows for path in (row.path, posixpath.splitext(row.path)[0])}
    # Google Photos writes a.jpg.supplemental-metadata.json.
    return [
        name for name in names if stems.isdisjoint((stem := name.rpartition(".")[0], stem.rpartition(".")[0]))
    ]


def _never_read(folder: Source, tables: Sequence[str]) -> list[str]:
    """List the other files that may hold labels: those with a photo's name, or with such a word in theirs."""
    names = [name for name in folder.names or () if not is_photo(name) and name not in tables]
    stems = {photo_stem(name) for name in folder.names or () if is_photo(name)} if names else ()
    results = _results_in(folder)
    return [
        name
        for name in names
        if (name.lower().endswith(_SIDECARS) and photo_stem(name) in stems and not _OF_TAKEOUT.search(name))
        or (_NAMED_SO.search(posixpath.basename(name)) and posixpath.dirname(name) not in results)
    ]


def _folders_beside(folder: Source) -> list[str]:
    """List the folders such as labels/ beside a collection that is only an export's images/."""
    parent, _, name = folder.location.rpartition("/")
    if files.is_url(parent) or not is_container(name):
        return []
    beside = (files.join(parent, other) for other in ("labels", "annotations", "Annotations"))
    return list(filter(files.is_folder, beside))


def with_label_files(folder: Source, photos: Collection) -> Collection:
    """A tool's export stands over class folders, and those over a table. What is not read is named."""
    unread, names = [], _label_files(folder, photos)
    if others := _never_read(folder, names):
        unread.append(omission(others, "file(s) may hold labels, in a form or a place that is not read"))
    if beside := _folders_beside(folder):
        unread.append(f"{beside[0]} is outside it, and is not read; name the folder above both")
    photos.notices += [f"{folder.location}: {text}" for text in unread]
    photos.why_no_labels = photos.why_no_labels or (photos.notices[-1] if unread else "")
    if not names:
        return photos
    is_sorted = folders.name_concepts(photos) and folder.settings == TableSettings(
        encoding=folder.settings.encoding
    )
    if folder.reads_label_files:
        found = _labelled_by(folder, photos, names)
        if not is_sorted or found.form.startswith(_OF_TOOLS):
            return found
    photos.notices.append(
        f"{folder.location}: the subfolders give the labels; "
        f"if {shown(names[:3])} should, name the file instead"
    )
    return photos


def _labelled_by(folder: Source, photos: Collection, names: list[str]) -> Collection:
    """Lay the labels in these files over a folder's photos. Those that no file names stay unlabelled.

    If the files cannot be used, the photos come back with the reason in `why_no_labels`.
    """
    if len(names) > MAX_FILES:
        why = f"{folder.location} holds over {MAX_FILES} tables and exports; name the one with the labels"
        return _unusable(photos, why)
    by_reader: dict[int, dict[str, Collection]] = defaultdict(dict)
    problems = {}
    for name in names:
        source = Source(files.join(folder.location, name), folder.settings)
        try:
            found, reader = read_source(source)
        except InputError as error:
            problems[name] = str(error)
            continue
        if problem := found.why_no_photos or found.why_no_labels:
            problems[name] = problem
        elif not _holds_judgements(source) and any(row.positives for row in found.rows):
            by_reader[reader][name] = found
    if not by_reader:
        return _unusable(photos, next(iter(problems.values()), ""))

    chosen = by_reader[min(by_reader)]
    for name in _tests_without_labels(chosen):
        source = Source(files.join(folder.location, name), folder.settings, labels_from="none")
        chosen[name] = replace(
            chosen[name], rows=[row.without_labels() for row in read_source(source)[0].rows]
        )
    rows: dict[str, Row] = {}
    origins: dict[str, str] = {}
    for name, found in chosen.items():
        split = "" if found.splits_inferred else as_split(split_name(posixpath.basename(name)).part)
        for row in found.rows:
            if origins.setdefault(row.location, name) != name:
                both = shown([origins[row.location], name])
                return _unusable(photos, f"{folder.location}: {both} label the same photos; name one")
            path = row.location.removeprefix(folder.location + "/")
            rows[row.location] = replace(
                row, path=path, split=row.split or (split if row.labelled or split == "test" else "")
            )
    notices = [notice for found in chosen.values() for notice in found.notices]
    notices += [f"not read: {problem}" for problem in problems.values()]
    if others := [name for reader, found in by_reader.items() if reader != min(by_reader) for name in found]:
        notices.append(
            f"{folder.location}: the labels in {shown(others)} were not read; name a file to read it"
        )
    # An unlabelled test/ is for annotating, which its split ensures.
    rest = [row.without_labels() for row in photos.rows if row.location not in rows]
    form = f"{next(iter(chosen.values())).form}, from {shown(list(chosen))}"
    return Collection([*rows.values(), *rest], notices, form, splits_inferred=True)


def _tests_without_labels(tables: dict[str, Collection]) -> list[str]:
    """Find the test tables that share no concept with the others: another column passed for labels."""
    tests = [name for name in tables if split_name(posixpath.basename(name)).part == "test"]
    trained = set(concepts_of(row for name in tables.keys() - tests for row in tables[name].rows))
    return [name for name in tests if trained and trained.isdisjoint(concepts_of(tables[name].rows))]


def _unusable(photos: Collection, why: str) -> Collection:
    """Give the reason, which stops a job unless subfolders or judgements give it something to learn."""
    if why and any(map(is_container, concepts_of(photos.rows))):
        photos = replace(
            photos, rows=[row.without_labels() for row in photos.rows], form="a folder of photos"
        )
    notices = [*photos.notices, f"not read: {why}"] if why and photos.is_by_folder else photos.notices
    return replace(photos, notices=notices, why_no_labels=why or photos.why_no_labels)


def _holds_judgements(source: Source) -> bool:
    """Tell whether a file is a table for --labels, which the user passes if they want it."""
    return source.file_name.endswith(".csv") and source.table.header == ["path", "concept", "value"]
