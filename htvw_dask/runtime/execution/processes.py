"""Helper processes that never outlive the process that started them.

A helper is a module run with `python -m`, so the caller's script is not imported again and needs no
`__main__` guard. It takes one pickled order from its standard input, and ends when that closes, which
the system sees to however the starter ends. Ctrl-C is left to the starter.
"""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psutil

#: A forked child starts at once, with all that its helper has imported.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"
_ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
#: Or glibc gives the memory of each freed array back, and the next one faults it in again.
_KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(2**28), "MALLOC_MMAP_THRESHOLD_": str(2**25)}


class Helper(subprocess.Popen[bytes]):
    def __init__(self, module: str, *arguments: str, **options: Any) -> None:
        path = os.pathsep.join(map(os.path.abspath, sys.path))
        super().__init__(
            [sys.executable, "-P", "-m", module, *arguments],
            stdin=subprocess.PIPE,
            env=_KEEP_MEMORY | os.environ | dict.fromkeys(_ONE_THREAD, "1") | {"PYTHONPATH": path},
            start_new_session=True,
            **options,
        )

    def send(self, order: Any) -> None:
        assert self.stdin
        with suppress(OSError):  # it has ended, which its starter finds out in its own way
            pickle.dump(order, self.stdin)
            self.stdin.flush()

    def stop(self) -> None:
        family = []
        if self.poll() is None:
            with suppress(psutil.Error):
                family = psutil.Process(self.pid).children(recursive=True)
        if family and self.stdin:  # it reaps its own children, so that `time` counts their work
            with suppress(OSError, subprocess.TimeoutExpired):
                self.stdin.close()
                self.wait(2)
        self.kill()
        for member in family:
            with suppress(psutil.Error):
                member.kill()
        self.wait()
        for stream in filter(None, (self.stdin, self.stdout)):
            with suppress(OSError):
                stream.close()


def _exit_after(wait: Callable[[], object]) -> None:
    def watch() -> None:
        try:
            wait()
            children = multiprocessing.active_children()
            for child in children:
                child.kill()
            for child in children:
                child.join()
        finally:
            os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def take_order() -> Any:
    """In a helper: wait for what its starter sends, and from then on end with the starter."""
    try:
        order = pickle.load(sys.stdin.buffer)
    except EOFError:
        os._exit(0)
    # Windows blocks every other use of a handle while it is read, so the usual one is put aside.
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    _exit_after(lambda: os.read(lifeline, 1))
    return order


def _run_child(function: Callable[..., None], arguments: tuple[Any, ...]) -> None:
    parent = multiprocessing.parent_process()
    assert parent
    _exit_after(parent.join)
    function(*arguments)


def start_child(function: Callable[..., None], *arguments: Any) -> Any:
    """In a helper."""
    context: Any = multiprocessing.get_context(START_METHOD)
    child = context.Process(target=_run_child, args=(function, arguments))
    child.start()
    return child
