import shutil

import pytest

from tests import small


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
