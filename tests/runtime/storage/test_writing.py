"""Writes on systems and shares that differ from Linux's own disks."""

import errno
import os
import sys
from types import SimpleNamespace

import pytest

from htvw_dask.runtime.storage import writing


@pytest.mark.parametrize("is_supported", [True, False])
def test_on_macos_a_durable_write_empties_the_drives_cache(tmp_path, monkeypatch, is_supported):
    flushed = []

    def fcntl(descriptor, request):
        flushed.append((os.fstat(descriptor).st_ino, request))
        if not is_supported:
            raise OSError(errno.ENOTSUP, "not on this share")

    monkeypatch.setattr(writing, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setitem(sys.modules, "fcntl", SimpleNamespace(fcntl=fcntl, F_FULLFSYNC=51))
    writing.write(str(file := tmp_path / "answer"), b"yes", durable=True)
    assert flushed == [(file.stat().st_ino, 51), (tmp_path.stat().st_ino, 51)]
    assert file.read_bytes() == b"yes"
