"""Start or reach a Dask cluster, and run tasks on it through the loss of workers."""

import logging
import pickle
import pkgutil
import platform
import sys
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import count
from queue import Empty, SimpleQueue
from tempfile import TemporaryDirectory
from typing import Any

import cloudpickle
import dask
from distributed import Client, Future, KilledWorker, Scheduler, Security, SpecCluster, Worker, default_client
from distributed.comm import CommClosedError
from distributed.utils import silence_logging_cmgr

import htvw_dask
from htvw_dask.errors import HtvwError, InputError
from htvw_dask.runtime.execution import worker_side
from htvw_dask.runtime.execution.delivery import deliver
from htvw_dask.runtime.execution.local_workers import (
    LOCAL_CONFIG,
    LOOPBACK,
    NO_DASHBOARD,
    LocalWorkers,
    default_workers,
)
from htvw_dask.runtime.execution.progress import Journal
from htvw_dask.runtime.execution.tasks import (
    LackingError,
    PhotoGraph,
    PhotoTask,
    ProcessDiedError,
    Runner,
    Task,
)
from htvw_dask.runtime.storage.files import is_readable, join, tree
from htvw_dask.runtime.storage.retry import OutageError

#: How often a task may lose its worker, while it runs alone, before it is taken for the cause.
MAX_CRASHES = 3
#: How many photos each worker must find before the job starts.
N_PROBES = 8
#: The client and the scheduler hold only two waves of tasks with photos. Each has at least so many.
WAVE_PHOTOS, WAVE_TASKS_A_WORKER = 10_000, 2
_LOST = object()


