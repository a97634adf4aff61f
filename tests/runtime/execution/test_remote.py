"""Separately started `dask scheduler` and `dask worker` processes. The scheduler cannot import htvw."""

import json
import platform
import re
import subprocess
import sys

import pytest
from distributed import Client

import htvw_dask
from htvw_dask import InputError
from tests import small
from tests.runtime.execution.harness import finish
from tests.runtime.execution.minio import Minio
from tests.runtime.execution.processes import ROOT, free_ports, need, wait_for

pytestmark = pytest.mark.system
QUIET = "--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"


def start_scheduler(faults, *options, protocol="tcp", **env):
    address = f"{protocol}://127.0.0.1:{(port := free_ports(1)[0])}"
    command = "dask", "scheduler", *QUIET, f"--protocol={protocol}", f"--port={port}", *options
    process = faults.start(*command, HTVW_ROLE="scheduler", **env)
    wait_for(lambda: "Scheduler at" in process.log.read_text(), "the scheduler")
    return address, process


def start_worker(faults, address, name, *options, **env):
    command = "dask", "worker", address, *QUIET, "--nthreads=1", f"--name={name}", *options
    process = faults.start(*command, HTVW_ROLE=f"worker {name}", **env)
    wait_for(lambda: "Registered to" in process.log.read_text(), f"the worker {name}")
    return process


def certificate(folder, role):
    """Dask's settings for a certificate that is its own authority, as in docs/guides/cluster.md."""
    need("openssl")
    cert, key = folder / "dask.crt", folder / "dask.key"
    if not cert.exists():
        command = "openssl req -x509 -newkey rsa:3072 -nodes -days 365 -subj /CN=dask"
        subprocess.run([*command.split(), "-keyout", key, "-out", cert], check=True, capture_output=True)
    prefix = "DASK_DISTRIBUTED__COMM__"
    return {
        f"{prefix}REQUIRE_ENCRYPTION": "True",
        f"{prefix}TLS__CA_FILE": str(cert),
        f"{prefix}TLS__{role}__CERT": str(cert),
        f"{prefix}TLS__{role}__KEY": str(key),
    }


def test_tls_and_s3_while_workers_come_and_go(faults, table, finished, tmp_path):
    """No process can read the photos from a disk, and MinIO is killed halfway."""
    hidden = {"disk": (f"read {re.escape(str(table.parent))}", "hide")}
    faults.set(**hidden, first=("worker first decode", "stall"), second=("worker second decode", "stall"))
    photos, out = "s3://archive/in/collection.csv", "s3://archive/run [1]"
    with Minio(tmp_path) as minio:
        minio.upload(table.parent, "archive/in")
        worker, client = (minio.env | certificate(tmp_path, role) for role in ("WORKER", "CLIENT"))
        file = f"--scheduler-file={tmp_path}/scheduler.json"
        address, _ = start_scheduler(faults, file, protocol="tls", **certificate(tmp_path, "SCHEDULER"))
        job = faults.run(photos, out, "--scheduler", address, **client)
        wait_for(lambda: "no workers; waiting" in job.log.read_text(), "the job to wait")

        first = start_worker(faults, address, "first", "--no-nanny", **worker)
        faults.wait("first", job)
        start_worker(faults, address, "second", **worker)
        faults.wait("second", job)
        assert "in use by another job" in finish(faults.htvw("clean", out, **minio.env), 2)
        first.kill()
        minio.process.kill()
        minio.process.wait()
        faults.release("second")
        minio.start()
        assert "0 skipped" in finish(job)
        (tmp_path / "scores.csv").write_bytes(minio.fs.cat_file(f"{out}/scores.csv"))
        small.assert_same_scores(finished, tmp_path)

        minio.fs.rm_file(next(name for name in minio.fs.find(f"{out}/store/scores") if "/c/" in name))
        tls = "--tls", tmp_path / "dask.crt", tmp_path / "dask.crt", tmp_path / "dask.key"
        arguments = photos, "--out", out, "--config", faults.settings, "--predict", photos, "s3://archive/new"
        script = faults.start(
            sys.executable, ROOT / "jobs/run_on_cluster.py", file, *tls, *arguments, **minio.env
        )
        output = finish(script)
        assert "is damaged" in output
        assert json.loads(output.splitlines()[-1])["scored"] == 40
        assert minio.fs.cat_file(f"{out}/scores.csv") == (tmp_path / "scores.csv").read_bytes()
        assert len(minio.fs.cat_file("archive/new/scores.csv").splitlines()) == 41

        assert "freed" in finish(faults.htvw("clean", out, **minio.env))
        assert not [name for name in minio.fs.find(out) if re.search(r"\.claim|\.partial", name)]
        assert len(minio.fs.ls(f"{out}/model")) == 2
        assert "cannot reach" in finish(faults.run(photos, out, "--scheduler", address, **minio.env), 2)
        wrong = minio.env | {"AWS_SECRET_ACCESS_KEY": "mistyped"}
        assert finish(faults.run(photos, out, **wrong), 2).startswith(f"error: --out: {out}: ")


