"""A folder or an archive whose subfolders name the concepts."""

import re
from collections import defaultdict
from collections.abc import Collection as Many
from collections.abc import Iterable
from dataclasses import replace

from htvw_dask.errors import InputError
from htvw_dask.runtime.storage import containers, files
from htvw_dask.sources.paths.filing import filing_folders
from htvw_dask.sources.paths.listing import is_photo, raw_twins
from htvw_dask.sources.paths.splits import (
    VALIDATION_TRAINS,
    Part,
    as_split,
    is_container,
    is_unlabelled,
    part_named,
    split_name,
)
from htvw_dask.sources.readers.source import Source
from htvw_dask.sources.rows import Collection, LabelledBox, Row, fold, kept_boxes, named_few, names_in
from htvw_dask.sources.table import PhotoTable

#: Beside `car` or `invalid`, a folder of such a name is a concept.
_ORDINARY_WORDS = {"train", "training", "valid", "dev", "eval", "evaluation"}
#: Below a concept's folder, folders often sort its photos by date.
_DATE = re.compile(r"(19|20)\d\d")
#: Whatever holds class folders under such a name is trained on.
_TRAINS = re.compile(r"label+ed|(k?fold|split|part|batch)[\W_]?\d+")

Parts = tuple[str, ...]


def read(source: Source) -> Collection | None:
    """Make a row for each photo. Unless the source is labelled, the subfolders give only the split."""
    if source.names is None:
        return None
    folder, photos = source.location, [name for name in source.names if is_photo(name)]
    twins = raw_twins(photos)
    parents = sorted(first_photos := {photo.rpartition("/")[0]: photo for photo in photos})
    paths = _from_splits(_unwrapped(folder, [tuple(filter(None, parent.split("/"))) for parent in parents]))
    splits = _split_folders({tuple(map(fold, parts)) for parts in paths})
    wrappers = _wrappers_in_splits(paths, splits)
    notices = [f"{folder}: validation photos {VALIDATION_TRAINS}"] if "val" in splits.values() else []

    below_split = {}
    for parent, parts in zip(parents, paths, strict=True):
        part = splits.get(fold(parts[0])) if parts else None
        below_split[parent] = (
            part,
            parts if part is None else parts[2:] if parts[:2] in wrappers else parts[1:],
        )
    tops = {below[0]: f"{folder}/{first_photos[at]}" for at, (_, below) in below_split.items() if below}
    filed, meaning, nested = _no_concepts(source, tops, has_splits=bool(splits)), {}, []
    for parent, (part, below) in below_split.items():
        unlabelled = part == "" or any(map(is_unlabelled, below)) or not filed.isdisjoint(below[:1])
        labels = names_in(below[0]) if source.labelled and below and not unlabelled else frozenset()
        split = as_split(part or "")
        if split == "train" and (unlabelled or (source.labelled and not labels)):
            split = ""
        if labels and len(below) > 1:
            nested.append(f"the photos in {parent!r} are labelled {below[0]!r}")
        meaning[parent] = labels, split
    if nested:
        notices.append(f"{folder}: only the outermost folder is a label: {nested[0]}")

    def row_of(path: str) -> Row:
        labels, split = meaning[path.rpartition("/")[0]]
        return Row(path, files.join(folder, path), labels, listed=bool(labels), split=split)

    rows = PhotoTable.of(row_of(path) for path in photos if path not in twins)
    has_labels = any(labels for labels, _ in meaning.values())
    found = Collection(rows, notices, "a folder for each concept" if has_labels else "a folder of photos")
    if filed and source.reads_label_files:
        found.why_no_labels = (
            f"{folder}: the folders {named_few(sorted(filed))} look like dates, cards or exports, so "
            "their photos have no labels; if they are concepts, add --set labels.folders=all"
        )
        found.notices.append(found.why_no_labels)
    return replace(found, is_by_folder=has_labels)


def _no_concepts(source: Source, first_photos: dict[str, str], *, has_splits: bool) -> set[str]:
    if not (
        wanted := {fold(name) for names in source.concept_folders for name in (names, *names.split(","))}
    ):
        is_arranged = has_splits or any(fold(name).startswith("unlabel") for name in first_photos)
        return filing_folders(first_photos, is_arranged=is_arranged)
    if "all" in wanted:
        return set()
    if not (chosen := {name for name in first_photos if fold(name) in wanted}):
        raise InputError(
            f"labels.folders: {source.location} has none of those, only {named_few(sorted(first_photos))}"
        )
    return first_photos.keys() - chosen


def name_concepts(collection: Collection) -> bool:
    """Tell whether a folder's subfolders sort its photos into something that can be learned."""
    kinds = {row.positives for row in PhotoTable.of(collection.rows).distinct_labels[0]}
    return len(kinds) > 1 and not any(is_container(name) for labels in kinds for name in labels)


def without_concepts(source: Source) -> Collection:
    """Return a folder's photos with their splits, for other files to label."""
    photos = read(replace(source, labels_from="none"))
    assert photos
    return Collection(PhotoTable.of(photos.rows).restated(Row.without_labels), splits_inferred=True)


