"""Find the photos that crash or freeze the decoder, without losing another worker to them.

A batch that has met a dead worker runs again in a child process. If that dies too, the batch is halved
until the culprits stand alone. A photo is blamed only when its own process dies twice, never because a
worker went away.
"""

import multiprocessing
import os
import pickle
import socket
import subprocess
import sys
from typing import Any

import cloudpickle

from htvw_dask.errors import CRASHED, HUNG, HtvwError
from htvw_dask.runtime.execution import time_limit
from htvw_dask.runtime.execution.processes import Helper, start_child, take_order
from htvw_dask.runtime.execution.tasks import PhotoTask, ProcessDiedError

CRASHES_TO_BLAME = 2
#: When a batch has this many photos and each one crashes, the fault lies with the machine.
TOO_MANY = 8


def _send_result(task: PhotoTask, pipe: Any) -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    time_limit.make_expendable()
    try:
        pipe.send(task.run())
    except Exception as error:
        pipe.send(error)


def _in_child(task: PhotoTask) -> list[Any] | str:
    """The task's result or, if its process died, the reason."""
    ours, theirs = multiprocessing.Pipe(duplex=False)
    child = start_child(_send_result, task, theirs)
    theirs.close()
    try:
        result = ours.recv()
    except EOFError:
        child.join(5)
        return HUNG if child.exitcode == time_limit.HUNG_STATUS else CRASHED
    finally:
        child.kill()
        child.join()
    if isinstance(result, Exception):
        raise result
    return list(result)


def _bisect_failures(task: PhotoTask) -> list[list[Any] | PhotoTask]:
    """In the photos' order, the results of the parts that ran and the one-photo tasks that skip a culprit."""
    for _ in range(CRASHES_TO_BLAME if len(task.photos) == 1 else 1):
        if not isinstance(result := _in_child(task), str):
            return [result]
    if len(task.photos) == 1:
        return [task.skipping(str(result))]
    return [part for half in task.halves() for part in _bisect_failures(half)]


def _without_failing_photos(task: PhotoTask) -> list[Any]:
    parts = _bisect_failures(task)
    if len(parts) >= TOO_MANY and all(isinstance(part, PhotoTask) for part in parts):
        raise HtvwError(
            f"{task.name} crashes on each of {len(parts)} photos, so the fault is not theirs; "
            f"check the memory and the installation of {socket.gethostname()}"
        )
    results = [_in_child(part) if isinstance(part, PhotoTask) else part for part in parts]
    if any(isinstance(result, str) for result in results):
        raise ProcessDiedError
    return [entry for result in results for entry in result]


def run_quarantined(task: PhotoTask) -> list[Any]:
    helper = Helper(__name__, stdout=subprocess.PIPE)
    assert helper.stdout
    try:
        helper.send(cloudpickle.dumps(task))
        result = pickle.load(helper.stdout)
    except (EOFError, pickle.UnpicklingError):
        raise ProcessDiedError from None
    finally:
        helper.stop()
    if isinstance(result, Exception):
        raise result
    return list(result)


def _serve() -> None:
    answer = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a decoder prints stays out of the answer
    result: Any
    try:
        result = _without_failing_photos(pickle.loads(take_order()))
    except Exception as error:
        result = error
    with answer:
        pickle.dump(result, answer)


if __name__ == "__main__":
    _serve()
