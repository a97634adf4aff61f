"""The job with a pretrained model, without torch."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import htvw_dask
from htvw_dask import InputError
from htvw_dask.index.backbones import network
from htvw_dask.runtime.settings.loading import load_settings
from tests import small
from tests.index.toy_model import ToyModel, save_toy

N_PHOTOS = 24
#: `measure` shows the model two pictures.
N_TRIED = 2


def config(model):
    patches = {"descriptor": {"type": "pretrained"}, "encoder": "localized-soft", "words": 16}
    features = {
        "photo": {"kind": "pretrained"},
        "patches": patches | {"topology": {"order": 3}},
        "sift": small.SMALL["features"]["fisher"],
        "tags": {"kind": "tags"},
    }
    return small.SMALL | {"features": features, "pretrained": {"model": model}, "learner": {"c": 1}}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return small.collection(tmp_path_factory.mktemp("pretrained") / "photos", N_PHOTOS)


@pytest.fixture(scope="module")
def first(toy, table):
    """A run, and the batches and loads that it cost."""
    ToyModel.batches.clear()
    ToyModel.loads.clear()
    small.run(table, table.parents[1] / "run", config=config(toy), workers=2)
    return table.parents[1] / "run", list(ToyModel.batches), list(ToyModel.loads)


@pytest.fixture
def run(first, tmp_path):
    ToyModel.batches.clear()
    return shutil.copytree(first[0], tmp_path / "run")


def test_the_model_is_loaded_once_and_sees_each_photo_once(first, toy):
    run, batches, loads = first
    assert loads == [toy]
    assert sum(batches) == N_TRIED + N_PHOTOS
    assert max(batches) == 8
    recorded = json.loads((run / "run.json").read_text())["pretrained"]
    assert (recorded["model"], recorded["n_dims"], recorded["n_patches"]) == (toy, 24, 16)


def test_other_words_sizes_seeds_and_a_moved_model_need_no_forward_pass(run, table, toy, tmp_path):
    changes = {"features.patches.words": 8, "features.photo.pooling": "max", "images.size": 64, "seed": 1}
    changes["images.max_megapixels"] = 250.0  # the default, spelled out
    moved = str(shutil.copytree(toy, tmp_path / "moved"))
    small.run(
        table, run, changes | {"features.sift": None, "learner.inputs": "features"}, config=config(moved)
    )
    assert ToyModel.batches == []


def test_other_weights_are_another_feature(run, table, tmp_path):
    changes = {"features.sift": None, "features.patches": None, "learner.inputs": "features"}
    small.run(table, run, changes, config=config(save_toy(tmp_path / "other", seed=1)))
    assert sum(ToyModel.batches) == N_TRIED + N_PHOTOS


def test_scores_are_the_same_past_the_disk_budget(first, table, toy, tmp_path):
    small.run(
        table, tmp_path / "run", {"resources.descriptors_gb": 0, "resources.batch": 13}, config=config(toy)
    )
    small.assert_same_scores(first[0], tmp_path / "run")


def test_predict_and_similar_use_the_saved_model(run, table, toy, tmp_path):
    rows = [row for row in small.read_rows(table) if row["split"] != "train"]
    copy = shutil.copy(table.parent / rows[0]["path"], tmp_path)
    ((path, similarity),) = htvw_dask.similar(run, copy, top=1)
    assert (path, similarity) == (rows[0]["path"], pytest.approx(1, abs=0.01))
    shutil.rmtree(run / "store")
    moved = str(shutil.copytree(toy, tmp_path / "moved"))
    htvw_dask.predict(run, table, tmp_path / "out", pretrained=moved, quiet=True)
    ran, predicted = small.scores(run), small.scores(tmp_path / "out")
    assert np.mean([abs(ran[row["path"]] - predicted[row["path"]]) for row in rows]) < 0.02


def test_predict_refuses_another_model(run, table, toy, tmp_path):
    with pytest.raises(InputError, match="cannot use another model"):
        htvw_dask.predict(run, table, tmp_path / "out", pretrained=save_toy(tmp_path / "other", seed=1))
    original = tmp_path / "other"
    pinned = network.pin(load_settings(config(str(original))).pretrained)
    (original / "preprocessor_config.json").write_text('{"size": 64}')
    with pytest.raises(InputError, match="cannot use another model"):
        network.find_again({"photo": pinned}, [])
    with pytest.raises(InputError, match="this worker finds another model"):
        network.load(pinned)


def test_a_bad_model_setting_is_refused_before_any_work(table, toy, tmp_path):
    for changes, message in [
        ({"pretrained.model": str(tmp_path / "none")}, "folder .* is not on this machine"),
        ({"pretrained.model": str(tmp_path)}, "has no config.json"),
        ({"pretrained.revision": "main"}, "is for a model on the Hub"),
        ({"features.patches.descriptor.step": 2}, "`step` cannot be set"),
    ]:
        with pytest.raises(InputError, match=message):
            small.run(table, tmp_path / "run", changes, config=config(toy))
    assert not (tmp_path / "run").exists()


@pytest.mark.system
def test_without_torch_everything_imports_and_one_line_says_how_to_run_another_model(table, tmp_path):
    script = (
        "import sys; sys.modules.update(torch=None, transformers=None)\n"
        "import htvw_dask.cli; htvw_dask.run, htvw_dask.predict, htvw_dask.similar\n"
        "htvw_dask.cli.main()"
    )
    other = f"--set=pretrained.model={save_toy(tmp_path / 'other', seed=0)}"
    arguments = "run", table, "--out", tmp_path / "run", other
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.splitlines()[-1].endswith(
        "needs torch and transformers; in the checkout, run: make install-deep"
    )
