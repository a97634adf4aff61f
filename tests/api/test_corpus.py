"""Shards and URLs in, data sets out, and concepts that travel."""

import io
import json
import shutil
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import webdataset
from PIL import Image

import htvw_dask
from htvw_dask import InputError
from htvw_dask.api.running import Request, run_steps
from htvw_dask.api.upkeep import clean, status
from htvw_dask.review.page_api import PageApi
from htvw_dask.review.pictures import Pictures
from htvw_dask.runtime.execution.progress import Journal
from htvw_dask.runtime.storage import claim, members, retry
from htvw_dask.sources.reading import read_collection
from tests import small
from tests.sources.trees import read, said

N_PHOTOS = 36


@pytest.fixture(scope="module")
def samples(table):
    """Each photo's bytes and its one class, which every third lacks."""
    rows = [row for row in small.read_rows(table) if row["labels"]][:N_PHOTOS]
    classes = [row["labels"].split(";")[0] * bool(number % 3) for number, row in enumerate(rows)]
    return [
        ((table.parent / row["path"]).read_bytes(), name) for row, name in zip(rows, classes, strict=True)
    ]


@pytest.fixture(scope="module")
def home(samples, tmp_path_factory):
    """It has the samples as shards and as plain files, each with its run."""
    folder, names = tmp_path_factory.mktemp("corpus"), sorted({name for _, name in samples} - {""})
    small.plant(folder / "shards/classnames.txt", "\n".join(names).encode())
    with webdataset.ShardWriter(f"{folder}/shards/%05d.tar", maxcount=12, verbose=0) as writer:
        for number, (data, name) in enumerate(samples):
            sample = {
                "__key__": f"{number:03}",
                "jpg": data,
                "txt": f"photo {number}",
                "json": {"licence": "CC0"},
            }
            writer.write(sample | {"cls": names.index(name) if name else -1})
            small.plant(folder / f"files/{name or 'unlabelled'}/{number:03}.jpg", data)
    for kind in ("shards", "files"):
        small.run(folder / kind, folder / f"run-{kind}")
    return folder


def by_name(folder):
    return {
        path.rpartition("/")[2]: pytest.approx(row, abs=1e-4) for path, row in small.scores(folder).items()
    }


@pytest.mark.parametrize("name", ["webdataset_shards", "parquet_with_pictures"])
def test_the_awkward_corpora(data, name):
    assert Counter(said(data, read(data, f"awkward/{name}")).values()) == {
        "flower": 8,
        "sea": 8,
        "?flower ?sea": 12,
    }


def test_shards_give_what_their_files_give(home, tmp_path):
    assert "00001.tar/012.jpg" in small.scores(home / "run-shards")
    assert {path[-7:]: row for path, row in small.scores(home / "run-shards").items()} == by_name(
        home / "run-files"
    )
    run = htvw_dask.open_run(home / "run-shards")
    assert Image.open(io.BytesIO(Pictures(run).get(run.gallery.digest(13), "small"))).format == "JPEG"
    assert htvw_dask.predict(home / "run-files", home / "shards", tmp_path, quiet=True).n_scored == N_PHOTOS


