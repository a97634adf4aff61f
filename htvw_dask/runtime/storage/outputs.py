"""A folder of results, whose files have everyday names and change as a set.

Its ledger holds the checksums of the last few sets that htvw wrote there, which shows whose a file is. A new
set is first written as drafts. Writing the ledger commits it, and the drafts are then renamed. If that is cut
short, whichever command opens the folder next renames the rest.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import islice

from pydantic import BaseModel

from htvw_dask.errors import HtvwError
from htvw_dask.redaction import redact
from htvw_dask.runtime.storage import files, writing

LEDGER = ".htvw.json"
N_SETS = 20
TABLES = "scores.csv", "annotations.csv", "photos.csv"
#: How each file begins. That is the proof in a folder without a ledger, as format 1 left them.
_BEGINNINGS = {
    "scores.csv": rb"path,[^\r\n]+\n(\Z|[^\r\n]+,[\d.e-]+\n)",
    "annotations.csv": rb"path,labels,source\n",
    "photos.csv": rb"path,status,reason\n",
    "origins.csv": rb"path,location,given\n",
    "metrics.json": rb'\{\n "(archive|cross_validation)": ',
    "report.html": rb'<!doctype html>\n<html lang="en">\n<head>\n(.*\n){1,9}<title>.*htvw',
    "run.json": rb'\{\n "format_version": \d+,\n "versions": \{\n  "htvw": ',
    "model/model.json": rb'\{\n "format_version": \d+,\n "folder": "[0-9a-f]{12}"',
}
RUN_FILES = tuple(_BEGINNINGS)
#: Only `predict` writes this.
SEEN = "seen.csv"
#: Format 1 left these names to the user. So where a file of the user's had one first, ours is not written.
#: One of ours that has changed, as when a spreadsheet saves it again, is kept beside its successor.
OPTIONAL = "labels.csv", "doubtful_labels.csv", "duplicates.csv", SEEN, "regions.csv"
#: The folder of a large result's Parquet files, whose number changes.
DATA_SET = "parquet"
_PART = re.compile(rf"{DATA_SET}/part-\d+\.parquet")


class Ledger(BaseModel):
    #: Each set's checksums by file name, the newest set first.
    sets: list[dict[str, str]] = []
    #: For each file of the newest set, its draft's name without the file's.
    drafts: dict[str, str] = {}
    #: The collection that the newest set is about.
    collection: str = ""


@contextmanager
def _replacing(location: str) -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        raise HtvwError(
            f"{location} cannot be replaced ({error.strerror or error}); "
            "close any program that has it open, and run the same command again"
        ) from error


class OutputFolder:
    def __init__(self, location: str) -> None:
        """Open a folder, which need not exist, and finish a change that was cut short."""
        self.location = location
        self._checksums: dict[tuple[object, ...], str] = {}
        try:
            self.ledger = Ledger.model_validate(files.read_json(self._at(LEDGER)))
        except (FileNotFoundError, NotADirectoryError, ValueError):
            self.ledger = Ledger()
        self._rename_drafts()

    def _at(self, name: str) -> str:
        return files.join(self.location, name)

    def _checksum(self, name: str) -> str:
        """Return a file's SHA-256, or "" if no ordinary file has this name."""
        fs, path = files.filesystem(self._at(name))
        if not files.is_file(self._at(name)):
            return ""
        details, digest = fs.info(path), hashlib.sha256()
        key = name, details["size"], details.get("ino"), files.modified(details)
        if key not in self._checksums:
            with files.open_stream(self._at(name)) as stream:
                for piece in iter(partial(stream.read, 2**23), b""):
                    digest.update(piece)
            self._checksums[key] = digest.hexdigest()
        return self._checksums[key]

    def _beginning(self, name: str) -> bytes:
        """Return a file's first bytes if it begins as ours do, else none."""
        fs, path = files.filesystem(self._at(name))
        start = fs.cat_file(path, start=0, end=2**20) if name in _BEGINNINGS and self._checksum(name) else b""
        return start if start and re.match(_BEGINNINGS[name], start) else b""

    def _adopted(self) -> dict[str, str]:
        """Recognise the set in a folder without a ledger. One table alone could be the user's copy."""
        found = {name: start for name in RUN_FILES if (start := self._beginning(name))}
        first_paths = {found[name].split(b"\n")[1].partition(b",")[0] for name in TABLES[:2] if name in found}
        if len(first_paths) > 1:
            del found["scores.csv"]
        if found.keys() & {"run.json", "model/model.json"}:
            return {name: self._checksum(name) if name in found else "" for name in RUN_FILES}
        return {name: self._checksum(name) for name in TABLES} if found.keys() >= set(TABLES) else {}

    def _sets(self) -> list[dict[str, str]]:
        if not self.ledger.sets and (adopted := self._adopted()):
            self.ledger.sets = [adopted]
        return self.ledger.sets

    def names(self) -> set[str]:
        """Return the names under which htvw has written here."""
        return {name for checksums in self._sets() for name in checksums}

    def wrote(self, location: str) -> bool:
        """Say whether a file in this folder is exactly as htvw left it."""
        name = location.removeprefix(self.location.rstrip("/") + "/")
        known = {checksums.get(name) for checksums in self._sets()} - {None, ""}
        return bool(known) and self._checksum(name) in known

    def is_current(self, name: str) -> bool:
        """Say whether a file is exactly as the newest set has it."""
        return any(checksums.get(name) == self._checksum(name) != "" for checksums in self._sets()[:1])

    def _is_users(self, name: str) -> bool:
        return writing.is_taken(self._at(name)) and not self.wrote(self._at(name))

    def _aside(self, name: str) -> str:
        """Return the name under which a changed file of ours is kept, or "" if it must stay where it is."""
        if name not in self.names() or not (checksum := self._checksum(name)[:8]):
            return ""
        if name in OPTIONAL:
            return name.replace(".csv", f".edited-{checksum}.csv")
        return f"{name}.damaged-{checksum}" if name.endswith(".json") else ""

    def check(self, names: Iterable[str], subfolders: Iterable[str] = ()) -> None:
        """Refuse to go on if writing these files, or into these subfolders, would touch what is not ours."""
        writing.check_folder(self.location)
        for name in subfolders:
            if files.is_file(self._at(name)) or (
                files.children(self._at(name)) and not self.is_run_folder(name)
            ):
                raise writing.in_the_way(self._at(name))
        for name in names:
            if self._is_users(name) and not self._aside(name):
                changed = ["it has changed since htvw wrote it"] if name in self.names() else []
                raise writing.in_the_way(self._at(name), *changed)

    def is_run_folder(self, subfolder: str = "store") -> bool:
        """Say whether a run has finished here, or has begun to fill this subfolder."""
        fs, path = files.filesystem(self._at(subfolder))
        below = (f"/{top}/{name}" for top, _, names in islice(fs.walk(path), 1000) for name in names)
        return "run.json" in self.names() or any(map(writing.has_our_name, below))

    def holds_predictions(self) -> bool:
        return files.exists(self._at(SEEN)) and not self.is_run_folder()

    def check_whole(self) -> None:
        """Refuse files of different sets, which are left if a stopped job's drafts are deleted."""
        if len(sets := self.ledger.sets) > 1:
            ours = {(name, self._checksum(name)) for name in sets[0] if self.wrote(self._at(name))}
            if not any(ours <= checksums.items() for checksums in sets):
                older = min(ours - sets[0].items())[0]
                raise HtvwError(
                    f"{self._at(older)} is from an earlier run than the files beside it; run the job again"
                )

    def replace(
        self, contents: Mapping[str, Iterable[bytes]], collection: str = "", *, amend: bool = False
    ) -> list[str]:
        """Write all these files or none. Each is given in pieces. Return notices about the user's.

        With `amend`, they join the other files of the newest set.
        """
        changed = {name: self._aside(name) for name in OPTIONAL if name in contents and self._is_users(name)}
        taken = [name for name, aside in changed.items() if not aside]
        contents = {name: pieces for name, pieces in contents.items() if name not in taken}
        with ExitStack() as undo:
            drafts = {}
            for name, pieces in contents.items():
                drafts[name] = writing.Draft(self._at(name), pieces)
                undo.callback(drafts[name].discard)
            checksums = (self._sets()[0] if amend else {}) | {name: d.checksum for name, d in drafts.items()}
            sets = [checksums, *(older for older in self._sets() if older != checksums)][:N_SETS]
            self.check(name for name in contents if self._checksum(name) != checksums[name])
            for name in contents:
                self._make_way(name, checksums[name])
            endings = {name: draft.location.removeprefix(self._at(name)) for name, draft in drafts.items()}
            ledger = Ledger(sets=sets, drafts=endings, collection=redact(collection))
            try:
                writing.write(self._at(LEDGER), writing.json_bytes(ledger.model_dump()), durable=True)
            except (KeyboardInterrupt, SystemExit):  # the ledger may be written, and then needs the drafts
                undo.pop_all()
                raise
            undo.pop_all()
        self.ledger = ledger
        try:
            self._rename_drafts()
        except (KeyboardInterrupt, SystemExit):  # too late to go back
            self._rename_drafts()
            raise
        parts = [f"{DATA_SET}/{name}" for name in files.children(self._at(DATA_SET))]
        writing.remove_below(self.location, [*files.children(self.location), *parts], self.is_draft)
        writing.remove_below(self.location, [name for name in parts if name not in checksums], self.wrote)
        return [
            f"{self._at(name)} had changed since htvw wrote it; that version is now {aside}"
            if aside
            else f"{self._at(name)} is yours, so htvw did not write its table of that name"
            for name, aside in changed.items()
        ]

    def is_draft(self, location: str) -> bool:
        """Say whether a file is the draft of a result, which a stopped job left."""
        name = writing.DRAFT.sub("", location).removeprefix(self.location.rstrip("/") + "/")
        is_ours = name in (LEDGER, *RUN_FILES, *OPTIONAL) or _PART.fullmatch(name)
        return bool(is_ours and writing.DRAFT.search(location))

    def _make_way(self, name: str, new_checksum: str) -> None:
        """Keep a changed file under another name. Windows refuses to rename an open file even to its own."""
        location, checksum = self._at(name), self._checksum(name)
        if self.wrote(location):
            with _replacing(location):
                writing.move(location, location, self.wrote)
        elif checksum not in ("", new_checksum):
            aside = self._aside(name)
            with _replacing(location):
                writing.move(location, self._at(aside), lambda _: self._checksum(aside) == checksum)

    def _rename_drafts(self) -> None:
        for name, ending in self.ledger.drafts.items():
            if writing.DRAFT.fullmatch(ending) and files.exists(draft := self._at(name) + ending):
                with (
                    suppress(FileNotFoundError),
                    _replacing(self._at(name)),
                ):  # another command may be quicker
                    writing.move(draft, self._at(name), self.wrote)
