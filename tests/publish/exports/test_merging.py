"""Keywords go into other programs' sidecars and out again, and photos into folders."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import htvw_dask
from htvw_dask.publish.exports.sidecars import export_xmp
from htvw_dask.publish.exports.xmp_editing import Labels
from tests import small
from tests.runtime.execution.processes import need

KEYWORD_FIELDS = "Subject", "HierarchicalSubject", "TagsList"


def exiftool(*words):
    if not shutil.which("exiftool"):
        pytest.skip("exiftool is not installed")
    return subprocess.run(["exiftool", "-q", "-m", *map(str, words)], check=True, capture_output=True).stdout


def fields(sidecar):
    (found,) = json.loads(exiftool("-json", "-struct", "-XMP:all", "--XMP-htvw:all", sidecar))
    return found | {key: np.atleast_1d(found[key]).tolist() for key in KEYWORD_FIELDS if key in found}


def export(folder, predicted=(), answered=(), **options):
    entries = [("a.jpg", str(folder / "a.jpg"), Labels((), predicted, answered))]
    return export_xmp(str(folder), entries, answered, **options)


def test_a_merge_into_real_sidecars_keeps_all_else_and_can_be_taken_out(data, tmp_path):
    sidecars = sorted(data.glob("camera/**/*.xmp"))
    assert sidecars
    for number, source in enumerate(sidecars):
        small.plant(sidecar := tmp_path / str(number) / "a.jpg.xmp", source.read_bytes())
        before = fields(sidecar)
        assert export(sidecar.parent, ["zebra"], merge=True, dry_run=True) == (1, 0)
        assert small.snapshot(sidecar.parent) == {sidecar.name: source.read_bytes()}
        export(sidecar.parent, ["zebra"], merge=True)
        export(sidecar.parent, ["okapi"], merge=True)
        merged = fields(sidecar)
        assert merged["Subject"] == [*before.get("Subject", []), "okapi"]
        assert all(merged[key] == value for key, value in before.items() if key not in KEYWORD_FIELDS)
        (backup,) = sidecar.parent.glob("*.before-htvw")
        assert backup.read_bytes() == source.read_bytes()
        export(sidecar.parent, remove=True)
        after = fields(sidecar)
        assert {key: after[key] for key in before} == before
        assert "okapi" not in sidecar.read_text()


def test_a_keyword_that_the_person_had_is_never_ours_to_remove(tmp_path):
    exiftool("-Subject=dog", sidecar := tmp_path / "a.jpg.xmp")
    export(tmp_path, ["dog", "sea"], ["sky"], merge=True)
    assert fields(sidecar)["HierarchicalSubject"] == ["dog", "sky", "htvw predicted|sea", "htvw answered|sky"]
    export(tmp_path, remove=True)
    assert fields(sidecar)["Subject"] == ["dog", "sky"]


def test_a_new_sidecar_starts_from_what_its_photo_holds(tmp_path):
    Image.new("RGB", (16, 16)).save(photo := tmp_path / "a.jpg")
    exiftool("-overwrite_original", "-IPTC:Keywords=Crete", "-XMP:Rating=4", photo)
    original = photo.read_bytes()
    export(tmp_path, ["dog"])
    found = fields(tmp_path / "a.jpg.xmp")
    assert (found["Subject"], found["Rating"], photo.read_bytes()) == (["Crete", "dog"], 4, original)


@pytest.mark.system
def test_darktable_reads_the_keywords_and_they_can_be_taken_out_of_its_own_sidecar(tmp_path):
    need("darktable-cli")
    Image.new("RGB", (64, 64), "teal").save(photo := tmp_path / "a.jpg")
    exiftool("-overwrite_original", "-IPTC:Keywords=Crete", "-XMP:Rating=4", photo)
    export(tmp_path, ["dog"], ["sky"])
    own = "--configdir", tmp_path, "--cachedir", tmp_path, "--conf", "write_sidecar_files=on import"
    command = ["darktable-cli", photo, developed := tmp_path / "developed.jpg", "--core", *own]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | {"HOME": str(tmp_path)})
    found = fields(developed)
    assert {"Crete", "dog", "sky"} <= set(found["Subject"])
    assert found["Rating"] == 4
    assert "darktable:history" in (sidecar := tmp_path / "a.jpg.xmp").read_text()
    assert {"htvw predicted|dog", "htvw answered|sky"} <= set(fields(sidecar)["HierarchicalSubject"])
    export(tmp_path, remove=True)
    assert "dog" not in sidecar.read_text()
    assert {"Crete", "sky"} <= set(fields(sidecar)["Subject"])


@pytest.mark.parametrize("copy", [False, True])
def test_folders_follow_the_labels_and_spare_the_users_files(table, rerun, tmp_path, copy):
    def export_folders():
        htvw_dask.export(rerun, tmp_path / "sorted", format="folders", copy=copy)
        return {name for name in small.snapshot(tmp_path / "sorted") if not name.startswith(".")}

    labels = small.read_rows(rerun / "labels.csv")
    expected = {f"{row['concept']}/{Path(row['path']).name}" for row in labels}
    assert export_folders() == expected
    assert os.path.islink(tmp_path / "sorted" / min(expected)) != copy
    small.plant(tmp_path / "sorted/lake/mine.jpg")
    (review := htvw_dask.open_run(rerun)).remove_concept("lake")
    review.save()
    assert {name for name in export_folders() if name.startswith("lake/")} == {"lake/mine.jpg"}


def test_parquet_files_have_the_scores_and_the_vectors_by_path(rerun, tmp_path):
    for kind in "parquet", "vectors", "parquet":
        assert htvw_dask.export(rerun, tmp_path / kind, format=kind).written == 80
    results, vectors = (pd.read_parquet(tmp_path / kind).set_index("path") for kind in ("parquet", "vectors"))
    scores = pd.read_csv(rerun / "scores.csv", index_col="path")
    np.testing.assert_allclose(results[list(scores)], scores, atol=1e-6)
    assert {name.partition("@")[0] for name in vectors if "@" in name} == {"fisher", "words", "tags"}
    likeness = sum(
        np.stack(vectors[name]) @ vectors.at["photos/000.jpg", name] for name in ("fisher", "words")
    )
    assert vectors.index[np.argsort(-likeness)[1]] == htvw_dask.similar(rerun, "photos/000.jpg")[0].path
