"""Damaged objects, storage that fails now and then, and a full disk."""

import errno
import gc
import json
import os
import random
import shutil
import weakref

import numpy as np
import pytest
from fsspec.implementations.local import LocalFileSystem

import htvw_dask
from htvw_dask import HtvwError
from htvw_dask.errors import DamagedError
from htvw_dask.runtime.storage import files, retry, store, writing
from htvw_dask.runtime.storage.outputs import LEDGER, OutputFolder
from tests import small
from tests.runtime.execution.harness import published

DAMAGES = {
    "deleted": lambda path: path.unlink(),
    "flipped": lambda path: path.write_bytes(bytes([path.read_bytes()[0] ^ 1]) + path.read_bytes()[1:]),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-1]),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
}


def chunks(folder):
    return sorted(p for p in folder.rglob("*") if p.is_file() and p.suffix != ".json" and p.stat().st_size)


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(retry, "FIRST_PAUSE", 0.001)


def test_one_deleted_chunk_is_computed_again(table, finished, rerun):
    chunks(rerun / "store/scores")[0].unlink()
    notices = [text for text in small.run(table, rerun).notices if "damaged" in text]
    assert len(notices) == 1
    assert "store/scores" in notices[0]
    small.assert_same_scores(finished, rerun, tolerance=0)


def test_every_object_is_damaged(table, finished, rerun):
    rng = random.Random(0)
    for record in sorted((rerun / "store").rglob("record.json")):
        if own := chunks(record.parent):
            rng.choice(list(DAMAGES.values()))(rng.choice(own))
    result = small.run(table, rerun)
    assert any("further damaged objects" in text for text in result.notices)
    small.assert_same_scores(finished, rerun)
    assert htvw_dask.similar(rerun, "photos/001.jpg") == htvw_dask.similar(finished, "photos/001.jpg")


def test_damage_that_a_worker_finds_is_repaired_at_its_source(table, finished, rerun):
    for kind in ("projection", "projected", "neighbours"):
        shutil.rmtree(rerun / "store" / kind)
    for folder in ("vectors", "descriptors"):
        for chunk in chunks(rerun / "store" / folder):
            DAMAGES["flipped"](chunk)
    small.run(table, rerun)
    small.assert_same_scores(finished, rerun)


def test_passing_errors_are_retried_and_blame_no_photo(table, finished, tmp_path, monkeypatch):
    failed, rng = [], random.Random(0)

    def flaky(function):
        def call(*arguments, **options):
            if rng.random() < 0.15:
                failed.append(str(arguments))
                raise OSError(
                    number := rng.choice([errno.EIO, errno.ESTALE, errno.ETIMEDOUT]), os.strerror(number)
                )
            return function(*arguments, **options)

        return call

    for name in ("cat_file", "info", "ls"):
        monkeypatch.setattr(LocalFileSystem, name, flaky(getattr(LocalFileSystem, name)))
    monkeypatch.setattr(writing, "open", flaky(open), raising=False)
    assert small.run(table, tmp_path / "run").n_skipped == 0
    monkeypatch.undo()
    assert all(any(part in text for text in failed) for part in (".jpg", "record.json", ".partial"))
    small.assert_same_scores(finished, tmp_path / "run")


def test_storage_that_stays_away_ends_the_job_and_blames_no_photo(table, finished, rerun, monkeypatch):
    before, info = published(rerun), LocalFileSystem.info

    def failing(self, path, **options):
        if str(path).endswith("007.jpg"):
            raise OSError(errno.EIO, "Input/output error")
        return info(self, path, **options)

    monkeypatch.setattr(retry, "PATIENCE", 0.05)
    monkeypatch.setattr(LocalFileSystem, "info", failing)
    with pytest.raises(HtvwError, match=r"007\.jpg: the storage kept failing .*Input/output error"):
        small.run(table, rerun)
    assert published(rerun) == before


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_leaves_results_and_model_whole(table, rerun, tmp_path, monkeypatch):
    before = published(rerun)
    for moment in ("store/fits/", "/heads/0/", "annotations.csv", "run.json", "model.json"):

        def filling(path, mode, moment=moment):
            return open("/dev/full" if moment in path else path, mode)

        monkeypatch.setattr(writing, "open", filling, raising=False)
        with pytest.raises(HtvwError, match="no space is left on the disk; free some"):
            small.run(table, rerun, {"learner.c": 3})
        assert published(rerun) == before
        assert not [*rerun.rglob("*.partial"), *rerun.glob(".claim*")]
    monkeypatch.undo()
    assert (
        htvw_dask.predict(rerun, table.parent / "photos/001.jpg", tmp_path / "new", quiet=True).n_scored == 1
    )
    small.run(table, rerun, {"learner.c": 3})
    assert json.loads((rerun / "run.json").read_text())["chosen"]["c"] == 3
    assert len(list((rerun / "model").iterdir())) == 2


