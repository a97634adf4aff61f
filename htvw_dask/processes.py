"""Helper processes that never outlive the process that started them.

A helper is a module run with `python -m`, so the caller's script is not imported again and needs no
`__main__` guard. It leads a process group of its own, which Ctrl-C does not reach. It kills that group
when its standard input closes, which the system sees to however the starter ends.
"""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")
#: Without these, glibc gives every large array back to the system and faults it in again.
_MALLOC = {"MALLOC_TRIM_THRESHOLD_": str(256 * 2**20), "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20)}


def start_helper(module: str, *arguments: str, **options: Any) -> "subprocess.Popen[bytes]":
    environment = _MALLOC | dict(os.environ) | dict.fromkeys(_ONE_THREAD, "1")
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        stdin=subprocess.PIPE,
        env=environment | {"PYTHONPATH": os.pathsep.join(map(os.fspath, sys.path))},
        start_new_session=True,
        **options,
    )


def stop_helper(helper: "subprocess.Popen[bytes]") -> None:
    with suppress(ProcessLookupError, PermissionError):  # the group has ended already
        os.killpg(helper.pid, signal.SIGKILL)
    helper.wait()
    for stream in filter(None, (helper.stdin, helper.stdout)):
        with suppress(BrokenPipeError):
            stream.close()


def end_with_starter() -> None:
    """For a helper and its children."""
    lifeline = os.dup(0)

    def watch() -> None:
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


def _run_child(function: Callable[..., None], arguments: tuple[Any, ...]) -> None:
    end_with_starter()
    function(*arguments)


def start_child(function: Callable[..., None], *arguments: Any) -> Any:
    """On Linux a child is forked, and so starts at once with all that the helper has imported."""
    context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    child = context.Process(target=_run_child, args=(function, arguments))
    child.start()
    return child
