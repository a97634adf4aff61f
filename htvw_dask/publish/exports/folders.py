"""Links to the photos, or copies of them, in a folder for each concept."""

import hashlib
import json
import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from htvw_dask.errors import InputError, PhotoError
from htvw_dask.publish.exports.places import read_places
from htvw_dask.publish.exports.subset import EVERYTHING, Subset
from htvw_dask.publish.exports.summary import ExportSummary
from htvw_dask.runtime.storage import files, writing
from htvw_dask.runtime.storage.outputs import OutputFolder
from htvw_dask.sources.images.identity import PICTURE_DIGITS, key_of
from htvw_dask.sources.images.photos import read_photo
from htvw_dask.sources.rows import fold

#: Lists what was put here: for each name, the targets of its links or the checksums of its copies.
RECORD, _MARK = ".htvw-sorted.json", "htvw_sorted"
_MAX_STEM_BYTES, _COMPARED = 200, 40
_CHECKSUM = re.compile("[0-9a-f]{64}")


def _file_names(texts: Mapping[str, str]) -> dict[str, str]:
    """Give each key a name for its text that every file system takes, and that no other key gets."""
    safe = {key: re.sub(r'[\x00-\x1f/\\:*?"<>|]|^\.|[. ]$', "_", text) for key, text in texts.items()}
    counts, names = Counter(map(fold, safe.values())), {}
    for key, name in safe.items():
        stem, suffix = posixpath.splitext(name)
        if counts[fold(name)] > 1 or name != texts[key] or len(os.fsencode(name)) > _MAX_STEM_BYTES:
            short = os.fsencode(stem)[:_MAX_STEM_BYTES].decode(errors="ignore")
            name = f"{short}-{hashlib.sha256(os.fsencode(key)).hexdigest()[:8]}{suffix[:10]}"
        names[key] = name
    return names


def _wanted(run: str, places: Mapping[str, str], subset: Subset) -> dict[str, str]:
    """Give the photo's location for each name below the folder."""
    by_concept: dict[str, dict[str, str]] = defaultdict(dict)
    for label in subset.labels(run):
        by_concept[label.concept][places[label.path]] = re.split(r"[/\\]", label.path)[-1]
    folders = _file_names({concept: concept for concept in by_concept})
    return {
        f"{folders[concept]}/{name}": location
        for concept, photos in by_concept.items()
        for location, name in _file_names(photos).items()
    }


def _proof_of(location: str) -> str:
    if os.path.islink(location):
        return os.readlink(location)
    return hashlib.sha256(files.read_bytes(location)).hexdigest() if files.is_file(location) else ""


def _has_proof(proof: str, location: str) -> bool:
    return _proof_of(location) == proof


def _read_record(location: str) -> dict[str, list[str]] | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        return dict(json.loads(files.read_bytes(location))[_MARK])
    return None


def _check_place(run: str, out: str, wanted: Mapping[str, str], *, copy: bool) -> None:
    collection = OutputFolder(run).ledger.collection
    if collection and files.join(out, "").startswith(files.join(collection, "")):
        raise InputError(f"--out: in {collection} the next run would take these folders for labels")
    if not copy and (
        files.is_url(out) or any(files.is_url(at) or files.unpacked(at) != at for at in wanted.values())
    ):
        raise InputError("links work only among ordinary local files; add --copy")


def _picture(data: bytes) -> str:
    return key_of(data)[:PICTURE_DIGITS]


def _stem(name: str) -> str:
    """Give what a photo's name and the names of its copies have in common."""
    stem = posixpath.splitext(re.split(r"[/\\]", name)[-1])[0]
    return re.sub(r"[\W_]", "", re.sub(r"(-[0-9a-f]{8})+$", "", stem))[:_COMPARED]


def _last_copies(copies: Mapping[str, str], places: Mapping[str, str], pictures: set[str]) -> set[str]:
    """Select the copies, by name, whose picture is neither among `pictures` nor in a photo of that name."""
    namesakes = defaultdict(list)
    for path, location in places.items() if copies else ():
        namesakes[_stem(path)].append(location)

    def picture_at(location: str) -> str:
        with suppress(PhotoError):
            return _picture(read_photo(location))
        return ""

    return {
        name
        for name, location in copies.items()
        if (picture := picture_at(location)) not in pictures
        and picture not in filter(None, map(picture_at, namesakes[_stem(name)]))
    }


def export(
    run: str, out: str, *, copy: bool = False, dry_run: bool = False, subset: Subset = EVERYTHING
) -> ExportSummary:
    """Our links go when their label has gone, and so do our unchanged copies, unless one is the last.

    A folder of copies stays one. Nothing else is touched.
    """
    writing.require(record := files.join(out, RECORD), lambda at: _read_record(at) is not None)
    earlier, places, proofs, pictures = _read_record(record) or {}, read_places(run), {}, set[str]()
    copy = copy or any(_CHECKSUM.fullmatch(proof) for of_name in earlier.values() for proof in of_name)
    _check_place(run, out, wanted := _wanted(run, places, subset), copy=copy)

    def is_ours(location: str) -> bool:
        return _proof_of(location) in earlier.get(location.removeprefix(files.join(out, "")), ())

    def keep_record(content: Mapping[str, list[str]]) -> None:
        writing.write(record, writing.json_bytes({_MARK: content}), lambda _: True, durable=True)

    for name, photo in wanted.items():
        if files.is_file(photo) and (not writing.is_taken(at := files.join(out, name)) or is_ours(at)):
            with suppress(PhotoError):
                proofs[name] = hashlib.sha256(data := read_photo(photo)).hexdigest() if copy else photo
                pictures |= {_picture(data)} if copy else set()
    unread = wanted.keys() - proofs
    found = {name: _proof_of(files.join(out, name)) for name in earlier if ".." not in name.split("/")}
    stale = {n for n, proof in found.items() if proof in earlier[n] and proof != proofs.get(n)} - unread
    last = _last_copies(
        {n: files.join(out, n) for n in stale if _CHECKSUM.fullmatch(found[n])}, places, pictures
    )
    summary = ExportSummary(len({wanted[n] for n in proofs}), len({wanted[n] for n in unread}) + len(last))
    if dry_run:
        return summary
    # A stopped export leaves nothing that the record does not name.
    keep_record(earlier | {name: [proof, *earlier.get(name, ())] for name, proof in proofs.items()})
    for name in last & proofs.keys():  # another picture has taken its photo's place
        stem, suffix = posixpath.splitext(at := files.join(out, name))
        writing.move(at, f"{stem}-{found[name][:8]}{suffix}", partial(_has_proof, found[name]))
    writing.remove_below(out, stale - last, is_ours)
    for name in proofs:
        if writing.is_taken(at := files.join(out, name)):
            continue
        if copy:
            writing.write(at, read_photo(wanted[name]), is_ours)
        else:
            writing.link(at, wanted[name])
    keep_record(
        {n: earlier[n] for n in earlier.keys() & (unread | last)} | {n: [p] for n, p in proofs.items()}
    )
    return summary
