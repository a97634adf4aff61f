"""Programs that a test starts on loopback, waits for, and ends."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[3]
PATH = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
#: These choose the kernels of BLAS. Scores are compared between processes, so all must round alike.
BLAS = {name: os.environ[name] for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE") if name in os.environ}


def need(*programs):
    if missing := [name for name in programs if not shutil.which(name)]:
        pytest.skip(f"needs {', '.join(missing)} on PATH")


def free_ports(count):
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


def wait_for(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if result := condition():
                return result
        time.sleep(0.1)
    pytest.fail(f"waited {seconds} s for {what}")


def fetch(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=30) as response:
        return response.status == 200


def family(pid):
    return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]


def listening(pid):
    """The addresses on which a process and its descendants listen."""
    return {c.laddr for member in family(pid) for c in member.net_connections() if c.status == "LISTEN"}


@contextmanager
def running(command, log, env=None, cwd=None):
    """The process gets this checkout, `BLAS` and `env`, and nothing else of ours. It ends with its group."""
    with open(log, "wb") as stream:
        env = {"PATH": PATH, "PYTHONPATH": str(ROOT), "HOME": str(log.parent)} | BLAS | (env or {})
        process = subprocess.Popen(
            list(map(str, command)), stdout=stream, stderr=stream, env=env, cwd=cwd, start_new_session=True
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        print(f"--- {log.name}\n{log.read_text(errors='replace')[-3000:]}")  # shown if the test fails
