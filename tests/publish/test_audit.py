"""The tables of doubtful labels and of duplicates, and the confusion matrix."""

import numpy as np
from PIL import Image
from sklearn.metrics import balanced_accuracy_score, confusion_matrix

from tests import small


def test_flipped_labels_are_listed_and_the_confusion_is_scikit_learns(tmp_path):
    rng, names = np.random.default_rng(0), np.array(list("abcd"))
    true = np.arange(240) % 4
    given = np.where((flipped := np.arange(240) % 13 == 0), (true + 1) % 4, true)
    np.save(tmp_path / "v.npy", np.eye(12)[true] + rng.normal(0, 0.15, (240, 12)))
    (tmp_path / "v.txt").write_text("\n".join(paths := [f"{n}.jpg" for n in range(240)]))
    rows = [{"path": path, "labels": name} for path, name in zip(paths, names[given], strict=True)]
    config = {"features": {"own": {"kind": "vectors", "file": str(tmp_path / "v.npy")}}}
    result = small.run(small.write_rows(tmp_path / "t.csv", rows), tmp_path / "run", config=config)

    doubts = {row["path"]: row["suggested"] for row in small.read_rows(tmp_path / "run/doubtful_labels.csv")}
    assert doubts.items() <= {paths[n]: names[true[n]] for n in np.flatnonzero(flipped)}.items()
    assert len(doubts) >= 0.9 * flipped.sum()
    measured, taken = result.metrics["cross_validation"], result.scores.to_numpy().argmax(axis=1)
    counts = [[measured["confusion"][one].get(other, 0) for other in names] for one in names]
    assert counts == confusion_matrix(given, taken).tolist()
    assert np.isclose(measured["balanced_accuracy"], balanced_accuracy_score(given, taken))
    assert "Which classes are mixed up" in (tmp_path / "run/report.html").read_text()


def test_duplicates_are_marked_where_they_cross_the_split_or_disagree(rows, rerun, tmp_path):
    first = next(row for row in rows if row["split"] == "train")
    small.plant(tmp_path / "copy.jpg", (tmp_path / first["path"]).read_bytes())
    Image.open(tmp_path / "copy.jpg").save(tmp_path / "near.jpg", quality=60)
    rows += [first | {"path": "copy.jpg", "split": "test"}, first | {"path": "near.jpg", "labels": "other"}]
    small.run(small.write_rows(tmp_path / "t.csv", rows), rerun)
    listed = {row["path"]: row for row in small.read_rows(rerun / "duplicates.csv")}
    group = [listed[path] for path in (first["path"], "copy.jpg", "near.jpg")]
    assert [row["kind"] for row in group] == ["exact", "exact", "near"]
    assert {(r["group"], r["crosses_split"], r["labels_differ"]) for r in group} == {
        (group[0]["group"], "1", "1")
    }
