"""Each script that gives a figure in the docs runs on a tiny collection, and prints that figure."""

import json
import re
import runpy
import sys
from pathlib import Path

import pandas as pd
import pytest
from distributed import Client

from jobs import review_speed
from jobs.peers import vlfeat_sift
from jobs.speed import descriptors, encoders, timing, whole
from tests import small

pytestmark = pytest.mark.system
needs_vlfeat = pytest.mark.skipif(not vlfeat_sift.available(), reason="needs VLFeat (Debian: libvlfeat-dev)")
LIGHT = {"images": {"size": 64}, "features": {"gist": {"kind": "gist"}}, "learner": {"folds": 2, "c": 1}}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Tables of one set of photos, and a run of two of them. Jobs in this process share one worker."""
    home = small.collection(tmp_path_factory.mktemp("jobs"), 240).parent
    (home / "small.yaml").write_text(json.dumps(LIGHT))
    rows = pd.read_csv(home / "collection.csv").dropna(subset="labels")
    rows.to_csv(home / "labelled.csv", index=False)
    rows[~rows.labels.str.contains(";")].to_csv(home / "classes.csv", index=False)
    examples = rows.index.isin(rows[rows.labels == "flower"].index[:5])
    rows.assign(labels=rows.labels.where(examples))[["path", "labels"]].to_csv(home / "one.csv", index=False)
    rows[~examples][["path", "labels"]].to_csv(home / "one.truth.csv", index=False)
    for name in "labelled", "one":
        small.run(home / f"{name}.csv", home / f"run-{name}", config=LIGHT)
    with Client(processes=False, n_workers=1, threads_per_worker=1, dashboard_address=None):
        yield home


@pytest.fixture
def script(home, tmp_path, monkeypatch, capsys):
    def run(line, **places):
        module, *arguments = (word.format(home=home, out=tmp_path / "out", **places) for word in line.split())
        monkeypatch.chdir(Path(__file__).parents[2])
        monkeypatch.setattr(sys, "argv", [module, *arguments])
        runpy.run_module(f"jobs.{module}", run_name="__main__", alter_sys=True)
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    ("line", "figure"),
    [
        ("figures {home}/classes.csv {home}/small.yaml --out {out}", r"small.yaml( \| [01]\.\d{4}){6}"),
        ("held_out {home}/labelled.csv --run {home}/run-labelled --out {out}", r"predict: 0\.[6-9]"),
        ("growth {home}/classes.csv {home}/small.yaml --steps 1 --out {out}", r"all: (0\.[6-9]|1)"),
        ("rare_concepts {home}/labelled.csv --config {home}/small.yaml --out {out}", r"mean F1 of 0\.\d"),
        ("label_noise {home}/classes.csv {home}/small.yaml --out {out}", r"cleanlab +precision \d"),
        ("probe {home}/run-labelled {home}/labelled.csv --feature gist", r"probe +0\.[6-9]"),
        ("answer_curve --archive {home}/run-one {home}/one.truth.csv --answers 5", r"random +0 +[01]\.\d"),
        ("archives.tables {home} {home}/small.yaml --out {out}", r"mean +[01]\.\d"),
        ("archives {home}/run-labelled --archives 3 --answers 5", r"all +[01]\.\d"),
        ("archives {home}/run-labelled --archives 2 --synthetic 2 --apart", r"synthetic +"),
        ("taking_over {home}/one.csv {home}/small.yaml", r"from +[01]\.\d"),
        ("scale_vectors {out} --vectors 1000 --dims 16", r"workers restarted 0"),
        ("scale_tables --rows 1000", r"\| ids \| 1,000 \|"),
        ("update_cost {out} --vectors 3000 --dims 16", r"1% more: \d"),
    ],
    ids=lambda text: text.split()[0],
)
def test_a_script_prints_its_figure(script, line, figure):
    assert re.search(figure, script(line))


def test_a_review_of_crops_is_timed(script, data, monkeypatch):
    monkeypatch.setattr(review_speed, "LOOKING_SECONDS", 0)
    printed = script("scale_photos {data} {out} 500 --shards 4 --config {home}/small.yaml", data=data)
    assert "workers restarted 0" in printed
    assert re.search(r"next questions: median \d", printed)


def test_a_review_of_vectors_has_a_run_and_a_peer(home, tmp_path):
    truth = review_speed.make_run(tmp_path, 1000, 16)
    assert len(small.scores(tmp_path / "run")) == len(truth) == 1000
    assert review_speed.time_peer(tmp_path, truth) > 0


@needs_vlfeat
def test_every_stage_is_timed_beside_its_peers(script, monkeypatch):
    monkeypatch.setattr(timing, "N_TURNS", 1)
    monkeypatch.setattr(whole, "N_TURNS", 1)
    monkeypatch.setattr(descriptors, "N_PHOTOS", 3)
    monkeypatch.setattr(encoders, "N_PHOTOS", 1)
    monkeypatch.setattr(encoders, "N_SAMPLED", 1200)
    printed = script("benchmark {home}/classes.csv {home}/labelled.csv")
    assert len(re.findall(r"\| \d+\.\d\d× \|", printed)) == 18


@needs_vlfeat
def test_camera_files_are_timed(script, data):
    assert re.search(r"`fast`: \d+ s", script("speed.camera {data} {out} --photos 40", data=data))
