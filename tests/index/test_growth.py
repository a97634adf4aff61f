"""An index that photos join and leave. What was fitted stays, and only the new photos cost work."""

import json
import shutil
import tarfile
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import htvw_dask
from htvw_dask.api.updating import update
from htvw_dask.api.upkeep import clean
from htvw_dask.index.run import OpenedRun
from htvw_dask.runtime.storage import containers
from tests import small

pytestmark = pytest.mark.system
N_FIRST, N_CONCEPTS = 600, 3
RNG = np.random.default_rng(0)
CLASSES = RNG.integers(2 * N_CONCEPTS, size=2 * N_FIRST)
VECTORS = RNG.normal(size=(2 * N_CONCEPTS, 24))[CLASSES] + 1.6 * RNG.normal(size=(len(CLASSES), 24))
#: How many rows are labelled, and the settings. The archive's learner sees only a sample.
LEARNERS = {"labelled": (300, {}), "archive": (40, {"learner.max_rows": 400})}


def run(folder, rows, learner="labelled", overrides=None, **options):
    n_labelled, settings = LEARNERS[learner]
    paths = [f"{row}.jpg" for row in rows]
    pd.DataFrame({"path": paths, "vector": list(VECTORS[rows])}).to_parquet(folder / "own.parquet")
    labels = [f"c{CLASSES[row]}" if CLASSES[row] < N_CONCEPTS and row < n_labelled else "" for row in rows]
    splits = ["train" if row < n_labelled and learner == "labelled" else "" for row in rows]
    tags = [f"tag{(CLASSES[row] + row % 2) % 7}" for row in rows]
    table = pd.DataFrame({"path": paths, "labels": labels, "split": splits, "tags": tags})
    table.to_csv(folder / "own.csv", index=False)
    features = {"own": {"kind": "vectors", "file": str(folder / "own.parquet")}, "tags": {"kind": "tags"}}
    config = {"features": features, "graph": {"neighbours": 10, "dimensions": 8}, "learner": {"c": 1}}
    return small.run(
        folder / "own.csv", folder / "run", settings | (overrides or {}), config=config, **options
    )


def fitted(folder):
    kinds = "projection", "nodes", "neighbours", "eigenmaps", "vocabulary", "fits"
    return {path.relative_to(folder) for kind in kinds for path in folder.glob(f"run/store/{kind}/*")}


def rows_stored(folder, kind):
    records = folder.glob(f"run/store/{kind}/**/record.json")
    return sum(len(json.loads(record.read_text())["meta"].get("photos", ())) for record in records)


def mean_ap(result):
    from sklearn.metrics import average_precision_score

    scores = result.scores[300:]
    shown = CLASSES[[int(path.removesuffix(".jpg")) for path in scores.index]]
    return np.mean([average_precision_score(shown == c, scores[f"c{c}"]) for c in range(N_CONCEPTS)])


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_few_more_photos_fit_nothing_and_are_placed_as_predict_places_them(tmp_path, learner):
    before = run(tmp_path, range(N_FIRST), learner).scores
    clean(str(tmp_path / "run"))
    model, earlier = shutil.copytree(tmp_path / "run/model", tmp_path / "model"), fitted(tmp_path)
    after = run(tmp_path, range(N_FIRST + 30), learner).scores
    assert fitted(tmp_path) == earlier
    assert [rows_stored(tmp_path, kind) for kind in ("scores", "projected")] == [630, 2 * 630]
    htvw_dask.predict(
        model, tmp_path / "own.csv", tmp_path / "new", vectors=tmp_path / "own.parquet", quiet=True
    )
    predicted = pd.read_csv(tmp_path / "new/scores.csv", index_col="path")
    assert (after[:N_FIRST].rank() == before.rank()).all(axis=None)
    np.testing.assert_allclose(after[N_FIRST:], predicted[N_FIRST:], atol=0.05)


def test_removed_photos_leave_the_results_and_the_model_but_not_the_graph(tmp_path):
    no_tags = {"features.tags": None}
    run(tmp_path, range(N_FIRST), overrides=no_tags)
    earlier = fitted(tmp_path)
    assert len(run(tmp_path, range(N_FIRST - 40), overrides=no_tags).scores) == N_FIRST - 40
    assert fitted(tmp_path) == earlier
    (landmarks,) = tmp_path.glob("run/model/*/graphs/own/landmarks/zarr.json")
    assert json.loads(landmarks.read_text())["shape"][0] == N_FIRST - 40


def test_past_a_fifth_all_is_fitted_again_and_a_refit_does_that_at_once(tmp_path):
    (fresh := tmp_path / "fresh").mkdir()
    run(tmp_path, range(N_FIRST))
    for size, options in (N_FIRST + 121, {}), (N_FIRST + 130, {"refit": True}):
        shutil.rmtree(fresh / "run", ignore_errors=True)
        small.assert_same_scores(
            run(tmp_path, range(size), **options).folder, run(fresh, range(size)).folder, 1e-6
        )


def test_an_index_that_doubled_in_steps_ranks_as_a_fresh_one(tmp_path):
    (fresh := tmp_path / "fresh").mkdir()
    for size in N_FIRST, 700, 1020, 2 * N_FIRST:
        grown = run(tmp_path, range(size))
    assert not OpenedRun.from_store(grown.folder).index.items.is_settled.all()
    assert mean_ap(grown) == pytest.approx(mean_ap(run(fresh, range(size))), abs=0.005)


def test_an_update_with_nothing_new_rewrites_only_its_own_record_unless_a_result_is_gone(rerun):
    def updated():
        return update(str(rerun), "threads", 1, allow_missing=False)

    first, before = updated(), small.snapshot(rerun)
    assert updated() == first
    changed = {name for name, content in small.snapshot(rerun).items() if before.get(name) != content}
    assert changed <= {"run.json", ".htvw.json"}
    assert all(stage["reused"] for stage in json.loads((rerun / "run.json").read_text())["stages"].values())
    (rerun / "scores.csv").unlink()
    updated()
    assert (rerun / "scores.csv").read_bytes() == before["scores.csv"]
    htvw_dask.open_run(rerun).answer("photos/003.jpg", "new", True)
    assert "new" in updated().concepts


def test_each_container_is_opened_once_in_each_pass(table, tmp_path, monkeypatch):
    rows, opened = small.read_rows(table), Counter()
    for number, row in enumerate(rows):
        with tarfile.open(tmp_path / (name := f"{number // 4}.tar"), "a") as shard:
            shard.add(table.parent / row["path"], row["path"])
        row["path"] = f"{name}/{row['path']}"

    class Counted(containers.Container):
        def __init__(self, location, *arguments):
            opened[location] += 1
            super().__init__(location, *arguments)

    monkeypatch.setattr(containers, "Container", Counted)
    config = {"features": {"gist": {"kind": "gist"}}}
    assert (
        small.run(
            small.write_rows(tmp_path / "own.csv", rows), tmp_path / "run", config=config, workers=1
        ).n_scored
        == 80
    )
    assert len(opened) == 20
    # To find the photos, to hash them, to describe them, to copy the examples, and for the report.
    assert max(opened.values()) <= 5
