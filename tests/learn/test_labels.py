"""Awkward photos and labels, through the whole job."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from htvw_dask import InputError
from tests import small


def row(path, labels="", tags="", split=""):
    return {"path": path, "labels": labels, "tags": tags, "split": split}


def test_the_run_folder(table, finished):
    given = small.read_rows(table)
    scores = small.read_rows(finished / "scores.csv")
    assert list(scores[0]) == ["path", "flower", "lake", "leaves", "pagoda", "trees"]
    assert [own["path"] for own in scores] == [own["path"] for own in given]
    assert all(((values > 0) & (values < 1)).all() for values in small.scores(finished).values())
    for own, annotation in zip(given, small.read_rows(finished / "annotations.csv"), strict=True):
        assert annotation["source"] == ("given" if own["split"] == "train" else "predicted")
        assert own["split"] != "train" or annotation["labels"] == own["labels"]
    description = json.loads((finished / "run.json").read_text())
    assert description["format_version"] == 3
    assert " ".join(description["stages"]) == "catalog extract vocabulary encode graph embed train annotate"


def test_bad_photos_are_skipped_with_their_reasons(rows, rerun, tmp_path):
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "text.jpg").write_text("not a picture")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "photos/000.jpg").read_bytes()[:2000])
    Image.new("RGB", (200, 200), "white").save(tmp_path / "blank.png")
    Image.new("RGB", (200, 200), "black").save(tmp_path / "tagged.png")
    Image.new("RGB", (1, 1)).save(tmp_path / "dot.png")
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (3, 2000), np.uint8)).save(
        tmp_path / "strip.png"
    )
    bad = ["missing.jpg", "empty.jpg", "text.jpg", "cut.jpg", "blank.png", "dot.png", "strip.png", "photos"]
    rows += [row(path, "ghost") for path in bad] + [row("tagged.png", tags="water")]
    result = small.run(small.write_rows(tmp_path / "own.csv", rows), rerun)
    photos = {own["path"]: own for own in small.read_rows(rerun / "photos.csv")}
    assert {path for path, own in photos.items() if own["status"] == "skipped"} == set(bad)
    assert "missing" in photos["missing.jpg"]["reason"]
    assert "nothing to go on" in photos["blank.png"]["reason"]
    assert (result.n_scored, result.n_skipped) == (81, 8)
    assert np.isfinite(list(small.scores(rerun).values())).all()
    assert any("left out ghost" in text for text in result.notices)


def test_six_photos_in_folders(table, tmp_path):
    for number, folder in enumerate(["cats", "cats", "dogs", "dogs", "unlabelled", "."]):
        (tmp_path / "in" / folder).mkdir(parents=True, exist_ok=True)
        shutil.copy(table.parent / f"photos/00{number}.jpg", tmp_path / "in" / folder)
    overrides = {"labels.exclusive": True, "features.words.words": 1024}
    result = small.run(tmp_path / "in", tmp_path / "in" / "run", overrides)
    assert result.concepts == ["cats", "dogs"]
    assert any("too few distinct descriptors for 1024 words" in text for text in result.notices)
    assert all(
        own["labels"] in result.concepts for own in small.read_rows(tmp_path / "in/run/annotations.csv")
    )


def test_copies_and_groups_share_a_fold_and_test_copies_are_predicted(rows, rerun, tmp_path):
    for number in range(50):
        shutil.copy(tmp_path / "photos/000.jpg", tmp_path / f"copy{number}.jpg")
        rows.append(
            row(f"copy{number}.jpg", rows[0]["labels"], rows[0]["tags"], "train" if number else "test")
        )
    for number, own in enumerate(rows):
        own["group"] = "trip" if number in (2, 4, 6, 8, 10, 12) else ""
        own["labels"] += ";holiday" if own["group"] else ""
    result = small.run(small.write_rows(tmp_path / "own.csv", rows), rerun)
    scores = small.scores(rerun)
    assert (scores["copy7.jpg"] == scores["photos/000.jpg"]).all()
    assert (scores["copy0.jpg"] != scores["photos/000.jpg"]).any()
    assert any("both the train and the test split: 1" in text for text in result.notices)
    # The fold that holds the whole trip never saw a holiday photo.
    assert result.metrics["cross_validation"]["per_concept"]["holiday"]["ap"] < 0.5


def test_unknown_labels_are_not_negatives(rows, rerun, tmp_path):
    for own in rows:
        own["labels"] = own["labels"] if own["split"] == "test" else own["labels"].split(";")[0]
    rows[0]["labels"] += ";once"
    result = small.run(small.write_rows(tmp_path / "own.csv", rows), rerun, {"labels.missing": "unknown"})
    assert "once" in result.concepts
    assert not result.metrics["cross_validation"]  # no photo is known not to show a concept


def test_a_concept_without_negatives_is_left_out_and_the_others_go_on(rows, rerun, tmp_path):
    rows = [own | {"labels": own["labels"] + ";photo"} for own in rows if own["split"]]
    result = small.run(small.write_rows(tmp_path / "own.csv", rows), rerun)
    assert len(result.concepts) == 5
    assert any("left out photo: it has no negatives" in text for text in result.notices)


@pytest.mark.parametrize(
    ("labels", "message"),
    [("", "no photo outside the test split has a label"), ("all", "all: it has no negatives")],
)
def test_nothing_to_train_is_said_before_any_work(rows, tmp_path, labels, message):
    table = small.write_rows(tmp_path / "own.csv", [row(own["path"], labels) for own in rows])
    with pytest.raises(InputError, match=message):
        small.run(table, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_table_whose_photos_are_elsewhere(table, tmp_path):
    with pytest.raises(InputError, match=r"every labelled photo was skipped.*the file is missing"):
        small.run(shutil.copy(table, tmp_path), tmp_path / "run")
