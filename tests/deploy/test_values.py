"""What the chart and the image's recipe promise before any cluster is involved."""

import json
import subprocess
import tomllib

import pytest
import yaml

import htvw_dask
from htvw_dask.runtime.settings.loading import load_settings
from tests.deploy.control_plane import CHART
from tests.runtime.execution.processes import need

ROOT = CHART.parents[1]
LEAST = "image.repository=htvw,run.collection=/data/photos,run.out=/data/run,storage.claim=photos"


def template(*arguments, release="photos"):
    need("helm")
    command = ["helm", "template", release, CHART, "--set", LEAST, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def rendered(*arguments, **options):
    done = template(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return list(filter(None, yaml.safe_load_all(done.stdout)))


def test_the_chart_names_this_version():
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == htvw_dask.__version__


def test_the_image_copies_all_that_the_wheel_is_built_from():
    lines = [line.split() for line in (ROOT / "deploy/Dockerfile").read_text().splitlines()]
    copied = {name for line in lines if line[:1] == ["COPY"] and line[1][0] != "-" for name in line[1:-1]}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    assert copied >= {
        "pyproject.toml",
        project["project"]["readme"],
        *wheel["packages"],
        *wheel["force-include"],
    }
    assert all((ROOT / name).exists() for name in copied)
    assert {f"!{name}" for name in copied} <= set(
        (ROOT / "deploy/Dockerfile.dockerignore").read_text().split()
    )


@pytest.mark.system
@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("image.repository=", "repository"),
        ("run.out=/tmp/lost", "out"),
        ("run.out=s3://bucket/run", "storage.s3.secret"),
        ("run.out=/data/photos/", "other than the collection"),
        ("run.out=/data/.", "below /data"),
        ("storage.claim=", "storage.claim"),
        ("workers.replica=3", "replica"),
        ("workers.memory=4GB", "memory"),
        ("workers.memory=200Mi", "memory"),
        ("user=0", "user"),
    ],
)
def test_a_bad_value_is_refused_by_name(change, named):
    done = template("--set", change)
    assert done.returncode != 0
    assert named in done.stderr


@pytest.mark.system
def test_settings_reach_the_job_as_they_were_written(tmp_path):
    settings = {"sample": {"descriptors": 2_000_000}, "learner": {"c": [0.5, 2]}, "seed": 4_000_000_000}
    (tmp_path / "values.json").write_text(json.dumps({"run": {"preset": "topology", "settings": settings}}))
    (config,) = (
        each for each in rendered("--values", tmp_path / "values.json") if each["kind"] == "ConfigMap"
    )
    (tmp_path / "settings.yaml").write_text(config["data"]["settings.yaml"])
    assert load_settings(tmp_path / "settings.yaml") == load_settings({"extends": "topology", **settings})


@pytest.mark.system
def test_an_own_tls_secret_replaces_the_made_one():
    objects = rendered("--set", "tls.secret=mine")
    assert "Secret" not in [each["kind"] for each in objects]
    pods = [each["spec"]["template"]["spec"] for each in objects if each["kind"] in ("Deployment", "Job")]
    assert [v["secret"]["secretName"] for pod in pods for v in pod["volumes"] if "secret" in v] == [
        "mine"
    ] * 3


@pytest.mark.system
@pytest.mark.parametrize(
    ("change", "read_only"),
    [
        ("run.out=/data/a/run/", {"/data": True, "/data/a/run": False}),
        ("run.collection=/data/run/photos", {"/data": True, "/data/run": False, "/data/run/photos": True}),
        ("run.out=s3://bucket/run,storage.s3.secret=keys", {"/data": True}),
    ],
)
def test_only_the_run_folder_can_be_written(change, read_only):
    objects = [each for each in rendered("--set", change) if each["kind"] in ("Deployment", "Job")]
    pods = [each["spec"]["template"]["spec"] for each in objects]
    assert not any("fsGroup" in pod["securityContext"] for pod in pods)
    claimed = [pod for pod in pods if pod["containers"][0]["name"] != "scheduler"]
    assert len(claimed) == 2
    for pod in claimed:
        mounts = [mount for mount in pod["containers"][0]["volumeMounts"] if mount["name"] == "data"]
        assert {mount["mountPath"]: mount.get("readOnly", False) for mount in mounts} == read_only
        assert all(mount["mountPath"] == f"/data/{mount['subPath']}" for mount in mounts[1:])
        made = [["mkdir", "-p", path] for path, closed in read_only.items() if not closed]
        assert [first["args"] for first in pod.get("initContainers", ())] == made
        volumes = {volume["name"]: volume for volume in pod["volumes"]}
        assert volumes["data"]["persistentVolumeClaim"]["readOnly"] == (not made)
        assert volumes["tls"]["secret"]["defaultMode"] & 0o004


@pytest.mark.system
def test_workers_get_the_gpu_and_all_but_the_scheduler_the_models():
    objects = rendered("--set", "workers.gpus=1,models.claim=hub,models.offline=true")
    pods = [each["spec"]["template"]["spec"] for each in objects if each["kind"] in ("Deployment", "Job")]
    found = {}
    for pod in pods:
        (container,) = pod["containers"]
        env = {each["name"]: each.get("value") for each in container["env"]}
        claims = [each["persistentVolumeClaim"] for each in pod["volumes"] if each["name"] == "models"]
        gpus = container["resources"]["limits"].get("nvidia.com/gpu")
        found[container["name"]] = gpus, claims, env.get("HF_HUB_CACHE"), env.get("HF_HUB_OFFLINE")
    models = [{"claimName": "hub", "readOnly": True}], "/models", "1"
    assert found == {"worker": (1, *models), "job": (None, *models), "scheduler": (None, [], None, None)}


@pytest.mark.system
def test_variables_reach_all_but_the_scheduler_and_the_runtime_class_the_workers():
    objects = rendered("--set", "runtimeClassName=nvidia,env[0].name=LD_LIBRARY_PATH,env[0].value=/gpu")
    pods = [each["spec"]["template"]["spec"] for each in objects if each["kind"] in ("Deployment", "Job")]
    variable = {"name": "LD_LIBRARY_PATH", "value": "/gpu"}
    found = {
        c["name"]: (p.get("runtimeClassName"), variable in c["env"]) for p in pods for c in p["containers"]
    }
    assert found == {"worker": ("nvidia", True), "job": (None, True), "scheduler": (None, False)}
