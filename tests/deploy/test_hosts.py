"""Three hosts, each a network namespace, of which one is cut off in each stage: `make test-deploy`."""

import time

import pytest

from tests import small
from tests.deploy import sandbox
from tests.deploy.sandbox import ADDRESS, sh
from tests.runtime.execution.harness import Faults, finish
from tests.runtime.execution.minio import Minio
from tests.runtime.execution.processes import wait_for

pytestmark = pytest.mark.system
CUT_SECONDS = 60
#: A folder of the store into which a worker writes in each stage.
FOLDERS = {
    "catalog": "hashes",
    "extract": "descriptors",
    "vocabulary": "centres",
    "encode": "vectors",
    "graph": "neighbours",
    "embed": "eigenmaps",
    "train": "fits",
    "annotate": "scores",
}


def start_host(faults, number, scheduler, env):
    """A worker whose only way out is a cable to this machine.

    Dask ends a worker that loses its scheduler, so it is started again, as Kubernetes or systemd would.
    """
    name, cable, near, far = f"host{number}", f"cable{number}", f"10.202.{number}.1", f"10.202.{number}.2"
    for command in (
        f"netns add {name}",
        f"link add name {cable} type veth peer name eth0 netns {name}",
        f"address add {near}/24 dev {cable}",
        f"link set {cable} up",
        f"-n {name} address add {far}/24 dev eth0",
        f"-n {name} link set eth0 up",
        f"-n {name} link set lo up",
        f"-n {name} route add default via {near}",
    ):
        sh("ip", *command.split())
    again = f"while true; do dask worker {scheduler} --host={far} --nthreads=1 --no-dashboard; done"
    worker = faults.start("ip", "netns", "exec", name, "sh", "-c", again, HTVW_ROLE="worker", **env)
    wait_for(lambda: "Registered to" in worker.log.read_text(), name)


def test_a_host_is_cut_off_for_a_minute_in_each_stage(tmp_path):
    sandbox.enter()
    sh("sysctl", "-w", "net.ipv4.ip_forward=1")
    small.run(table := small.collection(tmp_path / "photos", 40), tmp_path / "alone")
    with Faults(tmp_path, tmp_path) as faults, Minio(tmp_path, ADDRESS) as minio:
        minio.upload(table.parent, "archive/in")
        faults.set(
            **{
                stage: (f"worker put .*/store/{folder}/.*record", "stall")
                for stage, folder in FOLDERS.items()
            }
        )
        faults.start("dask", "scheduler", f"--host={ADDRESS}", "--no-dashboard", HTVW_ROLE="scheduler")
        for number in range(3):
            start_host(
                faults, number, scheduler := f"tcp://{ADDRESS}:8786", minio.env | {"HTVW_WATCH_PUTS": "1"}
            )
        job = faults.run(
            "s3://archive/in/collection.csv", "s3://archive/run", "--scheduler", scheduler, **minio.env
        )
        for stage in FOLDERS:
            cable = sh("ip", "netns", "identify", faults.wait(stage, job)).strip().replace("host", "cable")
            sh("ip", "link", "set", cable, "down")
            faults.release(stage)
            time.sleep(CUT_SECONDS)
            sh("ip", "link", "set", cable, "up")
        assert "0 skipped" in finish(job)
        (tmp_path / "scores.csv").write_bytes(minio.fs.cat_file("archive/run/scores.csv"))
    small.assert_same_scores(tmp_path / "alone", tmp_path)
