"""COCO, CVAT, Label Studio, Roboflow, YOLO and Hugging Face."""

import csv
import json
import re
import shutil
from collections import Counter
from xml.etree import ElementTree

import pytest

from htvw_dask.errors import InputError
from tests.sources.trees import plant, read, said, write

HASH = "0123456789abcdef" * 2


def coco(names, boxes):
    return {
        "images": [{"id": number, "file_name": name} for number, name in enumerate(names)],
        "categories": [{"id": 0, "name": "pets"}, {"id": 1, "name": "cat"}, {"id": 7, "name": "dog"}],
        "annotations": [{"image_id": image, "category_id": category} for image, category in boxes],
    }


def task(image, *annotations, **more):
    def result(name):
        return {"type": "rectanglelabels", "from_name": "box", "value": {"x": 1, "rectanglelabels": [name]}}

    done = [{"result": [result(name) for name in names], **more} for names in annotations]
    return {
        "data": {"image": image, "note": "?"},
        "annotations": done,
        "predictions": [{"result": [result("ox")]}],
    }


CVAT = """<annotations><version>1.1</version>
<image name="a.jpg" subset="Train"><tag label="cat"/><skeleton label="dog"><points label="nose"/></skeleton></image>
<image name="b.jpg" subset="Train"/>
<image name="a.jpg" subset="Test"><box label="dog"><attribute name="size">big</attribute></box></image>
</annotations>"""
VOC = "<annotation><object><name>cat</name></object><object><name>dog</name><difficult>1</difficult></object></annotation>"

#: Each export's files of labels, and what they say of each photo.
EXPORTS = {
    "coco": (
        {
            "annotations/instances_train2017.json": coco(["a.jpg", "b.jpg"], [(0, 1), (0, 1), (0, 7)]),
            "annotations/instances_test2017.json": coco(["a.jpg"], [(0, 7)]),
            "annotations/captions_train2017.json": coco(["a.jpg"], []),
        },
        {"train2017/a.jpg": "cat dog", "train2017/b.jpg": "?cat ?dog", "test2017/a.jpg": "test: dog"},
    ),
    "cvat": (
        {"annotations.xml": CVAT},
        {
            "images/Train/a.jpg": "cat dog",
            "images/Train/b.jpg": "?cat ?dog",
            "images/Test/a.jpg": "test: dog",
        },
    ),
    "cvat video": (
        {
            "annotations.xml": '<annotations><track label="cat"><box frame="0" outside="0"/>'
            '<box frame="1" outside="1"/></track></annotations>'
        },
        {"images/frame_000000.PNG": "cat", "images/frame_000001.PNG": "?cat"},
    ),
    "label studio": (
        {
            "project-1.json": [
                task("/data/upload/3/0a1b2c3d-a.jpg", ["cat"], ["cat", "dog"]),
                task("/data/local-files/?d=pics/b%20c.jpg", []),
                task("/data/upload/3/0a1b2c3d-d.jpg", ["dog"], was_cancelled=True),
                task("/data/upload/3/0a1b2c3d-e.jpg"),
            ]
        },
        {"pics/a.jpg": "cat ?dog", "pics/b c.jpg": "", "pics/d.jpg": "?cat ?dog", "pics/e.jpg": "?cat ?dog"},
    ),
    "label studio csv": (
        {
            "project-1.csv": "annotation_id,annotator,created_at,id,image,lead_time,pets\n"
            '1,1,2024-01-01,1,/data/upload/3/0a1b2c3d-a.jpg,2.5,"{""choices"":[""cat"",""dog""]}"\n'
            "2,1,2024-01-01,2,/data/upload/3/0a1b2c3d-b.jpg,1.5,cat\n"
            ",,,3,/data/upload/3/0a1b2c3d-c.jpg,,\n"
        },
        {"a.jpg": "cat dog", "b.jpg": "cat", "c.jpg": "?cat ?dog"},
    ),
    "roboflow": (
        {
            "train/_classes.csv": "filename, Unlabeled, cat, label\na.jpg, 0, 1, 0\nb.jpg, 1, 0, 0\nc.jpg, 0, 0, 0\n",
            "test/_classes.csv": "filename, cat, label\na.jpg, 0, 1\n",
        },
        {"train/a.jpg": "cat", "train/b.jpg": "?cat ?label", "train/c.jpg": "", "test/a.jpg": "test: label"},
    ),
    "roboflow coco": (
        {"valid/_annotations.coco.json": coco(["a.jpg"], [(0, 1)]), "README.roboflow.txt": ""},
        {"valid/a.jpg": "cat"},
    ),
    "yolo": (
        {
            "data.yaml": "names: [cat, no]",
            "train/labels/a.txt": "0 .5 .5 .1 .1\n1 .5 .5 .1 .1\n",
            "train/labels/b.txt": "",
            "test/labels/a.txt": "1 .5 .5 .1 .1",
        },
        {
            "train/images/a.jpg": "cat no",
            "train/images/b.jpg": "",
            "train/images/c.jpg": "",
            "test/images/a.jpg": "test: no",
        },
    ),
    "voc boxes": (
        {"Annotations/a.xml": VOC},
        {"JPEGImages/a.jpg": "cat ?dog", "JPEGImages/b.jpg": "?cat ?dog"},
    ),
    "hugging face": (
        {
            "train/metadata.jsonl": '{"file_name": "a.jpg", "text": "A cat.", "objects": {"categories": [3]}}\n',
            "test/metadata.jsonl": '{"file_name": "a.jpg", "text": "A dog.", "objects": {"categories": [4]}}\n',
        },
        {"train/a.jpg": "3", "train/b.jpg": "?3 ?4", "test/a.jpg": "test: 4"},
    ),
}


