"""Tables that were not made for htvw."""

import json
import random
import re
import unicodedata

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from htvw_dask.errors import InputError
from htvw_dask.sources.reading import read_collection
from htvw_dask.sources.tables.lists import serialised
from tests.sources.trees import plant, read, said, write

PHOTOS = ["pics/01.jpg", "pics/02.PNG", "pics/03.jpg", "pics/04.jpg"]
EXPECTED = dict(zip(PHOTOS, ["cat", "cat dog", "dog", "?cat ?dog"], strict=True))
CELLS = {"01": ["cat"], "02": ["cat", "dog"], "03": ["dog"], "04": []}
FORMS = {
    "other names": "File Name,Category\n01.jpg,cat\n02.PNG,cat;dog\n03.jpg,dog\n04.jpg,\n",
    "unheard-of names": "Tier;Aufnahme\ncat;01.jpg\ncat, dog;02.png\ndog;03.jpg\n;04.jpg\n",
    "no header": "pics/01.jpg,cat\npics/02.PNG,cat|dog\npics/03.jpg,dog\npics/04.jpg,\n",
    "a list with spaces": "01.jpg cat\n02.PNG cat;dog\n03.jpg dog\n04.jpg \n",
    "ids": "A title, and more\n\nid,class\n01,cat\n02,cat dog\n03,dog\n04,\n",
    "ids without zeros": "ref,class\n1,cat\n2.0,cat;dog\n3,dog\n4,\n",
    "an index": ",image,label\n1,04.jpg,\n2,03.jpg,dog\n3,02.PNG,cat;dog\n4,01.jpg,cat\n",
    "another machine": "f,labels\n"
    + "".join(f"C:\\Users\\me\\{p},{';'.join(c)}\n" for p, c in zip(PHOTOS, CELLS.values(), strict=True)),
    "numbered columns": "img,label 1,label 2\n01,cat,\n02,dog,cat\n03,,dog\n04,,\n",
    "number and name": "img,category_id,class_name\n01,0,cat\n02,0,cat\n02,1,dog\n03,1,dog\n04,,\n",
    "boxes": "filename,class,xmin,occluded\n01.jpg,cat,3,0\n02.PNG,cat,5,1\n02.PNG,dog,8,0\n03.jpg,dog,1,0\n04.jpg\n",
    "answers": "photo,concept,value\n01,cat,1\n01,dog,0\n02,cat,1\n02,dog,yes\n03,cat,no\n03,dog,1\n04,cat,\n",
    "ones": "image,cat,dog\n01,1,0\n02,1.0,1\n03,0.0,1\n04,,\nTotal,2,2\n",
    "ticks": "image,cat,dog\n01,x,\n02,X,✔️\n03,,✓\n04,,\n",
    "minus": "image,cat,dog\n01,1,-1\n02,1,1\n03,-1,1\n04,NA,?\n",
    "among others": "n;who;image;cat;size;dog;notes;reviewed\n"
    "1;Al;01;TRUE;3,5;FALSE;;1\n2;Al;02;Yes;2;y;blurred;1\n3;Bo;03;nein;7;WAHR;;0\n4;Bo;04;n/a;1;unsure;;0\n",
    "answers by any name": "img,animal,verdict\n01,cat,1\n01,dog,0\n02,cat,1\n02,dog,1\n03,cat,0\n03,dog,1\n04\n",
    "ids without a header": "01,cat\n02,cat;dog\n03,dog\n04,\n",
    "ragged": "01.jpg,cat\n02.PNG,cat,dog\n03.jpg,dog\n04.jpg\n",
    "from R": '"Finding Labels"\n"01.jpg" "cat"\n"02.PNG" "cat|dog"\n"03.jpg" "dog"\n"04.jpg" NA\n',
    "a number and its name": "img,label,class_name\n01,0,cat\n02,0,cat\n02,1,dog\n03,1,dog\n04,,\n",
    "crosses among ticks": "image,cat,dog\n01,✓,x\n02,✓,✓\n03,x,✓\n04,,\n",
    "names under names": "image,cat,dog\n01,cat,\n02,cat,dog\n03,,dog\n04,,\n",
    "twice": "id,box_count,classes,cat,dog\n01,1,cat,1,0\n02,1,cat;dog,1,1\n03,1,dog,0,1\n04,0,,,\n",
    "only tags": "image_name,tags\n01,cat\n02,cat dog\n03,dog\n04,\n",
    "wide commas": "文件名,标签\n01,cat\n02,cat、dog\n03,dog\n04,\n",
    "converted since": "file,label\n01.tif,cat\n02.tif,cat;dog\n03.tif,dog\n04.tif,\n",
    "folds": "file,label,split\n01,cat,0\n02,cat,1\n02,dog,1\n03,dog,2\n04,,0\n",
    "a constant": "file,Make,Subject\n01,Leica,cat\n02,Leica,cat;dog\n03,Leica,dog\n04,Leica,\n",
    "a split first": "TRAINING,01.jpg,cat\nUNASSIGNED,02.PNG,cat,dog\nTRAINING,03.jpg,dog\nUNASSIGNED,04.jpg\n",
    "python": "image,labels\n" + "".join(f'{name},"{labels}"\n' for name, labels in CELLS.items()),
}
DOCUMENTS = {
    "records.json": [{"file": name, "tags": [], "labels": labels} for name, labels in CELLS.items()],
    "wrapped.json": {
        "version": 2,
        "items": [{"id": name, "labels": labels} for name, labels in CELLS.items()],
    },
    "mapping.json": CELLS,
    "classes.json": {"classes": ["cat", "dog"], "labels": CELLS | {"01": 0, "03": 1}},
    "columns.json": {"file": dict(enumerate(PHOTOS)), "label": dict(enumerate(CELLS.values()))},
    "split.json": {"columns": ["id", "label"], "index": [0, 1, 2, 3], "data": list(map(list, CELLS.items()))},
    "pairs.json": list(map(list, CELLS.items())),
    "flags.json": {n: {c: c in labels for c in ("cat", "dog") if labels} for n, labels in CELLS.items()},
    "boxes.jsonl": "\n".join(
        json.dumps({"image": name, "annotations": [{"label": label, "x": 1} for label in labels]})
        for name, labels in CELLS.items()
    ),
}


