"""The models that run without torch: their arithmetic, and the default preset on a tiny one."""

import json
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from htvw_dask import InputError
from htvw_dask.api import upkeep
from htvw_dask.index.backbones import onnx_graph
from htvw_dask.index.backbones.network import open_backend, pin
from htvw_dask.index.backbones.tokens import describe_batch, measure
from htvw_dask.methods.arrays import unit_rows
from htvw_dask.runtime.execution.progress import STAGES
from htvw_dask.runtime.settings.loading import load_settings
from htvw_dask.runtime.settings.pretrained import Pretrained
from tests import small
from tests.index.tiny_models import naive_dinov2, save_dinov2, save_siglip_without_tokenizer
from tests.runtime.execution.processes import ROOT, need

PHOTOS = np.random.default_rng(0).integers(256, size=(3, 30, 50, 3), dtype=np.uint8)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_dinov2(tmp_path_factory.mktemp("dinov2"))


def least_cosine(model, precision):
    backend = open_backend(Path(model), Pretrained(precision=precision))
    pixels = backend.prepare(PHOTOS[0])
    found, expected = backend.forward([pixels])[0][0], naive_dinov2(model, pixels)
    return (unit_rows(found) * unit_rows(expected)).sum(axis=1).min()


def test_the_graph_follows_the_formulas(model):
    assert least_cosine(model, "float32") > 1 - 1e-6


@pytest.mark.parametrize("unsigned", [False, True])
def test_integers_stay_near_them_with_either_kind_of_weight(model, monkeypatch, unsigned):
    if unsigned:
        monkeypatch.setattr(onnx_graph, "saturates", lambda: True)
    assert 0.999 < least_cosine(model, "int8") < 1 - 1e-6


@pytest.mark.system
@pytest.mark.skipif(platform.machine() != "x86_64", reason="emulates an older x86-64")
def test_a_processor_without_vnni_is_recognised_and_computes_as_well(model):
    need("qemu-x86_64")
    script = f"from {__name__} import *; print(onnx_graph.saturates(), least_cosine({model!r}, 'int8'))"
    command = ["qemu-x86_64", "-cpu", "Haswell", sys.executable, "-c", script]
    saturates, cosine = subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout.split()
    assert saturates == b"True"
    assert float(cosine) > 0.999


def test_a_photos_tokens_depend_on_no_other_and_cover_all_of_it(model):
    network = pin(load_settings("default", {"pretrained.model": model}).pretrained)
    network = network.model_copy(update=measure(network))
    for photo, together in zip(PHOTOS, describe_batch(network, list(PHOTOS)), strict=True):
        (alone,) = describe_batch(network, [photo])
        for part, local in alone.items():
            np.testing.assert_array_equal(together[part].values, local.values)
    margin = 0.5 / network.grid
    np.testing.assert_allclose(
        alone["patches"].frames[[0, -1], :2], [[margin] * 2, [1 - margin] * 2], atol=0.01
    )


def test_the_default_runs_every_stage_says_how_and_keeps_only_what_clean_frees(model, table, tmp_path):
    small.run(table, tmp_path, {"pretrained.model": model}, config=None)
    described = json.loads((tmp_path / "run.json").read_text())
    assert set(described["stages"]) == set(STAGES)
    assert described["settings"]["features"]["patches"]["topology"]["order"] > 1
    assert described["computed"] == {
        name: ["cpu, int8, ONNX Runtime"] for name in ("photo", "patches", "cells")
    }
    scores, tokens = small.scores(tmp_path), 80 * described["pretrained"]["n_patches"] * 64
    before = upkeep.survey(str(tmp_path)).sizes.total()
    upkeep.clean(str(tmp_path))
    assert before - upkeep.survey(str(tmp_path)).sizes.total() > tokens
    small.run(table, tmp_path, config=None)
    np.testing.assert_array_equal(list(small.scores(tmp_path).values()), list(scores.values()))
    assert not list(tmp_path.glob("store/descriptors/*"))


def test_words_choose_deep_text_and_a_model_without_tokenizer_is_refused_first(model, table, tmp_path):
    models = {
        "pretrained.model": model,
        "features.meaning.pretrained.model": save_siglip_without_tokenizer(tmp_path / "siglip"),
    }
    with pytest.raises(InputError, match=r"cannot read words: it has no tokenizer\.json"):
        small.run(table, tmp_path / "run", models | {"concepts.dog.description": "dog"}, config=None)
    assert not list(tmp_path.glob("run/store/catalog/*"))
