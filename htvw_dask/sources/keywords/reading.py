"""Keywords embedded in photos (XMP, IPTC, Windows) and in XMP sidecars."""

import posixpath
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from difflib import get_close_matches

from htvw_dask.runtime.storage import files
from htvw_dask.sources.keywords import xmp
from htvw_dask.sources.keywords.embedded import read_embedded
from htvw_dask.sources.keywords.trees import Branch, branches_of, chosen_names, concept_names
from htvw_dask.sources.rows import Collection, Row, as_tags, fold, one_name

#: Past this many, the user is told how to choose among them.
MANY_KEYWORDS = 30


def sidecar_names(photo: str) -> list[str]:
    """Return the names under which photo managers look for a photo's sidecar."""
    return [base + suffix for base in (photo, posixpath.splitext(photo)[0]) for suffix in (".xmp", ".XMP")]


def add_as_labels(collection: Collection, twins: Mapping[str, str], wanted: Sequence[str]) -> Collection:
    """Add each photo's keywords to its labels, or only the `wanted` ones if any are named."""
    keywords, notices = _read_keywords(collection.rows, twins, with_given=True)
    branches = set().union(*keywords)
    if wanted:
        wanted = [name for given in wanted for name in _listed(given, branches)]
        concepts = chosen_names(branches, wanted)
        _check_found(wanted, concepts, notices)
    else:
        concepts = {branch: frozenset([name]) for branch, name in concept_names(branches).items()}
        if (n_concepts := len(set(concepts.values()))) > MANY_KEYWORDS:
            notices.append(
                f"{n_concepts:,} keywords become concepts; labels.keywords names the ones to learn"
            )
    labels = [frozenset().union(*map(concepts.__getitem__, of_photo)) for of_photo in keywords]
    pairs = list(zip(collection.rows, labels, strict=True))
    labelled_splits = {"train"} | {row.split for row, names in pairs if names and row.split}
    rows = [
        replace(row, positives=row.positives | names, listed=True, incomplete=not row.listed)
        if names or row.split in labelled_splits
        else row
        for row, names in pairs
    ]
    form = f"{collection.form}, with the photos' keywords as labels that may be incomplete"
    return replace(collection, rows=rows, form=form, notices=collection.notices + notices)


def add_as_tags(collection: Collection, twins: Mapping[str, str]) -> Collection:
    """Add each photo's keywords to its tags."""
    keywords, notices = _read_keywords(collection.rows, twins, with_given=False)
    rows = [
        replace(row, tags=as_tags([*row.tags, *(branch[-1] for branch in branches)]))
        for row, branches in zip(collection.rows, keywords, strict=True)
    ]
    return replace(collection, rows=rows, notices=collection.notices + notices)


def _listed(given: str, branches: Iterable[Branch]) -> list[str]:
    """Part ``dog,beach``, unless it is one keyword."""
    is_one = "," not in given or any(chosen_names(branches, [given]).values())
    return [given] if is_one else [name for name in given.split(",") if name.strip()]


def _check_found(
    wanted: Sequence[str], concepts: Mapping[Branch, frozenset[str]], notices: list[str]
) -> None:
    found = frozenset().union(*concepts.values())
    for name in wanted:
        if one_name(name) not in found:
            near = get_close_matches(name, {part for branch in concepts for part in branch}, 1)
            notices.append(
                f"labels.keywords: no photo has the keyword {name!r}"
                + (f"; is it {near[0]!r}?" if near else "")
            )
    leaves = [branch for branch, names in concepts.items() if fold(branch[-1]) in map(fold, names)]
    if apart := sorted(
        name for name in set(concept_names(leaves).values()) if name not in found and "/" in name
    ):
        notices.append(f"labels.keywords: namesakes are learned as one; to keep them apart, name {apart[:4]}")


def _read_keywords(
    rows: Sequence[Row], twins: Mapping[str, str], *, with_given: bool
) -> tuple[list[frozenset[Branch]], list[str]]:
    """Read each photo's keywords, with those of its raw file and less those that we predicted; and notices.

    The labels that an export copied into a sidecar count only `with_given`: as tags they would leak.
    """
    damaged: list[str] = []

    def keywords(location: str) -> frozenset[Branch]:
        photos = [location, *filter(None, [twins.get(location)])]
        branches: set[Branch] = set()
        for source in dict.fromkeys(name for photo in photos for name in (photo, *sidecar_names(photo))):
            try:
                found = _keywords_inside(source) if source in photos else xmp.parse(files.read_bytes(source))
            except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
                continue
            except (PermissionError, ValueError):
                damaged.append(source)
                continue
            ours = {
                xmp.PREDICTED_PARENT,
                xmp.ANSWERED_PARENT,
                *found.predicted,
                *(() if with_given else found.given),
            }
            barred = set(map(fold, ours))
            branches.update(branch for branch in branches_of(found) if fold(branch[-1]) not in barred)
        # One file may have a keyword's parents where another has not.
        placed = {fold(branch[-1]) for branch in branches if branch[1:]}
        return frozenset(branch for branch in branches if branch[1:] or fold(branch[0]) not in placed)

    locations = [row.location for row in rows]
    with ThreadPoolExecutor(16 if any(map(files.is_url, locations)) else 1) as pool:
        result = list(pool.map(keywords, locations))
    notices = []
    if damaged:
        notices.append(f"the keywords of {len(damaged)} file(s) cannot be read, such as {min(damaged)!r}")
    if not any(result):
        notices.append("no photo has keywords, embedded or in an XMP sidecar")
    return result, notices


def _keywords_inside(location: str) -> xmp.Keywords:
    inside = read_embedded(location)
    found = xmp.parse(inside.packet) if inside.packet else xmp.Keywords()
    # The older fields mirror XMP, cut short or in a poorer encoding, so they count only without it.
    found.names = found.names or set(inside.older_keywords)
    return found