@pytest.mark.parametrize("form", [*FORMS, *DOCUMENTS])
def test_every_form_says_the_same(root, form):
    name = form if form in DOCUMENTS else "t.csv"
    plant(root, *PHOTOS)
    write(root, {name: (FORMS | DOCUMENTS)[form]})
    assert said(root, read(root, name)) == EXPECTED
    whole = read(root)
    assert said(root, whole) == EXPECTED
    assert sorted(row.path for row in whole.rows) == PHOTOS


def test_the_reading_is_stated_in_one_line(tmp_path):
    plant(tmp_path, *PHOTOS, "pics/05.jpg")
    write(tmp_path, {"t.csv": FORMS["minus"]})
    found = read(tmp_path, "t.csv")
    assert found.summary == (
        f"read {tmp_path}/t.csv as a table with photos in 'image', yes or no under 'cat', 'dog', -1 as no "
        "('01' is 'pics/01.jpg'): 4 photo(s), 3 labelled with 2 concept(s)"
    )
    assert found.notices[0].startswith("left out 1 photo(s)")


def test_unknowns_stay_unknown_and_open(tmp_path):
    plant(tmp_path, *PHOTOS)
    write(tmp_path, {"t.csv": "image,cat,dog,split\n01,1,,train\n02,0,-1,train\n03,?,1,test\n04,,,train\n"})
    found = read(tmp_path, "t.csv")
    assert list(said(tmp_path, found).values()) == ["cat ?dog", "?dog", "test: ?cat dog", "?cat ?dog"]
    assert not any(row.listed for row in found.rows)


