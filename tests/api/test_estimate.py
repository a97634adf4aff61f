import json

import numpy as np
import pytest
from typer.testing import CliRunner

from htvw_dask.api import estimate
from htvw_dask.api.request import Request
from htvw_dask.api.upkeep import survey
from htvw_dask.cli import app
from htvw_dask.errors import InputError
from tests import small


def dry_run(table, out, overrides=(), config=small.SMALL):
    return estimate.estimate(Request(str(table), str(out), config, overrides), workers=2)


def test_nothing_is_written_and_the_sizes_are_extrapolated_to_those_of_the_run(
    table, finished, tmp_path, monkeypatch
):
    clock = iter([0, 0, 0, 100])
    monkeypatch.setattr(estimate, "FIRST_SAMPLE", 12)
    monkeypatch.setattr(estimate, "monotonic", lambda: next(clock))
    before = sorted(table.parent.rglob("*"))
    found = dry_run(table, tmp_path / "run")
    assert not list(tmp_path.iterdir())
    assert sorted(table.parent.rglob("*")) == before
    assert str(found).startswith("80 photos, 40 labelled, 5 concepts; timed on 36\n")
    assert found.needs("encode")[2] == pytest.approx(survey(str(finished)).sizes["encode"], rel=0.2)


def test_the_flag_prints_the_estimate_under_the_given_settings(home):
    options = ["--config", "tiny.yaml", "--workers", "7", "--dry-run", "--json"]
    text = json.loads(CliRunner().invoke(app, ["run", "album", "--out", "new", *options]).stdout)["estimate"]
    assert [line.split()[0] for line in text.splitlines()[-4:-2]] == ["annotate", "total"]
    assert "graph" not in text
    assert "on 7 worker(s)" in text
    assert not (home / "new").exists()


def test_own_vectors_need_no_photos(tmp_path):
    rows = [{"path": f"{number}.jpg", "labels": "ab"[number % 2]} for number in range(30)]
    table = small.write_rows(tmp_path / "own.csv", rows)
    np.save(tmp_path / "own.npy", np.random.default_rng(0).normal(size=(30, 77)))
    config = {"features": {"own": {"kind": "vectors", "file": str(tmp_path / "own.npy")}}}
    found = dry_run(table, tmp_path / "run", config=config)
    assert list(found.costs) == ["catalog", "encode", "graph", "embed", "train", "annotate"]
    assert all(0 < value < np.inf for value in found.needs())


@pytest.mark.parametrize(("content", "cause"), [(None, "missing"), (b"text", "not a picture")])
def test_a_collection_without_a_usable_photo_is_refused(tmp_path, content, cause):
    table = small.write_rows(tmp_path / "t.csv", [{"path": f"{name}.jpg", "labels": name} for name in "ab"])
    for name in "ab" if content else ():
        (tmp_path / f"{name}.jpg").write_bytes(content)
    with pytest.raises(InputError, match=f"no photo .* can be used.*{cause}"):
        dry_run(table, tmp_path / "run")
