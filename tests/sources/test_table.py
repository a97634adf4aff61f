"""Arrow tables against the lists that they stand for."""

import random

import numpy as np
import pytest

from htvw_dask.methods.arrays import places_in
from htvw_dask.publish.annotate import spool
from htvw_dask.sources import text_columns
from htvw_dask.sources.labels import label_matrix, open_labels
from htvw_dask.sources.rows import Row
from htvw_dask.sources.table import PhotoTable

WORDS = ["", "a", "é", "\udce9", "犬", "a/b", "\0", " ", "x" * 300]


def random_rows(seed, count=40):
    rng = random.Random(seed)

    def text():
        return "".join(rng.choices(WORDS, k=2))

    def names():
        return frozenset(rng.sample("abc", rng.randrange(3)))

    def row():
        labels = names(), names(), names(), rng.random() < 0.5
        use = tuple(sorted(names())), rng.choice(["", "train", "test"]), text()
        return Row(text(), text(), *labels, *use, names(), names(), names(), rng.random() < 0.5)

    return [row() for _ in range(count)]


def whole(rows):
    return [(row, row.judged, row.asked, row.checked) for row in rows]


@pytest.fixture(autouse=True)
def short_pieces(monkeypatch):
    monkeypatch.setattr(text_columns, "BATCH_ROWS", 7)


@pytest.mark.parametrize("seed", range(5))
def test_a_table_gives_back_its_rows_also_from_the_store(seed):
    table = PhotoTable.of(rows := random_rows(seed))
    assert (
        whole(table)
        == whole(PhotoTable(text_columns.as_table(text_columns.as_array(table.arrow))))
        == whole(rows)
    )
    assert (table[-1], table[np.int64(3)], table[5:30:4]) == (rows[-1], rows[3], rows[5:30:4])
    assert table[table.is_test] == [row for row in rows if row.split == "test"]
    assert table.with_labels({2: rows[9]})[2].positives == rows[9].positives
    for marks in (lambda each: label_matrix(each, "abc", "negative"), lambda each: open_labels(each, "abc")):
        np.testing.assert_array_equal(marks(table), marks(rows))
    with pytest.raises(IndexError):
        table[len(rows)]


def test_paths_and_digests_are_found():
    table = PhotoTable.of(Row(word, "") for word in WORDS)
    assert [table.find(word) for word in (*WORDS, "b")] == [*range(len(WORDS)), None]
    wanted = np.array(["b2", "b", "b22", "d4", "a1"], "S")
    assert places_in(np.array(["a1", "b2", "c3"], "S"), wanted).tolist() == [1, -1, -1, -1, 0]


@pytest.mark.parametrize("limit", [0, 2**20])
def test_a_spool_is_indexed_like_its_matrix(monkeypatch, limit):
    monkeypatch.setattr(spool, "MAX_HELD_BYTES", limit)
    monkeypatch.setattr(spool, "ROWS_AT_ONCE", 4)
    matrix, kept = np.random.default_rng(0).random((10, 3)), spool.Spool(10, 3)
    kept[:6], kept[6:] = matrix[:6], matrix[6:]
    for key in (np.s_[:, 1], np.s_[2:5], matrix[:, 0] > 0.5, (np.array([7, 2]), 2), (3, 1), np.zeros(0, int)):
        np.testing.assert_array_equal(kept[key], matrix[key])
    np.testing.assert_array_equal(list(kept), matrix)
