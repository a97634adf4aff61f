"""Small things on fixed backgrounds: they are found, and every way to a result says the same of where."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from pycocotools.coco import COCO
from selenium.webdriver import ActionChains, Keys

import htvw_dask
from htvw_dask.index.backbones.tokens import tile_counts
from htvw_dask.methods.regions.cells import Cells, best_values
from htvw_dask.methods.regions.detector import share_of_detector
from htvw_dask.methods.regions.inverted import InvertedIndex
from htvw_dask.review import regions
from htvw_dask.review.page_api import PageApi
from htvw_dask.review.pictures import Pictures
from htvw_dask.sources.images.decoding import decode, upright_size
from tests import small
from tests.review.browsing import Page, reviewing, start_browser

N_PHOTOS, SIDE = 60, 32
CELLS = {"kind": "regions", "encoder": "hard", "words": 16, "pca": 16}


def config(model, **cells):
    features = {"photo": {"kind": "pretrained"}, "cells": CELLS | cells}
    return {"features": features, "pretrained": {"model": model}, "graph": {"dimensions": 5}}


@pytest.fixture(scope="module")
def survey(toy, tmp_path_factory):
    """Photos of four sites with their run, and each thing's corner. The examples are from two sites."""
    folder, rng, corners, rows = tmp_path_factory.mktemp("survey"), np.random.default_rng(0), {}, []
    sites = [Image.fromarray(rng.integers(60, 200, (9, 12, 3), "u1")).resize((512, 384)) for _ in range(4)]
    for number in range(N_PHOTOS):
        pixels, path = (
            np.asarray(sites[number % 4]) + rng.integers(8, size=(384, 512, 3), dtype="u1"),
            f"{number}.png",
        )
        if number % 3 == 0:
            x, y = corners[path] = SIDE * rng.integers(16), SIDE * rng.integers(12)
            pixels[y : y + SIDE, x : x + SIDE] = np.where(
                np.arange(SIDE)[:, None, None] % 16 < 8, (255, 0, 0), (0, 0, 255)
            )
        Image.fromarray(pixels).save(folder / path, compress_level=1)
        rows.append({"path": path, "labels": "thing" * (path in corners and number % 4 < 2 and number < 36)})
    small.run(
        small.write_rows(folder / "t.csv", rows), folder / "run", config=config(toy, tile=64, max_tiles=48)
    )
    return folder, corners


def test_small_things_are_found_where_they_are(survey):
    folder, corners = survey
    places = pd.read_csv(folder / "run/regions.csv")
    assert list(places) == ["path", "concept", "score", "x", "y", "width", "height"]
    assert set(places.path) == corners.keys() - set(pd.read_csv(folder / "t.csv").dropna().path)
    for place in places.drop_duplicates("path").itertuples():
        assert np.abs(np.subtract(place[4:], (*corners[place.path], SIDE, SIDE))).max() <= 8


def test_the_model_gives_the_runs_scores_and_places(survey, tmp_path):
    folder, _ = survey
    places = pd.read_csv(folder / "run/regions.csv")
    for _ in range(2):
        predicted = htvw_dask.predict(folder / "run", folder / "t.csv", tmp_path, only_new=True, quiet=True)
        again = predicted.regions[predicted.regions.path.isin(places.path)].reset_index(drop=True)
        pd.testing.assert_frame_equal(again, places, check_dtype=False, atol=0.01)
    loaded = htvw_dask.load_model(folder / "run").predict([(folder / places.path[0]).read_bytes()])
    assert loaded.regions.iloc[0, 3:].tolist() == places.iloc[0, 3:].tolist()


def test_the_export_is_coco_and_a_refined_one_is_kept(survey, tmp_path):
    places, out = pd.read_csv(survey[0] / "run/regions.csv"), tmp_path / "coco.json"
    for _ in range(2):
        htvw_dask.export(survey[0] / "run", out, format="coco")
    coco = COCO(out)
    assert [each["bbox"] for each in coco.loadAnns(coco.getAnnIds())] == places.iloc[
        :, 3:
    ].to_numpy().tolist()
    assert coco.loadImgs(1)[0].items() >= {"file_name": places.path[0], "width": 512, "height": 384}.items()
    out.write_text(out.read_text().replace('"bbox": [', '"bbox": [1', 1))
    with pytest.raises(htvw_dask.InputError, match="in the way"):
        htvw_dask.export(survey[0] / "run", out, format="coco")


@pytest.mark.parametrize("n_probed", [10**6, 500])
def test_one_box_starts_a_concept_and_the_review_gives_what_it_saves(survey, tmp_path, monkeypatch, n_probed):
    monkeypatch.setattr(regions, "N_PROBED", n_probed)
    (folder, corners), out = survey, shutil.copytree(survey[0] / "run", tmp_path / "run")
    with htvw_dask.open_run(out) as run:
        for path in list(corners)[:3]:
            run.answer(path, "mine", True, box=(*corners[path], SIDE, SIDE))
        with pytest.raises(htvw_dask.InputError, match="512 x 384"):
            run.answer(path, "mine", True, box=(600, 0, 5, 5))
        assert set(run.found("mine")) == corners.keys()
        np.testing.assert_allclose(run.scores, run.save().scores, atol=1e-3)
    htvw_dask.export(out, tmp_path / "answers.csv", format="judgements")
    assert pd.read_csv(tmp_path / "answers.csv").iloc[0, -4:].tolist() == [*corners["0.png"], SIDE, SIDE]
    shutil.rmtree(out / "answers")
    labels = small.run(folder / "t.csv", out, config=None, labels=[tmp_path / "answers.csv"]).labels
    assert set(labels.path[labels.concept == "mine"]) >= set(pd.read_csv(folder / "run/regions.csv").path)


