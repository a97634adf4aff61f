"""`make test-deploy` gives the tests namespaces of their own, in which they may play a whole machine."""

import os
import socket
import subprocess
from functools import cache

import pytest

ADDRESS = "10.200.0.1"


def sh(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


@cache
def enter():
    """Give the machine an address that leads nowhere, and empty folders where servers keep their state."""
    if os.getppid() > 1 or [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip("needs the namespaces of `make test-deploy`")
    sh("ip", "link", "set", "lo", "up")
    sh("ip", "address", "add", f"{ADDRESS}/32", "dev", "lo")
    socket.sethostname("localhost")
    for folder in ("/run", "/var/log", "/var/lib"):
        sh("mount", "-t", "tmpfs", "tmpfs", folder)
    sh("mount", "--make-rshared", "/")
