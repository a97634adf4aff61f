import os

import pytest

from htvw_dask.index.catalog import hashing
from htvw_dask.index.catalog.pixel_cache import PixelCache
from htvw_dask.index.catalog.stage import catalog
from htvw_dask.runtime.cache import Cache
from htvw_dask.runtime.execution.progress import Journal
from htvw_dask.runtime.execution.tasks import Runner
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
        rows = read_collection(str(folder), labels_from="none").rows
        expected = [photos.digest_of(photos.read_photo(row.location)) for row in rows]
        found = catalog(Cache(str(tmp_path), Runner(Journal(quiet=True)), 1), rows, PixelCache())
        assert found.digests[found.of_row].astype(str).tolist() == expected
        return sorted(read)

    monkeypatch.setattr(hashing, "MIN_FILES_A_TASK", 8)
    with pytest.raises(KeyboardInterrupt):
        hashed(limit=30)
    assert 10 <= len(hashed()) < 30
    assert hashed() == []
    (folder / "new.jpg").write_text("new")
    (folder / "7.jpg").write_text("edited")
    assert hashed() == ["7.jpg", "new.jpg"]
    assert hashed() == []
    assert len(list(tmp_path.glob("store/hashes/*/*/record.json"))) == 1
