"""One offline page from a Report. Every text is escaped, and the page runs no script but its own."""

import hashlib
import os
import re
import shlex
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from htvw_dask.publish.report.content import Concept, Report
from htvw_dask.publish.report.grades import GRADES, in_percent
from htvw_dask.redaction import redact
from htvw_dask.runtime.execution.progress import duration

MAX_BYTES = 19_000_000
MAX_LISTED, MAX_REASONS = 200, 20
MAX_TEXT = 400
_ABSOLUTE = re.compile(r"[\w:]+://|(~|[A-Za-z]:)?[/\\]")


def _clip(text: str) -> str:
    return text if len(text) <= MAX_TEXT else f"{text[: MAX_TEXT // 2]}…{text[-MAX_TEXT // 2 :]}"


def _place(path: str) -> str:
    """The page is made to be sent, so an absolute path or a URL keeps only its end."""
    return _clip("…/" + re.split(r"[/\\]", path)[-1] if _ABSOLUTE.match(path) else path)


def _without_folders(text: str, folders: Iterable[str]) -> str:
    """Shorten the absolute paths in a message. Only the known `folders` may have spaces."""
    for folder in sorted(folders, key=len, reverse=True):
        text = text.replace(f"{folder}/", "…/") if folder.strip("/") else text
    return re.sub(rf"(?<![^\s'\"(\[=])(?:{_ABSOLUTE.pattern})([^\s/\\]*[/\\])+", "…/", text)


@cache
def _template() -> Template:
    loader = PackageLoader("htvw_dask.publish.report")
    pages = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    pages.filters |= {
        "clip": _clip,
        "place": _place,
        "duration": duration,
        "in_percent": lambda ends: in_percent(*ends),
        "quoted": shlex.quote,
        "number": "{:,}".format,
        "percent": "{:.0%}".format,
        "likelihood": lambda score: f"{min(max(score, 0.01), 0.99):.0%}",
        "plural": lambda count, noun: f"{count:,} {noun}{'' if count == 1 else 's'}",
        "webp": lambda data: "data:image/webp;base64," + b64encode(data).decode(),
    }
    script = loader.get_source(pages, "page.js")[0]
    digest = b64encode(hashlib.sha256(script.encode()).digest()).decode()
    shared = {"script": script, "script_hash": digest, "max_listed": MAX_LISTED, "max_reasons": MAX_REASONS}
    return pages.get_template("page.html", globals=shared | {"grades": GRADES})


def _shorten(concepts: list[Concept]) -> list[Concept]:
    """Shorten the galleries or, once they are all empty, drop concepts."""
    longest = max(len(tiles) for concept in concepts for tiles in concept.galleries.values())
    if not longest:
        return concepts[: len(concepts) * 3 // 4]
    n = longest * 5 // 6
    return [replace(c, galleries={kind: tiles[:n] for kind, tiles in c.galleries.items()}) for c in concepts]


def render(report: Report, run: Mapping[str, Any], skipped: Iterable[tuple[str, str]]) -> bytes:
    """Render the page within MAX_BYTES. `run` is what run.json holds. `skipped` has (path, reason) pairs."""
    by_reason, collection = defaultdict(list), run.get("collection", "")
    folders = [
        os.path.expanduser("~"),
        *(redact(at).rpartition("/")[0] for at in (collection, report.folder)),
    ]
    run = {**run, "notices": [_without_folders(text, folders) for text in run.get("notices", ())]}
    for path, text in skipped:
        reason = _without_folders(text, folders)
        by_reason[reason.partition(" (")[0]].append((path, reason))  # the rest is one file's detail
    reasons = sorted(by_reason.items(), key=lambda entry: (-len(entry[1]), entry[0]))
    concepts = report.concepts
    while True:
        text = _template().render(report=report, concepts=concepts, run=run, reasons=reasons)
        page = text.encode(errors="backslashreplace")
        if len(page) <= MAX_BYTES:
            return page
        concepts = _shorten(concepts)
