"""Real worker processes and real signals."""

import re
import signal
import tarfile

import psutil
import pytest

import htvw_dask
from htvw_dask import InputError
from htvw_dask.api import upkeep
from tests import small
from tests.runtime.execution.harness import finish, published
from tests.runtime.execution.processes import family, listening, wait_for

pytestmark = pytest.mark.system
#: A moment in each stage. An object's arrays are written by then, and its record is not.
MOMENTS = {
    "catalog": r"read .*/007\.jpg",
    "extract": r"write .*/descriptors/.*/record",
    "vocabulary": r"write .*/centres/.*/record",
    "encode": r"write .*/vectors/.*/record",
    "graph": r"write .*/neighbours/.*/record",
    "embed": r"write .*/store/eigenmaps/.*/record",
    "train": r"write .*/fits/.*/record",
    "annotate": r"write .*/scores/.*/record",
    "model": r"write .*/model/.*/record",
}


def all_end(processes):
    def ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return wait_for(lambda: all(map(ended, processes)), "the job's processes to end")


def test_a_worker_is_killed_in_each_stage(faults, table, finished, tmp_path):
    faults.set(**{stage: (f"worker {moment}", "die") for stage, moment in MOMENTS.items()})
    output = finish(faults.run(table, tmp_path / "run", "--workers", 2))
    assert all(map(faults.struck, MOMENTS))
    assert "a worker died" in output
    assert "0 skipped" in output
    small.assert_same_scores(finished, tmp_path / "run")


def test_the_job_is_killed_in_each_stage_and_resumes(faults, table, finished, tmp_path):
    out = tmp_path / "run"
    for stage, moment in (MOMENTS | {"results": r"write .*/metrics\.json"}).items():
        faults.set(**{stage: (moment, "stall")})
        job = faults.run(table, out, "--workers", 2)
        faults.wait(stage, job)
        processes = family(job.pid)
        job.kill()
        assert all_end(processes)
        assert not (out / "scores.csv").exists()
        assert "unfinished" in upkeep.status(str(out))[0]
    result = small.run(table, out)
    small.assert_same_scores(finished, out)
    assert not [text for text in result.notices if "damaged" in text or "claimed" in text]
    upkeep.clean(str(out))
    assert not [*out.rglob("*.partial"), *out.glob(".claim*")]


def test_a_kill_between_the_results_is_repaired_by_the_next_command(faults, table, rerun, tmp_path):
    faults.set(between=(r"client rename .*/metrics\.json\..*partial", "die"))
    finish(faults.run(table, rerun, "--set", "learner.c=3", "--scheduler", "threads"), -signal.SIGKILL)
    assert list(rerun.glob("run.json.*.partial"))
    upkeep.status(str(rerun))
    small.run(table, tmp_path / "whole", {"learner.c": 3})
    small.assert_same_scores(rerun, tmp_path / "whole", 1e-6)  # two processes may round a sum differently
    assert (rerun / "metrics.json").read_bytes() == (tmp_path / "whole/metrics.json").read_bytes()
    assert not list(rerun.rglob("*.partial"))


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_running_job_keeps_others_out_and_stops_cleanly(faults, table, rerun, number, status):
    before = published(rerun)
    faults.set(train=(MOMENTS["train"], "stall"))
    job = faults.run(table, rerun, "--set", "learner.c=3", "--workers", 2)
    faults.wait("train", job)
    assert {address.ip for address in listening(job.pid)} == {"127.0.0.1"}
    assert f"in use by process {job.pid}" in upkeep.status(str(rerun))[0]
    for second in (lambda: small.run(table, rerun, refit=True), lambda: upkeep.clean(str(rerun))):
        with pytest.raises(InputError, match=f"in use by another job, process {job.pid}"):
            second()

    processes = family(job.pid)
    job.send_signal(number)
    assert finish(job, status).endswith("interrupted; finished work is kept\n")
    assert all_end(processes)
    assert published(rerun) == before
    assert not list(rerun.glob(".claim*"))


def test_the_workers_helper_is_killed(faults, table, rerun, finished):
    faults.set(catalog=("worker read .*/record", "stall"))
    job = faults.run(table, rerun, "--workers", 1)
    psutil.Process(faults.wait("catalog", job)).parent().kill()
    finish(job)
    small.assert_same_scores(finished, rerun)


def test_a_photo_that_crashes_the_decoder_costs_its_shard_nothing_else(faults, poisoned, tmp_path):
    with tarfile.open(tmp_path / "0.tar", "w") as shard:
        for name in ("000", "poison", "002"):
            shard.add(poisoned.parent / f"photos/{name}.jpg", f"{name}.jpg")
    settings = "--config", faults.settings, "--workers", 1, "--json"
    output = finish(faults.htvw("index", tmp_path / "*.tar", "--out", tmp_path / "run", *settings))
    assert re.search(r'"n_scored": 2,\s+"n_skipped": 1', output)


def test_a_photo_that_crashes_the_decoder_is_skipped(faults, poisoned, finished, tmp_path):
    out = tmp_path / "run"
    assert "1 skipped" in finish(faults.run(poisoned, out, "--workers", 2))
    small.assert_same_scores(finished, out)
    finish(faults.htvw("predict", out, poisoned, "--out", tmp_path / "new", "--workers", 1))
    for folder in (out, tmp_path / "new"):
        skipped = {
            row["path"]: row["reason"] for row in small.read_rows(folder / "photos.csv") if row["reason"]
        }
        assert skipped == {"photos/poison.jpg": "it crashed the decoder"}
    assert htvw_dask.run(poisoned, out, config=small.SMALL, scheduler="threads").n_skipped == 0
