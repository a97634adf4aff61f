"""The page's server, without a browser."""

import io
import json
import time

import pytest
from PIL import Image

import htvw_dask
from htvw_dask.review import autosave, page_api, quick
from htvw_dask.review.server import make_app
from htvw_dask.review.session import Session
from tests import small
from tests.review.conftest import make_archive


def client_of(folder):
    return make_app(htvw_dask.open_run(folder), "secret", {"ticket"}).test_client()


@pytest.fixture
def call(folder):
    client = client_of(folder)

    def post(name, status=200, **fields):
        response = client.post(f"/secret/api/{name}", json=fields)
        assert response.status_code == status, response.text
        return response.json

    return post


def paths(listing):
    return [photo["path"] for photo in listing["photos"]]


@pytest.mark.parametrize(
    ("address", "headers"),
    [
        ("/api/opening", {}),
        ("/secreT/api/opening", {}),
        ("/%FF/api/opening", {}),
        ("/secret/api/opening", {"Host": "photos.example"}),
        ("/secret/api/opening", {"Host": "localhost.example:80"}),
        ("/secret/api/opening", {"Origin": "http://photos.example"}),
        ("/secret/api/opening", {"Origin": "http://localhost:81"}),
        ("/secret/api/opening", {"Origin": "null"}),
    ],
)
def test_a_request_needs_the_secret_and_our_own_host_and_origin(archive, address, headers):
    client = client_of(archive[0].with_name("run"))
    assert client.post(address, json={}, headers=headers).status_code == 403
    tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert client.post("/secret/api/opening", json={}, headers=tunnel).status_code == 200


def test_the_browsers_ticket_works_once(archive):
    client = client_of(archive[0].with_name("run"))
    assert [client.get("/ticket/").location for _ in range(2)] == ["/secret/", None]


def test_only_the_runs_own_photos_are_served(rows, rerun, tmp_path):
    small.run(small.write_rows(tmp_path / "table.csv", rows), rerun)
    client = client_of(rerun)
    first, second = client.post("/secret/api/photos", json={"view": "all"}).json["photos"][:2]
    picture = Image.open(io.BytesIO(client.get(f"/secret/photo/{first['digest']}/large").data))
    assert picture.size == Image.open(tmp_path / first["path"]).size
    Image.new("RGB", (9, 9)).save(tmp_path / second["path"])
    others = f"photo/{second['digest']}/small", "photo/0/small", "..%2Fserver.py", "photo/..%2Frun.json/small"
    assert [client.get(f"/secret/{other}").status_code for other in others] == [404] * 4


@pytest.mark.parametrize(
    ("name", "fields", "status"),
    [
        ("_tile", {"row": 0}, 404),
        ("ask", {"concept": "cat", "count": 10**6, "passed": []}, 400),
        ("photos", {"view": "secrets"}, 400),
        ("photo", {"photo": {"path": "/etc/hostname", "digest": ""}}, 400),
        ("sync", {"actions": [{"id": "1", "do": "format"}]}, 400),
    ],
)
def test_a_bad_call_changes_nothing(call, folder, name, fields, status):
    call(name, status, **fields)
    assert not (folder / "answers").exists()


def saying(name, photos, value):
    return {"id": name, "do": "answer", "photos": photos, "values": [["cat", value]]}


def test_an_action_counts_once_and_one_that_is_refused_spoils_no_other(call, folder):
    first, second = call("ask", concept="cat", count=2, passed=[])["photos"]
    actions = [saying("a", [first], True), saying("b", [second | {"digest": "0" * 32}], True)]
    assert list(call("sync", actions=actions)["refused"]) == ["b"]
    call("sync", actions=[saying("c", [first], False)])
    marks = call("sync", actions=actions[:1], paths=[first["path"], second["path"]])["marks"]
    assert "no" in marks[first["path"]].values()
    assert len(client_of(folder).post("/secret/api/opening", json={}).json["undoable"]) == 2


def test_an_old_address_gets_a_page_that_says_what_to_do(folder):
    response = client_of(folder).get("/secret-of-the-last-start/")
    assert (response.status_code, response.mimetype) == (403, "text/html")
    assert "Open the whole address" in response.text


def test_a_proxy_passes_only_under_its_named_address_and_with_the_secret(folder):
    client = make_app(
        htvw_dask.open_run(folder), "secret", set(), "https://hub.example/proxy/1"
    ).test_client()
    for secret, host, status in ("secret", "hub", 200), ("guess", "hub", 403), ("secret", "other", 403):
        headers = {"Host": f"{host}.example", "Origin": f"https://{host}.example"}
        assert client.post(f"/{secret}/api/opening", json={}, headers=headers).status_code == status


