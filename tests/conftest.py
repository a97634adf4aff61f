import os
import shutil
import signal
from pathlib import Path

import pytest

from htvw_dask.index.backbones import network
from tests import small
from tests.index.toy_model import ToyModel, save_toy
from tests.runtime.execution.harness import Faults

DATA = Path(os.environ.get("HTVW_DATA", Path(__file__).parents[2] / "shared" / "data"))

# A shell starts a background job with Ctrl-C ignored. The commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def data():
    """The folder of public research data: scene15/, mirflickr/, voc2007_lists/ and formats/."""
    if not DATA.is_dir():
        pytest.skip("the research data is absent; name its folder in HTVW_DATA")
    return DATA


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    return small.collection(tmp_path_factory.mktemp("collection"), 80)


@pytest.fixture(scope="session")
def finished(table, tmp_path_factory):
    """A finished run of the table. Tests that write take `rerun` instead."""
    out = tmp_path_factory.mktemp("finished") / "run"
    small.run(table, out)
    return out


@pytest.fixture
def rerun(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


@pytest.fixture
def rows(table, tmp_path):
    """The table's rows, with its photos copied to where a table in `tmp_path` finds them."""
    shutil.copytree(table.parent / "photos", tmp_path / "photos")
    return small.read_rows(table)


@pytest.fixture
def faults(tmp_path, tmp_path_factory):
    with Faults(tmp_path, tmp_path_factory.getbasetemp()) as faults:
        yield faults


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    """The folder of a small NumPy model, which takes the place of torch_model.py in this process."""
    network._load.cache_clear()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(network, "check_runnable", lambda *_: None)
        patch.setattr(network, "open_backend", ToyModel)
        yield save_toy(tmp_path_factory.mktemp("toy"), seed=0)
    network._load.cache_clear()
