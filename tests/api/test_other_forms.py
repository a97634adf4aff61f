"""The commands on collections that were not made for them."""

import shutil
from pathlib import Path

import numpy as np
from PIL import Image

import htvw_dask
from tests import small
from tests.sources.test_keywords import sidecar


def test_a_zip_gives_what_its_folder_gives(home, htvw):
    small.plant("album/dog/film.mov")
    shutil.make_archive("packed", "zip", ".", "album")
    status, said = htvw("run packed.zip --out zipped")
    assert (status, htvw("run album --out plain")[0]) == (0, 0)
    assert "read packed.zip as a folder for each concept: 24 photo(s), 16 labelled with 2 concept(s)" in said
    scores = [list(small.scores(run).values()) for run in ("zipped", "plain")]
    np.testing.assert_array_equal(*scores)
    result = htvw_dask.predict("plain", "packed.zip", "new", quiet=True)
    assert (result.n_scored, result.left_out) == (24, ["1 video(s), such as 'album/dog/film.mov'"])
    before = Path("packed.zip").read_bytes()
    assert htvw("export zipped --format xmp --out .")[0] == 0
    assert list(Path("album/dog").glob("*.jpg.xmp"))
    assert htvw("run album --out packed.zip/run")[0] == 2
    assert Path("packed.zip").read_bytes() == before


def test_the_setting_that_an_error_gives_settles_it_for_later_commands_too(home, htvw):
    photos = sorted(Path("album").glob("???/*.jpg"))
    lines = [f"{photo.stem};{photo.parent.name};{'NS'[at % 2] * 5}" for at, photo in enumerate(photos)]
    Path("album/t.csv").write_text("\n".join(["Nr;Tier;Ort", *lines]))
    status, said = htvw("run album/t.csv --out out")
    assert (status, len(said.splitlines())) == (2, 1)
    assert "--set table.labels=Tier" in said
    assert htvw("run album/t.csv --out out --set table.labels=Tier")[0] == 0
    assert list(htvw_dask.evaluate("out", "album/t.csv")["per_concept"]) == ["cat", "dog"]


def test_a_photo_gets_the_keyword_that_it_lacks(home, htvw):
    noise = np.random.default_rng(0).integers(40, size=(20, 32, 32), dtype=np.uint8)
    for number, grain in enumerate(noise):
        stripes = np.arange(32, dtype=np.uint8) // 2 % 2 * 200 * (number < 10)
        small.plant(f"kept/{number}.xmp", sidecar(["2019", "Rome"] + ["fence"] * (0 < number < 10)).encode())
        Image.fromarray(grain + stripes).save(f"kept/{number}.png")
    small.plant("kept/10.xmp", sidecar(["2019"]).encode())
    assert htvw("run kept --out out --set labels.from=keywords --set labels.keywords=fence,Rome")[0] == 0
    labels = {row["path"]: row["labels"] for row in small.read_rows("out/annotations.csv")}
    assert labels["0.png"] == labels["1.png"] == "Rome;fence"
