"""A model in a service, and a nightly job."""

import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import htvw_dask
from htvw_dask import cli
from htvw_dask.sources.images import photos
from tests import small

TABLE = "photos/collection.csv"


@pytest.fixture
def reads(monkeypatch):
    """The names of the photos that are opened."""
    names, pour = [], photos._stream_file
    monkeypatch.setattr(
        photos, "_stream_file", lambda at, *more: names.append(Path(at).name) or pour(at, *more)
    )
    return names


@pytest.fixture
def as_json(monkeypatch, capsys):
    def call(line):
        monkeypatch.setattr(sys, "argv", ["htvw", *line.split(), "--json"])
        capsys.readouterr()
        with pytest.raises(SystemExit) as leaving:
            cli.main()
        printed = json.loads(capsys.readouterr().out)
        assert (printed["ok"], printed.get("exit_status", 0)) == (not leaving.value.code, leaving.value.code)
        return printed

    return call


def add_photo(name):
    Image.open("album/dog/000.jpg").rotate(sum(name.encode())).save(name)


def test_a_loaded_model_agrees_with_predict_and_writes_nothing(table, finished, tmp_path):
    expected, before = htvw_dask.predict(finished, table, tmp_path, quiet=True), small.snapshot(finished)
    rows, model = small.read_rows(table), htvw_dask.load_model(finished)
    found = model.predict([table.parent / row["path"] for row in rows], [row["tags"] for row in rows])
    np.testing.assert_allclose(found.scores, expected.scores, atol=1e-4)
    assert list(found.scores) == model.concepts == expected.concepts
    assert found.labels.concept.tolist() == expected.labels.concept.tolist()
    assert small.snapshot(finished) == before


def test_every_form_of_a_picture_scores_the_same_from_many_threads(table, finished, tmp_path):
    Image.open(table.parent / "photos/003.jpg").save(path := tmp_path / "a.png")
    (exif := Image.Exif())[274] = 6
    Image.open(path).rotate(90, expand=True).save(tmp_path / "turned.png", exif=exif)
    pixels, model = np.array(Image.open(path)), htvw_dask.load_model(finished)
    good = [path, path.as_uri(), path.read_bytes(), Image.open(tmp_path / "turned.png"), pixels, pixels / 255]
    bad = [tmp_path / "absent.jpg", b"", None, pixels[..., :2]]
    found = model.predict([*good, *bad])
    assert found.scores.index.tolist() == [str(path), path.as_uri(), 2, 3, 4, 5]
    assert found.skipped.path.tolist() == [str(bad[0]), 7, 8, 9]
    np.testing.assert_allclose(found.scores, found.scores.iloc[[0] * 6], atol=1e-5)
    with ThreadPoolExecutor(4) as pool:
        for alone in pool.map(model.predict, good * 4):
            np.testing.assert_allclose(alone.scores, found.scores.iloc[:1], atol=1e-5)
    assert model.predict([]).scores.shape == (0, 5)


def test_only_new_reads_only_what_is_new_and_gives_what_a_whole_prediction_does(home, reads):
    small.plant("album/broken.jpg")
    htvw_dask.predict("run", "album", "out", quiet=True)
    small.run(TABLE, "run", config="tiny.yaml")  # the same model, saved again
    reads.clear()
    assert htvw_dask.predict("run", "album", "out", only_new=True, quiet=True).n_kept == 25
    assert reads == []
    add_photo("album/new.jpg")
    add_photo("album/dog/003.jpg")
    assert htvw_dask.predict("run", "album", "out", only_new=True, quiet=True).n_kept == 24
    assert sorted(reads) == ["003.jpg", "new.jpg"]
    htvw_dask.predict("run", "album", "whole", quiet=True)
    small.assert_same_scores("whole", "out")
    for name in "annotations.csv", "photos.csv":
        assert Path("out", name).read_text() == Path("whole", name).read_text()


def test_only_new_keeps_an_emptied_inbox_and_starts_again_for_another_model(home):
    htvw_dask.predict("run", "album/dog", "out", quiet=True)
    os.mkdir("inbox")
    add_photo("inbox/000.jpg")
    result = htvw_dask.predict("run", "inbox", "out", only_new=True, quiet=True)
    assert (result.n_scored, result.n_kept, result.scores.index.is_unique) == (9, 8, True)
    small.run(TABLE, "run", {"learner.c": 0.01}, config="tiny.yaml")
    result = htvw_dask.predict("run", "inbox", "out", only_new=True, quiet=True)
    assert (result.n_scored, result.n_kept) == (9, 0)
    assert "another model" in result.notices[0]


def test_update_repeats_a_run_from_anywhere_with_its_tables_and_answers(home, reads, as_json, monkeypatch):
    small.write_rows("fixes.csv", [{"path": "unlabelled/002.jpg", "concept": "dog", "value": 1}])
    small.run("album", "mine", {"seed": 3}, config="tiny.yaml", labels=["fixes.csv"])
    htvw_dask.open_run("mine").answer("unlabelled/005.jpg", "cat", True)
    add_photo("album/new.jpg")
    monkeypatch.chdir(home.parent)
    assert as_json("update home/mine --scheduler threads")["n_scored"] == 25
    labels = {(row["path"], row["concept"], row["source"]) for row in small.read_rows("home/mine/labels.csv")}
    assert labels >= {("unlabelled/002.jpg", "dog", "answered"), ("unlabelled/005.jpg", "cat", "answered")}
    assert json.loads(Path("home/mine/run.json").read_text())["settings"]["seed"] == 3
    reads.clear()
    as_json("update home/mine --scheduler threads")
    assert reads == []


def test_json_is_one_object_for_results_and_for_failures(home, as_json):
    assert as_json("index album --out index --config tiny.yaml --scheduler threads")["concepts"] == []
    assert [as_json(f"status {run}")["state"] for run in ("index", "run")] == ["indexed", "finished"]
    assert as_json("predict run album --out out")["n_scored"] == 24
    assert len(as_json("similar run photos/000.jpg --top 2")["matches"]) == 2
    shutil.rmtree("album")
    assert "album" in as_json("update index --scheduler threads")["error"]
    assert "deep-text" in as_json("search run dog")["error"]
    assert "--out" in as_json("run album")["error"]
