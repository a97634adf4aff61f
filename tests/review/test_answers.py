"""Answers are the one part of a run folder that cannot be computed again."""

import json
import shutil
from itertools import compress
from pathlib import Path

import numpy as np
import pytest

import htvw_dask
from htvw_dask import InputError
from htvw_dask.api.upkeep import clean
from htvw_dask.publish.exports.tables import read_annotations
from htvw_dask.sources.answers.log import AnswerLog
from htvw_dask.sources.answers.replay import Answers
from tests import small
from tests.review.conftest import make_archive

FORMATS = Path(__file__).parents[1] / "formats"


def labels(folder):
    return {path: names for path, names, _ in read_annotations(str(folder))}


def test_they_outlast_a_move_a_refit_and_a_clean_and_overrule_tables(rows, rerun, tmp_path):
    path = next(row["path"] for row in rows if row["labels"] == "pagoda" and row["split"] == "train")
    with htvw_dask.open_run(rerun) as run:
        run.answer(path, "pagoda", False)
        run.answer(path, "=mine", True)
    kept = small.snapshot(rerun / "answers")
    (tmp_path / path).rename(tmp_path / "moved.jpg")
    rows = [row | {"path": "moved.jpg"} if row["path"] == path else row for row in rows]
    judged = small.write_rows(
        tmp_path / "judged.csv", [{"path": "moved.jpg", "concept": "pagoda", "value": 1}]
    )
    small.run(table := small.write_rows(tmp_path / "table.csv", rows), rerun, refit=True, labels=[judged])
    assert labels(rerun)["moved.jpg"] == ["=mine"]
    clean(str(rerun))
    assert small.snapshot(rerun / "answers") == kept

    out = tmp_path / "answers.csv"
    assert htvw_dask.export(rerun, out, format="judgements").written == 1
    lines = [line.partition(",#")[0] for line in out.read_text().splitlines()[1:]]
    assert lines == ["moved.jpg,'=mine,1,chosen", "moved.jpg,pagoda,0,chosen"]
    out.write_text(out.read_text() + "somebody's line\n")
    with pytest.raises(InputError, match="in the way"):
        htvw_dask.export(rerun, out, format="judgements")
    htvw_dask.export(rerun, out := tmp_path / "now.csv", format="judgements")
    small.run(table, tmp_path / "other", labels=[out])
    assert labels(tmp_path / "other")["moved.jpg"] == ["=mine"]


def test_format_1_reads_as_it_was_written(tmp_path):
    shutil.copytree(FORMATS / "answers-1", tmp_path / "answers")
    answers = Answers.replay(AnswerLog(str(tmp_path)))
    said = {
        photo: {name: (a.value, a.origin) for name, a in of.items()} for photo, of in answers.by_photo.items()
    }
    assert said == {"a" * 32: {"Hund": (True, "asked")}, "b" * 32: {"Hund": (False, "drawn")}}
    assert (answers.name_now("dog"), answers.name_now("cat"), answers.name_now("owl")) == (
        "Hund",
        None,
        "owl",
    )
    assert answers.wishes("Hund") == {"threshold": 0.25}


@pytest.mark.parametrize(
    ("content", "cause"),
    [('{"htvw_answers": 1, "chan', "is damaged"), (json.dumps({"htvw_answers": 4}), "needs a newer htvw")],
)
def test_a_file_that_cannot_be_read_stops_a_run_and_is_kept(archive, folder, content, cause):
    small.plant(folder / "answers" / "00000001-0123abcd.json", content.encode())
    before = small.snapshot(folder)
    with pytest.raises(InputError, match=cause):
        small.run(archive[0], folder, config=archive[1])
    assert small.snapshot(folder) == before


@pytest.mark.usefixtures("toy")
def test_a_folder_of_format_1_can_be_reviewed_where_it_was_made(tmp_path, monkeypatch):
    shutil.unpack_archive(FORMATS / "version-1-store.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="archive/collection"):
        htvw_dask.open_run("run")
    described = Path("run/run.json")
    described.write_text(described.read_text().replace('"/archive/', f'"{tmp_path}/'))
    with htvw_dask.open_run("run") as run:
        run.answer(path := run.ask("lake", 1)[0], "lake", True)
        run.save()
    assert "lake" in labels("run")[path]


@pytest.mark.parametrize("is_embedded_anew", [False, True])
def test_own_vectors_of_gone_photos_teach_while_the_others_stay(tmp_path, is_embedded_anew):
    table, config, truth = make_archive(tmp_path)
    small.run(table, folder := tmp_path / "run", config=config)
    run, owls = htvw_dask.open_run(folder), [path for path, kind in truth.items() if kind == "owl"][1:5]
    for path in owls:
        run.answer(path, "owl", True)
    before, rows = set(run.found("owl")) - set(owls), small.read_rows(table)
    assert before
    stay, vectors = [row["path"] not in owls for row in rows], np.load(tmp_path / "vectors.npy")
    np.save(tmp_path / "vectors.npy", vectors[stay, :: -1 if is_embedded_anew else 1])
    result = small.run(small.write_rows(table, list(compress(rows, stay))), folder, config=config)
    assert ("owl" in result.concepts) != is_embedded_anew
    assert set(run.found("owl")) == (set() if is_embedded_anew else before)
