"""The small text files in which benchmarks list their photos, labels and tags."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from htvw_dask.runtime.storage import files
from htvw_dask.sources.paths.listing import is_photo
from htvw_dask.sources.rows import names_in
from htvw_dask.sources.tables.documents import text_lines


def matches(pattern: re.Pattern[str], names: Sequence[str]) -> list[re.Match[str]]:
    return [match for match in map(pattern.fullmatch, names) if match]


def lines_of(folder: str, name: str, encoding: str | None = "latin-1") -> list[str]:
    """The benchmarks' own files are Unicode or Latin-1."""
    location = files.join(folder, name)
    return "".join(text_lines(location, files.read_bytes(location), encoding)).splitlines()


def lines_of_each(folder: str, wanted: list[str], lists: Sequence[str]) -> list[list[str]]:
    """Read the lines of many small files; none for a file that is not among `lists`."""
    present = set(lists)
    with ThreadPoolExecutor(16 if files.is_url(folder) else 1) as pool:
        return list(pool.map(lambda name: lines_of(folder, name) if name in present else [], wanted))


def positives_by_id(
    folder: str, concepts: dict[str, str], photos: set[str], notices: list[str]
) -> dict[str, set[str]]:
    """Read the concepts of each photo, from a file for each concept that lists ids."""
    found: dict[str, set[str]] = defaultdict(set)
    for name, concept in concepts.items():
        named = names_in(concept)
        for line in filter(None, map(str.strip, lines_of(folder, name))):
            found[posixpath.splitext(line)[0] if is_photo(line) else line] |= named
    if absent := sorted(found.keys() - photos):
        notices.append(
            f"{folder}: {len(absent)} id(s) in the concepts' lists have no photo, such as {absent[0]!r}"
        )
    return found
