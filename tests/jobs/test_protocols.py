import shutil
from collections import Counter

import pytest

from htvw_dask import InputError
from htvw_dask.publish.exports.tables import read_scores
from jobs.protocols import PROTOCOLS, draw_split, photos_by_class, run_benchmark
from tests import small

OPTIONS = {"config": small.SMALL | {"learner": {"inputs": "features"}}, "scheduler": "threads", "quiet": True}


@pytest.fixture(scope="module")
def by_concept(tmp_path_factory):
    table = small.collection(tmp_path_factory.mktemp("demo"), 520)
    rows = small.read_rows(table)
    return {
        c: [table.parent / row["path"] for row in rows if row["labels"] == c] for c in ("flower", "pagoda")
    }


def lay_out(folder, sizes, photos):
    for name, size in sizes.items():
        (folder / name).mkdir(parents=True)
        for number in range(size):
            source = photos[name.lower()] if name.lower() in photos else photos["flower"]
            shutil.copy(source[number % len(source)], folder / name / f"image_{number:04}.jpg")


@pytest.mark.parametrize(
    ("benchmark", "above", "n_photos", "n_train", "n_test"),
    [
        ("scene15", "", 110, 100, 10),
        ("caltech101", "101_ObjectCategories", 35, 30, 5),
        ("uiuc-sports", "event_img", 137, 70, 60),
    ],
)
def test_splits_follow_the_protocol(tmp_path, by_concept, benchmark, above, n_photos, n_train, n_test):
    lay_out(tmp_path / above, {"Flower": n_photos, "Pagoda": n_photos, "BACKGROUND_Google": 3}, by_concept)
    classes = photos_by_class(str(tmp_path))
    first, again, other = (draw_split(classes, PROTOCOLS[benchmark], seed) for seed in (0, 0, 1))
    sizes = {"train": n_train, "test": n_test}
    expected = {(name, split): size for name in ("Flower", "Pagoda") for split, size in sizes.items()}
    assert Counter(row[1:] for row in first) == expected
    assert len({row[0] for row in first}) == len(first)
    assert first == again
    assert set(first) != set(other)


def test_a_class_too_small_is_named():
    with pytest.raises(InputError, match="ant has 2 photos, and the protocol trains on 30"):
        draw_split({"ant": ["a", "b"]}, PROTOCOLS["caltech101"], 0)


def test_a_class_benchmark_runs_each_split(tmp_path, by_concept):
    lay_out(tmp_path / "in" / "101_ObjectCategories", {"Flower": 34, "Pagoda": 34}, by_concept)
    figures = run_benchmark("caltech101", str(tmp_path / "in"), tmp_path / "out", 2, **OPTIONS)
    assert len(figures) == 2
    assert min(figures) > 0.8


def test_voc_runs_from_its_real_lists(tmp_path, by_concept, data):
    """The first lines of the real lists, with a pagoda standing in for each aeroplane."""
    root = tmp_path / "VOCdevkit" / "VOC2007"
    (lists := root / "ImageSets" / "Main").mkdir(parents=True)
    (root / "JPEGImages").mkdir()
    for source in (data / "voc2007_lists").iterdir():
        lines = source.read_text().splitlines()[:70]
        (lists / source.name).write_text("\n".join(lines))
        for number, (name, value) in enumerate(map(str.split, lines) if "aeroplane" in source.name else ()):
            photos = by_concept["pagoda" if value == "1" else "flower"]
            shutil.copy(photos[number % len(photos)], root / "JPEGImages" / f"{name}.jpg")
    (figure,) = run_benchmark("voc2007", str(tmp_path / "VOCdevkit"), tmp_path / "out", 1, **OPTIONS)
    paths, concepts, _ = read_scores(str(tmp_path / "out" / "run"))
    assert (len(paths), concepts) == (140, ["aeroplane", "person"])
    assert 0.5 < figure <= 1
