"""Sidecars out, keywords in, and the ImageCLEF run file."""

import json
import ntpath
import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from htvw_dask.errors import InputError
from htvw_dask.publish.exports import sidecars
from htvw_dask.publish.exports.imageclef import export_imageclef
from htvw_dask.publish.exports.sidecars import export_xmp
from htvw_dask.publish.exports.xmp_editing import Labels, put_in
from htvw_dask.publish.exports.xmp_packet import WHOLE, Packet
from htvw_dask.runtime.storage import writing
from htvw_dask.sources.keywords import xmp
from htvw_dask.sources.reading import read_collection


@pytest.fixture
def exiftool():
    if not shutil.which("exiftool"):
        pytest.skip("exiftool is not installed")
    return lambda *words: subprocess.run(["exiftool", "-q", *words], check=True, capture_output=True).stdout


def photo(folder, name):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (16, 16), "red").save(folder / name)
    return str(folder / name)


def sidecar(*given):
    put_in(packet := Packet(), Labels(given))
    return packet.as_bytes(WHOLE)


def labels(folder):
    return {row.path: set(row.positives) for row in read_collection(str(folder), labels_from="keywords").rows}


def test_exiftool_reads_a_sidecar(tmp_path, exiftool):
    given, predicted = ["R&D <b>", "海"], ["dog", "]]>\x01"]
    assert export_xmp(str(tmp_path), [("x/a.jpg", "/photos/x/a.jpg", Labels(given, predicted))]) == (1, 0)
    [found] = json.loads(exiftool("-json", f"{tmp_path}/x/a.jpg.xmp"))
    assert "Warning" not in found
    assert found["Subject"] == [*given, "dog", "]]>�"]
    assert found["HierarchicalSubject"] == [*given, "htvw predicted|dog", "htvw predicted|]]>�"]
    assert found["TagsList"] == [*given, "htvw predicted/dog", "htvw predicted/]]>�"]
    assert (found["Given"], found["Predicted"]) == (given, ["dog", "]]>�"])


def test_only_our_untouched_sidecars_are_replaced(tmp_path):
    def export(*predicted):
        return export_xmp(
            str(tmp_path), [(f"{n}.jpg", f"{tmp_path}/{n}.jpg", Labels([], predicted)) for n in "abcd"]
        )

    photo(tmp_path, "a.jpg")
    (tmp_path / "c.jpg.xmp").write_text("somebody's")
    (tmp_path / "d.xmp").write_text("somebody's")
    assert export("dog") == (2, 2)
    edited = tmp_path / "b.jpg.xmp"
    edited.write_bytes(edited.read_bytes().replace(b">dog<", b">wolf<"))
    others = {path: path.read_bytes() for path in tmp_path.iterdir() if path.name != "a.jpg.xmp"}
    assert export("cat") == (1, 3)
    assert xmp.parse((tmp_path / "a.jpg.xmp").read_bytes()).predicted == {"cat"}
    assert export() == (0, 0)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == others


