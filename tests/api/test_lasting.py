"""An answer belongs to a picture and a concept, whatever happens to their files and names."""

import io
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import htvw_dask
from htvw_dask import InputError
from htvw_dask.api.updating import update
from htvw_dask.api.upkeep import clean
from htvw_dask.review.server import make_app
from tests import small
from tests.publish.exports.test_merging import exiftool

YES, NO = "unlabelled/002.jpg", "unlabelled/005.jpg"


def again(**options):
    return update("mine", "threads", None, **{"allow_missing": True} | options)


def sources(concept, folder="mine"):
    rows = small.read_rows(f"{folder}/labels.csv")
    return {row["path"]: row["source"] for row in rows if row["concept"] == concept}


def sync(page, *actions):
    return page.post("/s/api/sync", json={"actions": actions}).json["run"]


def said(concept):
    """Give a concept's answers, by the paths that their photos have now."""
    rows = htvw_dask.open_run("mine").gallery.labels_after(htvw_dask.open_run("mine").answers).values()
    return {row.path: concept in row.positives for row in rows if concept.casefold() in row.judged}


def with_comment(path, text=b"rated"):
    data = Path(path).read_bytes()
    Path(path).write_bytes(data[:2] + b"\xff\xfe" + (len(text) + 2).to_bytes(2) + text + data[2:])


@pytest.fixture
def review(home):
    small.run("album", "mine", config="tiny.yaml")
    review = htvw_dask.open_run("mine")
    review.answer(YES, "dog", True)
    review.answer(NO, "dog", False)
    return review


def test_new_meta_data_and_new_names_change_nothing_and_cost_no_features(review):
    review.save()
    before = small.scores("mine")
    exiftool("-overwrite_original", "-Rating=3", "-r", "album")
    os.rename(f"album/{YES}", "album/unlabelled/renamed.jpg")
    assert "answers from reviews: 2" in again().notices
    assert said("dog") == {"unlabelled/renamed.jpg": True, NO: False}
    assert json.loads(Path("mine/run.json").read_text())["stages"]["encode"]["reused"]
    np.testing.assert_allclose(small.scores("mine")["unlabelled/renamed.jpg"], before[YES], atol=1e-6)


def test_a_file_whose_pixels_are_coded_anew_keeps_its_answers(review):
    Image.open(f"album/{YES}").rotate(90).save("album/scan.bmp")
    again()
    review.answer("scan.bmp", "cat", True)
    Image.open("album/scan.bmp").save("album/scan.png")
    os.remove("album/scan.bmp")
    again()
    assert said("cat") == {"scan.png": True}


def test_another_picture_at_the_same_path_gets_no_answer(review):
    page = make_app(review, "s", set()).test_client()
    tile = next(p for p in page.post("/s/api/photos", json={"view": "all"}).json["photos"] if p["path"] == NO)
    for path in YES, NO:
        Image.open(f"album/{path}").rotate(180).save(f"album/{path}")
    assert "answers from reviews: 2, of which 0 found their photo" in again().notices
    page.post("/s/api/answer", json={"answers": [{"photos": [tile], "concept": "cat", "value": True}]})
    assert not {YES, NO} & {*said("dog"), *said("cat")}


@pytest.mark.parametrize("overrides", [{}, {"images.size": 40}], ids=["stored vectors", "from the copies"])
def test_deleted_photos_go_on_teaching_and_get_no_result(review, overrides):
    for path in (taught := [f"unlabelled/{number:03}.jpg" for number in (8, 11, 14)]):
        review.answer(path, "mine", True)
    small.run(
        shutil.copytree("album", "whole"), shutil.copytree("mine", "kept"), overrides, config="tiny.yaml"
    )
    for path in taught:
        os.remove(f"album/{path}")
    for _ in range(2):
        result = small.run("album", "mine", overrides, config="tiny.yaml", allow_missing=True)
        clean("mine")
    assert (result.concepts, result.n_scored, result.n_skipped) == (["cat", "dog", "mine"], 21, 0)
    expected, found = small.scores("kept"), small.scores("mine")
    assert found.keys() == expected.keys() - set(taught)
    changes = abs(np.array([expected[path] for path in found]) - list(found.values()))
    assert changes[:, 2].mean() < 0.05 if overrides else changes.max() < 1e-4
    assert not any("gone," in text.read_text() for text in Path("mine").glob("*.csv"))
    assert len(htvw_dask.similar("mine", YES, top=99)) == 20
    assert htvw_dask.export("mine", "vectors", format="vectors").written == 21

    page = make_app(htvw_dask.open_run("mine"), "s", set()).test_client()
    query = {"view": "finds", "concept": "mine", "source": "answered"}
    tiles = page.post("/s/api/photos", json=query).json["photos"]
    assert len(tiles) == 3
    assert Image.open(io.BytesIO(page.get(f"/s/photo/{tiles[0]['digest']}/small").data)).size
    sync(page, {"id": "1", "do": "answer", "photos": tiles, "values": [["mine", None]]})
    clean("mine")
    assert len(os.listdir("mine/taught")) == 2 + 16  # the other answers, and the folders' examples


