import os

import pytest

from htvw_dask.errors import InputError
from htvw_dask.sources.labels import concepts_of, label_matrix
from htvw_dask.sources.reading import read_collection
from htvw_dask.sources.rows import Row
from tests.sources.trees import plant, write


def summary(root, **options):
    rows = read_collection(root, **options).rows
    assert all(row.location == f"{root}/{row.path}" for row in rows)
    return {row.path: (";".join(sorted(row.positives)), row.split, row.listed) for row in rows}


def test_subfolders_label_their_photos(root):
    plant(
        root, "top.HEIC", "Dog/a.JPG", "dog/2019/b.png", "Unlabeled/trip/c.jpg", "cat;Dog/d.webp", "run/e.jpg"
    )
    plant(
        root,
        "Dog/Thumbs.db",
        ".DS_Store",
        "Dog/._a.JPG",
        "Dog/@eaDir/a.JPG/thumb.jpg",
        "Dog/a.JPG.xmp",
        "f.psd",
    )
    assert summary(root, exclude=[f"{root}/run"]) == {
        "top.HEIC": ("", "", False),
        "Dog/a.JPG": ("Dog", "", True),
        "dog/2019/b.png": ("Dog", "", True),
        "Unlabeled/trip/c.jpg": ("", "", False),
        "cat;Dog/d.webp": ("Dog;cat", "", True),
    }
    *_, unsupported, nested = read_collection(root).notices
    assert "1 picture(s) in a format that is not read, such as 'f.psd'" in unsupported
    assert "'dog/2019' are labelled 'dog'" in nested
    assert set(summary(root, labels_from="none").values()) == {("", "", False)}


def test_splits(root):
    plant(root, "Train/dog/a.jpg", "Train/b.jpg", "val/dog/c.jpg", "test/dog/d.jpg", "test/e.jpg")
    assert summary(root) == {
        "Train/dog/a.jpg": ("dog", "train", True),
        "Train/b.jpg": ("", "", False),
        "val/dog/c.jpg": ("dog", "train", True),
        "test/dog/d.jpg": ("dog", "test", True),
        "test/e.jpg": ("", "test", False),
    }


def test_a_train_can_be_a_vehicle(root):
    plant(root, "train/a.jpg", "car/b.jpg", "test/train/c.jpg")
    assert summary(root) == {
        "train/a.jpg": ("train", "", True),
        "car/b.jpg": ("car", "", True),
        "test/train/c.jpg": ("train", "test", True),
    }


@pytest.mark.parametrize(
    ("train", "val", "test"),
    [
        ("training", "validation", "testing"),
        ("Training Set", "dev", "Test Set"),
        ("train2017", "val2017", "test2017"),
        ("seg_train/seg_train", "seg_val", "seg_test/seg_test"),
        ("Training", "extra", "PublicTest"),
        ("labelled", "val", "test"),
        ("TrainImages", "valid", "eval"),
        ("data/train/images", "data/val/images", "data/test/images"),
        ("Trainingsdaten", "fold_2", "Testdaten"),
        ("copy/train", "val", "copy/test"),
        ("Rock v2/train", "Rock v2/valid", "Rock v2/holdout"),
    ],
)
def test_splits_under_their_usual_names(root, train, val, test):
    expected = {
        f"{folder}/{concept}/a.jpg": (concept, split, True)
        for folder, split in [(train, "train"), (val, "train"), (test, "test")]
        for concept in ("cat", "dog")
    }
    plant(root, *expected)
    assert summary(root) == expected


@pytest.mark.parametrize(
    "concepts",
    [
        ["valid", "invalid"],
        ["valid/a", "valid/b", "invalid/a", "invalid/b"],
        ["test tube", "train station", "toy_train"],
        ["training", "match"],
        ["trash", "paper", "recycled"],
        ["images", "texts"],
        ["dog/train/poodle", "dog/test/poodle", "cat/train/siamese", "cat/test/siamese"],
        ["dog/train/2019", "dog/test/2019", "cat/train/2019", "cat/test/2019"],
        ["dog/2019", "dog/2020"],
    ],
)
def test_concepts_that_only_sound_like_something_else(root, concepts):
    plant(root, *(f"{concept}/a.jpg" for concept in concepts))
    assert concepts_of(read_collection(root).rows) == sorted({name.split("/")[0] for name in concepts})


