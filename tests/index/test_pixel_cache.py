"""Large files are read once and decoded once."""

from collections import Counter

import numpy as np
import pytest
from PIL import Image

import htvw_dask
from htvw_dask.api.upkeep import clean, survey
from htvw_dask.runtime.execution import cluster
from htvw_dask.sources.images import decoding, photos
from tests import small

pytestmark = pytest.mark.system
N_PHOTOS = 30
CHEAP = {"learner.inputs": "features"}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    table = small.collection(tmp_path_factory.mktemp("large"), N_PHOTOS)
    for number, file in enumerate(table.parent.rglob("*.jpg")):
        grain = np.random.default_rng(number).integers(-9, 9, (450, 600, 3))
        pixels = np.asarray(Image.open(file).convert("RGB").resize((600, 450))) + grain
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file, quality=95)
    return table


@pytest.fixture
def calls(monkeypatch):
    counts = Counter()

    def count(module, name):
        function = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given: counts.update([name]) or function(*given))

    count(photos, "_stream_file")
    count(decoding, "_pixels")
    return counts


def test_a_run_with_its_report_opens_each_file_once_and_a_rerun_none(table, tmp_path, calls):
    small.run(table, run := tmp_path / "run", CHEAP)
    assert calls == {"_stream_file": N_PHOTOS, "_pixels": N_PHOTOS}
    small.run(table, run, CHEAP | {"features.words.descriptor.step": 6})
    assert calls == {"_stream_file": N_PHOTOS, "_pixels": N_PHOTOS}

    assert survey(str(run)).sizes["unused"] > N_PHOTOS * 3 * 90**2
    clean(str(run))
    assert not list(run.rglob("*.npz"))
    assert htvw_dask.predict(run, table, tmp_path / "new", quiet=True).n_scored == N_PHOTOS


def test_copies_change_no_score_even_if_they_are_damaged_and_neither_do_waves(table, tmp_path, monkeypatch):
    small.run(table, tmp_path / "without", CHEAP | {"resources.pixels_gb": 0})
    assert not list((tmp_path / "without").rglob("*.npz"))
    small.run(table, run := tmp_path / "with", CHEAP | {"features.words.descriptor.step": 6})
    first, second, third, *_ = run.rglob("*.npz")
    first.write_bytes(b"")
    second.write_bytes((data := second.read_bytes())[:5000] + bytes(500) + data[5500:])
    third.unlink()
    monkeypatch.setattr(cluster, "WAVE_PHOTOS", 5)
    monkeypatch.setattr(cluster, "WAVE_TASKS_A_WORKER", 1)
    small.run(table, run, CHEAP)
    small.assert_same_scores(run, tmp_path / "without", 1e-9)
