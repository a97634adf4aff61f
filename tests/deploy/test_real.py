"""The image in a container, the chart on a kubelet, and the guide's recipe on SLURM: `make test-deploy`."""

import json
import os
import re
import secrets
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests import small
from tests.deploy import images, sandbox
from tests.deploy.control_plane import control_plane
from tests.deploy.kubelet import real_node
from tests.deploy.sandbox import sh
from tests.runtime.execution.processes import ROOT, need, running, wait_for

pytestmark = pytest.mark.system
USER, N_PHOTOS, PATIENCE = 10001, 60, 900


@pytest.fixture
def disk(tmp_path):
    """A volume of the pods' user, with a collection and the small settings."""
    sandbox.enter()
    small.collection(folder := tmp_path / "disk" / "photos", N_PHOTOS)
    (folder / "small.yaml").write_text(json.dumps(small.SMALL))
    (folder.parent / "run").mkdir()
    sh("chown", "-R", USER, folder.parent)
    return folder.parent


def in_container(image, disk, config, *options):
    """As the chart would: another user, no rights, a read-only root and collection, and a limit on memory."""
    confined = [f"--user={USER}:{USER}", "--read-only", "--cap-drop=all", "--security-opt=no-new-privileges"]
    limits = ["--memory=4g", "--network=none", "--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024"]
    volumes = [f"--volume={disk}/photos:/data/photos:ro", f"--volume={disk}/run:/data/run"]
    job = ["htvw", "run", "/data/photos/collection.csv", "--out=/data/run", f"--config={config}"]
    sh(*images.PODMAN, "run", "--rm", *confined, *limits, *volumes, *options, image, *job)
    assert len(small.scores(disk / "run")) == N_PHOTOS
    assert (disk / "run/scores.csv").stat().st_uid == USER


@pytest.mark.parametrize("config", ["/data/photos/small.yaml", "default"])
def test_the_image_runs_the_job_without_a_network(disk, config):
    in_container(images.PLAIN, disk, config)


def test_the_deep_image_runs_from_a_cache_of_models(disk):
    cache = Path(os.environ.get("HF_HUB_CACHE", "~/.cache/huggingface/hub")).expanduser()
    if not (model := cache / "models--facebook--dinov2-small").exists():
        pytest.skip("needs the model in the cache; `make test-deep` fetches it")
    (disk / "models").mkdir()
    sh("cp", "-rL", "--no-preserve=mode", model, disk / "models")
    (disk / "photos/torch.yaml").write_text("pretrained: {precision: bfloat16}")
    offline = "--env=HF_HUB_CACHE=/models", "--env=HF_HUB_OFFLINE=1"
    in_container(images.DEEP, disk, "/data/photos/torch.yaml", f"--volume={disk}/models:/models:ro", *offline)


def claim_of(disk):
    size = {"storage": "1Gi"}
    both = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
    specs = {
        "PersistentVolume": both | {"capacity": size, "hostPath": {"path": str(disk)}},
        "PersistentVolumeClaim": both | {"resources": {"requests": size}},
    }
    items = [
        {"apiVersion": "v1", "kind": kind, "metadata": {"name": "photos"}, "spec": spec}
        for kind, spec in specs.items()
    ]
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": items})


def test_the_charts_job_finishes_on_a_kubelet_although_a_worker_is_deleted(disk, tmp_path):
    for name in ("control", "node"):
        (tmp_path / name).mkdir()
    (disk / "run").rmdir()
    values = {
        "image": {"repository": "localhost/htvw", "tag": "test", "pullPolicy": "Never"},
        "run": {"collection": "/data/photos/collection.csv", "out": "/data/run", "preset": "fast"},
        "storage": {"claim": "photos"},
        "workers": {"replicas": 1},
        "cpuRequest": 0.3,
    }
    with control_plane(tmp_path / "control") as cluster, real_node(cluster, tmp_path / "node") as announce:
        namespace = cluster.restricted("photos")
        namespace.call("kubectl", "create", "--filename=-", stdin=claim_of(disk))
        namespace.deploy(values)
        announce(namespace.get("service", "htvw-photos-scheduler"))
        try:
            wait_for(
                lambda: list(disk.glob("run/store/descriptors/*/*/record.json")), "the first work", PATIENCE
            )
            (worker,) = namespace.pods("worker")
            assert not (disk / "run/run.json").exists()
            namespace.call("kubectl", "delete", "pod", worker["metadata"]["name"], "--grace-period=1")
            namespace.pods("worker", other_than=[worker])
            wait_for(
                lambda: namespace.get("jobs")["items"][0]["status"].get("succeeded"), "the Job", PATIENCE
            )
            assert not namespace.get("jobs")["items"][0]["status"].get("failed")
        finally:
            print(namespace.call("kubectl", "get", "pods,events").stdout)
            for log in Path("/var/log/pods").rglob("*.log"):
                print(f"--- {log}\n{log.read_text()[-2000:]}")
    assert len(small.scores(disk / "run")) == N_PHOTOS
    assert (disk / "run/scores.csv").stat().st_uid == USER


def test_the_guides_recipe_runs_on_slurm(disk, tmp_path):
    need("munged", "slurmctld", "slurmd", "sbatch")
    for folder in ("/run/munge", "/var/lib/munge", "/var/log/munge", "/var/lib/slurmd"):
        os.mkdir(folder)
    (key := tmp_path / "munge.key").write_bytes(secrets.token_bytes(128))
    (settings := tmp_path / "slurm.conf").write_text(f"""
        ClusterName=test
        SlurmctldHost=localhost
        SlurmUser=root
        StateSaveLocation={tmp_path}
        SlurmdSpoolDir=/var/lib/slurmd
        ProctrackType=proctrack/linuxproc
        SelectType=select/cons_tres
        SlurmdParameters=config_overrides
        CommunicationParameters=NoAddrCache
        NodeName=localhost CPUs=2 RealMemory=8192
        PartitionName=all Nodes=localhost Default=YES
    """)
    script = re.search(
        r"### SLURM.*?```python\n(.*?)```", (ROOT / "docs/guides/cluster.md").read_text(), re.S
    )[1]
    smaller = {"=16": "=1", "64GB": "4GB", "jobs=4": "jobs=2", '"large"': repr(f"{disk}/photos/small.yaml")}
    places = {"/shared/photos.csv": f"{disk}/photos/collection.csv", "/shared/me": str(disk)}
    for theirs, ours in (smaller | places).items():
        assert theirs in script
        script = script.replace(theirs, ours)
    (disk / "dask").mkdir()
    env = {"SLURM_CONF": str(settings)}
    with ExitStack() as stack:
        stack.enter_context(
            running(["munged", "--foreground", "--force", f"--key-file={key}"], tmp_path / "munged.log")
        )
        wait_for(Path("/run/munge/munge.socket.2").exists, "munged")
        for program in ("slurmctld", "slurmd"):
            stack.enter_context(running([program, "-D"], tmp_path / f"{program}.log", env))

        def ask(*command):
            return subprocess.run(command, env=os.environ | env, capture_output=True, text=True).stdout

        wait_for(lambda: "idle" in ask("sinfo"), "the node")
        with running([sys.executable, "-c", script], tmp_path / "recipe.log", env, tmp_path) as recipe:
            assert recipe.wait(PATIENCE) == 0
        assert ask("scontrol", "show", "jobs").count("JobName=dask-worker") == 2
    assert len(small.scores(disk / "run")) == N_PHOTOS
