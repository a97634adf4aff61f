import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics.pairwise import cosine_similarity
from typer.testing import CliRunner

import htvw_dask
from htvw_dask import InputError
from htvw_dask.cli import app
from tests import small


@pytest.mark.parametrize("inputs", ["both", "features"])
def test_an_outside_photo_finds_its_original(copied, tmp_path, inputs):
    table, run = copied
    if inputs == "features":
        small.run(table, run, {"learner.inputs": inputs})
    original = table.parent / "photos" / "007.jpg"
    Image.open(original).resize((300, 225)).save(tmp_path / "larger.png")
    assert htvw_dask.similar(run, tmp_path / "larger.png")[0].path == "photos/007.jpg"
    matches = htvw_dask.similar(run, shutil.copy(original, tmp_path), top=1000)
    assert matches[0] == ("photos/007.jpg", pytest.approx(1, abs=2e-3))
    assert len(matches) == 60
    assert matches == sorted(matches, key=lambda match: -match.similarity)


def test_a_photo_of_the_collection_finds_others_of_its_concept(finished):
    table, run = finished
    labels = {row["path"]: row["labels"] for row in small.read_rows(table)}
    path = next(path for path, own in labels.items() if own == "flower")
    lines = CliRunner().invoke(app, ["similar", str(run), path, "--top", "3"]).stdout.splitlines()
    found = [line.split("\t")[1] for line in lines]
    assert found == [match.path for match in htvw_dask.similar(run, table.parent / path, top=3)]
    assert path not in found
    assert all("flower" in labels[other] for other in found if labels[other])


def test_what_cannot_be_searched_is_refused(copied, tmp_path):
    table, run = copied
    Image.new("RGB", (99, 99), "grey").save(tmp_path / "blank.png")
    for photo, message in [
        (tmp_path / "blank.png", "nothing to go on"),
        ("x.jpg", "missing"),
        (table, "not a"),
    ]:
        with pytest.raises(InputError, match=message):
            htvw_dask.similar(run, photo)
    shutil.rmtree(run / "store")
    with pytest.raises(InputError, match="needs the run's store"):
        htvw_dask.similar(run, "photos/000.jpg")
    small.run(table, run, config={"features": {"tags": {"kind": "tags"}}})
    with pytest.raises(InputError, match="needs a visual feature"):
        htvw_dask.similar(run, "photos/000.jpg")


def test_own_vectors_are_searched_by_their_cosine(tmp_path):
    paths, vectors = [f"{number}.jpg" for number in range(40)], np.random.default_rng(0).normal(size=(40, 8))
    pd.DataFrame({"path": paths, "vector": list(vectors)}).to_parquet(file := tmp_path / "own.parquet")
    rows = [{"path": path, "labels": "ab"[number % 2]} for number, path in enumerate(paths)]
    config = {"features": {"own": {"kind": "vectors", "file": str(file)}}, "learner": {"inputs": "features"}}
    small.run(small.write_rows(tmp_path / "own.csv", rows), tmp_path / "run", config=config)
    cosines = cosine_similarity(vectors)[0]
    expected = [(paths[row], pytest.approx(cosines[row], abs=2e-3)) for row in np.argsort(-cosines)[1:4]]
    assert htvw_dask.similar(tmp_path / "run", "0.jpg", top=3) == expected
    with pytest.raises(InputError, match="not in the collection"):
        htvw_dask.similar(tmp_path / "run", "other.jpg")