def test_a_concept_comes_back_whole_and_a_name_that_is_used_again_is_new(review):
    review.rename_concept("dog", "hound")
    review.remove_concept("hound")
    assert review.save().concepts == ["cat"]
    review.add_concept("hound")
    review.answer(NO, "dog", True)
    assert review.save().concepts == ["cat", "dog", "hound"]
    assert (said("hound"), said("dog")) == ({YES: True, NO: False}, {NO: True})
    assert list(sources("hound").values()).count("given") == 8
    assert "given" not in sources("dog").values()


def test_undoing_a_removal_does_not_merge_it_with_the_heir_of_its_name(review):
    removal = review.remove_concept("cat")
    review.rename_concept("dog", "cat")
    review.undo(removal)
    assert review.save().concepts == ["cat", "cat (2)"]
    assert [
        min(path for path, s in sources(name).items() if s == "given")[:3] for name in review.concepts
    ] == ["dog", "cat"]


@pytest.mark.parametrize(
    ("moves", "name", "concepts"),
    [
        ([("dog", "hound")], "hound", ["cat", "hound"]),
        ([("dog", "x"), ("cat", "dog"), ("x", "cat")], "cat", ["cat", "dog"]),
        ([("dog", "hound"), ("cat", "dog")], "hound", ["dog", "hound"]),
    ],
)
def test_a_concept_follows_its_folder(review, moves, name, concepts):
    for old, new in moves:
        os.rename(f"album/{old}", f"album/{new}")
    for _ in range(2):
        assert again().concepts == concepts
    assert {concept: said(concept) for concept in concepts if said(concept)} == {name: {YES: True, NO: False}}


def test_an_answer_follows_a_renaming_that_it_missed(review):
    page = make_app(htvw_dask.open_run("mine"), "s", set()).test_client()
    handle = sync(page)["concepts"][1]["handle"]
    tile = page.post("/s/api/photos", json={"view": "all"}).json["photos"][0]
    (other := htvw_dask.open_run("mine")).rename_concept("dog", "hound")
    other.add_concept("dog")
    sync(page)
    sync(page, {"id": "1", "do": "answer", "photos": [tile], "values": [[handle, True]]})
    review.answer(NO, "dog", True)
    assert (said("hound"), said("dog")) == ({YES: True, NO: True, tile["path"]: True}, {})
    other.remove_concept("cat")
    with pytest.raises(InputError, match="'cat' has been removed"):
        review.answer(NO, "cat", True)


def test_two_concepts_merge_and_a_yes_for_either_wins(review):
    review.answer(NO, "cat", True)
    review.answer("cat/001.jpg", "dog", False)
    review.answer(neither := "unlabelled/008.jpg", "cat", False)
    merging = review.merge_concepts("cat", "dog")
    assert again().concepts == ["dog"]
    assert said("dog") == {YES: True, NO: True, neither: False}
    assert list(sources("dog").values()).count("given") == 16
    review.undo(merging)
    assert (review.concepts, said("cat")) == (["cat", "dog"], {NO: True, neither: False})


