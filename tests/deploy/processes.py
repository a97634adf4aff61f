"""Programs that a test starts on loopback, waits for, and ends."""

import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

import pytest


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
        time.sleep(0.3)
    pytest.fail(f"waited {seconds} s for {what}")


@contextmanager
def running(command, log, env=None, cwd=None):
    """The process gets PATH and `env`, and nothing else of this environment. It ends with its children."""
    with open(log, "wb") as stream:
        env = {"PATH": os.environ["PATH"], "HOME": str(log.parent)} | (env or {})
        process = subprocess.Popen(
            command, stdout=stream, stderr=stream, env=env, cwd=cwd, start_new_session=True
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        print(f"--- {log.name}\n{log.read_text(errors='replace')[-3000:]}")  # shown if the test fails
