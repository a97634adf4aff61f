"""What report.html shows, against the run's own tables."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from htvw_dask.publish.exports.tables import read_annotations, read_scores
from htvw_dask.publish.report import thumbnails
from htvw_dask.publish.report.grades import grade, in_percent
from tests import small
from tests.publish.report import page

GALLERIES = "sample", "closest", "doubtful"


def judge(folder, marks):
    rows = [{"path": path, "concept": concept, "value": value} for path, concept, value in marks]
    return small.write_rows(folder / "judgements.csv", rows)


def test_figures_and_suggestions_are_the_runs(finished):
    table, run = finished
    report, rows = page.read(run), {row["path"]: row for row in small.read_rows(table)}
    metrics, scores = json.loads((run / "metrics.json").read_text()), small.scores(run)
    annotations = read_annotations(str(run))
    assert list(report.concepts()) == read_scores(str(run))[1]
    for column, (name, concept) in enumerate(report.concepts().items()):
        both = [metrics[key]["per_concept"][name] for key in ("test", "cross_validation")]
        own = max(both, key=lambda entry: entry["positives"])
        if own["positives"] >= 5:
            missed = round(own["positives"] * (1 - own["recall"]))
            assert f"It missed {missed} of the {own['positives']}" in concept.text
            assert f"Average precision {own['ap']:.2f}" in concept.text
        found = {path for path, labels, source in annotations if name in labels and source == "predicted"}
        stated = metrics["archive"]["per_concept"][name]["precision_range"]
        assert int(concept.attributes["data-found"]) == len(found)
        word = grade(len(found), *stated, None)
        assert concept.all("grade")[0].text.endswith(word + " (a guess)" * bool(found))
        assert name in report.all("overview")[0].all(word.replace(" ", "-"))[0].text
        assert not found or in_percent(*stated) in concept.all("verdict")[0].text
        assert (len(sample := concept.paths("sample")), {*sample} - found) == (min(len(found), 12), set())
        missed = [path for path in scores if path not in found and rows[path]["split"] != "train"]
        assert concept.paths("closest") == sorted(missed, key=lambda path: -scores[path][column])[:6]
    assert f"htvw review {run.name}" in report.all("overview")[0].text
    assert [row.all("code")[0].text for row in report.all("tr")] == list(
        json.loads((run / "run.json").read_text())["stages"]
    )


def test_every_picture_is_of_the_photo_that_it_names(finished):
    table, run = finished
    report = page.read(run)

    def gap(picture, path, box=None):
        original = Image.open(table.parent / path).resize((16, 16), box=box)
        return np.abs(np.asarray(picture.resize((16, 16)), float) - original).mean()

    for tile in report.all("concept")[0].all("figure"):
        assert gap(tile.picture(), tile.attributes["title"]) < 4
    mosaic, cells = report.all("map")[0].picture(), report.all("cells")[0].all("span")
    assert len(cells) == 60
    for number, cell in enumerate(cells):
        top, left = (72 * place for place in divmod(number, mosaic.width // 72))
        assert (
            gap(mosaic.crop((left, top, left + 72, top + 72)), cell.attributes["title"], (24, 0, 168, 144))
            < 8
        )
    assert [len(word.all("figure")) > 0 for word in report.all("word")] == [True] * 6


def test_a_wrong_label_is_doubted_until_it_is_judged(copied, tmp_path):
    table, run = copied
    rows = [row | {"path": str(table.parent / row["path"])} for row in small.read_rows(table)]
    rows = [row | {"split": row["split"] and "train"} for row in rows]
    wrong = next(row for row in rows if row["labels"] == "pagoda")
    wrong["labels"] += ";flower"
    table = small.write_rows(tmp_path / "own.csv", rows)
    small.run(table, run)
    flower = page.read(run).concepts()["flower"]
    assert flower.paths("doubtful")[0] == "…/" + wrong["path"].rpartition("/")[2]

    asked = [flower.paths("doubtful")[0], *(flower.paths("sample") + flower.paths("closest"))[:3]]
    paths = [shown.replace("…", str(Path(wrong["path"]).parent)) for shown in asked]
    small.run(table, run, labels=[judge(tmp_path, zip(paths, ["flower"] * 4, [1, 1, 0, ""], strict=True))])
    report = page.read(run)
    assert not {path for kind in GALLERIES for path in report.concepts()["flower"].paths(kind)} & {*asked}
    assert "Of 44 photos" in report.concepts()["flower"].text  # 45, less the judged one
    assert "This run used 4 answers" in report.text


def test_only_photos_new_to_the_page_are_decoded(copied, tmp_path, monkeypatch):
    table, run = copied
    decoded, decode = [], thumbnails.decode_to_show
    monkeypatch.setattr(
        thumbnails, "decode_to_show", lambda data, *how: decoded.append(data) or decode(data, *how)
    )
    pictures = set((run / "store" / "pictures").iterdir())
    moved = shutil.copytree(table.parent, tmp_path / "moved") / table.name
    small.run(moved, run, labels=[judge(tmp_path, [("photos/003.jpg", "lake", 1)])])
    assert not decoded
    assert set((run / "store" / "pictures").iterdir()) == pictures

    Image.open(moved.parent / "photos/000.jpg").rotate(9).save(added := moved.parent / "added.jpg")
    small.write_rows(moved, [*small.read_rows(moved), {"path": "added.jpg"}])
    small.run(moved, run)
    assert decoded == [added.read_bytes()]


def test_a_damaged_thumbnail_is_made_again(finished, copied):
    table, run = copied
    next((run / "store" / "thumbnails").glob("*/*/data/c/0")).write_bytes(b"?")
    small.run(table, run)
    before, after = (page.read(folder).all("rows")[0] for folder in (finished[1], run))
    assert before == after


@pytest.mark.parametrize(
    ("features", "overrides", "has_words"),
    [
        (small.SMALL["features"], {"learner.inputs": "features"}, True),
        ({"tags": {"kind": "tags"}}, {}, False),
        ({"gist": {"kind": "gist"}}, {"learner.kind": "same-class"}, False),
    ],
)
def test_other_kinds_of_run_get_their_page(copied, features, overrides, has_words):
    table, run = copied
    small.run(table, run, overrides, config=small.SMALL | {"features": features})
    report = page.read(run)
    assert len(report.concepts()) == 5
    assert bool(report.all("word")) == has_words
    assert ("built no graph" in report.all("map")[0].text) == bool(overrides)
    assert not report.all("missing")


def test_exclusive_labels_stay_single_under_judgements(copied, tmp_path):
    table, run = copied
    small.run(table, run, {"labels.exclusive": True})
    _, concepts, _ = read_scores(str(run))
    ranked = {path: [concepts[c] for c in np.argsort(-own)] for path, own in small.scores(run).items()}
    one, other = "photos/003.jpg", "photos/007.jpg"
    marks = judge(tmp_path, [(one, ranked[one][-1], 1), (other, ranked[other][0], 0)])
    small.run(table, run, {"labels.exclusive": True}, labels=[marks])
    labels = {path: own for path, own, _ in read_annotations(str(run))}
    assert labels[one] == ranked[one][-1:]
    scores = dict(zip(concepts, small.scores(run)[other], strict=True))
    assert labels[other] == [max(ranked[other][1:], key=scores.get)]


def test_awkward_names_stay_text(awkward):
    _, run = awkward
    report, (_, concepts, _) = page.read(run), read_scores(str(run))
    assert list(report.concepts()) == concepts
    assert len(report.paths("closest")) == 6 * len(concepts)
    assert "<i onclick=window.ran=1>.jpg" in report.all("skipped")[0].text
    assert len(report.all("script")) == 1
    assert not [name for node in report.walk() for name in node.attributes if name.startswith("on")]


def test_own_vectors_need_no_photos_but_show_those_that_exist(finished, tmp_path):
    table = shutil.copytree(finished[0].parent, tmp_path / "own") / "collection.csv"
    scores = small.scores(finished[1])
    vectors = pd.DataFrame({"path": list(scores), "vector": list(scores.values())})
    vectors.to_parquet(file := table.parent / "vectors.parquet")
    config = {"features": {"own": {"kind": "vectors", "file": str(file)}}}
    (table.parent / "photos").rename(tmp_path / "away")
    small.run(table, tmp_path / "run", config=config)
    report = page.read(tmp_path / "run")
    assert len(report.all("missing")) == len(report.all("figure")) > 0
    assert not report.all("img")

    (tmp_path / "away").rename(table.parent / "photos")
    (table.parent / "photos/003.jpg").write_text("no picture")
    small.run(table, tmp_path / "run", config=config)
    report = page.read(tmp_path / "run")
    assert {tile.attributes["title"] for tile in report.all("figure") if tile.all("missing")} == {
        "photos/003.jpg"
    }
    assert report.all("map")