@pytest.mark.parametrize(
    ("outer", "beside"),
    [
        ("Pets", []),
        ("archive/Pets", []),
        ("images", ["unlabelled/a.jpg", "b.jpg"]),
        (".", ["To Sort/a.jpg", "_unlabeled/a.jpg", "Unlabelled Images/a.jpg"]),
    ],
)
def test_folders_that_only_hold_photos(root, outer, beside):
    sorted_photos = {f"{outer}/{concept}/a.jpg".lstrip("./"): concept for concept in ("cat", "dog")}
    plant(root, *sorted_photos, *beside)
    assert {path: said[0] for path, said in summary(root).items()} == sorted_photos | dict.fromkeys(
        beside, ""
    )


def test_a_plainly_named_trash_is_known_by_its_copies(root):
    plant(root, "cat/a.jpg", "bin/a.jpg", "Trash/cat/a.jpg", "Trash/b.jpg", "snapshots/monday/cat/a.jpg")
    found = read_collection(root)
    assert concepts_of(found.rows) == ["bin", "cat"]
    assert found.left_out[0].startswith("3 photo(s)")


def test_whatever_is_left_out_is_counted(root):
    plant(root, "cat/a.jpg", "cat/a.CR2", "cat/b.dng", "cat/a.mov", "cat/scan", "cat/._a.jpg", "old.zip")
    litter = [
        "#snapshot/1/cat",
        "@Recently-Snapshot/x",
        "cat/.thumbnails",
        "Thumbnails",
        "a Previews.lrdata/0",
    ]
    plant(root, *(f"{folder}/a.jpg" for folder in [*litter, "$RECYCLE.BIN", "cat/CaptureOne/Cache"]))
    assert list(summary(root)) == ["cat/a.jpg", "cat/b.dng"]
    lines = [line for line in read_collection(root).notices if line.startswith("left out")]
    counted = ["7 photo(s) that are hidden", "1 raw file", "1 video", "1 file(s) whose names", "1 archive"]
    assert [line[9 : 9 + len(start)] for line, start in zip(lines, counted, strict=True)] == counted


def test_the_snapshots_of_a_file_server(data):
    found = read_collection(str(data / "awkward/nas_snapshots"))
    assert (len(found.rows), concepts_of(found.rows)) == (16, ["a", "b"])
    assert found.notices[0].startswith("left out 32 photo(s)")


def test_links_are_followed_but_not_in_circles(tmp_path):
    plant(tmp_path, "elsewhere/a.jpg", os.fsdecode(b"photos/caf\xe9.jpg"))
    (tmp_path / "photos/dog").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "photos")
    (tmp_path / "photos/gone.jpg").symlink_to(tmp_path / "nothing")
    assert list(summary(str(tmp_path / "photos"))) == ["caf\udce9.jpg", "dog/a.jpg", "gone.jpg"]


def test_one_photo(tmp_path, monkeypatch):
    plant(tmp_path, "dog/a.jpg")
    monkeypatch.chdir(tmp_path)
    assert read_collection("dog/a.jpg").rows == [Row("dog/a.jpg", f"{tmp_path}/dog/a.jpg")]


def test_nothing_to_read(root):
    plant(root, "notes.txt")
    with pytest.raises(InputError, match="holds no photos"):
        read_collection(root)
    with pytest.raises(InputError, match="no such file or folder"):
        read_collection(f"{root}/typo")


def test_caltech_and_uiuc_sports_are_class_folders(root):
    plant(
        root,
        "101/BACKGROUND_Google/image_0001.jpg",
        "101/BACKGROUND_Google/tmp",
        "101/Faces_easy/image_0001.jpg",
    )
    plant(root, "event_img/RockClimbing/Easy_Close_1.jpg", "event_img/polo/1.jpg", "event_img/polo/Thumbs.db")
    assert concepts_of(read_collection(f"{root}/101").rows) == ["BACKGROUND_Google", "Faces_easy"]
    assert concepts_of(read_collection(f"{root}/event_img").rows) == ["RockClimbing", "polo"]