def test_an_unfit_worker_is_named_before_any_work(faults, table, finished, tmp_path):
    address, _ = start_scheduler(faults)
    start_worker(faults, address, "odd", "--no-nanny")
    out = tmp_path / "run"

    def refusal():
        with pytest.raises(InputError, match=r"^worker odd \(tcp://127.0.0.1:\d+\) ") as caught:
            small.run(table, out, scheduler=address)
        assert not out.exists()
        return str(caught.value)

    for pattern, expected in (
        (r"read .*\.jpg", f"cannot read a photo, {table.parent}/photos/"),
        (r"write .*/run/", f"cannot write in the run folder, {out}"),
    ):
        faults.set(blind=(f"worker odd {pattern}", "hide"))
        assert expected in refusal()

    faults.set(blind=(r"worker odd read .*/003\.jpg", "hide"))
    with pytest.raises(InputError, match=r"worker odd .* cannot read a photo, .*003\.jpg"):
        small.run(table, tmp_path / "later", scheduler=address)
    faults.set(blind=(r"worker odd read .*/model/", "hide"))
    with pytest.raises(InputError, match=r"worker odd .* cannot read the model"):
        htvw_dask.predict(finished, table, tmp_path / "new", scheduler=address)

    with Client(address, set_as_default=False) as client:
        client.run(exec, "import platform; platform.real = platform._sys_version")
        client.run(exec, "import platform; platform._sys_version = lambda: ('CPython', '3.99.1')")
        assert f"has Python 3.99.1, and this client has {platform.python_version()}" in refusal()
        client.run(exec, "import platform; platform._sys_version = platform.real")
        client.run(exec, "import htvw_dask; htvw_dask.__version__ = '0.0.1'")
        assert f"has htvw 0.0.1, and this client has {htvw_dask.__version__}" in refusal()
        client.run(exec, "import sys; sys.modules['htvw_dask'] = None")
        assert "cannot import htvw" in refusal()


def test_a_late_worker_without_htvw_is_named_and_a_lost_scheduler_ends_the_job(faults, table, rerun):
    address, scheduler = start_scheduler(faults)
    env = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "5s"}

    def waiting_job():
        job = faults.run(table, rerun, "--scheduler", address, **env)
        wait_for(lambda: "no workers; waiting" in job.log.read_text(), "the job to wait")
        return job

    job = waiting_job()
    late = faults.start("dask", "worker", address, *QUIET, "--name=late", "--no-nanny", HTVW_ROLE="scheduler")
    assert re.search("error: worker late .* cannot import htvw", finish(job, 2))
    late.kill()
    job = waiting_job()
    scheduler.kill()
    assert "error: the scheduler was lost" in finish(job, 1)
    assert not list(rerun.glob(".claim*"))


def test_a_crashing_photo_costs_one_worker_though_dask_would_give_it_four(
    faults, poisoned, finished, tmp_path
):
    address, _ = start_scheduler(faults)
    workers = [start_worker(faults, address, name, "--no-nanny") for name in ("one", "two")]
    assert small.run(poisoned, tmp_path / "run", scheduler=address).n_skipped == 1
    assert [worker.poll() for worker in workers].count(None) == 1
    small.assert_same_scores(finished, tmp_path / "run")
