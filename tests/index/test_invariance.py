"""What must not change a score."""

import json
import random

import numpy as np
import pytest

from tests import small


def test_chunking_workers_and_the_descriptor_budget(table, finished, tmp_path):
    resources = {"batch": 23, "block_mb": 0.03, "descriptors_gb": 0}
    small.run(table, tmp_path / "run", {"resources": resources}, workers=1)
    small.assert_same_scores(finished, tmp_path / "run")


@pytest.mark.system
def test_worker_processes(table, finished, tmp_path):
    small.run(table, tmp_path / "run", scheduler="local", workers=2)
    small.assert_same_scores(finished, tmp_path / "run")


def test_row_order_and_scrambled_test_labels(rows, finished, tmp_path):
    random.Random(0).shuffle(rows)
    for number, row in enumerate(rows):
        if row["split"] == "test":
            row["labels"] = ["lake", "LAKE;unheard of", "flower"][number % 3]
    result = small.run(small.write_rows(tmp_path / "own.csv", rows), tmp_path / "run")
    small.assert_same_scores(finished, tmp_path / "run", tolerance=0)
    before = json.loads((finished / "metrics.json").read_text())
    assert result.metrics["cross_validation"]["map"] == before["cross_validation"]["map"]
    assert result.metrics["test"]["map"] < 0.6 < 0.8 < before["test"]["map"]


def test_training_photos_are_scored_out_of_fold(rows, rerun, tmp_path):
    rng = np.random.default_rng(0)
    for row in rows:
        row["labels"] = row["labels"] and rng.choice(["heads", "tails"])
    overrides = {"learner.c": 100, "learner.stacking": False}
    result = small.run(small.write_rows(tmp_path / "own.csv", rows), rerun, overrides)
    assert result.metrics["cross_validation"]["accuracy"] < 0.75
