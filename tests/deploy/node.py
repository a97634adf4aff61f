"""Stands in for a node: runs an admitted pod's own command and environment as a local process.

Each pod gets a loopback address of its own as its IP, and each volume a folder. Mount paths and the
names of Services and pods are rewritten to those, and nothing else is changed. With `ipv6` all share ::1,
and only their names stand for addresses of their own.
"""

import base64
import os
import re
import socket
import subprocess
import sys
from contextlib import ExitStack
from itertools import count
from pathlib import Path

from tests.runtime.execution.processes import fetch, running


class Node(ExitStack):
    _numbers = count(1)

    def __init__(self, namespace, folder, ipv6=False):
        super().__init__()
        self.namespace, self.folder, self.ipv6 = namespace, folder, ipv6
        self.services = {}  # each Service's name, and the IP of the pod that it selects

    def _secret(self, name):
        data = self.namespace.get("secret", name)["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def _volume(self, volume, container):
        """Pods of one kind share a scratch folder here, so that the kernels are compiled once."""
        files, folder = {}, self.folder / container["name"] / volume["name"]
        if "persistentVolumeClaim" in volume:
            folder = self.folder / volume["persistentVolumeClaim"]["claimName"]
        elif "configMap" in volume:
            files = self.namespace.get("configmap", volume["configMap"]["name"])["data"]
        elif "secret" in volume:
            files = self._secret(volume["secret"]["secretName"])
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / name).write_text(text)
        return str(folder)

    def start(self, pod):
        """The process, and the pod's IP."""
        ip = f"127.{1 + os.getpid() // 250 % 250}.{os.getpid() % 250}.{next(self._numbers)}"
        (container,) = pod["spec"]["containers"]
        folders = {volume["name"]: self._volume(volume, container) for volume in pod["spec"]["volumes"]}
        whole = [mount for mount in container["volumeMounts"] if "subPath" not in mount]
        mounts = {mount["mountPath"]: folders[mount["name"]] for mount in whole}
        for service in self.namespace.get("services")["items"]:
            if service["spec"]["selector"].items() <= pod["metadata"]["labels"].items():
                self.services[service["metadata"]["name"]] = "[::1]" if self.ipv6 else ip
        fields = {"status.podIP": "::1" if self.ipv6 else ip, "metadata.name": ip}
        env = {"PATH": str(Path(sys.executable).parent)}

        def local(text):
            text = re.sub(r"\$\$|\$\((\w+)\)", lambda found: env[found[1]] if found[1] else "$", text)
            text = re.sub(r"(?<=tls://)[\w-]+", lambda found: self.services[found[0]], text)
            return re.sub(f"(?<![^=])({'|'.join(mounts)})(?![^/])", lambda found: mounts[found[0]], text)

        for variable in container["env"]:
            source = variable.get("valueFrom", {})
            if "fieldRef" in source:
                env[variable["name"]] = fields[source["fieldRef"]["fieldPath"]]
            elif reference := source.get("secretKeyRef"):
                secret = self._secret(reference["name"])
                if reference["key"] in secret or not reference["optional"]:
                    env[variable["name"]] = secret[reference["key"]]
            else:
                env[variable["name"]] = local(variable["value"])
        for first in pod["spec"].get("initContainers", ()):
            subprocess.run(list(map(local, first["args"])), check=True)
        for mount in container["volumeMounts"]:
            assert Path(folders[mount["name"]], mount.get("subPath", "")).exists()
        command, log = list(map(local, container["args"])), self.folder / f"{container['name']}.log"
        return self.enter_context(running(command, log, env, local(container["workingDir"]))), ip


def probes_pass(pod, ip):
    (container,) = pod["spec"]["containers"]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    probes = [probe for name, probe in container.items() if name.endswith("Probe")]
    for probe in probes:
        if request := probe.get("httpGet"):
            assert fetch(f"http://{ip}:{ports[request['port']]}{request['path']}")
        else:
            socket.create_connection((ip, ports[probe["tcpSocket"]["port"]]), 30).close()
    return bool(probes)
