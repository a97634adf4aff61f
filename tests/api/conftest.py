import shutil
import sys

import pytest

from htvw_dask import cli
from tests import small


@pytest.fixture(scope="session")
def tiny_source(tmp_path_factory):
    """A table of 24 photos, the same photos in folders, settings for the quickest job, and a run of it."""
    home = tmp_path_factory.mktemp("tiny")
    table = small.collection(home / "photos", 24)
    for number, photo in enumerate(sorted(table.parent.glob("photos/*.jpg"))):
        (folder := home / "album" / ("dog", "cat", "unlabelled")[number % 3]).mkdir(
            parents=True, exist_ok=True
        )
        shutil.copy(photo, folder)
    (home / "tiny.yaml").write_text(
        "{images: {size: 32}, features: {gist: {kind: gist}}, learner: {inputs: features, c: 1, folds: 2}}"
    )
    small.run(table, home / "run", config=home / "tiny.yaml")
    return home


@pytest.fixture
def home(tiny_source, tmp_path, monkeypatch):
    """A copy of `tiny_source` as the working folder."""
    monkeypatch.chdir(shutil.copytree(tiny_source, tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def htvw(monkeypatch, capsys):
    """Call the command in this process. Gives its status and its standard error."""

    def call(line):
        options = " --config tiny.yaml --scheduler threads" * line.startswith("run ")
        monkeypatch.setattr(sys, "argv", ["htvw", *(line + options).split()])
        capsys.readouterr()
        with pytest.raises(SystemExit) as leaving:
            cli.main()
        return leaving.value.code, capsys.readouterr().err

    return call
