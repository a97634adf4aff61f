import numpy as np

import htvw_dask
from htvw_dask.learn.train import labels as training
from htvw_dask.methods.learning import weak_labels
from htvw_dask.methods.learning.inputs import InMemory, Inputs
from htvw_dask.methods.learning.shift import ALIKE
from htvw_dask.methods.text.names import named_in
from tests import small


def test_a_tag_names_a_concept_in_its_usual_forms():
    names = ["dog", "new york", "bird of prey", "собака", "the", "!!"]
    documents = [
        ("dogs",),
        ("hotdog", "new"),
        ("newyork", "my dog"),
        ("york", "new"),
        ("prey", "birds"),
        ("собака",),
        (),
    ]
    found = [np.flatnonzero(row).tolist() for row in named_in(documents, names).toarray()]
    assert found == [[0], [], [0, 1], [1], [2], [3], []]


def test_hints_are_a_ridge_regression_and_leave_their_own_photo_out():
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(1, 1, (30, 7)).astype("f4"), (rng.random((30, 2)) < 0.3).astype(np.int8)
    inputs = Inputs.of(rows, np.zeros(30, int))
    fitted = weak_labels.fit_hints(labels, {"rows": (InMemory(rows), 1)})

    x, y = (rows - rows.mean(axis=0)) / rows.var(axis=0).sum() ** 0.5, labels - labels.mean(axis=0)

    def ridge(seen):
        return x @ np.linalg.solve(x[seen].T @ x[seen] + weak_labels.RIDGE * np.eye(7), x[seen].T @ y[seen])

    unseen, seen = (
        weak_labels.Hints(fitted, places).values(inputs) for places in (np.full(30, -1), np.arange(30))
    )
    np.testing.assert_allclose(unseen, ridge(np.arange(30)), atol=1e-4)
    np.testing.assert_allclose(seen, [ridge(np.arange(30) != i)[i] for i in range(30)], atol=1e-4)


def test_named_tags_of_unlabelled_photos_teach_what_few_labels_cannot(rows, tmp_path, monkeypatch):
    """Each group of photos has a tag of its own, which only unlabelled photos link to the concept's name."""
    monkeypatch.setattr(training, "detect_shift", lambda *_: ALIKE)
    changed = []
    for number, row in enumerate(rows):
        group, is_odd = number // 4, number // 4 % 2
        if number % 4:
            split, tags = "test" if group >= 10 else "train", f"own{group}"
        else:
            split, tags = "", f"own{group};{'odds' if is_odd else 'even'}"
        labels = "Odd" if is_odd and split else ""
        changed.append(row | {"labels": labels, "tags": tags, "split": split, "group": group})
    table = small.write_rows(tmp_path / "table.csv", changed)
    options = {
        "config": {"features": {"tags": {"kind": "tags", "min_count": 1}}, "learner": {"inputs": "features"}}
    }
    plain = small.run(table, tmp_path / "run", {"learner.hints": False}, **options).metrics["test"]["map"]
    hinted = small.run(table, tmp_path / "run", **options).metrics["test"]["map"]
    assert plain < 0.8 < 0.95 < hinted

    htvw_dask.predict(tmp_path / "run", table, tmp_path / "again", quiet=True)
    ran, predicted = small.scores(tmp_path / "run"), small.scores(tmp_path / "again")
    for row in changed:
        if row["split"] != "train":
            np.testing.assert_allclose(predicted[row["path"]], ran[row["path"]], atol=1e-4)
