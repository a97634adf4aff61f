"""`htvw status` and `htvw clean`."""

import json

import pytest
from typer.testing import CliRunner

import htvw_dask
from htvw_dask import InputError
from htvw_dask.api import upkeep
from htvw_dask.cli import app
from htvw_dask.publish import step
from htvw_dask.runtime.execution.progress import STAGES
from tests import small
from tests.runtime.execution.harness import published


def htvw(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0
    return done.stdout


def size(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def all_reused(run):
    return all(stage["reused"] for stage in json.loads((run / "run.json").read_text())["stages"].values())


def test_status_accounts_for_every_byte(finished):
    sizes = upkeep.survey(str(finished)).sizes
    assert (sizes.total(), sizes["unused"]) == (size(finished), size(finished / "store/descriptors"))
    assert (sizes["embed"], sizes["model"]) == (size(finished / "store/eigenmaps"), size(finished / "model"))
    first, _, *lines = htvw("status", finished).splitlines()
    assert first.endswith("finished, 80 photos scored and 0 skipped")
    assert tuple(line.split()[0] for line in lines[:8]) == STAGES


def test_clean_drops_only_what_nothing_uses(table, rerun):
    old = set((rerun / "store/eigenmaps").iterdir())
    small.run(table, rerun, {"graph.weights": "heat"})
    ours = [
        "scores.csv.0123abcd.partial",
        f"store/vectors/{'a' * 20}/0-8/rows/c/0/0",
        "model/0123456789ab/heads/0/record.json",
    ]
    theirs = ["notes.txt", "store/notes.txt", "draft.0123abcd.partial", "store/vectors/mine/record.json"]
    before = published(rerun)
    for name in ours + theirs:
        (rerun / name).parent.mkdir(parents=True, exist_ok=True)
        (rerun / name).write_text("text")
    n_bytes, unused = size(rerun), upkeep.survey(str(rerun)).sizes["unused"]

    assert "freed" in htvw("clean", rerun)
    assert size(rerun) == n_bytes - unused
    assert not any(path.exists() for path in [*old, *(rerun / name for name in ours)])
    assert all((rerun / name).exists() for name in theirs)
    assert published(rerun).items() >= before.items()
    for _ in range(2):  # a run that reuses everything must still record what it stands on
        small.run(table, rerun, {"graph.weights": "heat"})
        assert all_reused(rerun)
        htvw("clean", rerun)
    assert htvw_dask.similar(rerun, "photos/001.jpg")


def test_clean_keeps_what_an_unfinished_run_will_resume_from(table, rerun, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(step, "render", interrupt)
        with pytest.raises(KeyboardInterrupt):
            small.run(table, rerun, {"learner.c": 3})
    htvw("clean", rerun)
    assert "a later run is unfinished" in htvw("status", rerun)
    small.run(table, rerun, {"learner.c": 3})
    assert all_reused(rerun)
    assert "unfinished" not in htvw("status", rerun)


def test_verify_drops_a_damaged_object(rerun):
    chunk = min((rerun / "store/vectors").glob("*/*/rows/c/0/0"))
    chunk.write_bytes(chunk.read_bytes()[::-1])
    assert "damaged objects: 1, which the next run computes again" in htvw("clean", rerun, "--verify")
    assert not chunk.parents[3].exists()


@pytest.mark.parametrize("command", [upkeep.status, upkeep.clean])
@pytest.mark.parametrize("name", ["", "absent", "run.json"])
def test_another_folder_is_refused_and_left_alone(tmp_path, command, name):
    (tmp_path / "run.json").write_text('{"someone": "else"}')
    with pytest.raises(InputError, match="is no run folder"):
        command(str(tmp_path / name))
    assert [path.name for path in tmp_path.iterdir()] == ["run.json"]
