import random
import re

import pytest

from htvw_dask.errors import InputError
from htvw_dask.sources.answers.judgements import apply_judgements
from htvw_dask.sources.labels import concepts_of, label_matrix
from htvw_dask.sources.rows import Collection, Row

COLLECTION = Collection(
    [
        Row("x/a.jpg", "/p/x/a.jpg", frozenset({"dog", "sea"}), listed=True),
        Row("=b.jpg", "/p/=b.jpg"),
        Row("c.jpg", "/p/c.jpg", frozenset({"dog"}), listed=True, split="test"),
        Row(" caf\udce9.jpg", "/p/ caf\udce9.jpg"),
    ]
)


@pytest.fixture
def judge(tmp_path):
    def judge(*tables):
        for number, table in enumerate(tables):
            (tmp_path / f"{number}.csv").write_text("path,concept,value\n" + table)
        return apply_judgements(
            COLLECTION, [str(tmp_path / f"{number}.csv") for number in range(len(tables))]
        )

    return judge


def test_judgements_override(judge):
    found = judge(
        "x/a.jpg,DOG,0\nx\\a.jpg,sea,\n'=b.jpg,DOG,0\n./c.jpg,sea,TRUE\n",
        '/p/=b.jpg,DOG,1.0\n" caf\\udce9.jpg",sea,0\n',
    )
    assert concepts_of(found.rows) == ["dog", "sea"]
    assert label_matrix(found.rows, ["dog", "sea"], "negative").tolist() == [
        [0, -1],
        [1, -1],
        [1, 1],
        [-1, 0],
    ]
    assert [(row.listed, row.split) for row in found.rows] == [
        (row.listed, row.split) for row in COLLECTION.rows
    ]
    assert found.notices == []
    assert COLLECTION.rows[0].positives == {"dog", "sea"}


def test_a_new_concept_gets_a_notice(judge):
    assert "['dgo']" in judge("x/a.jpg,dgo,1\n").notices[0]


def test_an_empty_table_changes_nothing(judge):
    assert judge("") == COLLECTION


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("c.jpg,dog,1\nz.jpg,dog,1\n", "row 3: 'z.jpg' is not in the collection"),
        ("c.jpg,dog,-1\n", "row 2: value must be 1, 0 or empty, got '-1'"),
        ("c.jpg,,1\n", "row 2: the concept is empty"),
        ("c.jpg,dog,1\nc.jpg,Dog,0\n", "row 3: 'Dog' for 'c.jpg' contradicts row 2"),
    ],
)
def test_refusals(judge, table, message):
    with pytest.raises(InputError, match=re.escape(message)):
        judge(table)


def test_a_missing_table(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        apply_judgements(COLLECTION, [str(tmp_path / "typo.csv")])


@pytest.mark.parametrize("missing", ["negative", "unknown"])
def test_the_label_matrix_against_its_rule(missing):
    generator, rows, expected = random.Random(0), [], []
    for _ in range(200):
        said = {name: generator.choice([1, 0, -1, None]) for name in "abc"}
        listed = generator.random() < 0.5
        sets = (frozenset(name for name in said if said[name] == value) for value in (1, 0, -1))
        rows.append(Row("", "", *sets, listed=listed))
        default = 0 if listed and missing == "negative" else -1
        expected.append([default if said.get(name) is None else said[name] for name in "bad"])
    assert label_matrix(rows, ["B", "a", "d"], missing).tolist() == expected
    assert label_matrix([], ["a"], missing).shape == (0, 1)
