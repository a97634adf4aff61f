"""The chart on a real API server, and its pods' commands through to a finished job."""

import copy
import json
import socket
import ssl
from urllib.error import HTTPError

import pytest

from tests import small
from tests.deploy.control_plane import control_plane, uids
from tests.deploy.node import Node, probes_pass
from tests.runtime.execution.minio import Minio
from tests.runtime.execution.processes import family, fetch, listening, wait_for

pytestmark = pytest.mark.system
COMPONENTS = "scheduler", "worker", "job"
#: Kubernetes would expand the variable, and YAML trip over the rest.
FOLDER = "Zoë's $(HOME) #1: photos"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("control-plane")) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    """The node's volumes. The claim named `photos` holds a collection."""
    folder = tmp_path_factory.mktemp("node")
    small.collection(folder / "photos" / FOLDER, 40)
    return folder


@pytest.fixture
def values():
    return {
        "image": {"repository": "htvw"},
        "run": {
            "collection": f"/data/{FOLDER}/collection.csv",
            "out": "/data/run",
            "preset": "topology",
            "settings": {"images": small.SMALL["images"], "sample": small.SMALL["sample"]},
            "set": ["features.words.words=32"],
        },
        "storage": {"claim": "photos"},
        "workers": {"replicas": 1, "memory": "3Gi"},
    }


def test_pods_are_admitted_where_a_privileged_one_is_not(cluster, values):
    namespace = cluster.restricted("admission")
    values |= {"nodeSelector": {"pool": "batch"}, "tolerations": [{"key": "spot", "operator": "Exists"}]}
    values["image"]["pullSecrets"] = ["registry"]
    namespace.deploy(values, release="2024.the-longest-name-that-helm-allows-for-a-release1")
    pods = [pod for component in COMPONENTS for pod in namespace.pods(component)]
    (policy,) = namespace.get("networkpolicies")["items"]
    for pod in pods:
        assert pod["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"]
        assert pod["status"]["qosClass"] == "Guaranteed"
        for selector in (policy["spec"], policy["spec"]["ingress"][0]["from"][0]):
            assert selector["podSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()

    control = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "control"}}
    control["spec"] = copy.deepcopy(pods[0]["spec"])
    control["spec"]["containers"][0]["securityContext"]["allowPrivilegeEscalation"] = True
    refused = namespace.call("kubectl", "create", "--filename=-", stdin=json.dumps(control), check=False)
    assert refused.returncode != 0
    assert "violates PodSecurity" in refused.stderr


def test_an_upgrade_replaces_only_what_it_changes(cluster, values):
    namespace = cluster.restricted("upgrades")
    namespace.deploy(values)
    scheduler, worker, job = map(namespace.pods, COMPONENTS)
    keys = namespace.get("secret", "htvw-photos-tls")["data"]

    values["workers"]["replicas"] = 3
    namespace.deploy(values)
    workers = namespace.pods("worker", 3)
    assert uids(worker) < uids(workers)
    assert uids(namespace.pods("job")) == uids(job)

    for change in ({"settings": {"seed": 1}}, {"attempt": 2}):
        values["run"] |= change
        namespace.deploy(values)
        job = namespace.pods("job", other_than=job)
    assert uids(namespace.pods("scheduler") + namespace.pods("worker", 3)) == uids(scheduler + workers)

    values["image"]["tag"] = "next"
    namespace.deploy(values)
    for component, before in zip(COMPONENTS, (scheduler, workers, job), strict=True):
        for pod in namespace.pods(component, len(before), other_than=before):
            assert pod["spec"]["containers"][0]["image"] == "htvw:next"
    assert len(namespace.get("jobs")["items"]) == 1
    assert namespace.get("secret", "htvw-photos-tls")["data"] == keys

    namespace.call("helm", "uninstall", "photos")
    wait_for(lambda: not namespace.get("pods,secrets,services,jobs")["items"], "everything to be removed")


def run_pods(namespace, node):
    """Start all three at once, as Kubernetes does, and wait for the job. Returns the two that stay."""
    pods = [namespace.pods(component)[0] for component in COMPONENTS]
    *staying, (job, _) = [node.start(pod) for pod in pods]
    assert job.wait(400) == 0
    assert all(probes_pass(pod, ip) for pod, (_, ip) in zip(pods, staying, strict=False))
    return staying


def test_the_pods_finish_a_job_on_a_volume_over_tls(cluster, disk, values):
    namespace = cluster.restricted("volume")
    namespace.deploy(values)
    with Node(namespace, disk) as node:
        staying = run_pods(namespace, node)
        allowed = namespace.get("networkpolicies")["items"][0]["spec"]["ingress"][0]["ports"]
        ports = set()
        for process, ip in staying:
            own = listening(process.pid)
            assert {address.ip for address in own} == {ip}
            ports |= {address.port for address in own}
            for page in ("metrics", "info/main/workers.html", "json/identity.json"):
                with pytest.raises(HTTPError, match="404"):
                    fetch(f"http://{ip}:8787/{page}")
        assert ports == {8787, *(entry["port"] for entry in allowed)}

        trims = {member.environ().get("MALLOC_TRIM_THRESHOLD_") for member in family(staying[1][0].pid)}
        assert trims - {None} == {str(256 * 2**20)}

        without_certificate = ssl.create_default_context(cafile=disk / "job/tls/ca.crt")
        without_certificate.check_hostname = False
        plain = socket.create_connection((staying[0][1], 8786), 30)
        with without_certificate.wrap_socket(plain) as stream, pytest.raises(ssl.SSLError, match=r"(?i)cert"):
            stream.recv(1)

    assert "2.75 GiB" in (disk / "worker.log").read_text()
    assert list((disk / "worker/scratch/numba").rglob("*.nbi"))
    assert len(small.scores(disk / "photos/run")) == 40
    settings = json.loads((disk / "photos/run/run.json").read_text())["settings"]
    assert (settings["images"]["size"], settings["features"]["words"]["words"]) == (96, 32)


def test_the_pods_finish_a_job_on_s3_with_ipv6_addresses(cluster, disk, values, tmp_path):
    with Minio(tmp_path) as minio:
        namespace = cluster.restricted("s3")
        keys = [f"--from-literal={name}={value}" for name, value in minio.keys.items()]
        namespace.call("kubectl", "create", "secret", "generic", "keys", *keys)
        values["storage"] = {"s3": {"secret": "keys", "endpoint": minio.endpoint, "region": "us-east-1"}}
        values["run"] |= {"collection": "s3://archive/in/collection.csv", "out": "s3://archive/run"}
        namespace.deploy(values)
        assert "AWS_" not in json.dumps(namespace.pods("scheduler"))
        minio.upload(disk / "photos" / FOLDER, "archive/in")
        with Node(namespace, disk, ipv6=True) as node:
            for process, _ in run_pods(namespace, node):
                assert "::1" in {address.ip for address in listening(process.pid)}
        assert len(minio.fs.cat("archive/run/scores.csv").splitlines()) == 41
