"""A sample through all that happens to a run: answers, teaching, cuts, new photos and predictions."""

import json

import numpy as np
import pandas as pd
import pytest
from PIL import ExifTags, Image

import htvw_dask
from htvw_dask.api.exporting import FORMATS
from htvw_dask.review.page_api import PageApi
from htvw_dask.review.pictures import Pictures
from htvw_dask.sources.answers.log import AnswerLog, Draw
from htvw_dask.sources.images.exif import exif_of
from tests import small
from tests.review.conftest import make_archive


def answer_sample(run, truth, count, concept="cat"):
    for path in (paths := run.sample(concept, count)):
        run.answer(path, concept, truth[path] == concept)
    return paths


def hidden_cats(table, truth):
    rows = small.read_rows(table)
    return {
        r["path"] for r in rows if truth[r["path"]] == "cat" and (not r["labels"] or r["split"] == "test")
    }


def assert_holds(run, cats):
    measured, found = run.measure("cat"), set(run.found("cat"))
    assert measured.count_range[0] <= len(cats) <= measured.count_range[1]
    assert measured.precision_range[0] <= len(found & cats) / len(found) <= measured.precision_range[1]
    assert measured.recall_range[0] <= len(found & cats) / len(cats) <= measured.recall_range[1]
    return measured


def test_a_sample_measures_and_teaches_nothing(archive, folder, truth):
    cats = hidden_cats(archive[0], truth)
    with htvw_dask.open_run(folder) as run:
        before = run.scores
        assert not run.measure("cat").measured
        paths = answer_sample(run, truth, 30) + answer_sample(run, truth, 30)
        measured = assert_holds(run, cats)
        assert (len(set(paths)), measured.n_measured, measured.n_unjudged) == (60, 60, 0)
        pd.testing.assert_frame_equal(run.scores, before)
        assert run.precision_range("cat") == measured.precision_range
        metrics = run.save().metrics["archive"]["per_concept"]
        assert metrics["cat"]["found"] == len(run.found("cat"))
    np.testing.assert_allclose(list(small.scores(folder).values()), before, atol=1e-4)
    assert metrics["cat"].items() >= measured.as_metrics().items()
    assert not metrics["dog"]["measured"]
    assert "count_range" not in metrics["dog"]
    assert all(words in (folder / "report.html").read_text() for words in ("By folder", "Fay and Feuer"))
    draws = [change for change in AnswerLog(str(folder)).changes() if isinstance(change, Draw)]
    assert len({(each.stratum, each.probability) for each in draws}) > 2
    assert all(0 < each.probability <= 1 for each in draws)


def test_the_ranges_follow_teaching_a_cut_and_a_new_name(archive, folder, truth):
    cats, run = hidden_cats(archive[0], truth), htvw_dask.open_run(folder)
    answer_sample(run, truth, 60)
    first = run.measure("cat")
    for path in run.ask("cat", 10):
        run.answer(path, "cat", truth[path] == "cat")
    assert assert_holds(run, cats).n_measured == 60
    run.set_threshold("cat", 0.01)
    assert assert_holds(run, cats).precision_range[1] < first.precision_range[1]
    run.rename_concept("cat", "kitten")
    assert htvw_dask.open_run(folder).measure("kitten").n_measured == 60
    scores, action = run.scores, run.restart_sample("kitten")
    assert not run.measure("kitten").measured
    assert not run.scores.equals(scores)
    run.undo(action)
    assert run.measure("kitten").n_measured == 60


def test_a_photo_that_is_passed_over_widens_and_one_not_reached_does_not(folder, truth):
    run = htvw_dask.open_run(folder)
    answer_sample(run, truth, 40)
    before, paths = run.measure("cat"), run.sample("cat", 10)
    assert run.measure("cat") == before
    assert htvw_dask.open_run(folder).sample("cat", 10) == paths
    run.answer(paths[5], "cat", None)
    after = run.measure("cat")
    assert (after.n_measured, after.n_unjudged) == (40, 6)
    assert np.ptp(after.count_range) > np.ptp(before.count_range)
    assert run.sample("cat", 4) == paths[6:]


def test_a_census_is_exact_in_every_group(archive, folder, truth):
    api = PageApi(run := htvw_dask.open_run(folder))
    assert run.guarantee("cat", recall=0.95).threshold is None
    assert 200 < run.answers_needed("cat", 0.001) <= len(truth)
    while page := api.sample(concept="cat", count=100, aim="count")["photos"]:
        assert not any("score" in photo for photo in page)
        run.answer_all(
            [(run.gallery.number(p["path"]), "cat", truth[p["path"]] == "cat", None) for p in page]
        )
    assert run.measure("cat")[2:5] == ((len(hidden_cats(archive[0], truth)),) * 2, (1, 1), (1, 1))
    assert run.guarantee("cat", recall=0.95).answers_needed == run.answers_needed("cat", 0.1) == 0
    counts = htvw_dask.count(folder, by="folder").set_index(["concept", "group"])
    for group in ("old", "new"):
        n_true = sum(path.startswith(group) and kind == "cat" for path, kind in truth.items())
        assert counts.loc[("cat", group), ["low", "estimate", "high"]].tolist() == [n_true] * 3
    assert counts.loc["dog", "low"].isna().all()
    with pytest.raises(htvw_dask.InputError, match="folder, month"):
        htvw_dask.count(folder, by="colour")


