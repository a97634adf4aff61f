"""`open_run`, against what `save` and later runs write."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import htvw_dask
from htvw_dask import InputError
from htvw_dask.publish.exports.tables import read_annotations, read_scores
from htvw_dask.review import learning, quick
from tests import small
from tests.review.conftest import make_archive


def answer_truly(run, truth, concept, n_pages=3):
    asked = []
    for _ in range(n_pages):
        asked += (page := run.ask(concept, 5))
        for path in page:
            run.answer(path, concept, truth[path] == concept)
    return asked


def labelled(folder, concept):
    return {path for path, labels, _ in read_annotations(str(folder)) if concept in labels}


def assert_saves_what_it_shows(run, folder, given, n_chosen):
    """`n_chosen` counts, by concept, the Yes answers that no question asked for. They are no finds."""
    shown = {name: (run.found(name), run.precision_range(name)) for name in run.concepts}
    scores = {name: run.outcome(name).scores()[run.gallery.is_scored] for name in run.concepts}
    assert run.unsaved
    stated = run.save().metrics["archive"]["per_concept"]
    assert not run.unsaved
    _, concepts, saved = read_scores(str(folder))
    assert concepts == run.concepts
    for column, (name, (found, ends)) in enumerate(shown.items()):
        np.testing.assert_allclose(scores[name], saved[:, column], atol=2e-3)
        assert set(found) - given == labelled(folder, name) - given
        assert len(found) - n_chosen.get(name, 0) == stated[name]["found"]
        assert ends == pytest.approx(stated[name]["precision_range"], abs=0.02)


@pytest.mark.parametrize(
    ("shape", "overrides", "max_held"),
    [
        ({}, {}, 10**9),
        ({"n_dims": 300, "tags": True}, {"learner.max_rows": 300}, 10**9),
        ({}, {"learner.max_rows": 300, "concepts.cat.precision": 0.9}, 0),
        ({}, {"labels.missing": "unknown"}, 10**9),
        ({}, {"labels.exclusive": True}, 10**9),
        ({"n_photos": 160}, {"learner.kind": "same-class"}, 10**9),
    ],
    ids=[
        "all in the sample",
        "long and tagged",
        "too large to wait for",
        "missing",
        "exclusive",
        "same-class",
    ],
)
def test_save_writes_what_the_review_showed(tmp_path, monkeypatch, shape, overrides, max_held):
    monkeypatch.setattr(quick, "MAX_HELD", max_held)
    table, config, truth = make_archive(tmp_path, **shape)
    small.run(table, folder := tmp_path / "run", overrides, config=config)
    given = {row["path"] for row in small.read_rows(table) if row["labels"] and not row["split"]}
    with htvw_dask.open_run(folder) as run:
        for path in [path for path, kind in truth.items() if kind == "owl"][:3]:
            run.answer(path, "owl", True)
        for concept in "cat", "owl":
            answer_truly(run, truth, concept, 1 if "learner.kind" in overrides else 2)
        assert run.outcome("owl").is_estimate == (not max_held)
        if "labels.exclusive" not in overrides:
            run.set_threshold("dog", 0.2)
        assert_saves_what_it_shows(run, folder, given, {"owl": 4})


def test_a_guess_is_near_the_exact_values(tmp_path, monkeypatch):
    monkeypatch.setattr(quick, "MAX_HELD", 0)
    table, config, _ = make_archive(tmp_path)
    small.run(table, tmp_path / "run", {"learner.max_rows": 300}, config=config)
    run = htvw_dask.open_run(tmp_path / "run")
    guess, found = run.outcome("cat"), run.found("cat")
    assert (guess.is_estimate, run.outcome("cat").is_estimate) == (True, False)
    assert np.corrcoef(guess.values, run.outcome("cat").values)[0, 1] > 0.9
    assert len(found) / 2 < len(guess.found_rows()) < 2 * len(found)


def test_questions_are_new_and_their_answers_narrow_the_range(folder, truth):
    run = htvw_dask.open_run(folder)
    before = run.precision_range("cat")
    assert run.ask("cat", 5) == run.ask("cat", 5)
    asked = answer_truly(run, truth, "cat", 4)
    assert len(set(asked)) == 20
    assert {answer.origin for answer in run.answers.concepts["cat"].photos.values()} == {"asked", "drawn"}
    found, (low, high) = run.found("cat"), run.precision_range("cat")
    assert high - low < before[1] - before[0]
    right = [path for path in asked if truth[path] == "cat"]
    assert set(right) <= set(found)
    assert not set(found) & set(asked) - set(right)


def test_an_answer_learns_its_own_concept_alone(folder, truth, monkeypatch):
    monkeypatch.setattr(learning, "MAX_KEPT_ROWS", 0)
    run = htvw_dask.open_run(folder)
    found, standing = run.found("dog"), run.standing("dog")
    answer_truly(run, truth, "cat", 1)
    assert (run.standing("cat"), run.standing("dog")) == (None, standing)
    assert htvw_dask.open_run(folder).found("dog") == found


def test_an_answer_can_be_changed_taken_back_and_undone(folder):
    run = htvw_dask.open_run(folder)
    before = run.found("cat")
    run.answer(best := before[len(before) // 2], "CAT", False)
    assert best not in run.found("cat")
    run.answer(best, "cat", True)
    assert run.found("cat")[0] == best
    run.answer(best, "cat", None)
    assert run.found("cat") == before
    run.undo(run.set_threshold("cat", 1))
    assert run.found("cat") == before


def test_concepts_are_added_renamed_and_removed_for_later_runs_too(archive, folder, truth):
    run, cats = htvw_dask.open_run(folder), labelled(folder, "cat")
    run.add_concept("鳥 <b>")
    assert (run.found("鳥 <b>"), len(run.ask("鳥 <b>", 4))) == ([], 4)
    run.answer("old/2.jpg", "鳥 <b>", True)
    run.rename_concept("鳥 <b>", "owl")
    run.rename_concept("cat", "Feline")
    removal = run.remove_concept("dog")
    assert small.run(archive[0], folder, config=archive[1]).concepts == run.concepts == ["Feline", "owl"]
    assert labelled(folder, "Feline") >= {path for path in cats if truth[path] == "cat"}
    run.undo(removal)
    assert run.save().concepts == ["Feline", "dog", "owl"]


def test_from_an_index_without_labels(table, tmp_path):
    from htvw_dask.api.running import Request, run_steps

    photos, out = table.with_name("photos"), tmp_path / "run"
    run_steps(Request(photos, str(out), small.SMALL, index_only=True), "threads", None, quiet=True)
    lakes = [row["path"].removeprefix("photos/") for row in small.read_rows(table) if "lake" in row["labels"]]
    with htvw_dask.open_run(out) as run:
        assert (run.concepts, run.unsaved) == ([], False)
        for path in lakes[:6]:
            run.answer(path, "lake", True)
        assert_saves_what_it_shows(run, out, set(), {"lake": 6})
    found = labelled(out, "lake")
    small.run(photos, out)
    assert labelled(out, "lake") == found >= set(lakes[:6])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda run: run.answer("nowhere.jpg", "cat", True), "is not in the run"),
        (lambda run: run.answer("new/0.jpg", "cat", "no"), "True, False or None"),
        (lambda run: run.answer("new/0.jpg", "a;b", True), "without ; or"),
        (lambda run: run.ask("bird"), "no concept 'bird'"),
        (lambda run: run.ask("cat", 0), "at least 1"),
        (lambda run: run.rename_concept("cat", "DOG"), "already"),
        (lambda run: run.set_threshold("cat", float("nan")), "between 0 and 1"),
    ],
)
def test_a_bad_call_is_explained_and_records_nothing(archive, call, cause):
    with pytest.raises(InputError, match=cause):
        call(htvw_dask.open_run(folder := archive[0].with_name("run")))
    assert not (folder / "answers").exists()


def test_two_reviews_and_a_run_at_once_lose_nothing(archive, folder, truth):
    paths = list(truth)[100:120]

    def answer(concept):
        run = htvw_dask.open_run(folder)
        for path in paths:
            run.answer(path, concept, truth[path] == concept)
        return run.found(concept)

    with ThreadPoolExecutor() as pool:
        job = pool.submit(small.run, archive[0], folder, config=archive[1], refit=True)
        assert all(pool.map(answer, ["cat", "dog"]))
        job.result()
    run = htvw_dask.open_run(folder)
    assert [len(run.answers.concepts[name].photos) for name in ("cat", "dog")] == [20, 20]
    assert "answers from reviews: 40" in run.save().notices
    assert json.loads((folder / "run.json").read_text())["answers"] == run.answers.key
