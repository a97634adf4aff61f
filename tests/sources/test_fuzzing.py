"""Whatever a file holds, reading it ends in rows or in one line. HTVW_FUZZ_ROUNDS lengthens the search."""

import json
import os
import random

import pytest

from htvw_dask.errors import InputError, PhotoError
from htvw_dask.sources.images.photos import read_photo
from htvw_dask.sources.reading import read_collection
from tests.sources import test_archives, test_keywords, test_table_forms
from tests.sources.test_exports_of_tools import EXPORTS
from tests.sources.trees import plant, write

ROUNDS = int(os.environ.get("HTVW_FUZZ_ROUNDS", 8))
ODD_VALUES = (
    None,
    True,
    -1,
    1e400,
    "",
    "\0",
    "../" * 99,
    "a/" * 3000,
    "\ud800",
    [],
    [[]],
    {},
    {"a": None},
    ["x", 1],
)
ODD_BYTES = (
    b"\0",
    b"\xff",
    b'"',
    b"\n",
    b",",
    b";",
    b"[",
    b"{",
    b"<",
    b"&",
    b"/",
    b"\\",
    b"'",
    b"9" * 5000,
    b" ",
)

SAMPLES = {
    **{name: (documents, list(photos)) for name, (documents, photos) in EXPORTS.items()},
    **{form: ({"t.csv": text}, test_table_forms.PHOTOS) for form, text in test_table_forms.FORMS.items()},
    **{name: ({name: value}, test_table_forms.PHOTOS) for name, value in test_table_forms.DOCUMENTS.items()},
    **{
        suffix: (
            {f"p.{suffix}": test_archives.packed(suffix, dict.fromkeys(test_archives.PHOTOS, b"?" * 9))},
            [],
        )
        for suffix in ("zip", "tar", "tar.gz", "tar.xz")
    },
    "keywords": (
        {"a.xmp": test_keywords.JAGUARS[0], "a.dng": b"II*\0\x08\0\0\0\1\0\xbc\2\1\0\4\0\0\0<a/>\0\0\0\0"},
        [],
    ),
}


def with_odd_value(value, generator):
    """Replace or drop one value somewhere in a JSON document."""
    if not (isinstance(value, dict | list) and value) or generator.random() < 0.15:
        return generator.choice(ODD_VALUES)
    value = value.copy()
    key = generator.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = with_odd_value(value[key], generator)
    if generator.random() < 0.1:
        del value[key]
    return value


def damaged(content, generator):
    if not isinstance(content, str | bytes):
        return json.dumps(with_odd_value(content, generator))
    data = bytearray(content.encode() if isinstance(content, str) else content)
    for _ in range(generator.randint(1, 4)):
        start = generator.randint(0, min(len(data), 3000))
        piece = generator.choice([*ODD_BYTES, b"", generator.randbytes(2), data[: generator.randint(0, 30)]])
        data[start : start + generator.choice([0, len(piece), len(piece), 9])] = piece
    return bytes(data)


@pytest.mark.parametrize("sample", SAMPLES)
def test_damage_ends_in_rows_or_one_line(tmp_path, sample):
    documents, photos = SAMPLES[sample]
    plant(tmp_path, *photos)
    generator = random.Random(sample)
    for _ in range(ROUNDS):
        name = generator.choice(list(documents))
        write(tmp_path, documents | {name: damaged(documents[name], generator)})
        for source in (tmp_path / name, tmp_path):
            try:
                found = read_collection(
                    str(source), labels_from="keywords" if sample == "keywords" else "folders"
                )
                lines = [found.summary, *found.notices, found.why_no_labels, found.why_no_photos]
                for row in found.rows if name.startswith("p.") else ():
                    read_photo(row.location)
            except (InputError, PhotoError) as error:
                lines = [str(error)]
            assert lines[0]
            assert not [line for line in lines if "\n" in line]
