import shutil

import pytest
from PIL import Image

from tests import small


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    return small.collection(tmp_path_factory.mktemp("collection"), 40)


@pytest.fixture(scope="session")
def finished(table, tmp_path_factory):
    """A run that met no fault."""
    out = tmp_path_factory.mktemp("finished") / "run"
    small.run(table, out)
    return out


@pytest.fixture(scope="session")
def poisoned(table, tmp_path_factory):
    """The collection with one more test photo, which crashes the decoder of a process under `Faults`."""
    folder = shutil.copytree(table.parent, tmp_path_factory.mktemp("poisoned") / "collection")
    with Image.open(folder / "photos/001.jpg") as photo, open(folder / "photos/poison.jpg", "wb") as poison:
        photo.rotate(180).save(poison, "JPEG")
        poison.write(b"CRASH")
    rows = small.read_rows(table)
    return small.write_rows(
        folder / table.name, [*rows, rows[0] | {"path": "photos/poison.jpg", "split": "test"}]
    )
