"""An export adds our labels, changes nothing else that a person has, and respects their corrections."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import htvw_dask
from htvw_dask.publish.exports.sidecars import export_xmp
from htvw_dask.publish.exports.xmp_editing import Labels
from htvw_dask.sources.reading import read_collection
from tests import small
from tests.publish.exports.test_merging import exiftool, export, fields
from tests.runtime.execution.processes import need

pytestmark = pytest.mark.system
IMMICH_DATES = "SubSecDateTimeOriginal", "SubSecCreateDate", "DateTimeOriginal", "CreationDate", "CreateDate"


def as_immich(photo):
    """The date and the tags as Immich's metadata service chooses them, from exiftool's output."""
    own, beside = (json.loads(exiftool("-json", file))[0] for file in (photo, f"{photo}.xmp"))
    dated = beside if beside.keys() & set(IMMICH_DATES) else own
    lists = (
        np.atleast_1d((own | beside).get(key, [])) for key in ("TagsList", "HierarchicalSubject", "Keywords")
    )
    tags = next((found for found in lists if len(found)), [])
    return next(filter(None, map(dated.get, IMMICH_DATES)), None), {tag.replace("|", "/") for tag in tags}


def photo_with(folder, *tags, name="a.jpg"):
    Image.new("RGB", (64, 64), (90, 100, 110)).save(photo := folder / name)
    if tags:
        exiftool("-overwrite_original", *tags, photo)
    return photo


def develop(photo, out, *options):
    need("darktable-cli")
    home = out.with_suffix("")
    own = "--configdir", home, "--cachedir", home, *options
    command = ["darktable-cli", photo, out, "--core", *own]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | {"HOME": str(home)})
    return np.asarray(Image.open(out)).mean()


def keywords(folder):
    (row,) = read_collection(str(folder), labels_from="keywords").rows
    return row.positives


def test_a_new_sidecar_leaves_the_date_to_exif(tmp_path):
    dates = "-EXIF:DateTimeOriginal=1987:06:05 12:00:00", "-XMP:CreateDate=2024:01:01 00:00:00"
    photo = photo_with(tmp_path, *dates, "-IPTC:Keywords=Crete", "-XMP:Title=Harbour")
    export(tmp_path, ["dog"])
    assert as_immich(photo) == ("1987:06:05 12:00:00", {"Crete", "htvw predicted/dog"})


@pytest.mark.system
def test_darktable_shows_a_developed_photo_as_it_did_without_our_sidecar(tmp_path):
    older = "-EXIF:Artist=Ann", "-IPTC:Caption-Abstract=At dawn", "-EXIF:Copyright=CC BY"
    plain = photo_with(tmp_path, name="plain.jpg")
    exposure = np.array([0, 0, 1, 50, -4], "<f4").tobytes().hex() + "00000000"
    step = f'operation="exposure" enabled="1" modversion="6" params="{exposure}"'
    Path(f"{plain}.xmp").write_text(
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        '<rdf:Description rdf:about="" xmlns:darktable="http://darktable.sf.net/" darktable:xmp_version="4" '
        'darktable:history_end="1" darktable:iop_order_version="2"><darktable:history><rdf:Seq><rdf:li '
        + re.sub(r"(\w+=)", r"darktable:\1", f'num="0" {step} multi_name="" multi_priority="0"')
        + "/></rdf:Seq></darktable:history></rdf:Description></rdf:RDF></x:xmpmeta>"
    )
    assert develop(plain, tmp_path / "a.jpg") > 120
    photo = tmp_path / "a.jpg"
    exiftool("-overwrite_original", "-XMP:Title=Harbour", "-XMP:Rating=4", *older, photo)
    assert b"darktable:history" in photo.read_bytes()
    brightness = develop(photo, before := tmp_path / "before.jpg")
    export(tmp_path, ["dog"])
    assert develop(photo, after := tmp_path / "after.jpg") == pytest.approx(brightness, abs=0.5)
    shown = "Title", "Rating", "Creator", "Description", "Rights"
    assert [fields(after).get(key) for key in shown] == [fields(before)[key] for key in shown]
    assert "dog" in fields(after)["Subject"]


@pytest.mark.parametrize("beside", ["-Rating=3", "-Subject=sea", "-HierarchicalSubject=sea"])
@pytest.mark.parametrize(
    "inside", ["-IPTC:Keywords=Crete", "-HierarchicalSubject=Places|Crete", "-TagsList=Crete"]
)
def test_a_merge_hides_no_keyword_from_immich(tmp_path, inside, beside):
    photo = photo_with(tmp_path, inside)
    exiftool(beside, f"{photo}.xmp")
    before = as_immich(photo)[1]
    export(tmp_path, ["dog"], merge=True)
    assert as_immich(photo)[1] >= before | {"htvw predicted/dog"}


@pytest.mark.parametrize(
    ("photos", "theirs", "expected"),
    [
        (["b.CR2"], [], {"b.xmp"}),
        (["b.CR2"], ["b.xmp"], {"b.xmp"}),
        (["b.CR2"], ["b.CR2.xmp"], {"b.CR2.xmp"}),
        (["b.CR2"], ["b.CR2.xmp", "b.xmp"], {"b.CR2.xmp", "b.xmp"}),
        (["b.JPG", "b.CR2"], [], {"b.JPG.xmp", "b.xmp"}),
        (["b.JPG", "b.CR2"], ["b.CR2.xmp"], {"b.JPG.xmp", "b.CR2.xmp"}),
    ],
)
def test_a_raw_file_gets_lightrooms_name_unless_that_hides_a_sidecar(tmp_path, photos, theirs, expected):
    for name in photos:
        small.plant(tmp_path / name)
    for name in theirs:
        exiftool("-Rating=3", tmp_path / name)
    for name in "cat", "dog":
        entries = [(photos[0], f"{tmp_path}/{photos[0]}", Labels([], [name]))]
        assert export_xmp(str(tmp_path), entries, merge=True) == (1, 0)
    found = {sidecar.name: fields(sidecar)["Subject"] for sidecar in tmp_path.glob("*.xmp")}
    assert found == {name: ["dog"] for name in expected}


def test_the_documented_recipe_embeds_each_keyword_once(tmp_path):
    (tmp_path / "copy").mkdir()
    photo = photo_with(tmp_path / "copy", "-Subject=Crete")
    export(photo.parent, ["dog"])
    docs = (Path(__file__).parents[3] / "docs/reference/exports.md").read_text()
    for _ in range(2):
        subprocess.run(
            ["sh", "-ec", re.search(r"```sh\n(exiftool -r.*?)```", docs, re.S)[1]], cwd=tmp_path, check=True
        )
    assert sorted(fields(photo)["Subject"]) == ["Crete", "dog"]
    assert sorted(fields(photo)["HierarchicalSubject"]) == ["Crete", "htvw predicted|dog"]


@pytest.mark.parametrize(
    "deletion",
    [
        ["-Subject-=dog"],
        ["-Subject-=dog", "-HierarchicalSubject-=htvw predicted|dog"],
        ["-TagsList="],
    ],
    ids=["flat", "as darktable", "as Immich"],
)
def test_a_deleted_prediction_stays_deleted_until_it_is_answered_yes(tmp_path, deletion):
    sidecar = f"{photo_with(tmp_path)}.xmp"
    export(tmp_path, ["dog"])
    exiftool("-overwrite_original", *deletion, sidecar)
    for _ in range(2):
        export(tmp_path, ["dog", "sea"], merge=True)
        assert "dog" not in str(fields(sidecar).values()).replace(str(tmp_path), "")
        assert fields(sidecar)["Subject"] == ["sea"]
    export(tmp_path, [], ["dog"], merge=True)
    assert keywords(tmp_path) == {"dog"}


@pytest.mark.system
def test_darktable_keeps_our_memory_and_its_rewriting_refuses_nothing(tmp_path):
    sidecar = f"{(photo := photo_with(tmp_path))}.xmp"
    export(tmp_path, ["dog", "sea"], ["sky"])
    exiftool("-overwrite_original", "-Subject-=dog", "-HierarchicalSubject-=htvw predicted|dog", sidecar)
    develop(photo, tmp_path / "developed.jpg", "--conf", "write_sidecar_files=on import")
    assert "darktable:history" in Path(sidecar).read_text()
    export(tmp_path, ["dog", "sea"], ["sky"], merge=True)
    assert {"dog", "sea", "sky"} & set(fields(sidecar)["Subject"]) == {"sea", "sky"}


@pytest.mark.parametrize("place", ["Animals|dog", "dog"])
def test_a_prediction_that_was_filed_is_the_persons_own(tmp_path, place):
    sidecar = f"{photo_with(tmp_path)}.xmp"
    export(tmp_path, ["dog", "sea"])
    moved = "-HierarchicalSubject-=htvw predicted|dog", f"-HierarchicalSubject+={place}"
    exiftool("-overwrite_original", *moved, sidecar)
    assert keywords(tmp_path) == {"dog"}
    for options in {"merge": True}, {"remove": True}:
        export(tmp_path, ["sea"] * ("merge" in options), **options)
        assert keywords(tmp_path) == {"dog"}


def test_merged_sidecars_follow_answers_and_renames_that_nobody_saved(rows, rerun, tmp_path):
    small.run(small.write_rows(tmp_path / "table.csv", rows), rerun)
    path = next(row["path"] for row in rows if row["labels"] == "pagoda" and row["split"] == "train")
    exiftool("-Subject=Crete", sidecar := tmp_path / f"{path}.xmp")
    review = htvw_dask.open_run(rerun)
    for step, expected in (
        (lambda: None, ["Crete", "pagoda"]),
        (lambda: review.rename_concept("pagoda", "temple"), ["Crete", "temple"]),
        (lambda: review.answer(path, "temple", False), ["Crete"]),
    ):
        step()
        htvw_dask.export(rerun, tmp_path, format="xmp", merge=True)
        assert fields(sidecar)["Subject"] == fields(sidecar)["HierarchicalSubject"] == expected


def test_no_last_copy_goes_and_copies_stay_copies(rows, rerun, tmp_path):
    def copies(**options):
        small.run(small.write_rows(tmp_path / "table.csv", rows), rerun)
        htvw_dask.export(rerun, tmp_path / "sorted", format="folders", **options)
        assert not any(path.is_symlink() for path in (tmp_path / "sorted").rglob("*"))
        return small.snapshot(tmp_path / "sorted")

    gone, replaced, refused, moved = [row for row in rows if row["split"] == "train"][:4]
    contents = [(tmp_path / row["path"]).read_bytes() for row in (gone, replaced, refused, moved)]
    copies(copy=True)
    (tmp_path / gone["path"]).unlink()
    rows.remove(gone)
    Image.open(tmp_path / replaced["path"]).rotate(90).save(tmp_path / replaced["path"])
    for name in refused["labels"].split(";"):
        htvw_dask.open_run(rerun).answer(refused["path"], name, False)
    shutil.move(tmp_path / moved["path"], tmp_path / "renamed.jpg")
    moved["path"] = "renamed.jpg"
    for _ in range(2):
        found = list(copies().values())
        expected = [
            len(row["labels"].split(";")) * (row is not refused) for row in (gone, replaced, refused, moved)
        ]
        assert list(map(found.count, contents)) == expected
        assert (tmp_path / replaced["path"]).read_bytes() in found
