"""The guide's SSH command, through a real server on loopback."""

import getpass
import os
import pty
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

pytestmark = pytest.mark.system
SSHD = shutil.which("sshd", path=f"{os.defpath}:/usr/sbin")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.mark.skipif(not SSHD, reason="sshd is not installed")
def test_the_page_is_reached_through_a_tunnel_and_ends_with_it(folder, tmp_path):
    if not os.geteuid():
        Path("/run/sshd").mkdir(exist_ok=True)
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key := tmp_path / "key"], check=True)
    near, far = free_port(), free_port()
    server = (
        f"{SSHD} -i -f /dev/null -h {key} -o AuthorizedKeysFile={key}.pub -o StrictModes=no -o UsePAM=yes"
    )
    options = [
        f"ProxyCommand={server}",
        "StrictHostKeyChecking=no",
        "UserKnownHostsFile=/dev/null",
        "LogLevel=ERROR",
    ]
    command = [
        "ssh",
        "-t",
        "-L",
        f"{near}:localhost:{far}",
        "-F",
        "/dev/null",
        "-i",
        key,
        *(f"-o{o}" for o in options),
    ]
    command += [f"{getpass.getuser()}@localhost", sys.executable, "-m", "htvw_dask", "review", folder]
    keyboard, terminal = pty.openpty()
    with subprocess.Popen(
        [*command, "--port", str(far), "--no-browser"], stdin=terminal, stdout=subprocess.PIPE, text=True
    ) as ssh:
        try:
            address = next(line for line in ssh.stdout if line.startswith("http")).strip()
            with build_opener(ProxyHandler({})).open(address.replace(str(far), str(near), 1)) as page:
                assert b"htvw review" in page.read()
            os.write(keyboard, b"\x03")
            assert ssh.wait(60) in (0, 130)
        finally:
            ssh.kill()
            os.close(keyboard)
            os.close(terminal)
    socket.create_server(("127.0.0.1", far)).close()