def _by_value(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function so that the scheduler, which unpickles every graph, needs no htvw."""
    pickled = cloudpickle.dumps(function)

    def call(argument: Any) -> Any:
        return pickle.loads(pickled)(argument)

    call.__name__ = name  # as the dashboard shows it
    return call


class ClusterRunner(Runner):
    """A `foreign` cluster is one that someone else started. Its workers are checked, and may be missing."""

    def __init__(
        self,
        client: Client,
        journal: Journal,
        *,
        foreign: bool = True,
        keep: Callable[[], None] = lambda: None,
    ) -> None:
        super().__init__(journal)
        self.client, self._keep, self._delivered = client, keep, set[tuple[str, str]]()
        self._requirements = worker_side.Requirements(
            uuid.uuid4().hex, htvw_dask.__version__, worker_side.this_process(), foreign
        )

    def require(
        self, *, photos: Sequence[str] = (), files: Mapping[str, str] | None = None, claim: str = ""
    ) -> None:
        """Refuse a worker, now or when it joins, that has another version or does not see what we see.

        `files` maps what a file or a folder stands for to its location.
        """
        if not self._requirements.foreign:
            return
        ordered = sorted(photos)
        spread = ordered[:: -(-len(ordered) // N_PROBES) or 1] + ordered[-1:]
        inputs = [("a photo", location) for location in dict.fromkeys(spread) if is_readable(location)]
        for what, location in (files or {}).items():
            inputs.append((what, join(location, max(inside)) if (inside := tree(location)) else location))
        requirements = self._requirements
        self._requirements = replace(
            requirements, inputs=(*requirements.inputs, *inputs), claim=claim or requirements.claim
        )
        self._check_versions()
        answers = self.client.run(worker_side.check_worker, self._requirements, on_error="return")
        for _, answer in sorted(answers.items()):
            if isinstance(answer, worker_side.UnfitError):  # any other error is that of a worker that left
                raise answer

    def _check_versions(self) -> None:
        """Both questions travel by name, so that any Python can answer them, with or without htvw."""
        pythons = self.client.run(platform.python_version, on_error="return")
        versions = self.client.run(pkgutil.resolve_name, "htvw_dask:__version__", on_error="return")
        for address in sorted(pythons.keys() & versions.keys()):
            if fault := self._requirements.mismatch(pythons[address], versions[address]):
                name = self.client.scheduler_info(n_workers=-1)["workers"].get(address, {}).get("name")
                raise worker_side.UnfitError(f"{worker_side.describe_worker(address, name)} {fault}")

    def _next(self, done: "SimpleQueue[Future]") -> Future:
        start = time.monotonic()
        while True:
            with suppress(Empty):
                return done.get(timeout=0.5)
            self._keep()
            self.journal.tick()
            if self._requirements.foreign and time.monotonic() > start + 3:
                start = time.monotonic()
                with suppress(OSError):  # Dask cancels the futures if the scheduler stays away
                    if self.client.status == "running" and not self.client.nthreads():
                        self.journal.notice("the cluster has no workers; waiting for some to join")

    def _fetch(self, future: Future) -> Any:
        """If its worker has died since, Dask computes it again, for which a worker must come back."""
        for seconds in count(2, 2):
            try:
                return future.result(seconds)
            except TimeoutError:
                if future.status == "error" and isinstance(error := future.exception(), BaseException):
                    raise error from error.__cause__
                self._keep()

    def _submit(self, tasks: Sequence[Task], graph: PhotoGraph | None, *, suspect: bool) -> list[Future]:
        """Every call has a new ticket, so Dask can return nothing stale."""
        ticket, first = uuid.uuid4().hex, tasks[0]
        if graph and isinstance(first, PhotoTask):
            on_batch = partial(worker_side.perform_on, first.on([]), ticket, self._requirements)
            parts = graph([task.arguments[0] for task in tasks], _by_value(first.name, on_batch))
            return list(self.client.compute(list(parts.to_delayed()), fifo_timeout=0))
        perform = _by_value(first.name, partial(worker_side.perform_pickled, self._requirements, suspect))
        pickled = [cloudpickle.dumps((task, f"{ticket}-{number}")) for number, task in enumerate(tasks)]
        return list(self.client.map(perform, pickled, pure=False))

    def _attempt(self, tasks: Sequence[Task], *, suspect: bool) -> list[Any]:
        return self._collect(tasks, self._submit(tasks, None, suspect=suspect), suspect=suspect)

    def _collect(self, tasks: Sequence[Task], futures: list[Future], *, suspect: bool) -> list[Any]:
        """Return each task's result, or _LOST."""
        done: SimpleQueue[Future] = SimpleQueue()
        results, sizes = {}, {future.key: task.n_photos for future, task in zip(futures, tasks, strict=True)}
        try:
            for future in futures:
                future.add_done_callback(done.put)
            for _ in futures:
                future = self._next(done)
                try:
                    results[future.key] = self._fetch(future)
                    self.journal.advance(sizes[future.key])
                except (KilledWorker, ProcessDiedError):
                    results[future.key] = _LOST
                except OutageError:  # another machine may have been cut off for a while
                    if suspect or not self._requirements.foreign:
                        raise
                    results[future.key] = _LOST
                except LackingError as lack:
                    results[future.key] = lack
                future.release()  # or Dask would run it again when its worker leaves
        finally:
            for future in futures:
                future.release()
        return self._after_delivery(tasks, [results[future.key] for future in futures], suspect=suspect)

    def _after_delivery(self, tasks: Sequence[Task], results: list[Any], *, suspect: bool) -> list[Any]:
        """Give the workers the files that some tasks lacked, and run those again."""
        lacks = {number: result for number, result in enumerate(results) if isinstance(result, LackingError)}
        for wanted, lack in {(lack.worker, lack.key): lack for lack in lacks.values()}.items():
            if wanted in self._delivered or lack.key not in self.offered:
                raise InputError(f"worker {lack.worker} cannot keep files in {lack.folder}, and {lack}")
            self.journal.notice("a worker has no way to the pretrained model, and gets it from here")
            self._delivered.add(wanted)
            deliver(self.client, lack, self.offered[lack.key])
        again = iter(self._attempt([tasks[number] for number in lacks], suspect=suspect) if lacks else ())
        return [next(again) if number in lacks else result for number, result in enumerate(results)]

    def _alone(self, task: Task) -> Any:
        for _ in range(MAX_CRASHES):
            (result,) = self._attempt([task], suspect=True)
            if result is not _LOST:
                return result
        raise HtvwError(
            f"{task.name} lost its worker {MAX_CRASHES} times while it ran alone, most likely for lack of "
            "memory; give the workers more, or lower resources.block_mb"
        )

    def _redo_lost(self, tasks: Sequence[Task], results: list[Any]) -> list[Any]:
        """Lost tasks run again side by side, and then one at a time, in case memory was short."""
        if lost := [number for number, result in enumerate(results) if result is _LOST]:
            if self._requirements.foreign:
                self._check_versions()  # a task may crash a worker that joined late with another Python
            self.journal.notice("a worker died or was cut off; its work is done again")
            again = self._attempt([tasks[number] for number in lost], suspect=True)
            for number, result in zip(lost, again, strict=True):
                results[number] = self._alone(tasks[number]) if result is _LOST else result
        return results

    def _wave(self, tasks: Iterator[Task]) -> list[Task]:
        wave, n_photos, least = [], 0, 0
        for task in tasks:
            wave.append(task)
            n_photos += task.n_photos
            if n_photos >= WAVE_PHOTOS:
                least = least or WAVE_TASKS_A_WORKER * len(self.client.nthreads())
                if len(wave) >= least:
                    break
        return wave

    def _in_waves(self, tasks: Iterator[Task], graph: PhotoGraph | None) -> Iterator[Any]:
        """The next wave waits at the scheduler, so that the workers need not wait for the client."""
        sent: deque[tuple[list[Task], list[Future]]] = deque()
        try:
            while True:
                while len(sent) < 2 and (wave := self._wave(tasks)):
                    sent.append((wave, self._submit(wave, graph, suspect=False)))
                if not sent:
                    return
                wave, results = sent[0][0], self._collect(*sent.popleft(), suspect=False)
                if sent and any(result is _LOST for result in results):  # what is redone must run alone
                    wave, results = wave + sent[0][0], results + self._collect(*sent.popleft(), suspect=False)
                yield from self._redo_lost(wave, results)
        finally:
            for future in (future for _, futures in sent for future in futures):
                future.release()

    def stream(self, tasks: Iterable[Task], n_tasks: int, graph: PhotoGraph | None = None) -> Iterator[Any]:
        self.journal.expect(n_tasks)
        try:
            yield from self._in_waves(iter(tasks), graph)
        except HtvwError:
            raise
        except Exception as error:
            if self.client.status != "running" or isinstance(error, CancelledError | CommClosedError):
                raise HtvwError(
                    "the scheduler was lost or restarted; run the same command again to resume"
                ) from error
            if self._requirements.foreign:
                self._check_versions()  # a worker that joined late may be unable to unpickle a task
            raise


def _reach(address: str) -> Client:
    client = Client.__new__(Client)  # one that fails to start must be closed, or Python hangs at exit
    try:
        Client.__init__(client, address, set_as_default=False)
        return client
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        with suppress(AttributeError):
            client.close()
        hint = "; Dask's settings must name the TLS certificates" if address.startswith("tls:") else ""
        raise InputError(f"--scheduler: cannot reach {address}: {error.__cause__ or error}{hint}") from error


@contextmanager
def _private_cluster(processes: LocalWorkers | None, n_workers: int) -> Iterator[Client]:
    """A cluster on which no other account can run code.

    Threads need no port. Processes prove themselves by TLS, with a key that is made for this job. Dask puts
    its scratch folder on `sys.path`, so that is a private one too.
    """
    security = Security.temporary() if processes else Security(require_encryption=False)
    options = NO_DASHBOARD | {"security": security, "protocol": "tls" if processes else "inproc"}
    scheduler = {"cls": Scheduler, "options": options | {"port": 0, "host": LOOPBACK if processes else None}}
    threads = {"cls": Worker, "options": options | {"nthreads": n_workers, "memory_limit": None}}

    async def close_http() -> None:
        for node in cluster.scheduler, *cluster.workers.values():
            node.http_server.stop()

    def leave_path() -> None:
        sys.path[:] = [folder for folder in sys.path if not str(folder).startswith(scratch)]

    with ExitStack() as stack:
        scratch = stack.enter_context(TemporaryDirectory(prefix="htvw-", ignore_cleanup_errors=True))
        stack.callback(leave_path)
        stack.enter_context(dask.config.set(LOCAL_CONFIG | {"temporary-directory": scratch}))
        workers = {} if processes else {0: threads}
        cluster = stack.enter_context(
            SpecCluster(workers, scheduler, security=security, silence_logs=logging.CRITICAL)
        )
        cluster.sync(close_http)
        client = stack.enter_context(Client(cluster, set_as_default=False))
        if processes:
            stack.callback(processes.close)
            processes.attach(n_workers, cluster.scheduler_address, security, scratch)
        yield client


@contextmanager
def open_cluster(
    scheduler: str | LocalWorkers | None, workers: int | None, journal: Journal
) -> Iterator[ClusterRunner]:
    """`scheduler` is what `runners.reserve` gave: local workers, "threads", an address, or None."""
    with ExitStack() as stack:
        stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "10GB"}))
        if scheduler is not None:
            stack.enter_context(silence_logging_cmgr(logging.CRITICAL))
        if isinstance(scheduler, LocalWorkers):
            client = stack.enter_context(_private_cluster(scheduler, workers or default_workers()))
            yield ClusterRunner(client, journal, foreign=False, keep=scheduler.keep)
            return
        if scheduler == "threads":
            client = stack.enter_context(_private_cluster(None, workers or default_workers()))
            stack.enter_context(worker_side.one_thread_each())
            yield ClusterRunner(client, journal, foreign=False)
            return
        client = default_client() if scheduler is None else stack.enter_context(_reach(scheduler))
        if client.asynchronous:
            raise InputError(
                "the current Dask client is asynchronous; name a scheduler, or call from a thread"
            )
        if workers:
            journal.notice("the number of workers is ignored on a cluster that is already running")
        yield ClusterRunner(client, journal)
