"""`htvw_dask.run` from a script, from a notebook and on the caller's Client; and the local workers."""

import asyncio
import ctypes
import os
import pkgutil
import signal
import subprocess
import sys
import tempfile
import threading

import dask
import pytest
from distributed import Client, Security, default_client, get_worker, rpc
from sklearn.cluster import MiniBatchKMeans

from htvw_dask import HtvwError, InputError
from htvw_dask.errors import HUNG, DamagedError
from htvw_dask.runtime.execution import time_limit
from htvw_dask.runtime.execution.cluster import open_cluster
from htvw_dask.runtime.execution.progress import Journal
from htvw_dask.runtime.execution.runners import reserve
from htvw_dask.runtime.execution.tasks import PhotoFile, PhotoTask, Task
from tests import small
from tests.runtime.execution.harness import finish
from tests.runtime.execution.processes import ROOT, listening

#: What Windows lacks. A script takes these away before it imports htvw.
WITHOUT_POSIX = """
import os, distributed
for module, name in ((os, "killpg"), (os, "uname"), (os, "setsid"), (os, "fork")):
    delattr(module, name)
"""


@pytest.mark.system
def test_a_script_needs_no_main_guard_and_no_posix_call(faults, table, rerun, finished, tmp_path):
    call = f"htvw_dask.run({str(table)!r}, {str(rerun)!r}, config={small.SMALL!r}, workers=1)"
    (tmp_path / "script.py").write_text(f"{WITHOUT_POSIX}\nimport htvw_dask\nprint('top level')\n{call}\n")
    script = faults.start(sys.executable, tmp_path / "script.py", HTVW_NO_FORK="1")
    assert finish(script).count("top level") == 1
    small.assert_same_scores(finished, rerun)


@pytest.mark.system
def test_inside_a_running_event_loop_as_in_a_notebook(table, rerun):
    async def cell():
        return small.run(table, rerun, scheduler=None, workers=1)

    assert asyncio.run(cell()).n_scored == 40
    with pytest.raises(ValueError, match="No clients"):
        default_client()


def test_the_callers_client_does_all_the_work_and_stays_open(table, finished, tmp_path, monkeypatch):
    steps, partial_fit = [], MiniBatchKMeans.partial_fit

    def spy(self, *arguments, **options):
        steps.append(get_worker().address)
        return partial_fit(self, *arguments, **options)

    monkeypatch.setattr(MiniBatchKMeans, "partial_fit", spy)
    options = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with (
        Client(processes=False, n_workers=1, threads_per_worker=1, **options) as client,
        dask.config.set(scheduler="threads"),
    ):
        small.run(table, tmp_path / "run", scheduler=None)
        assert set(steps) == set(client.nthreads())
        assert dask.config.get("scheduler") == "threads"
        assert client.submit(abs, -1).result() == 1
    small.assert_same_scores(finished, tmp_path / "run")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"scheduler": "thread"}, "must be local, threads or an address"), ({"workers": 0}, "at least 1")],
)
def test_a_bad_choice_of_workers_is_refused(table, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        small.run(table, tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_threads_open_no_port():
    before = listening(os.getpid())
    with open_cluster("threads", 1, Journal(quiet=True)) as runner:
        assert runner.run([Task(abs, -1)]) == [1]
        assert listening(os.getpid()) <= before


@pytest.mark.system
def test_local_workers_admit_only_their_own_job(tmp_path, monkeypatch):
    async def ask(port, protocol, security):
        address, options = f"{protocol}://127.0.0.1:{port}", security.get_connection_args("client")
        async with rpc(address, timeout=2, connection_args=options) as server:
            return await asyncio.wait_for(server.identity(), 20)

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    before, path = listening(os.getpid()), list(sys.path)
    with reserve("local", 1, "json") as local, open_cluster(local, 1, Journal(quiet=True)) as runner:
        (theirs,) = runner.run([Task(pkgutil.resolve_name, "sys:path")])
        (scratch,) = tmp_path.iterdir()
        assert scratch.stat().st_mode & 0o077 == 0
        assert all(
            folder.startswith(str(scratch)) for folder in theirs + sys.path if "dask-scratch" in folder
        )
        assert not list(scratch.rglob("*.pem"))

        ours, stranger = runner.client.security, Security.temporary()
        stranger.tls_ca_file = ours.tls_ca_file  # it trusts the server, which is to refuse it
        addresses = listening(os.getpid()) - before
        assert [address.ip for address in addresses] == ["127.0.0.1"] * 3
        for _, port in addresses:
            assert asyncio.run(ask(port, "tls", ours))["type"] in ("Scheduler", "Nanny", "Worker")
            for protocol, security in ("tls", stranger), ("tcp", Security(require_encryption=False)):
                with pytest.raises(OSError):  # noqa: PT011
                    asyncio.run(ask(port, protocol, security))
    assert (list(tmp_path.iterdir()), sys.path) == ([], path)


def find_damage():
    raise DamagedError("somewhere", "unreadable") from ValueError(threading.Lock())


def test_an_error_keeps_its_type_when_its_cause_cannot_be_pickled():
    with open_cluster("threads", 1, Journal(quiet=True)) as runner, pytest.raises(DamagedError) as caught:
        runner.run([Task(find_damage)])
    assert caught.value.url == "somewhere"


def test_workers_and_their_helpers_import_no_posix_module():
    block = "import sys, distributed; sys.modules.update(dict.fromkeys(['resource', 'fcntl', 'pwd']))"
    subprocess.run(
        [sys.executable, "-c", f"{block}; import htvw_dask.runtime.execution.cluster"], cwd=ROOT, check=True
    )


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def exhaust():
    raise MemoryError


@pytest.mark.system
def test_local_workers_name_what_kills_them():
    with reserve("local", 2, __name__) as local, open_cluster(local, 2, Journal(quiet=True)) as runner:
        with pytest.raises(HtvwError, match="die lost its worker 3 times while it ran alone"):
            runner.run([Task(abs, 1), Task(die)])
        with pytest.raises(HtvwError, match="exhaust ran out of memory on worker"):
            runner.run([Task(exhaust)])
        with pytest.raises(HtvwError, match="crashes on each of 8 photos, so the fault is not theirs"):
            runner.run([PhotoTask(die, [PhotoFile(str(number)) for number in range(8)])])


@pytest.mark.system
def test_workers_that_cannot_start_end_the_job():
    with (
        reserve("local", 1, "no_such_module") as local,
        open_cluster(local, 1, Journal(quiet=True)) as runner,
        pytest.raises(HtvwError, match="the worker processes keep failing"),
    ):
        runner.run([Task(abs, 1)])


def freeze_on_the_second(photos):
    time_limit.SECONDS = 0.5
    for photo in photos:
        if photo.location == "1" and not photo.reason:
            time_limit.in_time(lambda: ctypes.PyDLL(None).pause())  # it keeps the GIL
    return [photo.reason for photo in photos]


@pytest.mark.system
def test_a_decoder_that_hangs_with_the_gil_is_ended(monkeypatch):
    task = PhotoTask(freeze_on_the_second, [PhotoFile(str(number)) for number in range(3)])
    monkeypatch.setattr(freeze_on_the_second, "__module__", "__main__")  # so that it travels by value
    with reserve("local", 1, "json") as local, open_cluster(local, 1, Journal(quiet=True)) as runner:
        assert runner.run([task]) == [["", HUNG, ""]]
