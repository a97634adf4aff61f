"""A rerun redoes just what changed."""

import json
from collections import Counter

import pytest

from tests import small

pytestmark = pytest.mark.system


def redone(run):
    stages = json.loads((run / "run.json").read_text())["stages"]
    return [name for name, stage in stages.items() if not stage["reused"]]


def stored(run, kind):
    return set((run / "store" / kind).glob("*/*/record.json"))


def test_nothing_changed(table, finished, rerun):
    small.run(table, rerun)
    assert redone(rerun) == []
    assert (rerun / "scores.csv").read_bytes() == (finished / "scores.csv").read_bytes()


@pytest.mark.parametrize(
    ("overrides", "first"),
    [({"learner.c": 2}, "train"), ({"graph.weights": "heat"}, "embed"), ({"graph.projection": 8}, "graph")],
)
def test_a_setting_redoes_its_stage_and_the_later_ones(table, rerun, overrides, first):
    small.run(table, rerun, overrides)
    later = ["graph", "embed", "train", "annotate"]
    assert redone(rerun) == later[later.index(first) :]


def test_another_order_reuses_the_descriptors_and_equals_a_fresh_run(table, rerun, tmp_path):
    for out in (rerun, tmp_path / "fresh"):
        small.run(table, out, {"features.words.topology.order": 1})
    assert "extract" not in redone(rerun)
    small.assert_same_scores(tmp_path / "fresh", rerun)


def test_judgements_only_train_again(table, rerun, tmp_path):
    (tmp_path / "marks.csv").write_text("path,concept,value\nphotos/003.jpg,lake,1\nphotos/007.jpg,lake,0\n")
    small.run(table, rerun, labels=[tmp_path / "marks.csv"])
    assert redone(rerun) == ["train", "annotate"]
    labels = {row["path"]: row["labels"].split(";") for row in small.read_rows(rerun / "annotations.csv")}
    assert "lake" in labels["photos/003.jpg"]
    assert "lake" not in labels["photos/007.jpg"]


def test_moved_photos_are_only_hashed(rows, finished, rerun, tmp_path):
    (tmp_path / "photos").rename(tmp_path / "moved")
    for row in rows:
        row["path"] = row["path"].replace("photos", "moved")
    small.run(small.write_rows(tmp_path / "own.csv", rows), rerun)
    assert redone(rerun) in (["catalog"], ["catalog", "annotate"])
    assert (small.scores(rerun)["moved/001.jpg"] == small.scores(finished)["photos/001.jpg"]).all()


def test_only_added_photos_are_encoded_and_refit_equals_a_fresh_run(rows, table, finished, tmp_path):
    out = tmp_path / "run"
    small.run(small.write_rows(tmp_path / "own.csv", rows[:-5]), out)
    before = stored(out, "vectors") | stored(out, "descriptors")
    small.run(table, out)
    added = (stored(out, "vectors") | stored(out, "descriptors")) - before
    keys = {photo for path in added for photo in json.loads(path.read_text())["meta"].get("photos", ())}
    assert Counter(map(type, keys)) == {str: 5, int: 5}  # digests for pixel features, and ids for the tags
    assert "vocabulary" not in redone(out)
    small.run(table, out, refit=True)
    small.assert_same_scores(finished, out, tolerance=0)


def test_vocabularies_are_refitted_when_the_collection_doubles(rows, table, finished, tmp_path):
    small.run(small.write_rows(tmp_path / "own.csv", rows[:40]), tmp_path / "run")
    small.run(table, tmp_path / "run")
    small.assert_same_scores(finished, tmp_path / "run")


def test_vocabularies_are_refitted_when_a_sampled_photo_becomes_test(rows, rerun, tmp_path):
    rows[0]["split"] = "test"
    small.run(small.write_rows(tmp_path / "own.csv", rows), rerun)
    assert "vocabulary" in redone(rerun)
