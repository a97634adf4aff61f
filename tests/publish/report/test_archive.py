"""A family archive from start to end: a phone's formats, keywords in the files, bursts, and sidecars out."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image, ImageEnhance

import htvw_dask
from htvw_dask.publish.exports.tables import read_annotations
from htvw_dask.runtime.storage import store
from tests import small

SUFFIXES = "jpg", "heic", "webp", "avif", "tif", "JPG", "png"


@pytest.mark.skipif(not shutil.which("exiftool"), reason="exiftool is not on PATH")
def test_keywords_are_labels_and_our_own_predictions_never_are(finished, tmp_path):
    table, archive, run = finished[0], tmp_path / "2019", tmp_path / "run"
    archive.mkdir()
    given, commands = {}, []
    for number, row in enumerate(small.read_rows(table)[:28]):
        name = f"{number}.{SUFFIXES[number] if number < len(SUFFIXES) else 'jpg'}"
        Image.open(table.parent / row["path"]).save(archive / name)
        if row["labels"]:
            given[name] = sorted(row["labels"].split(";"))
            commands += [*(f"-XMP-dc:Subject={own}" for own in given[name]), archive / name, "-execute"]
    subprocess.run(["exiftool", *commands[:-1], "-common_args", "-q", "-overwrite_original"], check=True)
    originals = {path: path.read_bytes() for path in archive.iterdir()}

    assert small.run(archive, run, {"labels.from": "keywords"}).n_scored == 28
    annotations = read_annotations(str(run))
    labels = small.read_rows(run / "labels.csv")
    assert {(row["path"], row["concept"]) for row in labels if row["source"] == "given"} == {
        (path, name) for path, names in given.items() for name in names
    }
    assert htvw_dask.export(run, archive, format="xmp").written > len(given)
    assert all(path.read_bytes() == data for path, data in originals.items())
    small.run(archive, run, {"labels.from": "keywords"})
    assert read_annotations(str(run)) == annotations


def test_a_burst_shares_a_fold(copied, tmp_path):
    table, run = copied
    rows = [row | {"path": str(table.parent / row["path"])} for row in small.read_rows(table)]
    first = Image.open(rows[0]["path"])
    for frame in range(6):
        moved = first.resize(first.size, box=(frame / 2, frame / 3, 189 + frame / 2, 142 + frame / 3))
        ImageEnhance.Brightness(moved).enhance(1 + frame / 50).save(path := tmp_path / f"{frame}.jpg")
        rows.append(rows[0] | {"path": str(path), "labels": rows[0]["labels"] + ";burst"})
    burst = small.run(small.write_rows(tmp_path / "own.csv", rows), run).concepts.index("burst")
    used = json.loads((run / "run.json").read_text())["store"]
    stored = [
        store.read(str(run / "store" / name)) for name in used if name.startswith(("sample/", "training/"))
    ]
    labels = next(arrays["labels"] for arrays in stored if "near_duplicates" in arrays)
    folds = next(arrays["folds"] for arrays in stored if "rows" in arrays)[labels[:, burst] == 1]
    assert (len(folds), len(set(folds))) == (6, 1)


def test_a_target_precision_moves_the_thresholds_and_no_score(finished, copied):
    table, run = copied
    measured = []
    for target in (0.4, 0.95):
        metrics = small.run(table, run, {"learner.precision": target}).metrics["cross_validation"]
        small.assert_same_scores(finished[1], run, tolerance=0)
        measured.append(
            np.array([[own["precision"], own["recall"]] for own in metrics["per_concept"].values()])
        )
    lax, strict = measured
    assert lax[:, 0].mean() == pytest.approx(0.4, abs=0.1)
    assert (strict[strict[:, 1] > 0, 0] >= 0.95).all()
    assert 0 < strict[:, 1].mean() < lax[:, 1].mean()
