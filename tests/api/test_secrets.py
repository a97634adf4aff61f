"""No file, log or error holds a login or a token, and the report holds no absolute path."""

import base64
import logging
import threading
import traceback
import zlib
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import fsspec
import pytest
from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.handlers import FTPHandler
from pyftpdlib.servers import ThreadedFTPServer

import htvw_dask
from htvw_dask.redaction import redact
from htvw_dask.runtime.storage import files, store
from tests import small

SECRET = "Sw0rdf1sh"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ftp://ann:Sw0rdf1sh@host:21/a@2x.jpg", "ftp://host:21/a@2x.jpg"),
        ("ftp://ann@home.example:p@ss@host/a.jpg", "ftp://host/a.jpg"),
        ("ftp://ann:two words@host/a.jpg", "ftp://host/a.jpg"),
        ("ftp://ann:p/s#s@host/a.jpg", "ftp://host/a.jpg"),
        ("zip://a.jpg::https://Sw0rdf1sh@host/a.zip", "zip://a.jpg::https://host/a.zip"),
        ("https://h/a b.jpg?versionId=3&X-Amz-Date=1&X-Amz-Signature=x", "https://h/a b.jpg?versionId=3"),
        ("https://h/c/photo?sv=1&se=2&sig=x%3D: no such file", "https://h/c/photo: no such file"),
        ("'https://h/a.jpg?alt=media&token=x' is missing", "'https://h/a.jpg?alt=media' is missing"),
        ("https://h/get.php?id=1&api_key=x", "https://h/get.php?id=1&api_key=~2d711642b726"),
        ("sftp://ann@host/a.jpg", None),
        ("abfs://container@account.example/a.jpg", None),
        ("http://[::1]:80/a@2x.jpg?size=3&st=1", None),
        ("http://host:81/a@2x.jpg", None),
        ("s3://bucket/a:b@c?key=1.jpg", None),
    ],
)
def test_redact(text, expected):
    assert redact(text) == redact(redact(text)) == (expected or text)


class Guarded(SimpleHTTPRequestHandler):
    def send_head(self):
        login = base64.b64encode(f"ann:{SECRET}".encode()).decode()
        if SECRET in self.path or self.headers["Authorization"] == f"Basic {login}":
            return super().send_head()
        return self.send_error(403)

    def log_message(self, *_):
        pass


@pytest.fixture
def web(home):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Guarded, directory=home)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def ftp(home):
    (authorizer := DummyAuthorizer()).add_user("ann", SECRET, str(home))
    server = ThreadedFTPServer(("127.0.0.1", 0), type("Handler", (FTPHandler,), {"authorizer": authorizer}))
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    yield f"127.0.0.1:{server.address[1]}"
    server.close_all()


def assert_nowhere(*folders):
    for folder in folders:
        contents = small.snapshot(Path(folder))
        for url in store.objects(files.absolute(f"{folder}/store")):
            for name, array in store.read(url).items():
                contents[url, name] = array.tobytes()
                with suppress(zlib.error):
                    contents[url, name] = zlib.decompress(array.tobytes())
        assert contents
        assert [name for name, content in contents.items() if SECRET in f"{name}{content}"] == []


def work_on(collection, htvw):
    for line in f"run {collection} --out out", *[f"predict out {collection} --out new --only-new"] * 2:
        status, said = htvw(line)
        assert (status, SECRET in said) == (0, False), said
    review = htvw_dask.open_run("out")
    review.answer(review.ask("dog", 1)[0], "dog", True)
    for kind in "judgements", "parquet", "imageclef":
        htvw_dask.export("out", f"exports/{kind}", format=kind)
    assert htvw_dask.predict("out", collection, "new", only_new=True, quiet=True).n_scored == 24
    again = htvw_dask.predict("out", collection, "new", only_new=True, quiet=True)
    assert again.n_kept == 24 + again.n_skipped
    assert_nowhere("out", "new", "exports")


def test_a_login_in_the_collections_address(ftp, htvw, monkeypatch):
    work_on(f"ftp://ann:{SECRET}@{ftp}/album", htvw)
    status, said = htvw("update out --scheduler threads")
    assert (status, "No login is stored" in said) == (2, True)
    assert htvw(f"update out --scheduler threads --collection ftp://ann:{SECRET}@{ftp}/album")[0] == 0
    monkeypatch.setitem(fsspec.config.conf, "ftp", {"username": "ann", "password": SECRET})
    assert htvw("update out --scheduler threads")[0] == 0
    assert_nowhere("out")


@pytest.mark.parametrize(
    "form", ["http://ann:{0}@{1}/{2}", "http://{1}/{2}?X-Amz-Date=1&X-Amz-Signature={0}"]
)
def test_a_table_of_guarded_photos(web, htvw, caplog, form):
    caplog.set_level(logging.INFO)
    photos = [*sorted(Path("album").glob("*/*.jpg")), Path("album/dog/missing.jpg")]
    rows = [
        {"path": form.format(SECRET, web, p), "labels": p.parent.name.replace("unlabelled", "")}
        for p in photos
    ]
    small.write_rows("table.csv", rows)
    work_on(form.format(SECRET, web, "table.csv"), htvw)
    assert SECRET not in caplog.text


@pytest.mark.parametrize(
    "address",
    [
        "ftp://bob:{0}@{ftp}/album",
        "ftp://ann:{0}@{ftp}/nothing",
        "ftp://ann:a/{0}@{ftp}/album",
        "http://bob:{0}@{web}/table.csv",
        "http://{web}/nothing.csv?token={0}",
        "nonsense://ann:{0}@host/album",
    ],
)
def test_no_error_shows_one(web, ftp, address):
    with pytest.raises((htvw_dask.HtvwError, OSError)) as caught:
        small.run(address.format(SECRET, web=web, ftp=ftp), "out", config="tiny.yaml")
    assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_the_report_shows_no_absolute_path(home):
    photos = [*sorted(home.glob("album/*/*.jpg")), home / "album/dog/missing.jpg", home / "album/cat/001.jpg"]
    rows = [{"path": photo, "labels": photo.parent.name.replace("unlabelled", "")} for photo in photos]
    result = small.run(small.write_rows(home / "album/table.csv", rows), "out", config="tiny.yaml")
    assert str(home) in "".join(result.notices)
    page = Path("out/report.html").read_text()
    assert "missing.jpg" in page
    assert home.parent.name not in page
