"""What a web server or S3 may answer, from a stand-in on loopback."""

import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest

from htvw_dask.errors import ARCHIVED, PASSING, REFUSED, PhotoError
from htvw_dask.index import extract
from htvw_dask.runtime.execution.tasks import PhotoFile
from htvw_dask.runtime.storage import files, retry, writing
from htvw_dask.runtime.storage.retry import StorageError
from htvw_dask.sources.images import photos
from htvw_dask.sources.keywords.reading import add_as_tags
from htvw_dask.sources.rows import Collection, Row
from tests.sources.images.test_images import PLAIN, saved

s3fs = pytest.importorskip("s3fs")
PHOTO = saved(PLAIN, "JPEG")
ERRORS = {
    "archived": (403, "InvalidObjectState"),
    "denied": (403, "AccessDenied"),
    "expired": (403, "InvalidAccessKeyId"),
    "gone": (410, "Gone"),
    "down": (503, "SlowDown"),
}


class Handler(BaseHTTPRequestHandler):
    """A file's name says how it is served."""

    def do_GET(self):
        name = unquote(urlsplit(self.path).path).rpartition("/")[2]
        self.server.asked[name] += 1
        if name == "dropped" and self.server.asked[name] < 6:
            return
        status, code = (404, "NoSuchKey") if name.lower().endswith(".xmp") else ERRORS.get(name, (200, ""))
        if name == "archived" and self.command == "HEAD":
            status, code = 200, ""
        body = f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode() if code else PHOTO
        self.send_response(status)
        if name != "endless":
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", '"1"')
        self.end_headers()
        if self.command == "GET":
            cut = name == "cut" and self.server.asked[name] < 6
            self.wfile.write(body[:100] if cut else body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    """The folder of its files, by protocol."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, url = Counter(), f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        keys = dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "dummy")
        for name, value in (keys | {"AWS_ENDPOINT_URL": url, "AWS_EC2_METADATA_DISABLED": "true"}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(retry, "FIRST_PAUSE", 0.001)
        s3fs.S3FileSystem.clear_instance_cache()
        yield {"http": url, "s3": "s3://bucket"}
        s3fs.S3FileSystem.clear_instance_cache()
        server.shutdown()


def read(location):
    photos.stamp(location)
    return photos.read_photo(location)


@pytest.mark.parametrize(
    ("protocol", "name"),
    [("http", "endless"), ("http", "dropped"), ("http", "cut"), ("http", "a::b.jpg"), ("s3", "a::b.jpg")],
)
def test_it_is_read(server, protocol, name):
    assert read(location := f"{server[protocol]}/{name}") == PHOTO
    assert photos.hash_photo(location)[0] == photos.digest_of(PHOTO)
    assert files.exists(location)


def test_a_reply_without_a_length_has_keywords_a_limit_and_no_lasting_stamp(server, monkeypatch):
    location = f"{server['http']}/endless"
    assert not any(
        "cannot be read" in text for text in add_as_tags(Collection([Row("a", location)]), {}).notices
    )
    assert photos.stamp(location) != photos.stamp(location)
    monkeypatch.setattr(photos, "MAX_FILE_BYTES", 100)
    with pytest.raises(PhotoError, match="larger than the limit"):
        read(location)


@pytest.mark.parametrize(
    ("protocol", "name", "reason"),
    [
        ("s3", "archived", ARCHIVED),
        ("s3", "denied", f"{REFUSED} (AccessDenied)"),
        ("http", "denied", f"{REFUSED} (HTTP 403)"),
        ("http", "gone", "the file is missing"),
    ],
)
def test_it_gets_its_true_reason(server, protocol, name, reason):
    with pytest.raises(PhotoError) as caught:
        read(location := f"{server[protocol]}/{name}")
    assert str(caught.value) == reason
    if reason.startswith(PASSING):  # also where an earlier run could still hash it
        assert extract._read(PhotoFile(location, photos.digest_of(PHOTO))) == reason


@pytest.mark.parametrize(
    ("protocol", "name", "cause"), [("s3", "expired", "InvalidAcc"), ("http", "down", "503")]
)
def test_a_fault_of_the_storage_blames_no_photo(server, monkeypatch, protocol, name, cause):
    monkeypatch.setattr(retry, "PATIENCE", 0.02)
    with pytest.raises(StorageError, match=cause):
        read(f"{server[protocol]}/{name}")


def test_a_refused_file_is_not_taken_for_a_missing_one(server):
    assert not files.exists(f"{server['http']}/gone")
    with pytest.raises(PermissionError, match="denied: the server refuses access"):
        files.exists(f"{server['http']}/denied")


def test_two_colons_chain_only_before_a_protocol(tmp_path):
    for folder in str(tmp_path), f"memory://{tmp_path}":
        writing.write(f"{folder}/a::b/c::zip", PHOTO)
        assert files.children(f"{folder}/a::b") == ["c::zip"]
        assert read(f"{folder}/a::b/c::zip") == PHOTO
    writing.write(f"memory://{tmp_path}/plain", PHOTO)
    assert files.read_bytes(f"simplecache::memory://{tmp_path}/plain") == PHOTO
