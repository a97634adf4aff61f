"""Inputs that are easily read as something else."""

import csv
import io
import json
import random
from collections import Counter

import numpy as np
import pytest

import htvw_dask
from htvw_dask import InputError
from htvw_dask.sources.reading import read_collection
from tests import small
from tests.sources.trees import plant, read, said, write

TWO = {"flower": 8, "sea": 8}


@pytest.mark.parametrize(
    ("folder", "expected"),
    [
        ("google_takeout", TWO | {"?flower ?sea": 28}),
        ("date_folders", TWO | {"?flower ?sea": 12}),
        ("cvat_imagenet", {"flower": 8, "sea": 11, "?flower ?sea": 12}),
        ("masks_beside_classes", TWO | {"?flower ?sea": 12}),
        ("yolo_subfolders", TWO | {"": 12}),
        ("yolo_half_done", TWO | {"?flower ?sea": 12}),
    ],
)
def test_the_awkward_folders(data, folder, expected):
    assert Counter(said(data, read(data, f"awkward/{folder}")).values()) == expected


@pytest.mark.parametrize(
    "folders",
    [
        "2019,2020",
        "2019-05-03 Crete,2021_01",
        "DCIM/100CANON",
        "100APPLE,101APPLE",
        "May 2019,03.05.2019",
        "card1,SD_02",
        "January,March",
        "Photos from 2019,Archive",
        "Fotos von 2019",
        "export 2,20190503",
        "No Label",
        "2019年05月,2019年6月",
        "202305__,202306_a",
        "2019 Italy",
        "Italy 2019,site 1",
        "3 May 2019,2019.6.12",
        "01 January,02 February",
        "100canon,DJI_001,shard_000",
    ],
)
def test_a_folder_that_merely_files_photos_is_no_concept(root, folders):
    plant(root, "dog/1.jpg", "cat/2.jpg", *(f"{name}/3.jpg" for name in folders.split(",")))
    assert set(said(root, read(root)).values()) == {"dog", "cat", "?cat ?dog"}


@pytest.mark.parametrize(
    "folders",
    ["2019 Italy,2020_Rome", "Summer 2019,février 2019", "2019/01,2019/02", "cam01,cam02", "Box 1,Box 2"],
)
def test_a_doubtful_name_is_a_concept_only_in_a_collection_that_is_arranged_for_learning(root, folders):
    plant(root, *(f"{name}/1.jpg" for name in folders.split(",")))
    assert not any(row.labelled for row in read(root).rows)
    assert "labels.folders=all" in read(root).why_no_labels
    plant(root, "unlabelled/2.jpg")
    assert sum(row.labelled for row in read(root).rows) == (0 if "/" in folders else 2)


@pytest.mark.parametrize(
    "names",
    [
        "0,1,2",
        "00000,00001",
        "Golf 2012,Polo,Passat",
        "1930s,1940s",
        "1930,1940,1950",
        "mask,no_mask",
        "5,17,300,2019",
        "may,june bug",
    ],
)
def test_numbers_decades_and_masks_can_be_concepts(root, names):
    plant(root, *(f"{name}/00000_00001.png" for name in names.split(",")))
    assert set(said(root, read(root)).values()) == set(names.split(","))


def test_years_alone_stop_a_job_with_the_setting_that_settles_it(tmp_path):
    plant(tmp_path / "a", "2019/1.jpg", "2020/2.jpg")
    plant(tmp_path / "b", "00000/000000001.jpg", "00001/000010001.jpg")
    for folder in "ab":
        with pytest.raises(InputError, match=r"labels\.folders=all"):
            small.run(tmp_path / folder, tmp_path / "run")
    for chosen, expected in ("all", [{"2019"}, {"2020"}]), ("2020", [set(), {"2020"}]):
        assert [
            r.positives for r in read_collection(f"{tmp_path}/a", concept_folders=[chosen]).rows
        ] == expected


def test_masks_are_left_out_wherever_they_lie(root):
    plant(root, "a/images/1.png", "a/masks/1.png", "b/2.png", "b/2_mask.png", "ground_truth/b/2_mask.png")
    assert said(root, found := read(root)) == {"a/images/1.png": "a", "b/2.png": "b"}
    assert "3 mask(s)" in found.left_out[0]


def test_a_picture_in_two_class_folders_has_both_labels(data, tmp_path):
    result = small.run(data / "awkward/cvat_imagenet", tmp_path)
    given = result.labels[result.labels.source == "given"].groupby("path").size()
    assert Counter(given) == {1: 13, 2: 6}
    assert not any("different labels" in notice for notice in result.notices)


