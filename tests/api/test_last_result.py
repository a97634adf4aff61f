"""The last good result stays until a new one is whole."""

import json
import os
import re
import shutil
from contextlib import nullcontext
from pathlib import Path

import pytest

import htvw_dask
from htvw_dask import InputError
from htvw_dask.api import applying
from htvw_dask.learn import model
from htvw_dask.runtime.cache import Origin
from tests import small
from tests.small import snapshot

TABLE = "photos/collection.csv"
RUN, PREDICT = f"run {TABLE} --out run", f"predict run {TABLE} --out out"


def results(home):
    return {name: content for name, content in snapshot(home).items() if name.startswith(("run/", "out/"))}


@pytest.mark.parametrize("n_lost", [24, 4])
@pytest.mark.parametrize("line", [RUN, RUN + " --refit", PREDICT])
def test_a_sudden_loss_of_photos_stops_the_job(home, htvw, line, n_lost):
    assert [htvw(first)[0] for first in (RUN, PREDICT)] == [0, 0]
    before = results(home)
    for photo in sorted(Path("photos/photos").iterdir())[:n_lost]:
        photo.unlink()
    status, error = htvw(line)
    assert status == 2
    assert f"{n_lost} of the last result's 24 photos" in error
    assert all(words in error.splitlines()[-1] for words in ("is missing", "not mounted", "--allow-missing"))
    assert results(home) == before
    if n_lost < 24:
        assert [htvw(again)[0] for again in (line + " --allow-missing", line)] == [0, 0]


def test_photos_that_turn_empty_stop_a_refit_with_the_store_whole(home, htvw):
    before, origin = results(home), Origin.of("run")
    for photo in sorted(Path("photos/photos").iterdir())[:8]:
        photo.write_bytes(b"")
    assert htvw(RUN + " --refit")[0] == 2
    assert results(home).items() >= {
        (k, v) for k, v in before.items() if not re.search("/hashes/|/latest/", k)
    }
    assert Origin.of("run") == origin


def test_a_listed_folder_may_be_rearranged_but_not_lose_its_photos(home, htvw):
    lines = "run album --out learned", "predict run album --out out"
    assert [htvw(line)[0] for line in lines] == [0, 0]
    os.rename("album/unlabelled", "album/cat/more")
    assert [htvw(line)[0] for line in lines] == [0, 0]
    shutil.rmtree("album/dog")
    for line in lines:
        assert "8 of the last result's 24 photos" in htvw(line)[1]
    shutil.rmtree("album/cat")
    for line in lines:
        assert "holds no photos. Is a drive not mounted" in htvw(line)[1]
    shutil.copy("photos/photos/000.jpg", "album/next-batch.jpg")
    assert htvw(lines[1])[0] == 0


def test_a_file_open_elsewhere_leaves_the_old_set(home, htvw, monkeypatch):
    before, replace = {name: data for name, data in results(home).items() if name.count("/") == 1}, os.replace

    def as_on_windows(source, target):
        if os.fspath(target).endswith("photos.csv"):
            raise PermissionError(13, "The process cannot access the file")
        replace(source, target)

    monkeypatch.setattr(os, "replace", as_on_windows)
    status, error = htvw(RUN + " --set learner.c=2")
    assert status == 1
    assert "photos.csv cannot be replaced" in error
    assert {name: data for name, data in results(home).items() if name.count("/") == 1} == before


def test_files_of_two_runs_are_noticed_and_repaired(home, htvw):
    older = Path("run/scores.csv").read_bytes()
    assert htvw(RUN + " --set learner.c=2")[0] == 0
    Path("run/scores.csv").write_bytes(older)
    for line in "status run", "export run --format xmp --out xmp", f"evaluate run --truth {TABLE}":
        assert "scores.csv is from an earlier run" in htvw(line)[1]
    assert [htvw(line)[0] for line in (RUN, "status run")] == [0, 0]


@pytest.mark.parametrize("is_read_only", [False, True])
def test_predict_outlasts_a_rerun(home, monkeypatch, is_read_only):
    htvw_dask.predict("run", TABLE, "old", quiet=True)
    model.cached_model.cache_clear()

    def after_a_rerun(*arguments):
        monkeypatch.setattr(applying, "cached_model", model.cached_model)
        small.run(TABLE, "run", {"learner.c": 0.01}, config="tiny.yaml")
        return model.cached_model(*arguments)

    monkeypatch.setattr(applying, "cached_model", after_a_rerun)
    if is_read_only:
        monkeypatch.setattr(applying, "reading", nullcontext)
    htvw_dask.predict("run", TABLE, "during", quiet=True)
    htvw_dask.predict("run", TABLE, "new", quiet=True)
    small.assert_same_scores("new" if is_read_only else "old", "during", tolerance=0)
    small.run(TABLE, "run", config="tiny.yaml")
    assert len(os.listdir("run/model")) == 2


def test_any_damage_to_model_json_is_named_and_a_rerun_repairs_it(home):
    path = Path("run/model/model.json")
    whole = path.read_bytes()
    as_released = {key: value for key, value in json.loads(whole).items() if key != "checksum"}
    changes = (
        {"concepts": ["one"]},
        {"n_heads": "x"},
        {"settings": {}},
        {"folder": 3},
        {"format_version": None},
    )
    damaged = [
        b"",
        b"[]",
        b"null",
        whole[:-9],
        *(json.dumps(as_released | change).encode() for change in changes),
    ]
    damaged += [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(3, len(whole), 37)]
    for content in damaged:
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"is damaged|upgrade htvw"):
            htvw_dask.predict("run", TABLE, "out", quiet=True)
    small.run(TABLE, "run", config="tiny.yaml")
    assert htvw_dask.predict("run", TABLE, "out", quiet=True).n_scored == 24
    assert [aside.read_bytes() for aside in path.parent.glob("model.json.damaged-*")] == damaged[-1:]
