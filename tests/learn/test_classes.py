"""A few examples of classes that the unlabelled photos show too."""

import json

import numpy as np
import pytest

import htvw_dask
from tests import small

N_CLASSES, N_PHOTOS, N_LABELLED = 4, 400, 20


def learn(folder, kinds, labelled_as, **overrides):
    rng = np.random.default_rng(0)
    vectors = 0.3 * rng.normal(size=(N_CLASSES, 120))[kinds] + rng.normal(size=(N_PHOTOS, 120))
    folder.mkdir(exist_ok=True)
    np.save(folder / "vectors.npy", vectors.astype(np.float32))
    rows = [
        {
            "path": f"{n}.jpg",
            "labels": f"c{labelled_as[n]}" if n < N_LABELLED else "",
            "split": "",
            "tags": "",
        }
        for n in range(N_PHOTOS)
    ]
    features = {"mine": {"kind": "vectors", "file": str(folder / "vectors.npy")}}
    config = {"features": features, "learner": {"inputs": "features"}}
    table = small.write_rows(folder / "vectors.csv", rows)
    result = small.run(table, folder / "run", config=config, overrides=overrides)
    return result, np.mean((result.scores.to_numpy().argmax(axis=1) == kinds)[N_LABELLED:])


def methods(folder):
    return {
        each["name"]
        for each in json.loads((folder / "run/run.json").read_text())["chosen"]["methods"].values()
    }


@pytest.fixture
def kinds():
    return np.arange(N_PHOTOS) % N_CLASSES


def test_guesses_help_keep_true_ranges_and_outlast_answers(kinds, tmp_path):
    _, without = learn(tmp_path, kinds, kinds, **{"learner.kind": "cross-validated"})
    _, accuracy = learn(tmp_path, kinds, kinds, **{"learner.kind": "svm"})
    assert accuracy > without + 0.05
    assert methods(tmp_path) == {"classes"}
    with htvw_dask.open_run(tmp_path / "run") as run:

        def is_right(path):
            return bool(kinds[int(path.removesuffix(".jpg"))] == 0)

        low, high = run.precision_range("c0")
        assert low < 0.9
        assert low <= np.mean(list(map(is_right, run.found("c0")))) <= high
        for path in run.ask("c0", 10):
            run.answer(path, "c0", is_right(path))
        run.save()
    assert methods(tmp_path) == {"classes"}


def test_a_fold_does_not_see_its_own_labels_through_the_guesses(kinds, tmp_path):
    unrelated = np.arange(N_PHOTOS) // N_CLASSES % N_CLASSES
    result, _ = learn(tmp_path, kinds, unrelated, **{"labels.exclusive": True})
    assert methods(tmp_path) == {"classes"}
    assert result.metrics["cross_validation"]["accuracy"] < 0.5
