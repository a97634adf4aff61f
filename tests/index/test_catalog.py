import os

import pytest

from htvw_dask.index.catalog import hashing
from htvw_dask.index.catalog.pixel_cache import Copies
from htvw_dask.index.run import OpenedRun
from htvw_dask.runtime.execution.progress import Journal
from htvw_dask.runtime.execution.tasks import Runner
from htvw_dask.runtime.settings.loading import load_settings
from htvw_dask.sources.images import photos
from htvw_dask.sources.reading import read_collection


def test_a_killed_catalog_resumes_and_only_new_files_are_read(tmp_path, monkeypatch):
    (folder := tmp_path / "photos").mkdir()
    for number in range(40):
        (folder / f"{number}.jpg").write_text(str(number))
    read, hash_photo = [], photos.hash_photo

    def hashed(limit=None):
        def counting(location):
            if len(read) == limit:
                raise KeyboardInterrupt
            read.append(os.path.basename(location))
            return hash_photo(location)

        read.clear()
        monkeypatch.setattr(photos, "hash_photo", counting)
        journal = Journal(quiet=True)
        job = OpenedRun(str(tmp_path), load_settings("classic", ()), journal, Runner(journal))
        rows = read_collection(str(folder), labels_from="none").rows
        expected = [photos.digest_of(photos.read_photo(row.location)) for row in rows]
        found = hashing.catalog(job, rows, Copies())
        assert found.digests[found.of_row] == expected
        return sorted(read)

    monkeypatch.setitem(hashing.PHOTOS_A_SHARD, 8, 8)
    with pytest.raises(KeyboardInterrupt):
        hashed(limit=30)
    assert 10 <= len(hashed()) < 30
    assert hashed() == []
    (folder / "new.jpg").write_text("new")
    (folder / "7.jpg").write_text("edited")
    assert hashed() == ["7.jpg", "new.jpg"]
    monkeypatch.setitem(hashing.PHOTOS_A_SHARD, 8, 1)  # as if the collection had outgrown its shards
    assert hashed() == hashed() == []