def labelled(row: Row, labels: frozenset[str], boxes: Iterable[LabelledBox]) -> Row:
    """Label a row of `without_concepts`."""
    in_split = any(map(part_named, row.path.split("/")[:-1]))
    return replace(
        row,
        positives=labels,
        listed=True,
        boxes=kept_boxes(boxes),
        split=row.split or ("train" if in_split else ""),
    )


def _unwrapped(folder: str, paths: list[Parts]) -> list[Parts]:
    """Drop the outer folders that hold everything and name no concept, such as the one that was zipped."""
    name, is_archive = folder.rpartition("/")[2], folder.lower().endswith(containers.SUFFIXES)
    while len(tops := {parts[0] for parts in paths if parts and not is_unlabelled(parts[0])}) == 1:
        top = tops.pop()
        inside = [parts for parts in paths if parts[:1] == (top,)]
        below = {fold(parts[1]) for parts in inside if parts[1:]}
        holds_splits = sum(bool(split_name(inner).part) for inner in below) > 1
        # Beside other photos, one folder is the one concept to learn. Alone, nothing would tell it apart.
        fork = next((names for names in map(set, zip(*inside, strict=False)) if len(names) > 1), set())
        sorts = bool(fork) and not all(map(_DATE.match, fork))
        holds_all = len(inside) == len(paths) and (is_archive or sorts or fold(top) == fold(name))
        if part_named(top) or not (holds_splits or (below and (holds_all or is_container(top)))):
            break
        name, is_archive = top, False
        paths = [parts[1:] if parts[:1] == (top,) else parts for parts in paths]
    return paths


def _from_splits(paths: list[Parts]) -> list[Parts]:
    """Drop the folders above splits that share their concepts, as in v2/train/cat beside v2/test/cat."""
    splits: dict[Parts, set[str]] = defaultdict(set)
    places = [next((at for at, name in enumerate(parts[:-1]) if part_named(name)), 0) for parts in paths]
    for parts, at in zip(paths, places, strict=True):
        if at and not (is_container(parts[at + 1]) or _DATE.match(parts[at + 1])):
            splits[*parts[:at], parts[at + 1]].add(part_named(parts[at]))
    shared = [concept for concept, parts in splits.items() if len(parts) > 1]
    above = {concept[:-1] for concept in shared}
    if len(above) > 1 and len({concept[-1] for concept in shared}) == len(shared):
        return paths  # dog/train/poodle beside cat/train/siamese
    return [
        next((parts[at:] for at in range(1, len(parts)) if parts[:at] in above), parts) for parts in paths
    ]


def _split_folders(paths: Many[Parts]) -> dict[str, Part]:
    """Find the top folders that are splits, by their folded names. "" marks one that is to be annotated."""
    below: dict[str, set[str]] = defaultdict(set)
    for path in paths:
        if path and not is_unlabelled(path[0]):
            below[path[0]].update(path[1:2])
    names = {top: name for top in below if (name := split_name(top)).part}
    # "toy train" is a concept, but seg_train beside seg_test is a split.
    paired = {
        name.rest for name in names.values() if any(o.rest == name.rest and o != name for o in names.values())
    }
    parts: dict[str, Part] = {
        top: name.part for top, name in names.items() if not name.rest or name.rest in paired
    }
    parts |= {top: "train" for top in below if below[top] and _TRAINS.fullmatch(top)}
    # Whatever its name, a folder that repeats the training split's concepts is a split, such as PublicTest.
    concepts = {name for top in parts if parts[top] == "train" for name in below[top] if not name.isdigit()}
    for top in below.keys() - parts.keys():
        if len(below[top]) > 1 and below[top] <= concepts:
            parts[top] = "test" if "test" in top or "tst" in top else "train"
    only_splits = len(parts) == len(below) > 1

    def is_split(top: str) -> bool:
        if top not in _ORDINARY_WORDS or only_splits:
            return True
        is_alone = len(parts) == 1 and len(below) > 1 and below[top].isdisjoint(below)
        return bool(below[top]) and (top == "train" or not is_alone)

    splits = {top: part for top, part in parts.items() if is_split(top)}
    if "train" in splits.values():
        splits |= {top: part for top, part in parts.items() if part != "train"}
        for top in below.keys() - splits.keys():
            if any(top.endswith(ending) for ending in ("pred", "predict", "prediction", "inference")):
                splits[top] = ""
    return splits


def _wrappers_in_splits(paths: Many[Parts], splits: Many[str]) -> set[Parts]:
    """Find the folders such as train/train and train/images, which hold a whole split and are no concept."""
    below = defaultdict(set)
    for parts in paths:
        if parts[1:] and fold(parts[0]) in splits:
            below[parts[0]].add(parts[1])
    concepts = {name for names in below.values() if len(names) > 1 for name in names}
    return {
        (top, name)
        for top, names in below.items()
        for name in names - concepts
        if is_container(name) or fold(name) == fold(top)
    }