BOX = "0 .5 .5 .2 .2"


@pytest.mark.parametrize(
    ("files", "empty", "missing"),
    [
        ({"mine.yaml": "names: [dog]"}, "", ""),
        ({"classes.txt": "dog"}, "", "?dog"),
        ({"classes.txt": "dog", "notes.json": {}}, "?dog", "?dog"),
        ({"data.yaml": "names: {0: dog}\ntrain: train.txt"}, "?dog", "?dog"),
        ({"data.yaml": "nc: 1"}, "", ""),
        ({}, "", "?dog"),
    ],
)
def test_an_empty_and_a_missing_file_of_boxes_mean_what_their_tool_means(root, files, empty, missing):
    plant(root, "images/x/1.jpg", "images/y/2.jpg", "images/y/3.jpg", "unlabelled/4.jpg")
    write(root, files | {"labels/x/1.txt": BOX, "labels/y/2.txt": ""})
    found = [labels.replace("0", "dog") for labels in said(root, read(root)).values()]
    assert found == ["dog", empty, missing, "?dog"]


@pytest.mark.parametrize("suffix", ["txt", "xml"])
@pytest.mark.parametrize(
    ("photo", "labels"),
    [
        ("Images/{}.JPG", "Labels/{}.{}"),
        ("JPEGImages/north/{}.jpg", "annotations/north/{}.{}"),
        ("images/north/{}.jpg", "labels/{}.{}"),
        ("train_images/{}.jpg", "train_labels/{}.{}"),
        ("north/{}.jpg", "north/{}.jpg.{}"),
    ],
)
def test_a_photo_finds_its_file_of_boxes(root, photo, labels, suffix):
    plant(root, photo.format(0), photo.format(1))
    write(root, {"labels.txt": "cat\ndog"})
    for number, name in enumerate(["cat", "dog"]):
        forms = {
            "txt": f"{number:e} .5 .5 .2 .2",
            "xml": f"<annotation><object><name>{name}</name></object></annotation>",
        }
        write(root, {labels.format(number, suffix.upper() if number else suffix): forms[suffix]})
    assert list(said(root, read(root)).values()) == ["cat", "dog"]


def test_a_file_of_boxes_is_never_given_to_a_namesake(root):
    plant(root, "images/train/1.jpg", "images/test/2.jpg", "images/train/a/3.jpg", "images/train/b/3.jpg")
    write(root, {"classes.txt": "dog", "labels/train/1.txt": BOX, "labels/train/2.txt": BOX})
    assert said(root, read(root))["images/test/2.jpg"] == "test: ?dog"
    write(root, {"labels/train/3.txt": BOX})
    with pytest.raises(InputError, match="put it beside its photo"):
        read(root)


@pytest.mark.parametrize(
    "lists",
    [
        {"a/classes.txt": "cat", "b/classes.txt": "dog"},
        {"classes.txt": "cat", "b/data.yaml": "names: [dog]", "model.yaml": "nc: 80"},
        {"data.yaml": "names: obj.names", "obj.names": "cat", "b/classes.txt": "dog"},
    ],
)
def test_boxes_are_named_by_the_nearest_list_of_classes(root, lists):
    plant(root, "a/1.jpg", "b/2.jpg")
    write(root, lists | {"a/1.txt": BOX, "b/2.txt": BOX})
    assert list(said(root, read(root)).values()) == ["cat", "dog"]


def test_two_lists_of_classes_stop_the_job_until_one_is_named(root):
    plant(root, "images/1.jpg")
    write(root, {"coco.yaml": "names: [person]", "mine.yaml": "names: [dog]", "labels/1.txt": BOX})
    with pytest.raises(InputError, match="name different classes"):
        read(root)
    assert said(root, read(root, "mine.yaml")) == {"images/1.jpg": "dog"}


@pytest.mark.parametrize(
    "name", ["labels.pkl", "annotations.geojson", "a/b/c/d/labels.csv", "../labels/1.txt"]
)
def test_labels_in_another_form_or_place_are_named(tmp_path, name):
    plant(root := tmp_path / "images", "north/1.jpg", "south/2.jpg", name)
    assert any(
        "not read" in notice and name.removeprefix("..")[:7] in notice for notice in read(root).notices
    )


