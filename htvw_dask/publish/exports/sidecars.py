"""XMP sidecars, for photo managers."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache
from urllib.parse import quote

from htvw_dask.errors import InputError
from htvw_dask.publish.exports.places import read_places
from htvw_dask.publish.exports.subset import EVERYTHING, Subset
from htvw_dask.publish.exports.summary import ExportSummary
from htvw_dask.publish.exports.tables import read_concepts
from htvw_dask.publish.exports.xmp_editing import Labels, content, packet_of, put_in, take_out
from htvw_dask.publish.exports.xmp_packet import MERGED, WHOLE, Packet, is_untouched
from htvw_dask.runtime.storage import files, writing
from htvw_dask.sources.answers.log import AnswerLog
from htvw_dask.sources.answers.replay import Answers
from htvw_dask.sources.keywords.embedded import read_embedded
from htvw_dask.sources.keywords.reading import sidecar_names
from htvw_dask.sources.paths.listing import is_photo, is_raw, raw_twins


def export(
    run: str,
    out: str,
    *,
    merge: bool = False,
    remove: bool = False,
    dry_run: bool = False,
    subset: Subset = EVERYTHING,
) -> ExportSummary:
    """With `remove`, only take our predictions out of the sidecars."""
    names: dict[tuple[str, str], list[str]] = defaultdict(list)
    for label in () if remove else subset.labels(run):
        names[label.path, label.source].append(label.concept)
    entries = [
        (path, location, Labels(*(names.get((path, source), ()) for source in Labels._fields)))
        for path, location in read_places(run).items()
    ]
    concepts = () if remove else [*read_concepts(run), *Answers.replay(AnswerLog(run)).former_names]
    return export_xmp(out, entries, concepts, merge=merge, remove=remove, dry_run=dry_run)


def export_xmp(
    out: str,
    entries: Iterable[tuple[str, str, Labels]],
    concepts: Collection[str] = (),
    *,
    merge: bool = False,
    remove: bool = False,
    dry_run: bool = False,
) -> ExportSummary:
    """Write PHOTO.xmp below the folder `out` for each (path, location, labels) with keywords.

    Without `merge` or `remove`, only a sidecar that is exactly as an earlier export left it is replaced, or
    removed when its photo no longer has keywords.
    """
    out = files.absolute(out)
    if files.is_file(out):
        raise InputError(f"{out} is a file; XMP sidecars need a folder")
    # Two photos may share a.xmp, as a raw file and its JPEG do.
    sharing, twins_in = defaultdict(list), cache(_twins_in)
    for path, location, labels in entries:
        folder, _, name = location.rpartition("/")
        raw = name if is_raw(name) else twins_in(folder).get(name, "")
        place = files.unpacked(files.join(out, _mirrored(out, path, location)))
        for target in _targets(out, place, raw):
            sharing[target].append((path, location, labels))
    written, kept = set[str](), set[str]()
    for target, photos in sharing.items():
        labels = Labels(
            *([name for *_, each in photos for name in each[n]] for n in range(len(Labels._fields)))
        )
        wanted = [path for path, _, each in photos if any(each)]
        try:
            old = _read(out, target)
            is_ours = old is None or is_untouched(old)
            if not (is_ours or merge or remove):
                raise InputError("it is somebody else's")
            photo = photos[0][1]
            new = (
                _fresh(photo, labels, concepts)
                if is_ours and not remove
                else _edited(old, photo, labels, concepts)
            )
        except (InputError, PermissionError):
            kept.update(wanted)
            continue
        written.update([path for path, _, _ in photos if new != old] if remove else wanted)
        if new != old and not dry_run:
            _replace(target, old, new)
    return ExportSummary(len(written - kept), len(kept))


def _twins_in(folder: str) -> dict[str, str]:
    """Give the name of the raw file beside each JPEG of a folder that has one."""
    with suppress(OSError, InputError):
        names = [] if files.is_web(folder) else list(filter(is_photo, files.children(folder or "/")))
        return {developed: raw for raw, developed in raw_twins(names).items()}
    return {}


def _targets(out: str, photo: str, raw: str) -> list[str]:
    """Choose the sidecars for a photo's place. `raw` names it, if it is a raw file, or its raw twin.

    Lightroom reads only b.xmp for b.CR2. But digiKam prefers that to b.CR2.xmp, and Immich and darktable
    prefer the other, so neither is made beside one that another program wrote.
    """
    own = [name for name in sidecar_names(photo) if writing.is_taken(name)][:1]
    if not raw:
        return own or sidecar_names(photo)[:1]
    names = sidecar_names(f"{photo.rpartition('/')[0]}/{raw}")
    taken = [
        *own,
        *(name for pair in (names[:2], names[2:]) for name in list(filter(writing.is_taken, pair))[:1]),
    ]
    new = [] if own or is_raw(photo) else sidecar_names(photo)[:1]
    with suppress(InputError, PermissionError):
        if all(is_untouched(_read(out, name) or b"") for name in taken):
            new.append(names[2])
    return list(dict.fromkeys([*taken, *new]))


def _read(out: str, target: str) -> bytes | None:
    if not files.is_url(out):
        inside = os.path.realpath(target).startswith(os.path.join(os.path.realpath(out), ""))
        if not inside or os.path.islink(target) or os.path.isdir(target):
            raise InputError("it lies behind a link")
    return files.read_bytes(target) if files.exists(target) else None


def _inside(photo: str, concepts: Collection[str]) -> Packet:
    """Read what a photo holds itself, less any keywords of ours that were embedded in it."""
    packet = Packet()
    with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError):
        packet = packet_of(read_embedded(photo))
    take_out(packet, concepts)
    return packet


def _fresh(photo: str, labels: Labels, concepts: Collection[str]) -> bytes | None:
    if not any(labels):
        return None
    put_in(packet := _inside(photo, concepts), labels)
    return packet.as_bytes(WHOLE)


def _edited(old: bytes | None, photo: str, labels: Labels, concepts: Collection[str]) -> bytes | None:
    if old is None:
        return None
    before = content(packet := Packet(old))
    take_out(packet, concepts)
    put_in(packet, labels, _inside(photo, concepts) if any(labels) else None)
    return old if content(packet) == before else packet.as_bytes(WHOLE if is_untouched(old) else MERGED)


def _replace(target: str, old: bytes | None, new: bytes | None) -> None:
    """Keep a copy of whatever we did not write. A file that has changed since it was read is refused."""

    def is_as_read(location: str) -> bool:
        return files.read_bytes(location) == old

    if old and not (is_untouched(old) or is_untouched(old, MERGED)):
        backup = f"{target}.{hashlib.sha256(old).hexdigest()[:8]}.before-htvw"
        writing.write(backup, old, is_as_read, durable=True, like=target)
    if new is None:
        writing.remove(target, is_as_read)
    else:
        writing.write(target, new, is_as_read, durable=bool(old), like=target if old else "")


def _mirrored(out: str, path: str, location: str) -> str:
    """The photo's place below `out`: its own if it lies there, else its path, else its whole location."""
    if os.path.normcase(location).startswith(os.path.normcase(files.join(out, ""))):
        path = location[len(files.join(out, "")) :]
    else:
        path = path.replace("\\", "/")
    if files.is_url(path) or re.match("~?/|[A-Za-z]:/", path) or ".." in path.split("/"):
        path = re.sub(r"^(//[?.]/)?([A-Za-z]):/", r"\2/", location.rpartition("://")[2].replace("\\", "/"))
    if os.sep == "\\":  # a URL may hold what Windows forbids, and a colon would name another file's stream
        path = re.sub('[:*?"<>|]', lambda match: quote(match[0]), path)
    return "/".join(part for part in path.split("/") if part not in ("", ".", ".."))
