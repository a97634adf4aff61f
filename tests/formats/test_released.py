"""What each released format wrote must open, whole, in this version."""

import json
import shutil
from pathlib import Path

import pytest

import htvw_dask
from htvw_dask.model import FORMAT_VERSION
from tests import small


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("kind", ["svm", "same-class"])
def test_an_old_run_folder_predicts_exports_and_runs_again(tmp_path, version, kind):
    shutil.unpack_archive(Path(__file__).with_name(f"version-{version}.zip"), tmp_path)
    run, table = tmp_path / kind, tmp_path / "collection" / "collection.csv"
    htvw_dask.predict(run, table, tmp_path / "now", quiet=True)
    small.assert_same_scores(tmp_path / f"{kind}-predicted", tmp_path / "now", tolerance=0.02)
    measured = json.loads((run / "metrics.json").read_text())["test"]["map"]
    assert htvw_dask.evaluate(run, table)["map"] == pytest.approx(measured)
    assert htvw_dask.export(run, tmp_path / "run.txt", format="imageclef").written == 20
    settings = json.loads((run / "run.json").read_text())["settings"]
    assert small.run(table, run, config=settings).n_scored == 20