@pytest.fixture(params=["local", "url"])
def folder(request, tmp_path):
    return str(tmp_path / "a [b]*") if request.param == "local" else f"memory://{tmp_path}/a [b]*"


def test_files_are_replaced_together_or_not_at_all(folder):
    def failing():
        yield b"new"
        raise KeyboardInterrupt

    def content():
        return {
            name: files.read_bytes(f"{folder}/{name}") for name in files.children(folder) if name != LEDGER
        }

    OutputFolder(folder).replace({"one": [b"old"], "two": [b"old"]})
    with pytest.raises(KeyboardInterrupt):
        OutputFolder(folder).replace({"one": [b"new"], "two": failing()})
    assert content() == dict.fromkeys(("one", "two"), b"old")
    OutputFolder(folder).replace({"one": [b"n", b"ew"], "two": [b"new"]})
    assert content() == dict.fromkeys(("one", "two"), b"new")


def test_a_name_that_looks_like_a_pattern_removes_only_itself(folder):
    neighbour, name = folder.replace("[b]*", "b"), "store/started/run/record.json"
    for location in (folder, neighbour):
        writing.write(f"{location}/{name}", b"")
    writing.remove_below(folder)
    assert (files.tree(folder), list(files.tree(neighbour))) == ({}, [name])


def test_a_shared_object_is_read_once_and_again_when_it_changes(tmp_path):
    url = str(tmp_path / "store/centres" / store.fingerprint())
    store.write(url, {"centres": np.arange(3)})
    assert store.read_shared(url) is store.read_shared(url)
    store.write(url, {"centres": np.arange(1, 4)})
    assert store.read_shared(url)["centres"].tolist() == [1, 2, 3]
    store.drop(url)
    with pytest.raises(DamagedError):
        store.read_shared(url)


def test_looking_for_a_missing_file_keeps_no_callers_array_alive(tmp_path):
    def caller():
        large = np.ones(3)
        assert store.find(str(tmp_path / "missing")) is None
        return weakref.ref(large)

    gc.disable()
    try:
        assert caller()() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("test", "name"), [(files.exists, "a"), (files.is_file, "a"), (files.is_folder, ".")]
)
def test_a_passing_failure_does_not_hide_a_file(test, name, tmp_path, monkeypatch):
    (tmp_path / "a").touch()
    failures, stat = [OSError(errno.ESTALE, "stale")], os.stat

    def failing_once(*arguments, **options):
        if failures:
            raise failures.pop()
        return stat(*arguments, **options)

    monkeypatch.setattr(os, "stat", failing_once)
    assert test(str(tmp_path / name))
    assert not failures


def test_a_few_rows_need_only_their_chunks_and_damage_there_is_still_found(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "CHUNK_BYTES", 160)
    store.write(
        url := str(tmp_path / "vectors/0123456789abcdef0123"),
        {"rows": (rows := np.arange(80).reshape(20, 4))},
    )
    (tmp_path / "vectors/0123456789abcdef0123/rows/c/1/0").unlink()
    assert store.read_rows(url, "rows", wanted := np.array([19, 0, 0])).tolist() == rows[wanted].tolist()
    with pytest.raises(DamagedError):
        store.read_rows(url, "rows", np.array([7]))