def test_the_page_shows_places_and_searches_by_one(survey, tmp_path):
    api = PageApi(run := htvw_dask.open_run(shutil.copytree(survey[0] / "run", tmp_path / "run")))
    tile = api.photos(view="finds", concept="thing", source="predicted")["photos"][0]
    x, y = survey[1][tile["path"]]
    heat = np.array(api.photo(photo=tile, concept="thing")["heat"])
    assert np.unravel_index(heat.argmax(), heat.shape) == (y // SIDE, x // SIDE)
    enlarged = np.asarray(
        Image.open(io.BytesIO(Pictures(run).get(tile["digest"], "place", tuple(tile["place"]))))
    )
    assert (enlarged[..., 1] < 30).mean() > 0.1
    like = api.photos(view="like", like=[tile["path"]], box=[(x + 16) / 512, (y + 16) / 384, 0, 0])["photos"]
    assert {each["path"] for each in like[: len(survey[1])]} == survey[1].keys()


def test_without_tiles_a_run_shows_places_keeps_its_scores_and_names_the_preset(survey, toy, tmp_path):
    folder = shutil.copytree(survey[0], tmp_path / "large", ignore=shutil.ignore_patterns("run"))
    for photo in folder.glob("*.png"):
        Image.open(photo).resize((1024, 768), 0).save(photo, compress_level=1)
    result = small.run(
        folder / "t.csv", tmp_path / "run", ["concepts.thing.threshold=0"], config=config(toy, weight=0)
    )
    assert any("--config detail" in notice for notice in result.notices)
    assert set(result.regions.path) == set(result.labels.query("source == 'predicted'").path)
    scores = result.scores
    pd.testing.assert_frame_equal(
        small.run(folder / "t.csv", tmp_path / "run", ["features.cells=null"], config=None).scores, scores
    )


def test_the_inverted_index_with_all_words_is_the_naive_search():
    rng = np.random.default_rng(0)
    photos = [
        Cells.of(rng.normal(size=(n, 8)), rng.random((n, 2)), rng.integers(9, size=n)) for n in range(12)
    ]
    expected, index = (
        best_values(photos, weights := rng.normal(size=(8, 1)))[:, 0],
        InvertedIndex(list(photos)),
    )
    np.testing.assert_allclose(index.best_values(weights[:, 0], range(9), len(index)), expected, atol=1e-5)
    assert (index.best_values(weights[:, 0], index.nearest_words(weights[:, 0]), 10) <= expected + 1e-5).all()


@pytest.mark.parametrize(
    ("shape", "counts"),
    [((580, 950), (2, 3)), ((90, 90), (1, 1)), ((3, 8000), (1, 24)), ((9000, 9000), (6, 6))],
)
def test_tiles_follow_the_size_up_to_their_limit(shape, counts):
    assert tile_counts(*shape, 336, 36) == counts


def test_places_are_in_the_upright_photo(data):
    names = ("jpg", "jpeg", "heic", "dng", "tif", "tiff", "png", "webp")
    photos = [p for p in (data / "camera").rglob("*") if p.suffix[1:].lower() in names] + sorted(
        data.glob("formats/**/*scape_?.jpg")
    )
    assert len(photos) > 10
    for photo in photos:
        (width, height), pixels = upright_size(photo.read_bytes()), decode(photo.read_bytes(), size=128)
        assert width / height == pytest.approx(pixels.shape[1] / pixels.shape[0], rel=0.05), photo


def test_knowing_a_fixed_cameras_site_earns_the_whole_photo_nothing():
    rng = np.random.default_rng(0)
    of_others = np.c_[np.arange(100) < 25, np.zeros(100)] + rng.normal(0, 0.02, (100, 2))
    of_others[::5, 1] += 0.5
    of_examples = np.tile([1, 0.5], (8, 1))
    (anywhere, _), (fixed, leads) = (
        share_of_detector(of_examples, of_others, [frames] * 8, 0) for frames in ([], range(25))
    )
    assert anywhere * 0.5 < 1.5  # the thing counts little more than the site
    assert fixed * 0.5 > 10
    assert leads


@pytest.mark.system
def test_a_drag_in_the_browser_is_the_answers_box(survey, tmp_path):
    out = shutil.copytree(survey[0] / "run", tmp_path / "run")
    with start_browser("chromium") as browser, reviewing(out) as (_, address):
        page = Page(browser)
        browser.set_window_size(1360, 900)
        browser.get(address)
        path = page.paths(".questions .tile")[0]
        page.press(Keys.SPACE)
        page.until(lambda: page.one(".stage img").get_property("naturalWidth"))
        width, height = map((frame := page.one(".stage .frame")).size.get, ("width", "height"))
        ActionChains(browser).drag_and_drop_by_offset(frame, width // 4, height // 4).perform()
        page.shows(".lightbox .hint", "now means this place")
        page.press("y")
        answers = page.until(lambda: htvw_dask.open_run(out).answers.photos())
    (answer,) = answers.values()
    assert (answer.path, answer.value) == (path, True)
    assert np.ravel(answer.boxes) == pytest.approx([0.5, 0.5, 0.25, 0.25], abs=0.02)
