"""ImageCLEF 2012 as it is published, with a list of ids for each concept."""

import re

from htvw_dask.runtime.storage import files
from htvw_dask.sources.paths.listing import is_photo
from htvw_dask.sources.readers.source import Source
from htvw_dask.sources.readers.text_lists import lines_of_each, matches, positives_by_id
from htvw_dask.sources.rows import Collection, Row, as_tags

_CLEF_PHOTO = re.compile(r"((?:train_|test_)?)images/(?:images/)?([^/]+)\.\w+")
_CLEF_LIST = re.compile(r"((?:train_|test_)?)(?:annotations/)?concepts/([^/]+)\.txt")


def read(source: Source) -> Collection | None:
    folder, names = source.location, source.names or ()
    lists = [name for name in names if name.endswith(".txt")]
    found = matches(_CLEF_LIST, lists)
    photos = [match for match in matches(_CLEF_PHOTO, names) if is_photo(match[0])] if found else []
    if not photos:
        return None
    rows: list[Row] = []
    collection = Collection(rows, form="ImageCLEF")
    for part in sorted({match[1] for match in photos}, reverse=True):
        in_part = [match for match in photos if match[1] == part]
        concepts = {match[0]: match[2] for match in found if match[1] == part}
        positives = positives_by_id(folder, concepts, {match[2] for match in in_part}, collection.notices)
        tags = lines_of_each(folder, [f"{part}metadata/tags/{match[2]}.txt" for match in in_part], lists)
        rows += [
            Row(
                match[0],
                files.join(folder, match[0]),
                frozenset(positives[match[2]]),
                listed=bool(concepts),
                tags=as_tags(" ".join(lines).split()),
                split="test" if part == "test_" else "train" if concepts else "",
            )
            for match, lines in zip(in_part, tags, strict=True)
        ]
    return collection
