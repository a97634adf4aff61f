import subprocess
import sys
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.svm import LinearSVC

from jobs.topology.accuracy import accuracy
from jobs.topology.enumeration import enumerate_constellations
from tests.methods.descriptors.pictures import temple, texture


@pytest.mark.parametrize("order", [3, 4])
def test_enumeration_counts_the_sets_of_edges_that_are_apart(order):
    centres = np.random.default_rng(0).normal(size=(9, 3))

    def apart(word, a, b):
        one, other = centres[a] - centres[word], centres[b] - centres[word]
        return one @ other < 0.5 * np.linalg.norm(one) * np.linalg.norm(other)

    expected = sum(
        all(apart(word, *pair) for pair in combinations(others, 2))
        for word in range(9)
        for others in combinations(set(range(9)) - {word}, order - 1)
    )
    assert enumerate_constellations(centres, order, 60) == expected > 0


def test_accuracy_is_that_of_scikit_learns_svm(monkeypatch):
    monkeypatch.setattr("jobs.topology.accuracy.COSTS", (1.0,))
    rng = np.random.default_rng(0)
    classes, train = np.arange(600) % 3, np.arange(600) < 90
    rows = rng.normal(5, 1, (600, 20)) + np.eye(20)[classes] * 1.5
    scaled = (rows - rows[train].mean(axis=0)) / rows[train].var(axis=0).sum() ** 0.5
    expected = LinearSVC().fit(scaled[train], classes[train]).score(scaled[~train], classes[~train])
    assert accuracy((rows @ rows.T).astype(np.float32), classes, train) == pytest.approx(expected, abs=0.003)


@pytest.mark.system
def test_the_study_writes_its_table_and_plot(tmp_path):
    for number in range(12):
        for name, rgb in ("temple", temple()[8 * number :][:96, :96]), ("noise", texture(96, 96, number)):
            (tmp_path / name).mkdir(exist_ok=True)
            Image.fromarray(rgb).save(tmp_path / name / f"{number}.png")
    options = "--words", "8", "--train", "6", "--splits", "2", "--workers", "1"
    command = [sys.executable, "-m", "jobs.topology_study", tmp_path, "--out", tmp_path / "out", *options]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[2])
    lines = (tmp_path / "out" / "study.md").read_text().splitlines()
    assert [line.count("±") for line in lines[2:11]] == [6] * 9
    assert Image.open(tmp_path / "out" / "study.png").width > 500
