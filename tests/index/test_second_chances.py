"""A photo that was skipped for a fault that can pass is tried again by the next run."""

import io

import numpy as np
import pytest
from PIL import Image

from htvw_dask.errors import HUNG, PhotoError
from htvw_dask.index import describers
from htvw_dask.index.catalog.pixel_cache import PixelCache
from htvw_dask.publish.report import thumbnails
from htvw_dask.runtime.execution.tasks import PhotoFile
from htvw_dask.runtime.settings.schema import Images
from htvw_dask.runtime.storage.batches import BatchIndex
from tests import small


@pytest.mark.parametrize(
    ("reason", "settings", "passes"),
    [
        (
            "it crashed the decoder",
            {"resources.batch": 1},
            True,
        ),  # alone, as the release stored it
        (HUNG, {"resources.descriptors_gb": 0}, True),
        ("the picture is truncated or damaged", {}, False),
    ],
)
def test_only_a_lasting_fault_is_remembered(rows, rerun, tmp_path, monkeypatch, reason, settings, passes):
    tries, decode = [], describers.decode

    def failing(data, **options):
        if data.endswith(b"bad"):
            tries.append(data)
            raise PhotoError(reason)
        return decode(data, **options)

    for name in "bad", "good":
        Image.open(tmp_path / "photos/001.jpg").save(stream := io.BytesIO(), "JPEG", optimize=name == "bad")
        (tmp_path / f"{name}.jpg").write_bytes(stream.getvalue() + name.encode())
        rows.append(rows[0] | {"path": f"{name}.jpg", "split": "test"})
    table = small.write_rows(tmp_path / "table.csv", rows)
    with monkeypatch.context() as patch:
        patch.setattr(describers, "decode", failing)
        for n_tries in 1, 1 + passes:
            small.run(table, rerun, settings)
            assert [row["reason"] for row in small.read_rows(rerun / "photos.csv") if row["reason"]] == [
                reason
            ]
            assert len(tries) == n_tries
    assert small.run(table, rerun, settings).n_skipped == (not passes)
    if passes:
        scores = small.scores(rerun)
        assert scores["bad.jpg"] == pytest.approx(scores["good.jpg"], abs=0.02)


def test_a_thumbnail_that_lacks_memory_is_left_for_the_next_run(table, tmp_path, monkeypatch):
    def fail(*_, **__):
        raise MemoryError

    folder, photo = str(tmp_path / "thumbnails-0"), PhotoFile(str(table.parent / "photos/001.jpg"), "1")
    monkeypatch.setattr(thumbnails, "decode_to_show", fail)
    thumbnails._shrink([photo], folder, 64, Images(), PixelCache())
    assert BatchIndex(folder, np.array([b"1"])).lacking.all()