@pytest.mark.parametrize(("pattern", "count"), [("{00000..00001}.tar", 24), ("*.tar", 36), ("00002.tar", 12)])
def test_patterns(home, pattern, count):
    rows = read_collection(f"{home}/shards/{pattern}").rows
    assert (len(rows), sum(row.labelled for row in rows)) == (count, 2 * count // 3)
    with pytest.raises(InputError, match=r"00003\.tar: no such shard"):
        read_collection(f"{home}/shards/0000{{2,3}}.tar")


def test_a_damaged_shard_costs_only_its_own_photos_and_the_others_are_read_in_one_piece(
    home, tmp_path, monkeypatch
):
    shards, requests, fetch = (
        shutil.copytree(home / "shards", tmp_path / "shards"),
        Counter(),
        members.MemberReader._fetch_bytes,
    )
    whole = (shards / "00001.tar").read_bytes()
    (shards / "00001.tar").write_bytes(whole[: len(whole) // 2])
    (shards / "00003.tar").write_bytes(b"no tar" * 200)
    rows = (found := read_collection(str(shards))).rows
    assert 24 < len(rows) < 36
    assert [" is damaged" in notice for notice in found.notices] == [True, True]
    monkeypatch.setattr(
        members.MemberReader, "_fetch_bytes", lambda self, at: requests.update([at.shard]) or fetch(self, at)
    )
    request = Request(
        str(shards),
        str(tmp_path / "run"),
        small.SMALL,
        ["resources.batch=12", "labels.from=none"],
        index_only=True,
    )
    run_steps(request, "threads", None, quiet=True)
    assert list(requests.values()) == [2, 2, 2]  # for the vocabulary's sample, and to encode


@pytest.mark.system
def test_hugging_face_writes_what_is_read_and_reads_what_is_written(home, samples, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    import datasets

    names = sorted({name for _, name in samples} - {""})
    features = datasets.Features({"image": datasets.Image(), "label": datasets.ClassLabel(names=names)})
    columns = {
        "image": [{"bytes": data, "path": f"{number:03}.jpg"} for number, (data, _) in enumerate(samples)],
        "label": [names.index(name) if name else -1 for _, name in samples],
    }
    datasets.Dataset.from_dict(columns, features).to_parquet(
        tmp_path / "hub/data/train-0.parquet", batch_size=10
    )
    small.run(tmp_path / "hub", tmp_path / "run")
    assert {path[-7:]: row for path, row in small.scores(tmp_path / "run").items()} == by_name(
        home / "run-files"
    )

    def read_back(changed):
        changed.to_parquet(other := tmp_path / "other.parquet")
        return read_collection(str(other)).rows[0]

    whole, photo = datasets.Dataset.from_dict(columns, features), tmp_path / "000.jpg"
    labelled = whole.select([next(n for n, (_, name) in enumerate(samples) if name == names[0])])
    assert read_back(labelled.rename_column("label", "species")).positives == {names[0]}
    assert read_back(whole.add_column("path", ["elsewhere.jpg"] * len(whole))).location.endswith(
        "#row=0,image"
    )
    photo.write_bytes(samples[0][0])
    by_path = datasets.Dataset.from_dict({"image": [str(photo)], "label": [0]}, features)
    assert read_back(by_path).location == str(photo)

    for kind, picture in ("imagefolder", "image"), ("webdataset", "jpg"):
        written = htvw_dask.export(home / "run-shards", tmp_path / kind, format=kind, workers=2).written
        loaded = datasets.load_dataset(kind, data_dir=str(tmp_path / kind), cache_dir=tmp_path / "cache")[
            "train"
        ]
        assert len(loaded) == written >= 24
        assert loaded[0][picture].size
        assert loaded[0].get("json", loaded[0])["licence"] == "CC0"


def test_a_subset_keeps_bytes_and_columns(home, samples, tmp_path):
    labels = htvw_dask.predict(home / "run-files", home / "shards", tmp_path / "new", quiet=True).labels
    concept = labels.concept.mode()[0]
    best = labels[labels.concept == concept].nlargest(3, "score").path
    for _ in range(2):  # the same export may be repeated
        assert htvw_dask.export(
            tmp_path / "new", tmp_path / "set", format="webdataset", concepts=concept, top=3
        ) == (3, 0)
    for sample in webdataset.WebDataset(f"{tmp_path}/set/00000.tar", shardshuffle=False):
        record = json.loads(sample["json"])
        number = int(record["path"][-7:-4])
        assert record["path"] in best.tolist()
        assert (sample["jpg"], sample["txt"].decode(), record["labels"]) == (
            samples[number][0],
            f"photo {number}",
            [concept],
        )
    before = small.snapshot(tmp_path / "set")
    for kind in ("webdataset", "imagefolder"):
        with pytest.raises(InputError, match="in the way"):
            htvw_dask.export(tmp_path / "new", tmp_path / "set", format=kind, top=1)
    assert small.snapshot(tmp_path / "set") == before
    written = htvw_dask.export(
        tmp_path / "new", tmp_path / "a.parquet", format="parquet", min_score=0.9
    ).written
    assert written == labels[labels.score >= 0.9].path.nunique()


def test_distinct_leaves_out_near_duplicates(home, tmp_path):
    photos = shutil.copytree(home / "files", tmp_path / "photos")
    for photo in list(photos.glob("*/*.jpg")):
        Image.open(photo).save(photo.with_suffix(".again.jpg"), quality=80)
    small.run(photos, tmp_path / "run")
    htvw_dask.predict(tmp_path / "run", photos, tmp_path / "new", quiet=True)
    for folder in ("run", "new"):
        htvw_dask.export(
            tmp_path / folder, out := tmp_path / f"{folder}-set", format="imagefolder", distinct=True
        )
        lines = (out / "train/metadata.jsonl").read_text().splitlines()
        names = [json.loads(line)["path"].rpartition("/")[2][:3] for line in lines]
        assert len(set(names)) == len(names) > 10
        read_back = [sorted(row.positives) for row in read_collection(str(out)).rows]
        assert read_back == [sorted(json.loads(line)["labels"]) for line in lines]
    photos.rename(tmp_path / "moved")
    with pytest.raises(InputError, match="cannot be read"):
        htvw_dask.export(tmp_path / "run", tmp_path / "none", format="webdataset")
    assert not (tmp_path / "none").exists()


class Polite(BaseHTTPRequestHandler):
    """It serves photos by number, and asks for one pause."""

    def do_GET(self):
        server, number = self.server, int(self.path.rpartition("=")[2])
        with server.lock:
            server.asked.append((self.command, number, time.monotonic()))
            server.now += 1
            server.most = max(server.most, server.now)
        time.sleep(0.01)
        is_early = number == 5 and sum(each[1] == 5 for each in server.asked) == 1
        code = 429 if is_early else 304 if self.headers["If-None-Match"] else 200
        body = server.photos[number] if code == 200 else b""
        with server.lock:
            server.now -= 1
        self.send_response(code)
        for header in ("ETag", '"1"'), ("Retry-After", "1"), ("Content-Length", len(body)):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


def test_a_list_of_urls_takes_one_request_a_photo(samples, tmp_path, monkeypatch):
    monkeypatch.setattr(retry, "PATIENCE", 0.01)
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), Polite) as server,
        ThreadingHTTPServer(("127.0.0.1", 0), Polite) as dead,
    ):
        vars(server).update(
            photos=[data for data, _ in samples], asked=[], now=0, most=0, lock=threading.Lock()
        )
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        dead.server_close()
        rows = [
            {"url": f"http://127.0.0.1:{server.server_port}/get?id={n}", "label": name}
            for n, (_, name) in enumerate(samples)
        ]
        rows.append({"url": f"http://127.0.0.1:{dead.server_port}/get?id=0", "label": ""})
        for n_runs in (1, 2):
            result = small.run(
                small.write_rows(tmp_path / "t.csv", rows), tmp_path / "run", ["resources.requests_a_host=3"]
            )
            assert Counter(each[0] for each in server.asked) == {"GET": n_runs * N_PHOTOS + 1}
        server.shutdown()
    assert (result.n_scored, result.skipped.reason.tolist()) == (
        N_PHOTOS,
        ["its server keeps failing, or cannot be reached"],
    )
    first, second, _ = (when for _, number, when in server.asked if number == 5)
    assert second >= first + 1
    assert 1 < server.most <= 3


def test_concepts_travel_without_their_photos(home, table, tmp_path):
    old, photos = tmp_path / "old", shutil.copytree(home / "files", tmp_path / "photos")
    small.run(photos, old)
    with htvw_dask.open_run(old) as run:
        first, second = run.concepts[:2]
        run.rename_concept(first, "renamed")
        run.answer("unlabelled/000.jpg", "mine", True)
    clean(old)
    shutil.rmtree(photos)
    for row in small.read_rows(table)[-20:]:
        small.plant(tmp_path / "others" / row["path"][-7:], (table.parent / row["path"]).read_bytes())
    result = small.run(tmp_path / "others", tmp_path / "new", config=None, from_run=old)
    assert {"renamed", "mine", second} <= set(result.concepts)
    assert (result.n_scored, first in result.concepts) == (20, False)
    assert any("24 example(s) and 1 answer(s)" in notice for notice in result.notices)
    shutil.rmtree(old)
    clean(tmp_path / "new")
    scores = by_name(tmp_path / "new")
    small.run(tmp_path / "others", tmp_path / "new", config=None, refit=True)
    assert small.scores(tmp_path / "new") == scores
    assert len(htvw_dask.open_run(tmp_path / "new").sample("renamed", 5)) == 5


def test_where_two_people_disagree_neither_wins(home, tmp_path):
    mine, theirs = (shutil.copytree(home / "run-files", tmp_path / name) for name in ("mine", "ann"))
    (concept, *_), (a, b) = htvw_dask.open_run(mine).concepts, ("unlabelled/000.jpg", "unlabelled/003.jpg")
    htvw_dask.open_run(mine).answer(a, concept, True)
    with htvw_dask.open_run(theirs) as run:
        run.rename_concept(concept, "hers")
        run.answer(a, "hers", False)
        run.answer(b, "hers", True)
    result = small.run(home / "files", mine, config=None, from_run=theirs)
    assert "hers" not in result.concepts
    assert any("two people disagree: 1" in notice for notice in result.notices)
    assert result.labels.query("source == 'answered'").path.tolist() == [b]
    shown = PageApi(run := htvw_dask.open_run(mine)).photos(view="doubtful", concept=concept)["photos"][0]
    assert (shown["path"], shown["opinions"]) == (a, "here: Yes, ann: No")
    run.answer(a, concept, True)
    result = small.run(home / "files", mine, config=None, from_run=theirs)
    assert not any("people disagree" in notice for notice in result.notices)
    assert result.labels.query("source == 'answered'").path.tolist() == [a, b]


def test_status_shows_the_job_that_is_running(rerun, monkeypatch):
    monkeypatch.setattr(claim, "BEAT", 0.01)
    journal = Journal(quiet=True)
    with claim.claimed(str(rerun), print, journal.progress), journal.stage("extract"):
        journal.expect_photos(400)
        journal.advance(100)
        while not (shown := status(str(rerun)))[1]["progress"] or not shown[1]["progress"]["seconds_left"]:
            time.sleep(0.01)
    assert "extract: 100 of 400 photos" in shown[0]
    assert list(shown[1]["stages"]) == ["extract"]
