"""A real Kubernetes control plane. Its controllers make pods from the chart, which wait for a node."""

import json
import os
import secrets
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.runtime.execution.processes import free_ports, need, running, wait_for

CHART = Path(__file__).parents[2] / "deploy" / "chart"


@dataclass
class Namespace:
    folder: Path
    name: str = "default"

    def call(self, program, *arguments, stdin=None, check=True):
        env = {"PATH": os.environ["PATH"], "HOME": str(self.folder)}
        command = [program, f"--kubeconfig={self.folder}/config", f"--namespace={self.name}", *arguments]
        done = subprocess.run(command, input=stdin, env=env, capture_output=True, text=True, timeout=120)
        assert not (check and done.returncode), done.stderr
        return done

    def get(self, *arguments):
        return json.loads(self.call("kubectl", "get", *arguments, "--output=json").stdout)

    def restricted(self, name):
        """A new namespace that refuses pods below the restricted Pod Security level."""
        labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
        manifest = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}
        self.call("kubectl", "create", "--filename=-", stdin=json.dumps(manifest))
        made = Namespace(self.folder, name)
        wait_for(lambda: made.get("serviceaccounts")["items"], "the default service account")
        return made

    def deploy(self, values, release="photos"):
        done = self.call(
            "helm", "upgrade", "--install", release, CHART, "--values=-", stdin=json.dumps(values)
        )
        assert "PodSecurity" not in done.stderr

    def pods(self, component, count=1, other_than=()):
        """Wait until the controllers have made just so many pods, and none of the earlier ones is left."""

        def settled():
            found = self.get("pods", f"--selector=app.kubernetes.io/component={component}")["items"]
            found = [pod for pod in found if "deletionTimestamp" not in pod["metadata"]]
            return len(found) == count and not uids(found) & uids(other_than) and found

        return wait_for(settled, f"{count} {component} pods")


def uids(objects):
    return {each["metadata"]["uid"] for each in objects}


@contextmanager
def control_plane(folder):
    need("etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "helm", "openssl")
    client_port, peer_port, port = free_ports(3)
    etcd, peer = f"http://127.0.0.1:{client_port}", f"http://127.0.0.1:{peer_port}"
    token, key = secrets.token_hex(), folder / "accounts.key"
    (folder / "tokens").write_text(f"{token},admin,1,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", key, "2048"], check=True, capture_output=True)
    server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": f"{folder}/apiserver.crt"}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "config").touch(0o600)
    (folder / "config").write_text(json.dumps(config))
    cluster = Namespace(folder)
    with ExitStack() as stack:

        def start(program, **flags):
            arguments = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
            stack.enter_context(running([program, *arguments], folder / f"{program}.log"))

        start(
            "etcd",
            data_dir=folder / "etcd",
            listen_client_urls=etcd,
            advertise_client_urls=etcd,
            listen_peer_urls=peer,
            initial_advertise_peer_urls=peer,
            initial_cluster=f"default={peer}",
        )
        start(
            "kube-apiserver",
            etcd_servers=etcd,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            secure_port=port,
            endpoint_reconciler_type="none",
            authorization_mode="RBAC",
            cert_dir=folder,
            token_auth_file=folder / "tokens",
            service_cluster_ip_range="192.0.2.0/24",  # dialled only by real pods, in a namespace of their own
            service_account_key_file=key,
            service_account_signing_key_file=key,
            service_account_issuer=server["server"],
        )
        wait_for(
            lambda: cluster.call("kubectl", "get", "--raw=/readyz", check=False).stdout == "ok", "the API"
        )
        start(
            "kube-controller-manager",
            kubeconfig=folder / "config",
            secure_port=0,
            leader_elect="false",
            controllers="deployment,replicaset,job,serviceaccount,garbagecollector,"
            "endpointslice,persistentvolume-binder,nodelifecycle",
        )
        yield cluster
