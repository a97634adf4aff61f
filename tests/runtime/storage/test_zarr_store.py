"""Zarr may use a store's synchronous methods in place of the others."""

import asyncio

import pytest
from zarr.abc.store import OffsetByteRequest, RangeByteRequest, SuffixByteRequest
from zarr.buffer import default_buffer_prototype

from htvw_dask.runtime.storage.store import _Folder


def test_both_kinds_of_method_reach_the_same_files(tmp_path):
    folder, value = (
        _Folder(str(tmp_path), read_only=False),
        default_buffer_prototype().buffer.from_bytes(b"abcd"),
    )
    folder.set_sync("c/0", value)
    asyncio.run(folder.set("c/1", value))
    assert (tmp_path / "c/0").read_bytes() == (tmp_path / "c/1").read_bytes() == b"abcd"

    reader = folder.with_read_only(True)
    assert reader == _Folder(str(tmp_path), read_only=True) != _Folder(str(tmp_path / "c"), read_only=True)
    requests = None, RangeByteRequest(1, 3), OffsetByteRequest(1), SuffixByteRequest(1)
    for request, expected in zip(requests, (b"abcd", b"bc", b"bcd", b"d"), strict=True):
        assert reader.get_sync("c/1", byte_range=request).to_bytes() == expected
        assert asyncio.run(reader.get("c/0", None, request)).to_bytes() == expected
    with pytest.raises(FileNotFoundError):
        reader.get_sync("c/2")
    with pytest.raises(ValueError, match="read-only"):
        reader.set_sync("c/2", value)