def test_a_setting_makes_a_concept_of_what_passes_for_masks(tmp_path):
    plant(tmp_path, "mask/1.png", "bare/1.png")
    rows = read_collection(str(tmp_path), concept_folders=["mask,bare"]).rows
    assert [row.positives for row in rows] == [{"bare"}, {"mask"}]


def test_a_table_in_markdown_has_no_row_for_its_rule(tmp_path):
    write(tmp_path, {"t.csv": "| path | labels |\n|---|:--|\n| 1.jpg | 0.0 |\n| 2.jpg | -1.0 |\n"})
    assert said(tmp_path, read(tmp_path, "t.csv")) == {"1.jpg": "0.0", "2.jpg": "?0.0"}


def test_voc_lists_find_photos_of_any_format(root):
    plant(root, "JPEGImages/1.png", "JPEGImages/2.JPG")
    write(root, {"ImageSets/Main/dog_train.txt": "1 1\n2 -1\n"})
    assert said(root, read(root)) == {"JPEGImages/1.png": "dog", "JPEGImages/2.JPG": ""}


def test_files_that_look_like_labels_are_named(root):
    plant(root, "north/1.jpg", "south/2.jpg")
    write(root, {"north/1.json": {"shapes": [{"label": "dog"}]}})
    assert "'north/1.json'" in read(root).notices[0]


def test_minus_one_is_no_label_in_any_split(root):
    plant(root, "train/1.jpg", "train/2.jpg", "train/3.jpg", "test/4.jpg")
    header = "file_name,label\n"
    write(
        root,
        {
            "train/metadata.csv": f"{header}1.jpg,0\n2.jpg,1\n3.jpg,-1",
            "test/metadata.csv": f"{header}4.jpg,-1",
        },
    )
    assert list(said(root, read(root)).values()) == ["0", "1", "?0 ?1", "test: ?0 ?1"]
    assert not read(root, "test/metadata.csv").rows[0].labelled


@pytest.mark.parametrize(
    ("name", "encoding"), [("собака", "cp1251"), ("ポスト", "shift_jis"), ("café", "cp1252")]
)
def test_a_code_page_must_be_named(tmp_path, name, encoding):
    write(tmp_path, {"t.csv": f"path,labels\n1.jpg,x\n2.jpg,{name}\n".encode(encoding)})
    with pytest.raises(InputError, match=r"line 3.*table\.encoding=cp1252"):
        read(tmp_path, "t.csv")
    assert read(tmp_path, "t.csv", encoding=encoding).rows[1].positives == {name}


@pytest.mark.parametrize("column", ["path", "image"])
@pytest.mark.parametrize(
    "place", ["http://127.0.0.1:9/images/1.jpg", "/mnt/away/tigers/1.jpg", "tigers/1.jpg"]
)
def test_a_path_that_names_a_place_is_never_swapped(tmp_path, column, place):
    plant(tmp_path, "planes/1.jpg")
    write(tmp_path, {"t.csv": f"{column},labels\n{place},tiger\n"})
    assert read(tmp_path, "t.csv").rows[0].location.endswith(place)
    assert read(tmp_path, "t.csv", root="planes").rows[0].location == f"{tmp_path}/planes/1.jpg"


def test_a_video_is_called_one(tmp_path):
    plant(tmp_path, "clip.mp4")
    with pytest.raises(InputError, match="is a video"):
        htvw_dask.run(tmp_path / "clip.mp4", tmp_path / "run")


# The next forms are given each photo's boxes: a concept, and x, y, width and height in 200 × 100 pixels.


def as_csv(header, rows):
    csv.writer(stream := io.StringIO()).writerows([header, *rows])
    return stream.getvalue()


def as_coco(photos):
    boxes = [(number, *box) for number, boxes in enumerate(photos.values()) for box in boxes]
    document = {
        "images": [
            {"id": n, "file_name": path, "width": 200, "height": 100} for n, path in enumerate(photos)
        ],
        "categories": [{"id": name, "name": name} for name in "abc"],
        "annotations": [
            {"image_id": number, "category_id": name, "bbox": box} for number, name, *box in boxes
        ],
    }
    return {"coco.json": document}


def as_cvat(photos):
    shape = '<box label="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'
    images = (
        f'<image name="{path}" width="200" height="100">'
        + "".join(shape.format(name, x, y, x + w, y + h) for name, x, y, w, h in boxes)
        + "</image>"
        for path, boxes in photos.items()
    )
    return {"annotations.xml": f"<annotations>{''.join(images)}</annotations>"}


