"""The job on the user's own vectors."""

import json
import shutil

import numpy as np
import pytest

import htvw_dask
from htvw_dask import InputError
from tests import small

N_ROWS = 90
CONCEPTS = np.array(["a", "b", "c"])
VALUES = np.random.default_rng(0).normal(0, 0.3, (N_ROWS, 12)) + np.eye(12)[np.arange(N_ROWS) % 3]
PATHS = [f"absent/{number}.jpg" for number in range(N_ROWS)]


def save(file, values=VALUES, paths=PATHS):
    np.save(file, values)
    file.with_suffix(".txt").write_text("\n".join(paths))
    return str(file)


def config(file, **recipe):
    features = {"own": {"kind": "vectors", "file": file, **recipe}}
    return {"features": features, "graph": {"neighbours": 8, "dimensions": 4}, "learner": {"c": 1}}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    rows = [
        {"path": path, "labels": CONCEPTS[number % 3], "split": "train" if number < 60 else "test"}
        for number, path in enumerate(PATHS)
    ]
    return small.write_rows(tmp_path_factory.mktemp("own") / "table.csv", rows)


@pytest.fixture(scope="module")
def first(table):
    small.run(table, table.parent / "run", config=config(save(table.parent / "v.npy")))
    return table.parent / "run"


def read_json(run, name):
    return json.loads((run / name).read_text())


def test_vectors_alone_need_no_photos(first):
    assert read_json(first, "metrics.json")["test"]["accuracy"] > 0.9
    assert list(small.scores(first)) == PATHS


def test_neither_order_scale_spare_rows_nor_blocks_change_a_score(table, first, tmp_path):
    order = np.random.default_rng(1).permutation(N_ROWS + 1)
    values = np.vstack([4 * VALUES, np.full(12, np.nan)])[order]
    file = save(tmp_path / "v.npy", values, np.array([*PATHS, "spare.jpg"])[order])
    small.run(table, tmp_path / "run", {"resources.block_mb": 0.005}, config=config(file))
    small.assert_same_scores(first, tmp_path / "run")
    assert not list(tmp_path.glob("run/store/vectors/*/pieces"))


def test_a_rerun_reuses_all_until_the_file_changes(table, first, tmp_path):
    run, file = shutil.copytree(first, tmp_path / "run"), save(tmp_path / "v.npy")
    small.run(table, run, config=config(file))
    stages = read_json(run, "run.json")["stages"]
    assert all(stages[name]["reused"] for name in ("encode", "graph", "train"))
    save(tmp_path / "v.npy", np.vstack([VALUES[:60], np.roll(VALUES[60:], 1, axis=0)]))
    assert small.run(table, run, config=config(file)).metrics["test"]["accuracy"] < 0.2


def test_predict_agrees_with_the_run(table, first, tmp_path):
    file = save(tmp_path / "new=1.npy", VALUES[::-1], PATHS[::-1])
    htvw_dask.predict(first, table, tmp_path / "out", vectors=file, quiet=True)
    ran, predicted = small.scores(first), small.scores(tmp_path / "out")
    assert list(predicted) == PATHS
    assert np.mean([abs(ran[path] - predicted[path]) for path in PATHS[60:]]) < 0.02


def spoiled(row, value):
    values = VALUES.copy()
    values[row] = value
    return values


@pytest.mark.parametrize(
    ("values", "paths", "message"),
    [
        (VALUES[2:], PATHS[2:], r"no vector for 2 photo\(s\), first 'absent/0.jpg'"),
        (spoiled(7, np.nan), PATHS, r"NaN or infinity in the vector for 1 photo\(s\), first 'absent/7.jpg'"),
        (spoiled(8, 0), PATHS, "only zeros .* 'absent/8.jpg'"),
        (
            VALUES,
            [path[7:] for path in PATHS],
            "its first is '0.jpg', and the collection's first is 'absent/0",
        ),
    ],
)
def test_faulty_vectors_stop_run_and_predict(table, first, tmp_path, values, paths, message):
    file = save(tmp_path / "v.npy", values, paths)
    with pytest.raises(InputError, match=message):
        small.run(table, tmp_path / "run", config=config(file))
    with pytest.raises(InputError, match=message):
        htvw_dask.predict(first, table, tmp_path / "out", vectors=file, quiet=True)
    assert not list(tmp_path.glob("*/scores.csv"))


def test_faulty_vectors_can_be_skipped(table, tmp_path):
    file = save(tmp_path / "v.npy", spoiled(7, np.inf)[1:], PATHS[1:])
    small.run(table, tmp_path / "run", config=config(file, missing="skip"))
    htvw_dask.predict(tmp_path / "run", table, tmp_path / "out", vectors={"own": file}, quiet=True)
    for folder in "run", "out":
        rows = small.read_rows(tmp_path / folder / "photos.csv")
        assert {row["path"]: row["reason"] for row in rows if row["status"] == "skipped"} == {
            "absent/0.jpg": "own: it has no vector",
            "absent/7.jpg": "own: it has NaN or infinity in its vector",
        }


def test_predict_needs_vectors_of_the_same_length(table, first, tmp_path):
    with pytest.raises(InputError, match="give those of the new photos: --vectors FILE"):
        htvw_dask.predict(first, table, tmp_path / "out")
    with pytest.raises(InputError, match=r"vectors of 12 values, .* have 11"):
        htvw_dask.predict(first, table, tmp_path / "out", vectors=save(tmp_path / "v.npy", VALUES[:, 1:]))


def test_vectors_beside_photos_belong_to_rows_and_not_to_files(tmp_path):
    table = small.collection(tmp_path / "photos", 20)
    rows = small.read_rows(table)
    shutil.copy(table.parent / rows[0]["path"], table.parent / rows[1]["path"])
    paths = [row["path"] for row in rows]
    one, two = (
        save(tmp_path / "1.npy", VALUES[:20], paths),
        save(tmp_path / "2.npy", VALUES[20:40, :5], paths),
    )
    features = {
        "fisher": small.SMALL["features"]["fisher"],
        "one": {"kind": "vectors", "file": one},
        "two": {"kind": "vectors", "file": two},
    }
    run = tmp_path / "run"
    small.run(table, run, {"learner.inputs": "features"}, config=small.SMALL | {"features": features})
    htvw_dask.predict(run, table, tmp_path / "out", vectors=[f"two={two}", f"one={one}"], quiet=True)
    ran, predicted = small.scores(run), small.scores(tmp_path / "out")
    assert not np.array_equal(predicted[paths[0]], predicted[paths[1]])
    new = [row["path"] for row in rows if row["split"] != "train"]
    assert new
    np.testing.assert_allclose([predicted[path] for path in new], [ran[path] for path in new], atol=1e-3)
