"""Find the photos that crash the decoder, without losing another worker to them.

A batch that has met a dead worker runs again in a child process. If that dies too, the batch is halved
until the culprits stand alone. A photo is blamed only when its own process dies twice, never because a
worker went away.
"""

import faulthandler
import multiprocessing
import os
import pickle
import resource
import subprocess
import sys
from multiprocessing.connection import Connection
from typing import Any

from htvw_dask.errors import HtvwError
from htvw_dask.processes import end_with_starter, start_child, start_helper, stop_helper
from htvw_dask.tasks import PhotoTask, ProcessDiedError

CRASHES_TO_BLAME = 2
#: When a batch has this many photos and each one crashes, the fault lies with the machine.
TOO_MANY = 8


def _send_result(task: PhotoTask, pipe: Connection) -> None:
    try:
        pipe.send(task.run())
    except Exception as error:
        pipe.send(error)


def _in_child(task: PhotoTask) -> list[Any] | None:
    """The task's result, or None if its process died."""
    ours, theirs = multiprocessing.Pipe(duplex=False)
    child = start_child(_send_result, task, theirs)
    theirs.close()
    try:
        result = ours.recv()
    except EOFError:
        return None
    finally:
        child.kill()
        child.join()
    if isinstance(result, Exception):
        raise result
    return list(result)


def _sift(task: PhotoTask) -> list[list[Any] | PhotoTask]:
    """In the photos' order, the results of the parts that ran and the one-photo tasks that crash."""
    for _ in range(CRASHES_TO_BLAME if len(task.photos) == 1 else 1):
        if (result := _in_child(task)) is not None:
            return [result]
    return [task] if len(task.photos) == 1 else [part for half in task.halves() for part in _sift(half)]


def _without_culprits(task: PhotoTask) -> list[Any]:
    parts = _sift(task)
    if len(parts) >= TOO_MANY and all(isinstance(part, PhotoTask) for part in parts):
        raise HtvwError(
            f"{task.name} crashes on each of {len(parts)} photos, so the fault is not theirs; "
            f"check the memory and the installation of {os.uname().nodename}"
        )
    results = [_in_child(part.skipping()) if isinstance(part, PhotoTask) else part for part in parts]
    if None in results:
        raise ProcessDiedError
    return [entry for result in results for entry in result or ()]


def run_quarantined(task: PhotoTask) -> list[Any]:
    helper = start_helper(__name__, stdout=subprocess.PIPE)
    assert helper.stdin
    assert helper.stdout
    try:
        pickle.dump(pickle.dumps(task), helper.stdin)
        helper.stdin.flush()
        result = pickle.load(helper.stdout)
    except (EOFError, BrokenPipeError, pickle.UnpicklingError):
        raise ProcessDiedError from None
    finally:
        stop_helper(helper)
    if isinstance(result, Exception):
        raise result
    return list(result)


def _serve() -> None:
    answer = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a decoder prints stays out of the answer
    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    pickled = pickle.load(sys.stdin.buffer)
    end_with_starter()
    result: Any
    try:
        result = _without_culprits(pickle.loads(pickled))
    except Exception as error:
        result = error
    with answer:
        pickle.dump(result, answer)


if __name__ == "__main__":
    _serve()