@pytest.mark.parametrize("tool", EXPORTS)
def test_an_export_s_folder(root, tool):
    documents, expected = EXPORTS[tool]
    write(root, documents)
    plant(root, *expected)
    found = read(root)
    assert said(root, found) == expected
    assert {row.path for row in found.rows} == expected.keys()


def test_one_file_of_an_export_finds_its_photos(root):
    documents, expected = EXPORTS["coco"]
    write(root, documents)
    plant(root, *expected)
    found = read(root, "annotations/instances_test2017.json")
    assert said(root, found) == {"test2017/a.jpg": "dog"}
    assert "only the test split has labels, so it is used for training" in found.notices


def test_roboflow_s_augmented_copies_share_a_fold(tmp_path):
    names = [f"a_jpg.rf.{HASH}.jpg", f"a_jpg.rf.{HASH[::-1]}.jpg", f"b_jpg.rf.{HASH}.jpg"]
    plant(tmp_path, *names)
    write(tmp_path, {"_classes.csv": "filename, cat\n" + "".join(f"{name}, 1\n" for name in names)})
    assert [row.group for row in read(tmp_path).rows] == ["a_jpg", "a_jpg", "b_jpg"]


def test_label_studio_s_ground_truth_choices_and_taxonomy(tmp_path):
    results = [
        {"type": "choices", "from_name": "kind", "value": {"choices": ["night"]}},
        {"type": "taxonomy", "from_name": "tree", "value": {"taxonomy": [["animal", "dog"]]}},
        {"type": "textarea", "from_name": "text", "value": {"text": ["Look!"]}},
        {"type": "relation", "labels": ["near"]},
    ]
    entry = task("a.jpg", ["cat"], ["cat"])
    entry["annotations"].append({"ground_truth": True, "result": results})
    write(tmp_path, {"t.json": [entry], "a.jpg": ""})
    assert read(tmp_path, "t.json").rows[0].positives == {"night", "dog"}
    assert read(tmp_path, "t.json", labels="kind").rows[0].positives == {"night"}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", coco(["a.jpg"], [(0, 2)]), "the category 2 is used but not listed"),
        ("a.json", {"images": [{"id": 1}], "annotations": []}, "looks like a COCO export, but"),
        ("a.json", '{"images": [', "not valid JSON"),
        ("a.json", "[" * 10**5, "nested too deeply"),
        ("a.xml", "<html/>", "not an export that is known"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><annotations>&b;</annotations>', "declares entities"),
    ],
    ids=range(6),
)
def test_refusals(tmp_path, name, content, message):
    write(tmp_path, {name: content})
    with pytest.raises(InputError, match=re.escape(message)):
        read(tmp_path, name)


def plainly_read(file):
    """Each photo's place and labels in a real export, as its format's documentation says to read it."""
    if file.suffix == ".xml":
        images = ElementTree.parse(file).iter("image")
        return {f"images/{i.get('subset', '.')}/{i.get('name')}": {s.get("label") for s in i} for i in images}
    if file.suffix == ".jsonl":
        records = map(json.loads, file.read_text().splitlines())
        return {record["file_name"]: set(map(str, record["objects"]["categories"])) for record in records}
    if file.suffix == ".csv":
        header, *rows = csv.reader(file.read_text().splitlines(), skipinitialspace=True)
        if file.name == "metadata.csv":
            return {row[0]: {row[1]} for row in rows}
        suffix = ".jpg" * (header[0] == "image")
        return {
            row[0] + suffix: {n for n, cell in zip(header, row, strict=True) if cell == "1"} for row in rows
        }
    document = json.loads(file.read_text())
    if isinstance(document, list):
        return {
            task["data"]["image"].removeprefix("https://data.heartex.net/open-images/train_0/mini/"): {
                name for a in task["annotations"] for r in a["result"] for name in r["value"][r["type"]]
            }
            for task in document
        }
    names = {category["id"]: category["name"] for category in document["categories"]}
    return {
        f"../val2017/{image['file_name']}": {
            names[a["category_id"]] for a in document["annotations"] if a["image_id"] == image["id"]
        }
        for image in document["images"]
    }


@pytest.mark.parametrize(
    "name",
    [
        "coco/annotations/instances_val2017.json",
        "cvat/boxes/annotations.xml",
        "cvat/tags/annotations.xml",
        "huggingface/csv/metadata.csv",
        "huggingface/jsonl_objects/metadata.jsonl",
        "labelstudio/converter_test.json",
        "labelstudio/rectanglelabels.json",
        "onehot/isic2019_groundtruth.csv",
        "roboflow/test/_classes.csv",
    ],
)
def test_real_exports(data, tmp_path, name):
    file = tmp_path / name
    file.parent.mkdir(parents=True)
    shutil.copy(data / "labelfiles" / name, file)
    expected = {str((file.parent / path).resolve()): labels for path, labels in plainly_read(file).items()}
    plant("", *(path[1:] for path in expected))
    settings = {"labels": "vehicle_type"} if file.name == "metadata.csv" else {}
    settings |= {"root": "."} if file.name == "converter_test.json" else {}  # it names its photos by URL
    for source in (name, name.split("/")[0]):
        rows = read(tmp_path, source, **settings).rows
        assert {row.location: row.positives for row in rows} == expected
        assert Counter(row.labelled for row in rows) == Counter(
            bool(labels) or "roboflow" in name for labels in expected.values()
        )
