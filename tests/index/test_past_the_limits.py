"""Whole jobs on a small collection, with the limits lowered until every path for large ones is taken."""

import json
import shutil

import numpy as np
import pytest

import htvw_dask
from jobs import scale_recall
from tests import small

pytestmark = pytest.mark.system
FEW = {"graph.neighbours": [3], "graph.dimensions": [8], "learner.c": [1, 4], "learner.folds": 3}
STREAMED = FEW | {"learner.max_rows": 50}
PAST = STREAMED | {"graph.max_exact": 100, "graph.max_edges": 4000}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return small.collection(tmp_path_factory.mktemp("photos"), 260)


@pytest.fixture(scope="module")
def within(table, tmp_path_factory):
    return small.run(table, tmp_path_factory.mktemp("within"), FEW)


@pytest.fixture(scope="module")
def past(table, tmp_path_factory):
    out = tmp_path_factory.mktemp("past")
    return out, small.run(table, out, PAST)


@pytest.fixture
def again(table, within, tmp_path):
    """Run with other settings, on the features that `within` stored."""
    shutil.copytree(within.folder, tmp_path / "run")
    return lambda overrides: small.run(table, tmp_path / "run", overrides)


def test_each_limit_is_announced_and_costs_little(within, past):
    out, result = past
    for setting in ("graph.max_exact", "graph.max_edges", "learner.max_rows"):
        assert any(setting in notice for notice in result.notices)
        assert not any(setting in notice for notice in within.notices)
    assert result.n_scored == 260
    for split in ("cross_validation", "test"):
        assert result.metrics[split]["map"] == pytest.approx(within.metrics[split]["map"], abs=0.02)
    graphs = [scale_recall.measure(cells.parent) for cells in out.glob("store/neighbours/*/cells")]
    assert [(n_nodes, k) for n_nodes, k, _, _ in graphs] == [(200, 3)] * 2
    assert all(recall >= 0.9 and compared < 0.7 for _, _, recall, compared in graphs)


def test_streamed_svms_give_the_gram_solvers_scores(within, again):
    result = again(STREAMED)
    assert "past learner.max_rows: SVMs stream over blocks" in result.notices
    small.assert_same_scores(within.folder, result.folder, tolerance=0.03)
    assert result.metrics["test"]["map"] == pytest.approx(within.metrics["test"]["map"], abs=0.002)


def test_smaller_blocks_change_nothing(past, again):
    small.assert_same_scores(past[0], again(PAST | {"resources.block_mb": 0.5}).folder)


def test_predict_agrees_with_the_run(table, past, tmp_path):
    out, result = past
    (tmp_path / "run").mkdir()
    shutil.copytree(out / "model", tmp_path / "run" / "model")
    rows = [row for row in small.read_rows(table) if row["split"] == "test"]
    new = small.write_rows(table.with_name("test.csv"), rows)
    htvw_dask.predict(tmp_path / "run", new, tmp_path / "new", quiet=True)
    predicted, in_run = small.scores(tmp_path / "new"), small.scores(out)
    assert np.mean([abs(own - in_run[path]) for path, own in predicted.items()]) < 0.02
    found = htvw_dask.evaluate(tmp_path / "new", new)["map"]
    assert found == pytest.approx(result.metrics["test"]["map"], abs=0.015)


def test_a_rerun_reuses_everything(table, past):
    out, result = past
    assert small.run(table, out, PAST).notices == result.notices
    assert all(stage["reused"] for stage in json.loads((out / "run.json").read_text())["stages"].values())


@pytest.mark.parametrize(
    "overrides",
    [
        {"learner.kind": "same-class", "learner.c": [1], "learner.max_rows": 100},
        {"learner.inputs": "eigenmaps", "graph.scaling": "raw", "graph.dimensions": [4, 12]},
        {
            "learner.feature_weights": "learned",
            "learner.stacking": True,
            "features.tags.select": "chi2",
            "features.tags.size": 8,
        },
    ],
    ids=["same-class", "choices", "weights and a feature that reads labels"],
)
def test_other_learners_keep_their_accuracy_past_the_limit(again, overrides):
    whole = again(STREAMED | overrides | {"learner.max_rows": 1000})
    limited = again(STREAMED | overrides)
    assert len(limited.notices) == len(whole.notices) + 1
    assert limited.metrics["test"]["map"] == pytest.approx(whole.metrics["test"]["map"], abs=0.05)