def test_15_scenes(data):
    rows = read_collection(str(data / "scene15/photos")).rows
    assert (len(rows), len(concepts_of(rows))) == (4485, 15)


@pytest.mark.parametrize("prefix", ["", "VOCdevkit/VOC2007/"])
def test_voc(root, prefix):
    lists = {
        "train": "01\n",
        "trainval": "01\n02\n",
        "train_train": "01  1\n",
        "train_val": "02  0\r\n",
        "tv_monitor_train": "01 -1\n",
        "tv_monitor_trainval": "01 -1\n02  1\n",
        "train_test": "03 -1\n",
    }
    write(root, {f"{prefix}ImageSets/Main/{name}.txt": text for name, text in lists.items()})
    rows = read_collection(root).rows
    assert [(row.path, row.split) for row in rows] == [
        (f"{prefix}JPEGImages/0{i}.jpg", split) for i, split in enumerate(["train", "train", "test"], 1)
    ]
    assert label_matrix(rows, concepts_of(rows), "unknown").tolist() == [[1, 0], [-1, 1], [0, -1]]
    write(root, {f"{prefix}ImageSets/Main/train_test.txt": "03 -1\n04 2\n"})
    with pytest.raises(InputError, match=r"train_test\.txt, row 2"):
        read_collection(root)


def test_real_voc_lists(data, tmp_path):
    (tmp_path / "ImageSets").mkdir()
    (tmp_path / "ImageSets/Main").symlink_to(data / "voc2007_lists")
    rows = read_collection(str(tmp_path)).rows
    for split, part, count in [("train", "trainval", 5011), ("test", "test", 4952)]:
        in_split = [row for row in rows if row.split == split]
        assert len(in_split) == count
        for concept in ("aeroplane", "person"):
            stated = (data / f"voc2007_lists/{concept}_{part}.txt").read_text().split()[1::2]
            expected = [{"1": 1, "-1": 0, "0": -1}[value] for value in stated]
            assert label_matrix(in_split, [concept], "negative").ravel().tolist() == expected


@pytest.mark.parametrize(("photos", "lists"), [("", ""), ("mirflickr/", "mirflickr25k_annotations_v080/")])
def test_mirflickr(root, photos, lists):
    plant(root, *(f"{photos}im{i}.jpg" for i in (1, 2, 10)))
    write(
        root, {f"{photos}meta/tags/tags1.txt": "Sea\r\nsky\r\n", f"{photos}meta/tags_raw/tags1.txt": "S e a"}
    )
    write(
        root,
        {f"{lists}sky.txt": "1\r\n10\r\n11\r\n", f"{lists}sky_r1.txt": "1\n", f"{lists}README.txt": "See 1"},
    )
    assert summary(root) == {
        f"{photos}im1.jpg": ("sky", "train", True),
        f"{photos}im2.jpg": ("", "train", True),
        f"{photos}im10.jpg": ("sky", "train", True),
    }
    found = read_collection(root)
    assert [row.tags for row in found.rows] == [("sea", "sky"), (), ()]
    assert "have no photo, such as '11'" in found.notices[0]


def test_imageclef(root):
    plant(root, "train_images/images/a1.jpg", "train_images/images/b2.jpg", "test_images/images/c3.jpg")
    write(
        root,
        {"train_annotations/concepts/view_indoor.txt": "a1\n", "train_metadata/tags/a1.txt": "sofa cat\n"},
    )
    assert summary(root) == {
        "train_images/images/a1.jpg": ("view_indoor", "train", True),
        "train_images/images/b2.jpg": ("", "train", True),
        "test_images/images/c3.jpg": ("", "test", False),
    }
    assert read_collection(root).rows[0].tags == ("cat", "sofa")
    write(root, {"test_annotations/concepts/view_indoor.txt": "c3\n"})
    assert summary(root)["test_images/images/c3.jpg"] == ("view_indoor", "test", True)
