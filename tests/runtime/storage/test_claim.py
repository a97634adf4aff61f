import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from htvw_dask import HtvwError, InputError
from htvw_dask.publish import step
from htvw_dask.runtime.storage import claim, writing
from htvw_dask.runtime.storage.claim import claimed, claims
from tests import small
from tests.runtime.execution.harness import published

ELSEWHERE = ".claim.0123456789ab.7.1.1.another-machine"


def test_of_many_that_come_at_once_exactly_one_holds_the_folder(tmp_path):
    start, end = threading.Barrier(4), threading.Barrier(4)

    def contend(_):
        start.wait(60)
        try:
            with claimed(str(tmp_path), print):
                end.wait(60)
                return True
        except InputError:
            end.wait(60)
            return False

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(contend, range(4))) == 1
    assert claims(str(tmp_path)) == []


def test_a_silent_claim_from_another_machine_ends_with_its_lease(tmp_path, monkeypatch):
    monkeypatch.setattr(claim, "LEASE", 0.1)
    (tmp_path / ELSEWHERE).touch()
    notices = []
    with claimed(str(tmp_path), notices.append) as own:
        assert claims(str(tmp_path)) == [own]
    assert "claimed by process 7 on another-machine" in notices[0]


def test_a_live_claim_from_another_machine_is_respected_whatever_its_clock_says(tmp_path):
    (tmp_path / ELSEWHERE).touch()
    stop = threading.Event()

    def beat():
        while not stop.wait(0.05):
            os.utime(tmp_path / ELSEWHERE, (0, time.time() - 10**7))

    with ThreadPoolExecutor(1) as pool:
        pool.submit(beat)
        try:
            with pytest.raises(InputError, match="in use by another job"), claimed(str(tmp_path), print):
                pass
        finally:
            stop.set()
    assert [path.name for path in tmp_path.iterdir()] == [ELSEWHERE]


def test_a_job_that_lost_its_claim_publishes_nothing(table, rerun, monkeypatch):
    before, write_model = published(rerun), step.write_model

    def overtaken(*arguments):
        next(rerun.glob(".claim*")).unlink()
        return write_model(*arguments)

    monkeypatch.setattr(step, "write_model", overtaken)
    with pytest.raises(HtvwError, match="taken over by another job"):
        small.run(table, rerun)
    assert published(rerun) == before


class AzureLike(MemoryFileSystem):
    """Gives a file's times under the keys that adlfs uses."""

    protocol, time_keys = "azurelike", ("creation_time", "last_modified")

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("azurelike://"))

    def info(self, path, **options):
        details = super().info(path, **options)
        times = datetime(2020, 1, 1, tzinfo=UTC), details.pop("created", None)
        return details | dict(zip(self.time_keys, times, strict=False))


@pytest.fixture
def claim_on_azure(tmp_path):
    fsspec.register_implementation("azurelike", AzureLike, clobber=True)
    writing.touch(f"azurelike://{tmp_path.name}/{ELSEWHERE}")
    return claims(f"azurelike://{tmp_path.name}")[0]


def test_on_azure_a_live_claim_is_respected_and_a_silent_one_ends(claim_on_azure, monkeypatch):
    def beat(notice):
        writing.touch(claim_on_azure.location)

    with pytest.raises(InputError, match="in use by another job"), claimed(claim_on_azure.folder, beat):
        pass
    monkeypatch.setattr(claim, "LEASE", 0.1)
    with claimed(claim_on_azure.folder, print) as own:
        assert claims(own.folder) == [own]


def test_a_claim_stays_where_the_storage_tells_no_time(claim_on_azure, monkeypatch):
    monkeypatch.setattr(AzureLike, "time_keys", ())
    with pytest.raises(InputError, match="if it has ended, delete"), claimed(claim_on_azure.folder, print):
        pass
    assert claims(claim_on_azure.folder) == [claim_on_azure]
