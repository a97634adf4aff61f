"""One job at a time in a run folder.

A job holds an empty file whose name says who it is, so even a full disk can be claimed and cleaned. It
touches the file every few seconds. A claim is dead if its process is gone from this machine, or if it is
watched for a whole lease and does not change. No clocks are compared, and no atomic create is needed: a
job holds the folder only if it finds no other claim after making its own.

Readers of a model claim its folder too, side by side, so that no later run removes it under them.
"""

import os
import random
import re
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import psutil

from htvw_dask.errors import HtvwError, InputError
from htvw_dask.runtime.storage import files, writing

BEAT = 2.0
LEASE = 30.0

_NAME = re.compile(r"\.claim\.[0-9a-f]{12}\.(?P<pid>\d+)\.(?P<start>\d+)\.(?P<space>\d+)\.(?P<host>[\w.-]*)")
_held: set[str] = set()


def _machine() -> tuple[str, str]:
    """The space in which process numbers have meaning, since containers may share a host's name."""
    space = os.stat("/proc/self/ns/pid").st_ino if os.path.exists("/proc/self/ns/pid") else 0
    return str(space), re.sub(r"[^\w.-]", "-", socket.gethostname())[:120]


def _start(process: psutil.Process) -> int:
    return abs(round(process.create_time() - psutil.boot_time()))


@dataclass(frozen=True)
class Claim:
    location: str
    pid: int
    start: int
    machine: tuple[str, str]

    def __str__(self) -> str:
        return f"process {self.pid} on {self.machine[1]}"

    @property
    def folder(self) -> str:
        return self.location.rpartition("/")[0]

    def is_alive(self) -> bool | None:
        """None where this machine cannot tell."""
        if self.machine != _machine():
            return None
        if self.pid == os.getpid() and self.start == _start(psutil.Process()):
            return self.location.rpartition("/")[2] in _held
        try:
            process = psutil.Process(self.pid)
            if process.status() == psutil.STATUS_ZOMBIE:
                return False
            return _start(process) == self.start or None
        except psutil.NoSuchProcess:
            return False
        except psutil.AccessDenied:
            return None

    def last_beat(self) -> float | None:
        fs, path = files.filesystem(self.location)
        try:
            if not files.is_url(self.location):
                os.close(os.open(path, os.O_RDONLY))  # makes NFS ask its server again
            return files.modified(fs.info(path))
        except FileNotFoundError:
            return None

    def report(self) -> dict[str, Any]:
        """Read what its job last said of itself."""
        with suppress(OSError, ValueError):  # it is new, or is being written
            return dict(files.read_json(self.location))
        return {}

    def check(self) -> None:
        if not files.exists(self.location):
            raise HtvwError(
                f"{self.folder} was deleted, or taken over by another job while this one was silent"
            )


def _parse(folder: str, name: str) -> Claim | None:
    found = _NAME.fullmatch(name)
    return found and Claim(
        files.join(folder, name), int(found["pid"]), int(found["start"]), (found["space"], found["host"])
    )


def claims(folder: str) -> list[Claim]:
    return [claim for name in files.children(folder) if (claim := _parse(folder, name))]


def _remove_if_stale(claim: Claim, folder: str, notice: Callable[[str], None]) -> None:
    """Remove a claim if it is dead, else refuse."""
    alive = claim.is_alive()
    if alive is None:
        if (first := claim.last_beat()) == 0:
            raise InputError(
                f"{folder} is claimed by {claim}, and this storage does not show whether that job is alive; "
                f"if it has ended, delete {claim.location}"
            )
        notice(f"{folder} is claimed by {claim}; waiting up to {LEASE:g} s for a sign of life")
        last = first
        deadline = time.monotonic() + LEASE
        while last is not None and last == first and time.monotonic() < deadline:
            time.sleep(BEAT / 4)
            last = claim.last_beat()
        alive = last not in (None, first)
    if alive:
        raise InputError(f"{folder} is in use by another job, {claim}; wait for it to end, or stop it")
    writing.remove(claim.location)


def _beat(location: str, stop: threading.Event, report: Callable[[], object]) -> None:
    """A claim that another job has removed stays removed."""
    while not stop.wait(BEAT):
        with suppress(OSError):
            writing.renew(location, writing.json_bytes(report()))


@contextmanager
def _holding(
    folder: str, take: Callable[[Claim], None], report: Callable[[], object] = dict
) -> Iterator[Claim]:
    name = ".".join(
        [".claim", uuid.uuid4().hex[:12], str(os.getpid()), str(_start(psutil.Process())), *_machine()]
    )
    claim, stop = _parse(folder, name), threading.Event()
    assert claim
    is_new = not files.is_url(folder) and not os.path.exists(folder)
    heart = threading.Thread(target=_beat, args=(claim.location, stop, report), daemon=True)
    _held.add(name)
    try:
        take(claim)
        heart.start()
        yield claim
    finally:
        stop.set()
        _held.discard(name)
        # In a thread, so that storage that does not answer cannot hold up Ctrl-C. The lease ends it then.
        release = threading.Thread(target=_release, args=(claim, heart, is_new), daemon=True)
        release.start()
        release.join(2 * BEAT)


def _release(claim: Claim, heart: threading.Thread, with_folder: bool) -> None:
    if heart.is_alive():
        heart.join()
    with suppress(OSError, NotImplementedError):
        writing.remove(claim.location)
        if with_folder:
            writing.remove_if_empty(claim.folder)


def claimed(
    folder: str, notice: Callable[[str], None], report: Callable[[], object] = dict
) -> AbstractContextManager[Claim]:
    """Hold a folder alone, with its `report` in the claim. Raises InputError if another job is in it."""

    def take(claim: Claim) -> None:
        while True:
            for other in claims(folder):
                _remove_if_stale(other, folder, notice)
            writing.touch(claim.location)
            if claims(folder) == [claim]:
                return
            writing.remove(claim.location)  # two came at once; both step back, and one returns sooner
            time.sleep(random.uniform(0.1, 1))

    return _holding(folder, take, report)


def reading(folder: str) -> AbstractContextManager[Claim]:
    """Claim a folder beside any other readers, if it can be written."""

    def take(claim: Claim) -> None:
        with suppress(OSError, NotImplementedError):
            writing.touch(claim.location)

    return _holding(folder, take)


def has_readers(folder: str, now: float) -> bool:
    """Say whether a claim on the folder may be alive. `now` is by the storage's clock."""
    return any(
        (claim.last_beat() or 0) > now - LEASE if (alive := claim.is_alive()) is None else alive
        for claim in claims(folder)
    )