def test_counts_that_lag_say_so_and_end_as_those_that_are_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(quick, "MAX_HELD", 0)
    monkeypatch.setattr(page_api, "SPARE_SECONDS", 1e-3)
    table, config, truth = make_archive(tmp_path, 1500)
    small.run(table, folder := tmp_path / "run", {"learner.max_rows": 400}, config=config)
    client = client_of(folder)

    def call(name, **fields):
        return client.post(f"/secret/api/{name}", json=fields).json

    asked = call("ask", concept="cat", count=6, passed=[])["photos"]
    actions = [saying(photo["path"], [photo], truth[photo["path"]] == "cat") for photo in asked]
    cat = call("sync", actions=actions)["run"]["concepts"][0]
    assert (cat["answers"], cat["is_behind"]) == (6, True)
    replies = (call("sync", actions=[], concept="cat")["run"]["concepts"][0] for _ in range(1000))
    cat = next(each for each in replies if not each["is_behind"])
    call("save")
    saved = json.loads((folder / "metrics.json").read_text())["archive"]["per_concept"]["cat"]
    assert (cat["found"], [cat["low"], cat["high"]]) == (saved["found"], saved["precision_range"])


def test_results_follow_the_answers_by_themselves(folder, monkeypatch):
    monkeypatch.setattr(autosave, "PAUSE", 0.05)
    with autosave.autosaving(review := Session(str(folder))):
        review.answer_all([(100, "owl", True, "chosen")])
        assert any(time.sleep(0.1) or "owl" in (folder / "annotations.csv").read_text() for _ in range(600))
        review.rename_concept("owl", "bird")
    assert "bird" in (folder / "annotations.csv").read_text()


def test_the_lists_agree_with_the_tables(call, folder):
    annotations = small.read_rows(folder / "annotations.csv")
    cats = {row["path"]: row["source"] for row in annotations if "cat" in row["labels"].split(";")}
    finds = call("photos", view="finds", concept="cat")
    assert set(paths(finds)) == set(cats)
    assert (scores := [photo["score"] for photo in finds["photos"]]) == sorted(scores, reverse=True)
    for source in "given", "predicted":
        listed = paths(call("photos", view="finds", concept="cat", source=source, folder="OLD"))
        assert set(listed) == {path for path in cats if cats[path] == source and path.startswith("old/")}

    nothing = call("photos", view="nothing")
    listed = paths(nothing)
    while len(listed) < nothing["total"]:
        listed += paths(call("photos", view="nothing", listing=nothing["listing"], offset=len(listed)))
    assert sorted(listed) == sorted(row["path"] for row in annotations if not row["labels"])
    assert sum(group["count"] for group in call("groups")["groups"]) == len(annotations)


def test_a_cut_moves_the_photos_that_its_preview_named(call, truth):
    before = set(paths(call("photos", view="finds", concept="cat")))
    crossing = paths(call("photos", view="crossing", concept="cat", threshold=0.2))
    preview = call("preview", concept="cat", threshold=0.2)
    call("sync", actions=[{"id": "1", "do": "cut", "concept": "cat", "threshold": 0.2}])
    assert set(paths(call("photos", view="finds", concept="cat"))) - before == set(crossing) != set()
    cat = call("sync", actions=[], concept="cat")["run"]["concepts"][0]
    assert [cat[key] for key in ("found", "low", "high")] == [
        preview[key] for key in ("found", "low", "high")
    ]
    alike = paths(call("photos", view="like", like=["old/2.jpg"]))
    assert [truth[path] for path in alike[:8]].count("owl") >= 6


def test_the_page_finds_alike_what_similar_does(call, folder):
    matches = [match.path for match in htvw_dask.similar(folder, "old/6.jpg", top=20)]
    shown = paths(call("photos", view="like", like=["old/6.jpg"]))
    assert [path for path in shown if path in matches] == matches
    assert set(matches) <= set(shown[:21])


@pytest.mark.parametrize("n_labelled", [60, 300], ids=["a few examples", "mostly labelled"])
def test_the_page_doubts_the_labels_that_the_table_does(tmp_path, n_labelled):
    table, config, truth = make_archive(tmp_path)
    rows = small.read_rows(table)
    for number, row in enumerate(rows[:n_labelled]):
        kind = truth[row["path"]] or "other"
        row |= {"labels": "dog" if number in (12, 48) else kind, "split": ""}
    small.run(small.write_rows(table, rows), folder := tmp_path / "run", config=config)
    client, listed = client_of(folder), small.read_rows(folder / "doubtful_labels.csv")
    assert {"old/12.jpg", "old/48.jpg"} <= {row["path"] for row in listed}
    for concept in "cat", "dog", "owl", "other":
        shown = client.post("/secret/api/photos", json={"view": "doubtful", "concept": concept}).json
        assert paths(shown) == [row["path"] for row in listed if row["concept"] == concept]
