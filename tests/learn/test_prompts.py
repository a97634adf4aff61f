"""Concepts from words, and the search. The model sees only colours, and knows their names."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import htvw_dask
from htvw_dask import InputError, cli
from htvw_dask.index.backbones import network
from htvw_dask.methods.learning.prompts import as_words, prompt_weight
from tests import small
from tests.index.toy_model import ToyModel

COLOURS = {
    "red": (200, 40, 40),
    "green": (40, 200, 40),
    "blue": (40, 40, 200),
    "yellow": (200, 200, 40),
    "cyan": (40, 200, 200),
    "grey": (120, 120, 120),
}
ABSENT = {"pink": (200, 40, 200)}


class ColourModel(ToyModel):
    """As in a real model, a photo shares only a small part of its vector with the words for it."""

    def forward(self, pixels):
        hidden, _ = super().forward(pixels)
        colours = np.array([*COLOURS.values(), *ABSENT.values()]) / 255 - 0.5
        nearest = np.linalg.norm(np.mean(pixels, axis=(2, 3))[:, None] - colours, axis=2).argmin(axis=1)
        summaries = 0.01 * hidden[:, 2] + 0.11 * np.eye(24)[nearest] + np.eye(24)[-1]
        return hidden, summaries.astype(np.float32)

    def read(self, texts):
        names = [*COLOURS, *ABSENT]
        places = [next((n for n, name in enumerate(names) if name in text.split()), 20) for text in texts]
        return np.eye(24, dtype=np.float32)[places]


@pytest.fixture(scope="module")
def home(toy, tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("words"), np.random.default_rng(0)
    (folder / "photos").mkdir()
    for name, colour in COLOURS.items():
        for number in range(12):
            pixels = np.clip(rng.normal(colour, 25, (32, 32, 3)), 0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(folder / f"photos/{name}{number}.png")
    config = {
        "features": {"meaning": {"kind": "pretrained", "pooling": ["summary"], "text": True}},
        "pretrained": {"model": toy},
        "learner": {"inputs": "features"},
    }
    (folder / "words.yaml").write_text(json.dumps(config))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(network, "open_backend", ColourModel)
        run(folder, folder / "run", "--concept", "red", "--concept", "sky=a blue one", "--concept", "pink")
        yield folder


@pytest.fixture
def out(home, tmp_path):
    return shutil.copytree(home / "run", tmp_path / "run")


def run(home, out, *more, collection=None):
    arguments = "run", collection or home / "photos", "--out", out, "--config", home / "words.yaml", *more
    done = CliRunner().invoke(
        cli.app, [*map(str, arguments), "--scheduler", "threads"], catch_exceptions=False
    )
    assert done.exit_code == 0


def given(folder, concept):
    return {row["path"] for row in small.read_rows(folder / "labels.csv") if row["concept"] == concept}


def photos(colour):
    return {f"{colour}{number}.png" for number in range(12)}


def test_words_alone_find_what_is_there_and_nothing_else(home, tmp_path):
    htvw_dask.predict(home / "run", home / "photos", tmp_path, quiet=True)
    for folder in home / "run", tmp_path:
        assert [given(folder, name) for name in ("red", "sky", "pink")] == [
            photos("red"),
            photos("blue"),
            set(),
        ]
    small.assert_same_scores(home / "run", tmp_path, tolerance=0.01)


def test_photos_labelled_for_other_concepts_may_still_show_one_from_words(home, out, tmp_path):
    rows = [
        {"path": home / "photos" / path, "labels": "warm" * path.endswith(("red1.png", "yellow1.png"))}
        for colour in COLOURS
        for path in sorted(photos(colour))
    ]
    table = small.write_rows(tmp_path / "table.csv", rows)
    run(home, out, "--concept", "red", "--allow-missing", collection=table)
    assert given(out, "red") == {str(home / "photos" / path) for path in photos("red")}


def test_a_search_says_when_nothing_matches_well(home):
    found = htvw_dask.search(home / "run", "something green", top=12)
    assert ({match.path for match in found.matches}, found.n_good) == (photos("green"), 12)
    assert htvw_dask.search(home / "run", "pink").n_good == 0
    with pytest.raises(InputError, match="1 to 500 characters"):
        htvw_dask.search(home / "run", " ")


def test_a_review_starts_a_concept_from_words_and_saves_what_it_showed(out):
    with htvw_dask.open_run(out) as review:
        review.add_concept("grass", "green")
        review.rename_concept("grass", "lawn")
        assert set(review.found("lawn")) == photos("green")
        for number in range(6):
            review.answer(f"green{number}.png", "lawn", True)
            assert set(review.found("lawn")) == photos("green")
        shown = review.scores
        saved = review.save()
    assert saved.concepts == ["lawn", "pink", "red", "sky"]
    np.testing.assert_allclose(saved.scores, shown, atol=0.01)


def test_without_a_text_model_the_error_names_the_preset(home, finished, tmp_path):
    with pytest.raises(InputError, match="--config deep-text"):
        small.run(home / "photos", tmp_path / "run", {"concepts.red.description": "red"})
    with pytest.raises(InputError, match="--config deep-text"):
        htvw_dask.open_run(finished).add_concept("red", "red")


@pytest.mark.parametrize("seed", range(5))
def test_a_name_counts_only_as_far_as_the_examples_bear_it_out(seed):
    rng, shown = np.random.default_rng(seed), np.arange(500) < 10
    values, noise = rng.normal(2 * shown), rng.normal(size=500)
    assert prompt_weight(values, noise + 2.5 * shown, shown, ~shown) > 0.3
    for useless in noise, noise - 2 * shown, np.zeros(500):
        assert prompt_weight(values, useless, shown, ~shown) == 0


def test_names_are_read_as_words():
    assert list(map(as_words, ["LivingRoom", "plant_life", "Cars/Jaguar", "BMW"])) == [
        "Living Room",
        "plant life",
        "Cars Jaguar",
        "BMW",
    ]
