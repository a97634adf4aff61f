"""What each release wrote must open, whole, in this version, and what it offered must still be offered."""

import json
import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import typer
from PIL import Image

import htvw_dask
from htvw_dask import cli
from htvw_dask.index import extract
from htvw_dask.runtime.upgrade import FORMAT_VERSION
from htvw_dask.sources.images.photos import digest_of
from tests import small
from tests.api.test_lasting import with_comment
from tests.sources.images.test_cameras import GBR

pytestmark = [pytest.mark.system, pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))]


#: The changelog names these.
GONE = {
    "settings.images.version",
    "settings.resources.descriptors",
    "chosen.c",
    "chosen.hints",
    "chosen.stacked",
    "chosen.graph_choices",
}


def unpack(version, suffix, folder):
    shutil.unpack_archive(Path(__file__).with_name(f"version-{version}{suffix}.zip"), folder)


def settings_of(run):
    return json.loads(Path(run, "run.json").read_text())["settings"]


def keys_of(tree, above=""):
    """The dotted path of every key in nested mappings."""
    if not isinstance(tree, dict):
        return set()
    return {
        found for key, value in tree.items() for found in (above + key, *keys_of(value, f"{above}{key}."))
    }


@pytest.mark.parametrize("kind", ["svm", "same-class"])
def test_an_old_run_folder_predicts_exports_and_runs_again(tmp_path, version, kind):
    unpack(version, "", tmp_path)
    run, table = tmp_path / kind, tmp_path / "collection" / "collection.csv"
    htvw_dask.predict(run, table, tmp_path / "now", quiet=True)
    small.assert_same_scores(tmp_path / f"{kind}-predicted", tmp_path / "now", tolerance=0.02)
    labels = [small.read_rows(tmp_path / name / "annotations.csv") for name in ("now", f"{kind}-predicted")]
    assert labels[0] == labels[1]
    assert htvw_dask.predict(run, table, tmp_path / f"{kind}-predicted", quiet=True).n_scored == 20
    measured = json.loads((run / "metrics.json").read_text())["test"]["map"]
    assert htvw_dask.evaluate(run, table)["map"] == pytest.approx(measured)
    assert htvw_dask.export(run, tmp_path / "run.txt", format="imageclef").written == 20
    settings = json.loads((run / "run.json").read_text())["settings"]
    assert small.run(table, run, config=settings).n_scored == 20


def test_an_old_model_sees_colours_as_it_learned_them(tmp_path, version):
    unpack(version, "", tmp_path)
    (folder := tmp_path / "new").mkdir()
    with Image.open(tmp_path / "collection/photos/000.jpg") as photo:
        photo.save(folder / "plain.png")
        photo.save(folder / "profiled.png", icc_profile=GBR)
    htvw_dask.predict(tmp_path / "svm", folder, tmp_path / "now", quiet=True)
    assert np.allclose(*small.scores(tmp_path / "now").values()) == (version == 1)


@pytest.mark.usefixtures("toy")
def test_an_old_store_is_reused_and_every_output_keeps_its_fields(tmp_path, monkeypatch, version):
    unpack(version, "-store", tmp_path)
    monkeypatch.chdir(tmp_path)
    old = shutil.copytree("run", tmp_path / "old")
    assert len(htvw_dask.similar("run", "photos/000.jpg", top=3)) == 3
    monkeypatch.setattr(extract, "describe_photos", described := Mock(wraps=extract.describe_photos))
    small.run("collection/collection.csv", "run", config=(settings := settings_of(old)))

    stages = json.loads(Path("run/run.json").read_text())["stages"]
    assert (stages["extract"]["reused"], stages["vocabulary"]["reused"], described.call_count) == (
        True,
        True,
        0,
    )
    # Graphs of so few tags are all ties, which each kind of processor rounds its own way.
    untagged = [row["path"] for row in small.read_rows("collection/collection.csv") if not row["tags"]]
    small.run("collection/collection.csv", "fresh", config=settings)
    then, now = ([small.scores(run)[path] for path in untagged] for run in ("fresh", "run"))
    assert len(untagged) == 4
    np.testing.assert_allclose(now, then, atol=1e-3)
    for table in old.glob("*.csv"):
        assert table.read_text().split()[0] == Path("run", table.name).read_text().split()[0]
    for name in "run.json", "metrics.json", "model/model.json":
        before, after = (keys_of(json.loads(Path(run, name).read_text())) for run in (old, "run"))
        assert before - after <= GONE
    assert htvw_dask.export("run", "run.txt", format="imageclef").written == 16
    assert htvw_dask.export("run", "sidecars", format="xmp").kept == 0


