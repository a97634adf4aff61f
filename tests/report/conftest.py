import shutil

import pytest

from tests import small


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A small collection's table and its run folder. Tests that change the run take `copied`."""
    folder = tmp_path_factory.mktemp("finished")
    table = small.collection(folder / "collection")
    small.run(table, folder / "run")
    return table, folder / "run"


@pytest.fixture
def copied(finished, tmp_path):
    return finished[0], shutil.copytree(finished[1], tmp_path / "run")
