"""The saved model gives new photos what the run gives its own."""

import json
import shutil

import numpy as np
import pytest

import htvw_dask
from htvw_dask.runtime.storage import store
from tests import small

GRID = {"graph.neighbours": [4, 8], "graph.dimensions": [3, 8]}
PAPER = {"learner.inputs": "eigenmaps", "graph.scaling": "raw", "learner.c": 5} | GRID
TEXT = {
    "features.gist": {"kind": "gist", "weight": 0},
    "features.stems": {"kind": "tags", "unit": "stems", "select": "chi2", "size": 6},
    "features.gist-topics": {"kind": "topics", "of": "gist", "topics": 6},
    "features.tag-topics": {"kind": "topics", "of": "tags", "topics": 4},
    "features.hybrid": {"kind": "topics", "of": ["gist-topics", "tag-topics"], "topics": 5},
}


def predicted_and_run(table, run, tmp_path):
    shutil.rmtree(run / "store")
    htvw_dask.predict(run, table, tmp_path / "new", quiet=True)
    new, old = small.scores(tmp_path / "new"), small.scores(run)
    paths = [row["path"] for row in small.read_rows(table) if row["split"] != "train"]
    return np.array([new[path] for path in paths]), np.array([old[path] for path in paths])


@pytest.mark.parametrize(
    "overrides",
    [
        {"learner.inputs": "features", "learner.stacking": True, "learner.feature_weights": "learned"} | TEXT,
        {"learner.kind": "same-class", "learner.same_class.decontaminate": True},
        {"learner.kind": "same-class", "learner.same_class.form": "pairwise", "learner.c": 5},
    ],
    ids=["text", "prototype", "pairwise"],
)
def test_without_a_graph_the_scores_are_the_runs(table, rerun, tmp_path, overrides):
    assert small.run(table, rerun, overrides).metrics["test"]["map"] > 0.7
    np.testing.assert_allclose(*predicted_and_run(table, rerun, tmp_path), atol=1e-4)


@pytest.mark.parametrize(
    "overrides", [{}, PAPER, GRID | {"graph.symmetry": "mutual", "graph.weights": "heat"}]
)
def test_with_a_graph_they_are_close(table, rerun, tmp_path, overrides):
    assert small.run(table, rerun, overrides).metrics["test"]["map"] > 0.7
    new, old = predicted_and_run(table, rerun, tmp_path)
    assert np.abs(new - old).mean() < 0.05


def test_words_chosen_by_labels_are_chosen_again_in_each_fold(rows, rerun, tmp_path):
    rng = np.random.default_rng(0)
    for row in rows:
        row |= {"labels": rng.choice(["heads", "tails"]), "split": "train"}
        row["tags"] = ";".join(f"tag{number}" for number in rng.choice(600, 150, replace=False))
    config = {"features": {"tags": {"kind": "tags", "select": "chi2", "size": 20}}}
    result = small.run(small.write_rows(tmp_path / "own.csv", rows), rerun, config=config)
    # Chosen once from all the labels, these random tags would seem to foretell nine tosses in ten.
    assert result.metrics["cross_validation"]["accuracy"] < 0.7


def test_photos_without_tags_score_as_under_a_model_without_tags(table, finished, rerun, tmp_path):
    small.run(table, rerun, {"features.tags": None})
    for name, run in (("with", finished), ("without", rerun)):
        htvw_dask.predict(run, table.parent / "photos", tmp_path / name, quiet=True)
    new, old = (np.array(list(small.scores(tmp_path / name).values())) for name in ("with", "without"))
    np.testing.assert_allclose(new, old, atol=1e-4)


def test_a_photo_scores_the_same_alone_and_on_workers(table, finished, tmp_path):
    htvw_dask.predict(finished, table.parent / "photos", tmp_path / "all", scheduler="threads", quiet=True)
    htvw_dask.predict(finished / "model", table.parent / "photos/005.jpg", tmp_path / "one", quiet=True)
    (alone,) = small.scores(tmp_path / "one").values()
    np.testing.assert_allclose(alone, small.scores(tmp_path / "all")["005.jpg"], atol=1e-5)


def test_the_model_stops_growing_at_the_landmarks(table, rerun):
    small.run(table, rerun, {"graph.landmarks": 20})
    (folder,) = (path for path in (rerun / "model").iterdir() if path.is_dir())
    assert len(store.read(str(folder / "graphs/fisher"))["landmarks"]) == 20
    assert {len(store.read(str(own))["vectors"]) for own in (folder / "eigenmaps").iterdir()} == {20}


def test_refusals(table, rerun, tmp_path):
    with pytest.raises(htvw_dask.InputError, match="holds no model"):
        htvw_dask.predict(tmp_path, table, tmp_path / "new")
    with pytest.raises(htvw_dask.InputError, match="is a run folder"):
        htvw_dask.predict(rerun, table, rerun)
    description = rerun / "model/model.json"
    description.write_text(json.dumps(json.loads(description.read_text()) | {"format_version": 99}))
    with pytest.raises(htvw_dask.InputError, match="upgrade htvw"):
        htvw_dask.predict(rerun, table, tmp_path / "new")