def test_new_photos_are_out_of_date_until_they_are_drawn_from(tmp_path):
    table, config, truth = make_archive(tmp_path)
    rows, vectors = small.read_rows(table), np.load(tmp_path / "vectors.npy")
    rows = [row | {"site": "ab"[n >= 250], "date": f"2024-0{1 + n % 2}-07"} for n, row in enumerate(rows)]
    for n_rows in (250, 360):
        np.save(tmp_path / "vectors.npy", vectors[:n_rows])
        result = small.run(small.write_rows(table, rows[:n_rows]), tmp_path / "run", config=config)
        if n_rows == 250:
            answer_sample(htvw_dask.open_run(tmp_path / "run"), truth, 60)
    assert result.metrics["archive"]["per_concept"]["cat"]["n_out_of_date"] > 100
    old, new = htvw_dask.count(tmp_path / "run", by="site").iloc[:2].itertuples()
    assert old.out_of_date
    assert old.high - old.low < 30 < 100 < new.high
    answer_sample(run := htvw_dask.open_run(tmp_path / "run"), truth, 40)
    assert assert_holds(run, hidden_cats(table, truth))[-3:] == (100, 0, 0)
    assert htvw_dask.count(tmp_path / "run", by="month").group.unique().tolist() == ["2024-01", "2024-02"]
    listed = PageApi(run).photos(view="all", since="2024-02-01", column="site", value="b")
    assert listed["total"] == 55


def with_exif(source, target, taken):
    exif = Image.Exif()
    exif.update({ExifTags.Base.Make: "Canon", ExifTags.Base.Model: "Canon EOS 5D"})
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken
    exif.get_ifd(ExifTags.IFD.GPSInfo).update({1: "S", 2: (33, 51, 36), 3: "E", 4: (151, 12, 0)})
    with Image.open(source) as image:
        image.copy().save(target, exif=exif.tobytes())
    return target


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff", "heic"])
def test_the_cameras_notes_are_read_from_every_format(table, tmp_path, suffix):
    photo = with_exif(table.parent / "photos/000.jpg", tmp_path / f"a.{suffix}", "2023:05:31 08:09:10")
    expected = {
        "taken": "2023-05-31T08:09:10",
        "latitude": -33.86,
        "longitude": 151.2,
        "camera": "Canon EOS 5D",
        "width": 192,
        "height": 144,
    }
    assert json.loads(exif_of(photo.read_bytes())) == expected
    assert "taken" not in exif_of(with_exif(photo, photo, "0000:00:00 00:00:00").read_bytes())


def test_what_is_known_of_a_photo_reaches_the_results_of_a_run_and_of_predictions(rows, tmp_path):
    with_exif(*[tmp_path / rows[0]["path"]] * 2, "2023:05:31 08:09:10")
    table = small.write_rows(
        tmp_path / "t.csv", [row | {"site": f"=s{n % 2}"} for n, row in enumerate(rows[:40])]
    )
    small.run(table, tmp_path / "run")
    labels = htvw_dask.predict(tmp_path / "run", table, tmp_path / "new", quiet=True).labels
    assert "33.86" not in (tmp_path / "run/report.html").read_text()
    for folder in ("run", "new"):
        htvw_dask.export(tmp_path / folder, out := tmp_path / f"{folder}.parquet", format="parquet")
        first, second = pd.read_parquet(out).iloc[:2].itertuples()
        assert (first.taken.year, first.latitude, first.site, second.site) == (2023, -33.86, "=s0", "=s1")
        assert pd.isna(second.taken)
        assert set(htvw_dask.count(tmp_path / folder, by="month").group) == {"", "2023-05"}

    concept = labels.concept[0]
    found = labels.path[labels.concept == concept].tolist()
    with htvw_dask.open_run(tmp_path / "new") as predictions:
        assert Pictures(predictions).get(predictions.identities[0], "small").startswith(b"\xff\xd8")
        for path in predictions.sample(concept, 40):
            predictions.answer(path, concept, path in found[1:])
        assert predictions.measure(concept).precision_range == ((len(found) - 1) / len(found),) * 2
    counts = htvw_dask.count(tmp_path / "new").set_index("concept").loc[concept]
    assert (counts.labelled, counts.low, counts.high) == (len(found), len(found) - 1, len(found) - 1)

    for kind in FORMATS.keys() - {"vectors", "coco"}:
        htvw_dask.export(tmp_path / "new", tmp_path / f"as-{kind}", format=kind)
    answers = (tmp_path / "as-judgements").rename(tmp_path / "answers.csv")
    taught = small.run(table, tmp_path / "run", labels=[answers]).labels
    usable = {row["path"] for row in rows if row["split"] != "test"}
    assert set(taught.path[taught.concept == concept]) & usable == set(found[1:]) & usable