def test_concepts_may_have_the_names_of_other_columns(tmp_path):
    plant(tmp_path, *PHOTOS)
    write(tmp_path, {"t.csv": "image,path,group,train,width\n01,1,0,0,5\n02,0,1,1,6\n"})
    assert list(said(tmp_path, read(tmp_path, "t.csv")).values()) == ["path", "group train"]
    write(tmp_path, {"t.csv": "id,label\n01,path\n02,train\n"})
    assert list(said(tmp_path, read(tmp_path, "t.csv")).values()) == ["path", "train"]
    write(tmp_path, {"t.csv": "id,label\n01,sea lion\n02,sea\n03,red car\n"})
    assert read(tmp_path, "t.csv").rows[0].positives == {"sea lion"}


def test_classes_by_their_numbers(tmp_path):
    plant(tmp_path, *PHOTOS)
    write(tmp_path, {"t.csv": "id,class_0,class_1\n01,1,0\n02,0,1\n"})
    for settings in {}, {"labels": "class_0,class_1"}:
        assert list(said(tmp_path, read(tmp_path, "t.csv", **settings)).values()) == ["class_0", "class_1"]
    write(tmp_path, {"t.csv": "id,label\n01,0\n02,1\n03,-1\n"})
    assert list(said(tmp_path, read(tmp_path, "t.csv")).values()) == ["0", "1", "?0 ?1"]


def test_photos_beside_the_named_ones_are_counted(root):
    plant(root, *PHOTOS, "pics/01.dng", "pics/._02.PNG")
    write(root, {"t.csv": "file,label\npics/01.jpg,cat\npics/02.PNG,dog\n"})
    assert read(root, "t.csv").left_out == [
        "2 photo(s) beside the named ones that have no row, such as 'pics/03.jpg'"
    ]


def test_the_search_leaves_a_folder_of_labels_only_if_it_has_no_photos(root):
    plant(root, "pics/1.jpg", "annotated/pics/1.jpg")
    write(root, dict.fromkeys(["annotated/t.csv", "other/labels/t.csv"], "id,label\n1,cat\n"))
    plant(root, "other/pics/1.jpg")
    assert list(said(root, read(root, "annotated/t.csv"))) == ["annotated/pics/1.jpg"]
    assert list(said(root, read(root, "other/labels/t.csv"))) == ["other/pics/1.jpg"]


def test_a_test_table_without_labels_lends_no_other_column(root):
    plant(root, *PHOTOS)
    write(root, {"train.csv": "id,label,tags\n01,cat,sun\n", "test.csv": "id,tags\n02,sun\n03,sun\n"})
    found = read(root)
    assert list(said(root, found).values()) == ["test: ?cat", "test: ?cat", "cat", "?cat"]
    assert [row.tags for row in found.rows] == [("sun",)] * 3 + [()]


def test_structs_in_parquet(tmp_path):
    plant(tmp_path, *PHOTOS)
    columns = {
        "id": [1, 2, 3, 4],
        "objects": [{"category": names, "area": [1.5]} for names in CELLS.values()],
    }
    parquet.write_table(pa.table(columns), tmp_path / "t.parquet")
    assert said(tmp_path, read(tmp_path, "t.parquet")) == EXPECTED


