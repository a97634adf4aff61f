"""Zips and tars, read where they lie."""

import gzip
import io
import lzma
import random
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from htvw_dask.errors import InputError, PhotoError
from htvw_dask.runtime.storage import containers
from htvw_dask.sources.images.photos import read_photo, stamp
from tests.sources.trees import read, said, write

PHOTOS = {
    f"My photos/{name}": random.Random(name).randbytes(3000) for name in ("cat/é.jpg", "dog/b.jpg", "c.jpg")
}


def packed(suffix, contents):
    stream = io.BytesIO()
    if suffix == "zip":
        with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in contents.items():
                archive.writestr(name, content)
    else:
        with tarfile.open(fileobj=stream, mode=f"w:{suffix[4:]}") as archive:
            for name, content in contents.items():
                entry = tarfile.TarInfo(f"./{name}")
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
    return stream.getvalue()


@pytest.mark.parametrize("suffix", ["zip", "tar", "tar.gz", "tar.bz2", "tar.xz"])
def test_class_folders_in_an_archive(root, suffix):
    write(root, {f"p.{suffix}": packed(suffix, PHOTOS | {"__MACOSX/My photos/._c.jpg": b""})})
    found = read(root, f"p.{suffix}")
    assert said(f"{root}/p.{suffix}/My photos", found) == {
        "c.jpg": "?cat ?dog",
        "cat/é.jpg": "cat",
        "dog/b.jpg": "dog",
    }
    with ThreadPoolExecutor(4) as pool:
        contents = list(pool.map(read_photo, [row.location for row in found.rows] * 10))
    assert contents == [PHOTOS[row.path] for row in found.rows] * 10
    with pytest.raises(PhotoError, match="missing"):
        stamp(f"{root}/p.{suffix}/absent.jpg")


def test_an_export_in_a_zip_and_a_table_beside_one(tmp_path):
    table = b"id,label\nb,dog\nc,cat\n"
    write(
        tmp_path,
        {"all.zip": packed("zip", {"x/b.jpg": b"1", "x/c.jpg": b"2", "t.csv": table}), "t.csv": table},
    )
    expected = {"all.zip/x/b.jpg": "dog", "all.zip/x/c.jpg": "cat"}
    assert said(tmp_path, read(tmp_path, "all.zip")) == expected
    assert said(tmp_path, read(tmp_path, "t.csv", root="all.zip")) == expected


def test_a_changed_archive_is_noticed_and_a_damaged_photo_skipped(tmp_path):
    data, location = packed("zip", PHOTOS), f"{tmp_path}/p.zip/My photos/cat/é.jpg"
    write(tmp_path, {"p.zip": data})
    before = stamp(location)
    write(tmp_path, {"p.zip": data[:500] + b"?" + data[501:] + b"\0"})
    assert stamp(location) != before
    with pytest.raises(PhotoError, match="damaged"):
        read_photo(location)


def test_a_folder_may_be_named_like_an_archive(root):
    write(root, {"p.zip/cat/a.jpg": b"1", "p.zip/dog/b.jpg": b"2"})
    assert [read_photo(row.location) for row in read(root, "p.zip").rows] == [b"1", b"2"]


@pytest.mark.parametrize("suffix", ["zip", "tar", "tar.gz", "tar.xz"])
def test_an_archive_that_is_cut_short_is_refused(tmp_path, suffix):
    write(tmp_path, {f"p.{suffix}": packed(suffix, PHOTOS)[:4608]})
    with pytest.raises(InputError, match="damaged or cut short"):
        read(tmp_path, f"p.{suffix}")


def header(kind, size):
    entry = tarfile.TarInfo("a.jpg")
    entry.type, entry.size = kind, size
    return entry.tobuf(tarfile.GNU_FORMAT)


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("p.zip", lambda: packed("zip", {"a.jpg": bytes(2**21)})),
        ("p.xlsx", lambda: packed("zip", {"xl/workbook.xml": bytes(2**21)})),
        ("p.tar.gz", lambda: gzip.compress(header(tarfile.REGTYPE, 2**40) + bytes(2**16))),
        ("p.tar.gz", lambda: gzip.compress(header(tarfile.GNUTYPE_LONGNAME, 2**40) + bytes(2**16))),
        ("p.tar.xz", lambda: lzma.compress(bytes(2**21), preset=0)),
        ("p.parquet", lambda: pd.DataFrame({"path": np.zeros(2**21, bool)}).to_parquet(compression="gzip")),
    ],
)
def test_a_bomb_is_refused_without_unpacking_it(tmp_path, monkeypatch, name, make):
    monkeypatch.setattr(containers, "ANY_SIZE", 2**20)
    write(tmp_path, {name: make()})
    with pytest.raises(InputError, match="unpacks to over 100 times its size"):
        read(tmp_path, name)
