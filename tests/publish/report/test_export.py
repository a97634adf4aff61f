import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import htvw_dask
from htvw_dask import InputError
from htvw_dask.cli import app
from htvw_dask.publish.exports.tables import read_annotations, read_scores
from htvw_dask.sources.keywords import xmp
from tests import small


def test_sidecars_tell_a_judgement_from_predictions_without_the_store(copied, tmp_path):
    table, run = copied
    rows = {row["path"]: row for row in small.read_rows(table)}
    path, predicted = next(
        (p, own) for p, own, _ in read_annotations(str(run)) if own and not rows[p]["split"]
    )
    judged = min({"pagoda", "trees", "lake", "flower", "leaves"} - set(predicted))
    fixes = small.write_rows(tmp_path / "fixes.csv", [{"path": path, "concept": judged, "value": 1}])
    small.run(table, run, labels=[fixes])
    shutil.rmtree(run / "store")

    result = CliRunner().invoke(app, ["export", str(run), "--format", "xmp", "--out", str(tmp_path / "xmp")])
    assert result.exit_code == 0
    for own, labels, _ in read_annotations(str(run)):
        sidecar = tmp_path / "xmp" / f"{own}.xmp"
        assert sidecar.exists() == bool(labels)
        if labels:
            found = xmp.parse(sidecar.read_bytes())
            listed = set(rows[own]["labels"].split(";")) if rows[own]["split"] == "train" else set()
            assert found.given == ({judged} if own == path else listed)
            assert found.predicted == set(labels) - found.given
    mixed = tmp_path / "xmp" / f"{path}.xmp"
    assert xmp.parse(mixed.read_bytes()).predicted
    if shutil.which("exiftool"):
        (read,) = json.loads(subprocess.check_output(["exiftool", "-j", "-Given", mixed]))
        assert read["Given"] == judged


def test_sidecars_land_beside_the_photos(copied, tmp_path):
    table, run = copied
    moved = shutil.copytree(table.parent, tmp_path / "moved")
    small.run(moved / table.name, run)
    (moved / "photos" / "000.jpg.xmp").write_text("somebody's")
    summary = htvw_dask.export(run, moved / "photos", format="xmp")
    assert summary == (len(list((moved / "photos").glob("*.jpg.xmp"))) - 1, 1)
    assert (moved / "photos" / "000.jpg.xmp").read_text() == "somebody's"


def test_the_run_file_holds_the_scores_and_the_annotations(finished, tmp_path):
    run = str(finished[1])
    htvw_dask.export(run, tmp_path / "run.txt", format="imageclef")
    _, concepts, scores = read_scores(run)
    values = np.loadtxt(tmp_path / "run.txt")[:, 1:]
    np.testing.assert_allclose(values[:, ::2], scores, atol=1e-9)
    assert values[:, 1::2].tolist() == [[c in own for c in concepts] for _, own, _ in read_annotations(run)]


def test_predictions_export_too(finished, tmp_path):
    table, run = finished
    htvw_dask.predict(run, table.parent / "photos" / "000.jpg", tmp_path / "new", quiet=True)
    assert htvw_dask.export(tmp_path / "new", tmp_path / "xmp", format="xmp").written == 1
    found = xmp.parse(next((tmp_path / "xmp").rglob("000.jpg.xmp")).read_bytes())
    assert found.predicted == found.names
    assert not found.given


def test_bad_requests_are_refused(finished, tmp_path):
    run = finished[1]
    for source, out, kind, message in [
        (run, tmp_path, "csv", "must be one of xmp"),
        (tmp_path, tmp_path, "xmp", "holds no results"),
        (run, run / "scores.csv", "imageclef", "one of the run's results"),
        (run, Path(__file__), "xmp", "is a file"),
        (run, tmp_path, "imageclef", "is a folder"),
    ]:
        with pytest.raises(InputError, match=message):
            htvw_dask.export(source, out, format=kind)
