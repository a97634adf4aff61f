"""A few examples in an archive that mostly shows other things, through the whole job."""

import json
import shutil

import numpy as np
import pytest

import htvw_dask
from tests import small

N_ROWS, N_KINDS = 480, 12
KINDS = np.arange(N_ROWS) % N_KINDS
PATHS = np.array([f"absent/{number}.jpg" for number in range(N_ROWS)])
VALUES = np.random.default_rng(0).normal(0, 0.2, (N_ROWS, 40)) + np.eye(40)[KINDS]
EXAMPLES = (KINDS < 2) & (np.arange(N_ROWS) < 6 * N_KINDS)
#: Half of the archive then lies beyond the sample.
SMALL_SAMPLE = {"learner.max_rows": N_ROWS}


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    np.save(folder / "v.npy", VALUES)
    (folder / "v.txt").write_text("\n".join(PATHS))
    rows = [{"path": PATHS[n], "labels": "ab"[KINDS[n]] if EXAMPLES[n] else ""} for n in range(N_ROWS)]
    small.write_rows(folder / "table.csv", rows)
    run(folder, folder / "run")
    return folder


@pytest.fixture
def out(archive, tmp_path):
    return shutil.copytree(archive / "run", tmp_path / "run")


def run(archive, out, overrides=(), answers=()):
    config = {
        "features": {"own": {"kind": "vectors", "file": str(archive / "v.npy")}},
        "graph": {"neighbours": 10, "dimensions": 12},
    }
    rows = [{"path": PATHS[number], "concept": name, "value": int(yes)} for number, name, yes in answers]
    tables = [small.write_rows(out.parent / "answers.csv", rows)] if rows else []
    return small.run(archive / "table.csv", out, SMALL_SAMPLE | dict(overrides), config=config, labels=tables)


def given(out, concept):
    """Mark the photos other than the examples that annotations.csv gives a concept."""
    rows = small.read_rows(out / "annotations.csv")
    return np.array([concept in row["labels"].split(";") for row in rows]) & ~EXAMPLES


def column(out, number):
    return np.array([scores[number] for scores in small.scores(out).values()])


def true_answers(concept, numbers):
    return [(number, concept, KINDS[number] == "ab".index(concept)) for number in numbers]


def test_most_photos_get_nothing_and_the_stated_range_holds(archive):
    stated = json.loads((archive / "run/metrics.json").read_text())["archive"]["per_concept"]
    for kind, concept in enumerate("ab"):
        right = KINDS[given(archive / "run", concept)] == kind
        low, high = stated[concept]["precision_range"]
        assert (stated[concept]["found"], stated[concept]["checked"]) == (len(right), 0)
        assert right.sum() > 20
        assert low <= round(right.mean(), 3) <= high
        assert right.mean() > 0.85


def test_answers_for_one_concept_change_no_other(archive, out):
    answers = [*true_answers("a", range(100, 160)), (200, "new", True), (201, "never", False)]
    result = run(archive, out, answers=answers)
    assert result.concepts == ["a", "b", "new"]
    assert any("left out never" in text for text in result.notices)
    np.testing.assert_allclose(column(out, 1), column(archive / "run", 1), atol=1e-3)
    assert (given(out, "b") == given(archive / "run", "b")).all()
    assert abs(column(out, 0) - column(archive / "run", 0)).max() > 0.01
    # One example gives a ranking.
    assert (KINDS[np.argsort(-column(out, 2))[:20]] == KINDS[200]).mean() > 0.7


def test_answers_change_no_other_concept_where_most_photos_are_labelled(archive, out, tmp_path):
    for name in ("v.npy", "v.txt"):
        shutil.copy(archive / name, tmp_path)
    rows = [{"path": PATHS[n], "labels": "abc"[min(KINDS[n], 2)] * (n < 300)} for n in range(N_ROWS)]
    small.write_rows(tmp_path / "table.csv", rows)
    run(tmp_path, out)
    before = column(out, 1)
    run(tmp_path, out, answers=true_answers("a", range(358, 363)))
    np.testing.assert_allclose(column(out, 1), before, atol=1e-4)


def test_yes_answers_are_finds_that_are_right(archive, out):
    result = run(archive, out, {"concepts.a.threshold": 1}, true_answers("a", range(100, 136)))
    assert result.metrics["archive"]["per_concept"]["a"] == {
        "found": 3,
        "checked": 36,
        "precision_range": [1, 1],
        "guess": False,
        "measured": False,
        "advice": "",
    }
    assert given(out, "a").sum() == 3


def test_predict_repeats_the_run_and_takes_a_precision(archive, out, tmp_path):
    run(archive, out, answers=true_answers("a", range(100, 136)))
    table = small.write_rows(tmp_path / "new.csv", [{"path": path} for path in PATHS])
    counts = []
    for precision in (None, 0.5, 0.9):
        options = {"vectors": archive / "v.npy", "precision": precision, "quiet": True}
        htvw_dask.predict(out, table, tmp_path / "again", **options)
        counts.append(given(tmp_path / "again", "b").sum())
    assert counts[0] == given(out, "b").sum()
    assert counts[1] > 1.4 * counts[2] > 0
    assert abs(column(tmp_path / "again", 1) - column(out, 1))[~EXAMPLES].mean() < 0.01


def test_a_precision_is_reached_or_said_to_be_out_of_reach(archive, out):
    result = run(
        archive, out, {"concepts.a.precision": 0.6, "concepts.b.precision": 0.9999, "concepts.c": {}}
    )
    assert 0.45 < (KINDS[given(out, "a")] == 0).mean() < 0.75
    assert not given(out, "b").any()
    assert any("cannot reach a precision of 0.9999 for b" in text for text in result.notices)
    assert any("name no concept of this run: c" in text for text in result.notices)


def test_one_example_of_one_concept_is_enough_to_rank(archive, out, tmp_path):
    for name in ("v.npy", "v.txt"):
        shutil.copy(archive / name, tmp_path)
    small.write_rows(tmp_path / "table.csv", [{"path": p, "labels": "a" * (p == PATHS[0])} for p in PATHS])
    result = run(tmp_path, out)
    assert not result.metrics["cross_validation"]
    assert (KINDS[np.argsort(-column(out, 0))[:20]] == 0).mean() > 0.7