def test_lists_as_programs_serialise_them():
    generator = random.Random(0)
    for _ in range(100):
        names = sorted(
            {
                "a" + "".join(generator.choices("b é,'\"[海", k=3)) + "z"
                for _ in range(generator.randint(0, 3))
            }
        )
        names = [" ".join(name.split()) for name in names]
        quoted = ", ".join(json.dumps(name, ensure_ascii=False) for name in names)
        for cell in [
            json.dumps(names),
            json.dumps({"choices": names}),
            json.dumps([{"x": 1, "rectanglelabels": [name]} for name in names]),
            json.dumps(dict.fromkeys(names, True) | {"other": False}),
            repr(names),
            repr(set(names)),
            repr(list(np.array(names))),
            repr(np.array(names, object)),
            str(np.array(names)),
            f"c({quoted})",
            f"{{{quoted}}}",
        ]:
            assert serialised(cell) == set(names), cell
    assert serialised("[sea lion, dog]") == serialised('{"sea lion",dog,NULL}') == {"sea lion", "dog"}
    assert serialised("[1 20]") == serialised("(1, 20)") == {"1", "20"}
    assert [serialised(name) for name in ("(none)", "[old] barn [2019]", "dog")] == [None] * 3


def test_accents_are_found_however_they_are_composed(root):
    composed, decomposed = (unicodedata.normalize(form, "été/blüte") for form in ("NFC", "NFD"))
    plant(root, f"{composed}1.jpg", f"{decomposed}2.jpg".replace(decomposed[:5], "été"))
    write(root, {"t.csv": f"path,labels\n{decomposed}1.jpg,a\n{composed}2.jpg,b\n"})
    rows = read(root, "t.csv").rows
    assert [row.path for row in rows] == [f"{decomposed}1.jpg", f"{composed}2.jpg"]
    assert [row.location for row in rows] == [
        row.location for row in read_collection(root, labels_from="none").rows
    ][::-1]


def test_a_missing_photo_is_not_replaced_by_a_namesake(root):
    plant(root, "all/cat/2.jpg", "all/dog/1.jpg", "all/dog/3.jpg")
    write(root, {"t.csv": "file,label\ncat/1.jpg,cat\ncat/2.jpg,cat\ndog/3.jpg,dog\n"})
    assert list(said(root, read(root, "t.csv"))) == ["cat/1.jpg", "all/cat/2.jpg", "all/dog/3.jpg"]


def test_namesakes_are_told_apart_by_label_or_split(root):
    plant(root, "x/cat/1.jpg", "x/dog/1.jpg", "train_images/2.jpg", "test_images/2.jpg")
    write(root, {"t.csv": "id,label\n1,cat\n1,dog\n", "train.csv": "id,label\n2,cat\n"})
    assert [row.path for row in read(root, "t.csv").rows] == ["x/cat/1.jpg", "x/dog/1.jpg"]
    assert said(root, read(root, "train.csv")) == {"train_images/2.jpg": "cat"}
    write(root, {"t.csv": "folder,id,label\nx/dog,1,a\nx/cat,1,b\n"})
    assert said(root, read(root, "t.csv")) == {"x/dog/1.jpg": "a", "x/cat/1.jpg": "b"}


