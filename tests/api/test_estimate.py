import json

import numpy as np
import pytest
from typer.testing import CliRunner

from htvw_dask.api.estimate import Estimate, estimate
from htvw_dask.api.estimate.costs import Costs, Shape
from htvw_dask.api.estimate.trial import Trial
from htvw_dask.cli import app
from htvw_dask.errors import InputError
from htvw_dask.runtime.settings.loading import load_settings
from tests import small


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return small.collection(tmp_path_factory.mktemp("photos"), 40)


def dry_run(table, out, overrides=(), config=small.SMALL):
    return estimate(str(table), str(out), load_settings(config, overrides), workers=2)


def test_nothing_is_written_and_the_sizes_are_those_of_the_run(table, tmp_path):
    before = sorted(table.parent.rglob("*"))
    found = dry_run(table, tmp_path / "run")
    assert not list(tmp_path.iterdir())
    assert sorted(table.parent.rglob("*")) == before
    assert str(found).startswith("40 photos, 20 labelled, 5 concepts\nfeatures: fisher (288 values)")

    small.run(table, tmp_path / "run")
    for stage, folder in (("extract", "descriptors"), ("", "")):
        paths = (tmp_path / "run" / ("store" if folder else "") / folder).rglob("*")
        stored = sum(path.stat().st_size for path in paths if path.is_file())
        assert stored / 2 < found.needs(*stage.split())[3] < 2 * stored


def test_the_flag_prints_the_estimate_under_the_given_settings(table, tmp_path):
    (config := tmp_path / "small.yaml").write_text(json.dumps(small.SMALL))
    options = ["--config", str(config), "--set", "resources.descriptors_gb=0", "--workers", "7", "--dry-run"]
    result = CliRunner().invoke(app, ["run", str(table), "--out", str(tmp_path / "run"), *options])
    assert result.exit_code == 0
    lines = {line.split()[0]: line for line in result.stdout.splitlines()}
    assert lines["extract"].endswith(" -")  # past the budget, no descriptors are stored
    assert lines["total"].endswith(" MB")
    assert "on 7 worker(s)" in result.stdout
    assert list(tmp_path.iterdir()) == [config]


@pytest.mark.parametrize(
    ("overrides", "lacking"),
    [
        ({"learner.kind": "same-class"}, {"graph", "embed"}),
        ({"learner.inputs": "eigenmaps", "graph.neighbours": [3, 500], "learner.max_rows": 10}, set()),
        ({"features.gist.kind": "gist", "features.mixed": {"kind": "topics", "of": ["gist", "tags"]}}, set()),
        ({"features.words.descriptor.bins": [64]}, set()),
    ],
    ids=["same-class", "eigenmaps", "gist and topics", "no descriptor fits"],
)
def test_every_kind_of_run_has_an_estimate(table, tmp_path, overrides, lacking):
    found = dry_run(table, tmp_path, overrides)
    assert {"graph", "embed", "train"} - {step.stage for step in found.steps} == lacking
    assert all(0 < value < np.inf for value in found.needs())


def test_own_vectors_need_no_photos(tmp_path):
    rows = [{"path": f"{number}.jpg", "labels": "ab"[number % 2]} for number in range(30)]
    table = small.write_rows(tmp_path / "own.csv", rows)
    np.save(tmp_path / "own.npy", np.ones((30, 77)))
    config = {"features": {"own": {"kind": "vectors", "file": str(tmp_path / "own.npy")}}}
    text = str(dry_run(table, tmp_path / "run", config=config))
    assert "own (77 values)" in text
    assert "extract" not in text


@pytest.mark.parametrize(("content", "cause"), [(None, "missing"), (b"text", "not a picture")])
def test_a_collection_without_a_usable_photo_is_refused(tmp_path, content, cause):
    table = small.write_rows(tmp_path / "t.csv", [{"path": f"{name}.jpg", "labels": name} for name in "ab"])
    for name in "ab" if content else ():
        (tmp_path / f"{name}.jpg").write_bytes(content)
    with pytest.raises(InputError, match=f"none of the photos that were tried .*{cause}"):
        dry_run(table, tmp_path / "run")


@pytest.mark.parametrize("n_labelled", [300, 10_000, 1_000_000])
def test_a_workers_memory_levels_off_and_the_time_grows_in_proportion(n_labelled):
    def needs(n_photos):
        shapes = {"fisher": Shape(n_photos, 70_000, 70_000), "tags": Shape(n_photos, 5000, 6, True)}
        costs = Costs(load_settings("classic", ()), n_photos, n_labelled, 24, shapes, flop=1e-11)
        return Estimate(costs, list(costs.steps(Trial())), n_workers=2).needs()

    (_, cpu, memory, _), (_, more_cpu, more_memory, _) = needs(10**6), needs(10**7)
    assert more_memory < min(memory + 0.5e9, 4e9)
    assert cpu < more_cpu < 11 * cpu
