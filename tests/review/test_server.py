"""The page's server, without a browser."""

import io

import pytest
from PIL import Image

import htvw_dask
from htvw_dask.review.server import make_app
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
        ("/api/state", {}),
        ("/secreT/api/state", {}),
        ("/%FF/api/state", {}),
        ("/secret/api/state", {"Host": "photos.example"}),
        ("/secret/api/state", {"Host": "localhost.example:80"}),
        ("/secret/api/state", {"Origin": "http://photos.example"}),
        ("/secret/api/state", {"Origin": "http://localhost:81"}),
        ("/secret/api/state", {"Origin": "null"}),
    ],
)
def test_a_request_needs_the_secret_and_our_own_host_and_origin(archive, address, headers):
    client = client_of(archive[0].with_name("run"))
    assert client.post(address, json={}, headers=headers).status_code == 403
    tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert client.post("/secret/api/state", json={}, headers=tunnel).status_code == 200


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
        (
            "answer",
            {
                "answers": [
                    {"photos": [{"path": "new/0.jpg", "digest": "0" * 32}], "concept": "cat", "value": True}
                ]
            },
            400,
        ),
    ],
)
def test_a_bad_call_changes_nothing(call, folder, name, fields, status):
    call(name, status, **fields)
    assert not (folder / "answers").exists()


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
    call("set_threshold", concept="cat", threshold=0.2)
    assert set(paths(call("photos", view="finds", concept="cat"))) - before == set(crossing) != set()
    cat = call("state", concept="cat")["concepts"][0]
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