@pytest.mark.usefixtures("toy")
def test_answers_of_version_1_find_photos_that_were_rewritten_before_the_upgrade(
    tmp_path, monkeypatch, version
):
    unpack(version, "-store", tmp_path)
    monkeypatch.chdir(tmp_path)
    settings = json.loads(Path("run/run.json").read_text())["settings"]
    paths = [row["path"] for row in small.read_rows("collection/collection.csv") if row["split"] != "test"][
        :2
    ]
    said = [
        {"do": "answer", "photo": digest_of(Path("collection", path).read_bytes()), "path": path}
        | {"concept": "mine", "value": True}
        for path in paths
    ]
    small.plant(
        "run/answers/00000001-0123abcd.json", json.dumps({"htvw_answers": 1, "changes": said}).encode()
    )
    if version == 1:  # which kept no index
        small.run("collection/collection.csv", "run", config=settings)
    for path in paths:
        with_comment(f"collection/{path}")
        assert (
            "answers from reviews: 2"
            in small.run("collection/collection.csv", "run", config=settings).notices
        )
    assert [row["path"] for row in small.read_rows("run/labels.csv") if row["source"] == "answered"] == paths


@pytest.mark.parametrize("first", ["review", "job"])
def test_a_reviewed_run_opens_with_all_answers_and_describes_no_photo(tmp_path, monkeypatch, version, first):
    if version == 1:
        pytest.skip("it had no review")
    unpack(version, "-reviewed", tmp_path)
    monkeypatch.chdir(tmp_path)
    shutil.copytree("run/answers", "fresh/answers")
    shown = small.run("collection/collection.csv", "fresh", config=settings_of("run")).scores
    assert list(shown) == list(pd.read_csv("shown.csv", index_col="path"))
    monkeypatch.setattr(extract, "describe_photos", described := Mock(wraps=extract.describe_photos))
    if first == "job":
        htvw_dask.run("collection/collection.csv", "run", scheduler="threads", quiet=True)
    with htvw_dask.open_run("run") as run:
        pd.testing.assert_frame_equal(
            run.scores, shown, atol=0.02, check_dtype=False, check_index_type=False, check_column_type=False
        )
        labels = run.save().labels
    answered = labels[labels.source == "answered"]
    assert answered[["path", "concept"]].values.tolist() == [
        ["photos/003.jpg", "pond"],
        ["photos/007.jpg", "mine"],
        ["photos/011.jpg", "mine"],
    ]
    assert json.loads(Path("run/run.json").read_text())["thresholds"]["trees"] == 0.3
    assert htvw_dask.predict("run", "collection/collection.csv", "now", quiet=True).concepts == list(shown)
    assert described.call_count == 0


def test_names_parameters_and_flags_only_grow(tmp_path, version):
    unpack(version, "-interface", tmp_path)
    public = json.loads((tmp_path / "public.json").read_text())
    for name, old in public["names"].items():
        assert name in htvw_dask.__all__
        now = small.parameters(getattr(htvw_dask, name))
        by_position = [entry for entry in old if entry[1] != "KEYWORD_ONLY"]
        assert now[: len(by_position)] == by_position
        assert all(entry in now for entry in old)
        assert not [entry for entry in now if entry[2] and entry not in old]
    commands = typer.main.get_command(cli.app).commands
    for name, old in public["flags"].items():
        now = small.flags(commands[name])
        assert old.keys() <= now.keys()
        assert not [flag for flag, needed in now.items() if needed and not old.get(flag)]
