import csv
import random
import re

import numpy as np
import pytest

from htvw_dask.errors import InputError
from htvw_dask.publish.exports.tables import (
    annotations_table,
    photos_table,
    read_annotations,
    read_scores,
    scores_table,
)
from htvw_dask.runtime.storage.writing import write_pieces


def save(location, table, *content):
    write_pieces(location, table(*content))


def cells(path):
    with open(path, newline="", encoding="utf-8") as stream:
        return list(csv.reader(stream))


def test_ordinary_text_is_unchanged_and_formulas_are_not(tmp_path):
    save(
        f"{tmp_path}/s.csv",
        scores_table,
        ["a b/é.jpg", "'=1.jpg"],
        ["dog", "@x"],
        np.array([[1 / 3, 1], [-0.0, 1e-12]]),
    )
    assert (tmp_path / "s.csv").read_text() == "path,dog,'@x\na b/é.jpg,0.3333333333,1\n''=1.jpg,0,1e-12\n"
    save(
        f"{tmp_path}/a.csv",
        annotations_table,
        [("'a.jpg", ["+1", "b, c"], "given"), ("b.jpg", [], "predicted")],
    )
    assert cells(tmp_path / "a.csv")[1:] == [["'a.jpg", "'+1;b, c", "given"], ["b.jpg", "", "predicted"]]
    save(f"{tmp_path}/p.csv", photos_table, iter([("-a.jpg", ""), ("b.jpg", "=empty")]))
    assert cells(tmp_path / "p.csv") == [
        ["path", "status", "reason"],
        ["'-a.jpg", "ok", ""],
        ["b.jpg", "skipped", "'=empty"],
    ]


def test_any_name_survives(tmp_path):
    generator = random.Random(0)
    paths = sorted(
        {"".join(generator.choices("'=+-@\t\r\n \",;|\\é犬\udce9a", k=4)) + ".jpg" for _ in range(500)}
    )
    concepts = ["path", "=1+1", "a, b", "007", "NA", 'the "x"', "caf\udce9"]
    scores = np.random.default_rng(0).random((len(paths), len(concepts))) ** 20
    save(f"{tmp_path}/scores.csv", scores_table, paths, concepts, scores)
    found = read_scores(str(tmp_path))
    assert found[:2] == (paths, concepts)
    np.testing.assert_allclose(found[2], scores, rtol=1e-9)
    assert not any(re.match(r"[=+\-@\t\r]", cell) for row in cells(tmp_path / "scores.csv") for cell in row)

    entries = [(path, generator.sample(concepts, generator.randrange(3)), "given") for path in paths]
    save("memory://results/annotations.csv", annotations_table, entries)
    assert read_annotations("memory://results") == entries


def test_scores_after_a_trip_through_a_spreadsheet(tmp_path):
    (tmp_path / "s.csv").write_bytes(
        "Path;Café;dog;Remarks\r\na.jpg;0,25;1,5E-05;good\r\n;;\r\n".encode("cp1252")
    )
    paths, concepts, scores = read_scores(f"{tmp_path}/s.csv", encoding="cp1252")
    assert (paths, concepts, scores.tolist()) == (["a.jpg"], ["Café", "dog"], [[0.25, 1.5e-5]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("path,dog\na.jpg,high\nb.jpg,1\n", "row 2: the score of 'dog' must be a number, got 'high'"),
        ("path,dog,cat\na.jpg,1,nan\n", "the score of 'cat' must be a number"),
        ("path,dog,cat\na.jpg,1\nb.jpg,1,1\n", "the score of 'cat' must be a number"),
        ("path,dog\na.jpg,1\na.jpg,0\n", "row 3: 'a.jpg' already has scores in row 2"),
        ("path,dog,Dog\na.jpg,1,1\n", "one column of numbers for each concept"),
        ("path\na.jpg\n", "one column of numbers for each concept"),
    ],
)
def test_bad_scores(tmp_path, content, message):
    (tmp_path / "s.csv").write_text(content)
    with pytest.raises(InputError, match=re.escape(message)):
        read_scores(f"{tmp_path}/s.csv")
