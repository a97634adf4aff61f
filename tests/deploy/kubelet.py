"""A real node for the control plane: containerd, a kubelet, the scheduler, kube-proxy and a name server."""

import json
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tests.deploy import images
from tests.deploy.sandbox import ADDRESS, sh
from tests.runtime.execution.processes import need, running, wait_for

PODS, CGROUP = "10.201.0.0/24", "htvw-test"
#: A kubelet sets these for the whole machine, unless it finds them so. It is shown stand-ins.
KERNEL = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
}


def _containerd_settings(folder):
    (folder / "cni").mkdir()
    addresses = {"type": "host-local", "subnet": PODS, "routes": [{"dst": "0.0.0.0/0"}]}
    network = {"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": addresses}]}
    (folder / "cni/pods.conflist").write_text(json.dumps(network))
    (settings := folder / "containerd.toml").write_text(f"""
        version = 2
        root = "{folder}/containerd"
        disabled_plugins = ["io.containerd.internal.v1.opt"]
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{images.PAUSE}"
        restrict_oom_score_adj = true
        cni = {{bin_dir = "/usr/lib/cni", conf_dir = "{folder}/cni"}}
    """)
    return settings


def _kubelet_settings(folder):
    settings = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "address": "127.0.0.1",
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "cgroupDriver": "cgroupfs",
        "cgroupRoot": f"/{CGROUP}",
        "clusterDNS": [ADDRESS],
        "resolvConf": "",
        "failSwapOn": False,
        "oomScoreAdj": 0,
        "featureGates": {"KubeletInUserNamespace": True},  # it goes on where it may not raise a limit
        "evictionHard": {"nodefs.available": "100Mi"},
        "imageGCHighThresholdPercent": 100,
    }
    (file := folder / "kubelet.json").write_text(json.dumps(settings))
    return file


def _hierarchies():
    top = Path("/sys/fs/cgroup")
    return [top] if (top / "cgroup.procs").exists() else [at for at in top.iterdir() if not at.is_symlink()]


def _make_cgroups():
    for top in _hierarchies():
        (top / CGROUP).mkdir(exist_ok=True)
        for name in ("cpuset.cpus", "cpuset.mems") if top.name == "cpuset" else ():
            (top / CGROUP / name).write_text((top / name).read_text())


def _remove_cgroups():
    for top in _hierarchies():
        for group in sorted((top / CGROUP).glob("**/"), reverse=True):
            with suppress(OSError):
                group.rmdir()


def _remove_containers():
    for task in sh("ctr", "--namespace=k8s.io", "tasks", "list", "--quiet").split():
        with suppress(AssertionError):  # it may have ended meanwhile
            sh("ctr", "--namespace=k8s.io", "tasks", "delete", "--force", task)


@contextmanager
def real_node(cluster, folder):
    """Yields a function that makes a Service's name known to the pods."""
    need("containerd", "ctr", "runc", "kubelet", "kube-scheduler", "kube-proxy", "dnsmasq", "iptables")
    for number, (name, value) in enumerate(KERNEL.items()):
        (stand_in := folder / f"kernel-{number}").write_text(f"{value}\n")
        sh("mount", "--bind", stand_in, f"/proc/sys/{name}")
    access, names = f"--kubeconfig={cluster.folder}/config", folder / "names"
    names.mkdir()
    with ExitStack() as stack:

        def start(*command):
            stack.enter_context(running(command, folder / f"{command[0]}.log"))

        _make_cgroups()
        stack.callback(_remove_cgroups)
        start("containerd", f"--config={_containerd_settings(folder)}")
        stack.callback(_remove_containers)
        wait_for(Path("/run/containerd/containerd.sock").exists, "containerd")
        for image in images.PAUSE, images.PLAIN:
            sh(*images.PODMAN, "save", f"--output={folder}/image.tar", image)
            sh("ctr", "--namespace=k8s.io", "images", "import", folder / "image.tar")
            (folder / "image.tar").unlink()
        start(
            "kubelet",
            access,
            f"--config={_kubelet_settings(folder)}",
            f"--root-dir={folder}/kubelet",
            f"--node-ip={ADDRESS}",
        )
        start("kube-scheduler", access, "--secure-port=0", "--leader-elect=false")
        unchanged = [
            f"--conntrack-{name}=0"
            for name in ("max-per-core", "tcp-timeout-established", "tcp-timeout-close-wait")
        ]
        start("kube-proxy", access, f"--cluster-cidr={PODS}", "--oom-score-adj=0", *unchanged)
        start("dnsmasq", "--no-daemon", "--no-resolv", "--no-hosts", "--local=/#/", f"--hostsdir={names}")

        def is_ready():
            return any(not node["spec"].get("taints") for node in cluster.get("nodes")["items"])

        wait_for(is_ready, "the node")
        yield lambda service: (names / "service").write_text(
            f"{service['spec']['clusterIP']} {service['metadata']['name']}\n"
        )