def test_the_last_concept_can_go_from_the_results_and_the_exports(review, htvw):
    for kind in "xmp", "folders":
        htvw_dask.export("mine", kind, format=kind)
    for concept in review.concepts:
        review.remove_concept(concept)
    assert make_app(review, "s", set()).test_client().post("/s/api/save", json={}).json["n_concepts"] == 0
    assert htvw("update mine --scheduler threads")[0] == 0
    for kind in "xmp", "folders", "parquet":
        htvw_dask.export("mine", kind, format=kind)
    assert not [
        *Path("xmp").rglob("*.xmp"),
        *Path("folders").rglob("*.jpg"),
        *small.read_rows("mine/labels.csv"),
    ]
    with pytest.raises(InputError, match="no concept left"):
        htvw_dask.predict("mine", "album", "out")
    review.add_concept("dog")
    assert htvw_dask.predict("mine", "album", "out", quiet=True).concepts == ["dog"]


def test_a_moved_collection_is_named_again(review, htvw):
    small.write_rows("album/fixes.txt", [{"path": NO, "concept": "cat", "value": 1}])
    small.run("album", "mine", config=None, labels=["album/fixes.txt"])
    os.rename("album", "moved")
    advice = f"htvw update {os.path.abspath('mine')} --collection NEW"
    state = sync(make_app(htvw_dask.open_run("mine"), "s", set()).test_client())
    assert advice in state["advice"]
    assert advice in htvw("update mine")[1]
    os.mkdir("other")
    shutil.copy(f"moved/{NO}", "other/else.jpg")
    shutil.copy("moved/fixes.txt", "other")
    assert htvw("update mine --collection other --scheduler threads")[0] == 2
    assert htvw("update mine --collection moved --scheduler threads")[0] == 0
    assert (again().n_scored, said("dog"), said("cat")) == (24, {YES: True, NO: False}, {NO: True})


def test_a_folder_keeps_its_settings_unless_others_are_given(home):
    def features(**options):
        small.run("album", "mine", **options)
        return list(json.loads(Path("mine/run.json").read_text())["settings"]["features"])

    assert features(config="tiny.yaml") == features(config=None, overrides={"seed": 1}) == ["gist"]
    assert features(config={"features": {"other": {"kind": "gist"}}, "images": {"size": 32}}) == ["other"]


def test_predict_uses_an_answer_that_nobody_saved(review):
    review.remove_concept("cat")
    assert htvw_dask.predict("mine", "album", "out", quiet=True).concepts == ["dog"]
    assert not review.unsaved


def test_photos_that_left_the_inbox_keep_their_predictions_under_any_later_model(review):
    shutil.copytree("album/dog", "inbox")
    before = htvw_dask.predict("mine", "inbox", "out", only_new=True, quiet=True)
    scores, dogs = before.scores, set(sources("dog", "out"))
    shutil.rmtree("inbox")
    shutil.copytree("album/cat", "inbox")
    review.rename_concept("dog", "hound")
    review.answer(NO, "owl", True)
    for n_kept in 8, 16:
        result = htvw_dask.predict("mine", "inbox", "out", only_new=True, quiet=True)
        assert (result.n_scored, result.n_kept, result.concepts) == (16, n_kept, ["cat", "hound", "owl"])
    kept = result.scores.loc[scores.index]
    np.testing.assert_allclose(kept[["cat", "hound"]], scores)
    assert kept["owl"].isna().all()
    assert dogs == set(kept.index) & set(sources("hound", "out"))
    assert htvw_dask.export("out", "out.parquet", format="parquet").written == 16


def test_exported_judgements_go_by_picture_and_can_be_exported_again(review):
    htvw_dask.export("mine", "answers.csv", format="judgements")
    assert all(row["htvw_time"].endswith("+00:00") for row in small.read_rows("answers.csv"))
    os.rename("album/unlabelled", "album/unlabeled")
    with_comment("album/unlabeled/002.jpg")
    os.remove("album/unlabeled/005.jpg")
    result = small.run("album", "other", config="tiny.yaml", labels=["answers.csv"])
    assert sources("dog", "other")["unlabeled/002.jpg"] == "answered"
    assert any(NO in notice for notice in result.notices)
    again()
    review.rename_concept("dog", "hound")
    review.answer("unlabeled/002.jpg", "hound", False)
    htvw_dask.export("mine", "answers.csv", format="judgements")
    assert [(row["concept"], row["value"]) for row in small.read_rows("answers.csv")] == [("hound", "0")] * 2
    Path("answers.csv").write_text(Path("answers.csv").read_text() + "cat/001.jpg,hound,1\n")
    with pytest.raises(InputError, match="its row 4 is none of this run's answers"):
        htvw_dask.export("mine", "answers.csv", format="judgements")
