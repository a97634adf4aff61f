import json
import subprocess
import sys

import pytest
import yaml

from htvw_dask import cli
from tests import small


@pytest.fixture
def htvw(monkeypatch, capsys):
    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["htvw", *map(str, arguments)])
        with pytest.raises(SystemExit) as caught:
            cli.main()
        return caught.value.code, *capsys.readouterr()

    return call


def test_run_shows_each_stage_and_a_summary(htvw, table, rerun, tmp_path):
    (tmp_path / "small.yaml").write_text(yaml.safe_dump(small.SMALL, sort_keys=False))
    status, out, err = htvw(
        "run", table, "--out", rerun, "--config", tmp_path / "small.yaml", "--scheduler", "threads"
    )
    assert status == 0
    assert out.startswith("80 photos scored for 5 concepts, 0 skipped\n")
    assert 0 < out.index("of them right") < out.index("cross-validation: mAP")
    assert "━" not in err
    assert all(
        stage in err for stage in ("catalog", "extract", "vocabulary", "encode", "graph", "embed", "train")
    )


def test_evaluate_agrees_with_the_run(htvw, table, finished):
    status, out, _ = htvw("evaluate", finished / "scores.csv", "--truth", table, "--json")
    own, expected = json.loads(out), json.loads((finished / "metrics.json").read_text())["test"]
    assert status == 0
    assert {key: own[key] for key in expected} == expected
    assert "mAP" in htvw("evaluate", finished, "--truth", table)[1]


def test_config_prints_yaml(htvw):
    assert yaml.safe_load(htvw("config", "topology")[1])["features"]["words"]["words"] == 1024


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "seeed=1"], "the nearest is seed"),
        (["--config", "bset"], "neither a file nor a preset"),
        (["--labels", "absent.csv"], "absent.csv"),
        (
            ["--config=classic", "--set=features.fisher.words=16000", "--set=features.fisher.pyramid=8x8"],
            "use fewer words",
        ),
        (["--set", "features.tags.wordnet=filter", "--set", "wordnet=absent"], "wordnet"),
    ],
)
def test_bad_input_is_one_line_and_exit_2_before_any_work(htvw, table, tmp_path, arguments, message):
    status, out, err = htvw("run", table, "--out", tmp_path / "run", *arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert not (tmp_path / "run").exists()


def test_someone_elses_files_are_not_replaced(htvw, table, tmp_path):
    (tmp_path / "photos.csv").write_text("mine")
    status, _, err = htvw("run", table, "--out", tmp_path)
    assert status == 2
    assert "photos.csv is in the way" in err


@pytest.mark.parametrize(("command", "unwanted"), [("--help", "numpy"), ("predict", "dask")])
def test_short_commands_import_little(table, finished, tmp_path, command, unwanted):
    arguments = [finished, table.parent / "photos/001.jpg", "--out", tmp_path] if command == "predict" else []
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "htvw_dask", command, *arguments],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0
    assert unwanted not in {line.rsplit("|")[-1].strip() for line in done.stderr.splitlines()}