@pytest.mark.parametrize(
    ("content", "message", "settings"),
    [
        ("left,right,label\n01.jpg,03.jpg,cat\n", "'left', 'right' each name photos", {"path": "left"}),
        ("file,label\n05.jpg,cat\n", "could be 'masks/05.jpg' or 'pics/05.jpg'", {"root": "pics"}),
        ("id,label\n77,cat\n", "none of the columns 'id', 'label' names photos", {"root": "../away"}),
        ("file,kind,view\n01,cat,top\n02,cat,top\n", "columns 'file', 'kind', 'view'", {"labels": "kind"}),
        ("path,tags\n01,cat\n02,cat\n", "table.labels=tags", {"labels": "tags"}),
        ("file,dx,target\n01,cat,0\n02,dog,0\n03,ox,1\n", "table.labels=dx", {"labels": "dx"}),
        ("file,class,dog\n01,cat,0\n02,cat,0\n", "table.labels=class,dog", {"labels": "class,dog"}),
        ("file,label\n77.jpg,cat\n", "none of its photos, such as '77.jpg'", {"root": "../away"}),
    ],
)
def test_what_is_ambiguous_names_the_setting_that_settles_it(tmp_path, content, message, settings):
    plant(tmp_path, "away/77.jpg", *(f"here/{name}" for name in [*PHOTOS, "pics/05.jpg", "masks/05.jpg"]))
    write(tmp_path, {"here/t.csv": content})
    try:
        found = read(tmp_path, "here/t.csv")
        complaint = found.why_no_photos or found.why_no_labels
    except InputError as error:
        complaint = str(error)
    assert message in complaint
    assert f"--set table.{next(iter(settings))}=" in complaint
    found = read(tmp_path, "here/t.csv", **settings)
    assert (found.rows[0].positives, found.why_no_photos, found.why_no_labels) == ({"cat"}, "", "")


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ("file,cat,dog\n01,1,0\n02,0,yse\n03,1,1\n04,0,0\n", {}, "row 3: 'dog' must be yes or no"),
        ("file,cat,dog\n01,1,0\n02,0,0.5\n03,1,1\n04,0,0\n", {}, "row 3: 'dog' must be yes or no"),
        ("file,cat,dog\n01,0.9,0.1\n", {"labels": "cat,dog"}, "row 2: 'cat' must be yes or no"),
        ("file,labels\n01,[1 0 0]\n02,[0 1 1]\n", {}, "'labels' holds rows of ones and zeros"),
        ("file,label\n01,cat\n", {"labels": "kind"}, "has no column 'kind', only 'file', 'label'"),
        ("file,label\n01,cat\n", {"root": "nowhere"}, "table.root: nowhere is no folder"),
    ],
)
def test_refusals(tmp_path, content, settings, message):
    plant(tmp_path, *PHOTOS)
    write(tmp_path, {"t.csv": content})
    with pytest.raises(InputError, match=re.escape(message)):
        read(tmp_path, "t.csv", **settings)


def test_subfolders_that_name_concepts_come_before_a_table_among_them(root):
    plant(root, "cat/1.jpg", "dog/2.jpg")
    write(root, {"metadata.csv": "file_name,label\ncat/1.jpg,in\ndog/2.jpg,out\n"})
    assert list(said(root, read(root)).values()) == ["cat", "dog"]
    assert "if 'metadata.csv' should, name the file" in read(root).notices[0]
    assert list(said(root, read(root, labels="label")).values()) == ["in", "out"]


def test_a_folder_with_a_table_for_each_split(root):
    plant(root, "images/1.jpg", "images/2.jpg", "images/3.jpg")
    tables = {"train.csv": "id,label\n1,cat\n", "test.csv": "id,label\n2,cat\n"}
    write(
        root,
        tables | {"sample_submission.csv": "id,label\n3,cat\n", "fixes.csv": "path,concept,value\n3,cat,1"},
    )
    assert said(root, read(root)) == {
        "images/1.jpg": "cat",
        "images/2.jpg": "test: cat",
        "images/3.jpg": "?cat",
    }
    write(root, {"old.csv": "id,label\n1,dog\n"})
    assert "'old.csv', 'train.csv' label the same photos" in read(root).why_no_labels


def test_a_raw_file_and_its_jpeg_are_one_row(tmp_path):
    plant(tmp_path, "a.NEF", "a.jpg", "b.NEF")
    write(tmp_path, {"t.csv": "path,labels\na.NEF,cat\na.jpg,dog\nb.NEF,dog\n"})
    found = read(tmp_path, "t.csv")
    assert said(tmp_path, found) == {"a.jpg": "cat dog", "b.NEF": "dog"}
    assert found.left_out == ["1 raw file(s) whose JPEG is read instead, such as 'a.NEF'"]


def test_the_awkward_tables(data):
    rows = read(data, "awkward/json_labels/t.csv").rows
    assert {name for row in rows for name in row.positives} == {"a", "b", "outdoor"}
    rows = read(data, "awkward/unicode_forms/t.csv").rows
    assert {row.location for row in rows} == set(map(str, (data / "awkward/unicode_forms").rglob("*.jpg")))
