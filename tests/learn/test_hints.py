import numpy as np

import htvw_dask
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


def test_named_tags_of_unlabelled_photos_teach_what_few_labels_cannot(rows, tmp_path):
    """Each group of photos has a tag of its own, which only unlabelled photos link to the concept's name."""
    changed = []
    for number, row in enumerate(rows):
        group, is_odd = number // 4, number // 4 % 2
        if number % 4:
            split, tags = "test" if group >= 10 else "train", f"own{group}"
        else:
            split, tags = "", f"own{group}" + f";{'odds' if is_odd else 'even'}" * (group >= 10)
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