def test_sidecars_stay_inside_the_folder(tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    (tmp_path / "away").mkdir()
    (out / "link").symlink_to(tmp_path / "away")
    places = {
        "../a.jpg": "/p/a.jpg",
        "..\\b.jpg": "/p/b.jpg",
        f"{tmp_path}/c.jpg": f"{tmp_path}/c.jpg",
        "memory://bucket/../../d.jpg": "memory://bucket/../../d.jpg",
        "out/e.jpg": f"{out}/e.jpg",
        "link/f.jpg": "/p/link/f.jpg",
    }
    assert export_xmp(
        str(out), [(path, location, Labels([], ["dog"])) for path, location in places.items()]
    ) == (
        5,
        1,
    )
    expected = ["p/a", "p/b", f"{str(tmp_path)[1:]}/c", "bucket/d", "e"]
    assert set(tmp_path.rglob("*.xmp")) == {out / f"{name}.jpg.xmp" for name in expected}


def test_our_predictions_never_come_back(tmp_path):
    location = photo(tmp_path, "a.jpg")
    export_xmp(str(tmp_path), [("a.jpg", location, Labels(["sea", "AC/DC"], ["dog", "black/white"]))])
    assert labels(tmp_path) == {"a.jpg": {"sea", "AC/DC"}}
    assert read_collection(str(tmp_path), tags_from="keywords").rows[0].tags == ()


def test_nor_after_a_manager_has_embedded_them(tmp_path, exiftool):
    location = photo(tmp_path, "a.jpg")
    export_xmp(str(tmp_path), [("a.jpg", location, Labels(["sea"], ["dog"]))])
    copied = ["-Subject", "-HierarchicalSubject", "-IPTC:Keywords<Subject"]
    exiftool("-overwrite_original", "-tagsFromFile", f"{location}.xmp", *copied, location)
    (tmp_path / "a.jpg.xmp").unlink()
    assert labels(tmp_path) == {"a.jpg": {"sea"}}


def test_keywords_as_other_programs_write_them(tmp_path, exiftool):
    names = [f"xmp.{suffix}" for suffix in ("jpg", "png", "tif", "webp", "heic", "avif")]
    jobs = [
        ["-XMP:Subject=Café", "-HierarchicalSubject=Animals|dog", *(photo(tmp_path, name) for name in names)],
        [
            "-IPTC:Keywords=Café",
            "-IPTC:Keywords=dog",
            photo(tmp_path, "latin.jpg"),
            photo(tmp_path, "iptc.tif"),
        ],
        ["-CodedCharacterSet=UTF8", "-IPTC:Keywords=Café", "-IPTC:Keywords=dog", photo(tmp_path, "utf8.jpg")],
        ["-XPKeywords=Café;dog", photo(tmp_path, "windows.jpg")],
        ["-Subject=Café", photo(tmp_path, "side.jpg") + ".xmp"],
        ["-TagsList=Animals/dog", f"{tmp_path}/side.xmp"],
    ]
    exiftool(
        *[word for job in jobs for word in (*job, "-execute")][:-1], "-common_args", "-overwrite_original"
    )
    found = labels(tmp_path)
    assert found == {path: {"Café", "dog"} for path in found}
    assert len(found) == 11
    assert {row.tags for row in read_collection(str(tmp_path), tags_from="keywords").rows} == {
        ("café", "dog")
    }


def test_damage_costs_only_those_keywords(tmp_path):
    (tmp_path / "a.jpg").write_text("no picture")
    (tmp_path / "a.jpg.xmp").write_bytes(sidecar("dog"))
    photo(tmp_path, "b.jpg")
    (tmp_path / "b.xmp").write_text("<x:xmpmeta")
    (tmp_path / "t.csv").write_text("path,labels\na.jpg,sea\nb.jpg,\nmissing.jpg,\n")
    found = read_collection(f"{tmp_path}/t.csv", labels_from="keywords")
    assert [(row.positives, row.listed) for row in found.rows] == [
        ({"dog", "sea"}, True),
        *[(set(), False)] * 2,
    ]
    assert "the keywords of 2 file(s) cannot be read" in found.notices[0]


def test_keywords_and_sidecars_at_a_url(tmp_path):
    Image.new("L", (8, 8)).save(tmp_path / "a.jpg", xmp=sidecar("dog"))
    writing.write("memory://album/a.jpg", (tmp_path / "a.jpg").read_bytes())
    assert export_xmp("memory://album", [("a.jpg", "memory://album/a.jpg", Labels(["sea"], ["cat"]))]) == (
        1,
        0,
    )
    assert labels("memory://album") == {"a.jpg": {"dog", "sea"}}


def test_keywords_cannot_be_both_labels_and_tags(tmp_path):
    with pytest.raises(InputError, match="cannot both be 'keywords'"):
        read_collection(str(tmp_path), labels_from="keywords", tags_from="keywords")


@pytest.mark.parametrize(
    ("paths", "ids"),
    [
        (["x/a1.jpg", "x\\b 2.jpg"], ["a1", "b%202"]),
        (["x/a.jpg", "y\udce9/a.jpg"], ["x/a.jpg", "y%E9/a.jpg"]),
    ],
)
def test_imageclef(tmp_path, paths, ids):
    scores = np.array([[0.25, 1], [0, 0.75]])
    export_imageclef(f"{tmp_path}/run.txt", paths, ["dog", "sea"], scores, scores > 0.5)
    assert (tmp_path / "run.txt").read_text().splitlines() == [
        f"{ids[0]} 0.2500000000 0 1.0000000000 1",
        f"{ids[1]} 0.0000000000 0 0.7500000000 1",
    ]


@pytest.mark.parametrize(
    ("path", "location", "expected"),
    [
        (r"dog\a.jpg", "D:/photos/dog/a.jpg", "dog/a.jpg"),
        (r"D:\photos\a.jpg", "D:/photos/a.jpg", "D/photos/a.jpg"),
        (r"..\a.jpg", "D:/a.jpg", "D/a.jpg"),
        (r"\\?\D:\a.jpg", "//?/D:/a.jpg", "D/a.jpg"),
        (r"\\nas\share\a.jpg", "//nas/share/a.jpg", "nas/share/a.jpg"),
        (r"c:\OUT\dog\a.jpg", "c:/OUT/dog/a.jpg", "dog/a.jpg"),
        ("http://host:81/a.jpg?s=1", "http://host:81/a.jpg?s=1", "host%3A81/a.jpg%3Fs=1"),
    ],
)
def test_sidecars_with_windows_paths(monkeypatch, path, location, expected):
    monkeypatch.setattr(sidecars, "os", SimpleNamespace(path=ntpath, sep=ntpath.sep))
    assert sidecars._mirrored("C:/out", path, location) == expected