def as_voc(photos):
    shape = "<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin>"
    shape += "<xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
    return {
        f"Annotations/{path[7:-4]}.xml": "<annotation><size><width>200</width><height>100</height></size>"
        + "".join(shape.format(name, x, y, x + w, y + h) for name, x, y, w, h in boxes)
        + "</annotation>"
        for path, boxes in photos.items()
        if boxes
    }


def as_yolo(photos):
    return {"classes.txt": "a\nb\nc", "notes.json": {}} | {
        f"labels/{path[7:-4]}.txt": "".join(
            f"{'abc'.index(name)} {(x + w / 2) / 200} {(y + h / 2) / 100} {w / 200} {h / 100}\n"
            for name, x, y, w, h in boxes
        )
        for path, boxes in photos.items()
    }


def opinions(boxes):
    """Two annotators are right, and a third sees a d, or nothing."""
    values = [
        {"x": x / 2, "y": y, "width": w / 2, "height": h, "rectanglelabels": [name]}
        for name, x, y, w, h in boxes
    ]
    return [values, [{"rectanglelabels": ["d"]}] * (len(boxes) % 2), values] if boxes else []


def as_label_studio(photos):
    def annotation(values):
        return {"result": [{"type": "rectanglelabels", "value": value} for value in values]}

    tasks = [
        {"data": {"image": path}, "annotations": list(map(annotation, opinions(b)))}
        for path, b in photos.items()
    ]
    return {"tasks.json": tasks}


def flat_opinions(photos):
    return [
        {"image": path, "annotator": number, "annotation_id": number, "label": values or None}
        for path, boxes in photos.items()
        for number, values in list(enumerate(opinions(boxes), 1)) or [(None, [])]
    ]


def as_label_studio_csv(photos):
    rows = [
        [*list(row.values())[:3], row["label"] and json.dumps(row["label"])] for row in flat_opinions(photos)
    ]
    return {"tasks.csv": as_csv(["image", "annotator", "annotation_id", "label"], rows)}


def names(boxes):
    return sorted({box[0] for box in boxes})


WITH_BOXES = {
    "coco": as_coco,
    "cvat": as_cvat,
    "voc": as_voc,
    "yolo": as_yolo,
    "label studio": as_label_studio,
    "label studio, min": lambda photos: {"tasks.json": flat_opinions(photos)},
    "label studio, csv": as_label_studio_csv,
}
FORMS = WITH_BOXES | {
    "plain": lambda photos: {
        "t.csv": as_csv(["path", "labels"], [(p, ";".join(names(b))) for p, b in photos.items()])
    },
    "long": lambda photos: {
        "t.csv": as_csv(["file", "class"], [(p, n) for p, b in photos.items() for n in names(b) or [""]])
    },
    "one-hot": lambda photos: {
        "t.csv": as_csv(
            ["image", *"abc"],
            [(p, *(int(n in names(b)) if b else "" for n in "abc")) for p, b in photos.items()],
        )
    },
    "hugging face": lambda photos: {
        "metadata.jsonl": "\n".join(
            json.dumps({"file_name": p, "labels": names(b)}) for p, b in photos.items()
        )
    },
    "json": lambda photos: {"t.json": {path: names(boxes) for path, boxes in photos.items()}},
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(3))
def test_one_collection_has_the_same_labels_in_every_form(tmp_path, form, seed):
    rng, photos = random.Random(seed), {}
    for number in range(12):
        boxes = [(rng.choice("abc"), *(rng.randint(1, 45) for _ in range(4))) for _ in range(number % 4)]
        photos[f"images/{rng.choice(['north', 'south'])}/{number}.jpg"] = boxes
    plant(tmp_path, *photos)
    write(tmp_path, contents := FORMS[form](photos))
    for source in [""] * (form in WITH_BOXES) + list(contents) * (len(contents) == 1):
        rows = {row.location.removeprefix(f"{tmp_path}/"): row for row in read(tmp_path, source).rows}
        assert {p: (sorted(r.positives), r.labelled) for p, r in rows.items()} == {
            p: (names(b), bool(b)) for p, b in photos.items()
        }
        for path, boxes in photos.items() if form in WITH_BOXES else ():
            found = [np.multiply(box[1:5], [200, 100] * 2) for box in rows[path].boxes]
            np.testing.assert_allclose(found, [box[1:] for box in boxes], atol=0.01)
