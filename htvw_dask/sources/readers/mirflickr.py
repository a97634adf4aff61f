"""MIRFLICKR as it is published, with a list of photo numbers for each concept."""

import re

from htvw_dask.runtime.storage import files
from htvw_dask.sources.readers.source import Source
from htvw_dask.sources.readers.text_lists import lines_of, lines_of_each, matches, positives_by_id
from htvw_dask.sources.rows import Collection, Row, as_tags

_MIRFLICKR_PHOTO = re.compile(r"((?:[^/]+/)?)im(\d+)\.jpg")
_MIRFLICKR_LIST = re.compile(r"(?:[^/]+/)?(?:[^/]*annotation[^/]*/)?([^/]+)\.txt", re.IGNORECASE)


def read(source: Source) -> Collection | None:
    folder, names = source.location, source.names or ()
    lists = [name for name in names if name.endswith(".txt")]
    roots = {name.partition("meta/tags/tags")[0] for name in lists if "meta/tags/tags" in name}
    photos = [match for match in matches(_MIRFLICKR_PHOTO, names) if match[1] in roots] if roots else []
    if not photos:
        return None
    photos.sort(key=lambda match: int(match[2]))
    # NAME_r1.txt is a stricter reading of NAME.txt, and not one of the 24 concepts.
    concepts = {
        match[0]: match[1]
        for match in matches(_MIRFLICKR_LIST, lists)
        if not match[1].endswith("_r1") and "".join("".join(lines_of(folder, match[0])).split()).isdigit()
    }
    notices = (
        [] if concepts else [f"{folder}: MIRFLICKR has no labels here; put its annotations in this folder"]
    )
    positives = positives_by_id(folder, concepts, {match[2] for match in photos}, notices)
    tags = lines_of_each(folder, [f"{match[1]}meta/tags/tags{match[2]}.txt" for match in photos], lists)
    rows = [
        Row(
            match[0],
            files.join(folder, match[0]),
            frozenset(positives[match[2]]),
            listed=bool(concepts),
            tags=as_tags(lines),
            split="train" if concepts else "",
        )
        for match, lines in zip(photos, tags, strict=True)
    ]
    return Collection(rows, notices, "MIRFLICKR")
