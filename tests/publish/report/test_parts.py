"""The report's choices, on arrays."""

import io

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import precision_recall_curve

from htvw_dask.publish.report import mosaic
from htvw_dask.publish.report.content import Concept, Report, Tile
from htvw_dask.publish.report.grades import grade, in_percent
from htvw_dask.publish.report.page import render
from htvw_dask.publish.report.patches import nearest_patches, show_words
from htvw_dask.publish.report.quality import assess
from htvw_dask.publish.report.suggestions import finds_and_misses

RUN = {
    "photos": {"scored": 10**6, "skipped": 10**5},
    "stages": {"train": {"seconds": 10**4, "reused": False}},
    "notices": [],
    "left_out": {},
    "versions": {"htvw": "1"},
}


@pytest.mark.parametrize("seed", range(5))
def test_the_curve_lies_on_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    labels = rng.choice([1, 0, -1], 500)
    scores = (rng.random(500) + labels / 3).round(2)
    precision, recall, _ = precision_recall_curve(labels[labels >= 0], scores[labels >= 0])
    curve = assess(scores, scores > 0.5, labels, on_test=False).curve
    assert {*curve[1:]} <= {*zip(recall, precision, strict=True)}
    assert (curve[0][0], curve[-1][0]) == (0, 1)


def test_no_skill_comes_from_being_common_or_from_luck():
    scores, common = np.random.default_rng(0).random(1000), np.arange(1000) % 10 > 0
    for values, labels, has_skill in [
        (scores, common, False),
        (common, common, True),
        (scores, scores > 0.998, False),
    ]:
        assert (
            (assess(values * 1.0, values > 0.5, labels.astype(int), on_test=False).skill or 0) > 0.3
        ) == has_skill


@pytest.mark.parametrize(
    ("stated", "word", "percent"),
    [
        ((9, 0.8, 0.991), "reliable", "80-100%"),
        ((9, 0.799, 0.9), "mostly right", "79-90%"),
        ((9, 0.49, 1), "needs checking", "49-100%"),
        ((9, 0.07, 0.29), "mostly wrong", "7-29%"),
        ((1, 1, 1), "reliable", "100%"),
        ((0, 0, 1), "nothing found", "0-100%"),
    ],
)
def test_a_grade_claims_no_more_than_its_range(stated, word, percent):
    assert grade(*stated, None) == word.replace("reliable", "mostly right")
    assert (grade(*stated, (0.7, 1)), in_percent(*stated[1:])) == (
        word,
        percent.replace("-", "\N{EN DASH}"),
    )


@pytest.mark.parametrize("seed", range(10))
def test_finds_and_misses_against_sorting_everything(seed):
    rng = np.random.default_rng(seed)
    photos = rng.zipf(1.3, rng.choice([8, 60, 3000])) % 500  # some have hundreds of copies
    of_photo = rng.random(500)
    scores, is_open = of_photo[photos], rng.random(len(photos)) < 0.8
    predicted = is_open & (scores > 0.5)
    sample, missed = finds_and_misses(scores, predicted, is_open, photos, 4)
    assert list(photos[sample]) == sorted(np.unique(photos[predicted])[:4], key=lambda p: -of_photo[p])
    assert list(photos[missed]) == sorted({*photos[is_open & ~predicted]}, key=lambda p: -of_photo[p])[:2]


def test_the_map_puts_like_photos_side_by_side():
    rng = np.random.default_rng(0)
    kinds = rng.integers(12, size=288)
    order = mosaic.arrange(
        np.eye(12)[kinds] + rng.normal(0, 0.1, (288, 12)), shape := mosaic.grid_shape(10**6)
    )
    grid = kinds[order].reshape(shape)
    assert sorted(order) == list(range(288))
    assert min((grid[1:] == grid[:-1]).mean(), (grid[:, 1:] == grid[:, :-1]).mean()) > 0.7


@pytest.mark.parametrize("n_photos", [2, 3, 5, 7, 59])
def test_a_map_of_few_and_equal_photos(n_photos):
    n_rows, n_columns = mosaic.grid_shape(n_photos)
    assert n_photos - n_rows < (n_cells := n_rows * n_columns) <= n_photos
    assert sorted(mosaic.arrange(np.zeros((n_cells, 3)), (n_rows, n_columns))) == list(range(n_cells))


def test_a_words_patches_are_cut_where_its_descriptors_lie():
    colours = 255 * np.eye(3, dtype=np.uint8)
    photos = []
    for shift in range(6):
        own = np.roll(colours, shift, axis=0)
        frames = np.array([[x / 6, 0.5, 0.4] for x in (1, 3, 5)])
        photos.append(nearest_patches(own[None].repeat(30, 0).repeat(30, 1), own / 255, frames, np.eye(3)))
    shown = show_words(photos, np.eye(3), np.array([[1, -1], [2, 0], [-1, -1]]))
    assert {word.number: [other.number for other in word.related] for word in shown} == {
        0: [1],
        1: [2, 0],
        2: [],
    }
    for word in shown:
        for own in (word, *word.related):
            pixels = np.asarray(Image.open(io.BytesIO(own.patches)))
            assert (pixels[pixels[..., 3] > 0][:, :3].argmax(axis=1) == own.number).all()


@pytest.mark.parametrize(
    ("n_concepts", "name", "n_tiles", "all_listed"),
    [(300, "dog", 3, True), (20, "d&g" * 50_000, 1, True), (20_000, "&" * 400, 0, False)],
    ids=["noisy photos", "long names", "too many concepts"],
)
def test_the_page_stays_under_20_mb(n_concepts, name, n_tiles, all_listed):
    scores = np.linspace(0, 1, 4)
    quality = assess(scores, scores > 0.5, np.array([0, 1, 0, 1]), on_test=False)
    tiles = [Tile("long/" * 800, 0.5, -1, bytes(6000))] * n_tiles
    concept = Concept(
        name, 1, 1, 0, (0, 1), True, "", quality, {"sample": tiles, "closest": tiles, "doubtful": []}
    )
    report = Report("key", [concept] * n_concepts, None, None, 9, 0, 9, False)
    run = RUN | {
        "notices": ["!" * 10**5] * 1000,
        "left_out": {f"{number}{'x' * 1000}": "why" for number in range(20_000)},
    }
    data = render(report, run, ((f"{'x' * 300}{n}", f"cause {n % 999} ({n})") for n in range(20_000)))
    assert 5e5 < len(data) < 20e6
    assert (data.count(b'<details class="concept') == n_concepts) == all_listed
    assert (b"This page has room for" not in data) == all_listed
