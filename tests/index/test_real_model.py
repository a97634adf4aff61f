"""Real models, beside transformers. `make test-deep` installs that and runs these; they download 1.6 GB."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_sample_image
from sklearn.metrics import average_precision_score

import htvw_dask
from htvw_dask import InputError
from htvw_dask.index.backbones.network import folder_of, load, pin
from htvw_dask.index.backbones.tokens import Tokens, measure
from htvw_dask.index.describers import describe_photos
from htvw_dask.methods.arrays import unit_rows
from htvw_dask.runtime.settings.loading import load_settings
from htvw_dask.runtime.settings.pretrained import Pretrained
from htvw_dask.runtime.settings.schema import Images
from tests import small

torch = pytest.importorskip("torch", reason="needs the deep extra; run `make test-deep`")
transformers = pytest.importorskip("transformers", reason="needs the deep extra; run `make test-deep`")
pytestmark = pytest.mark.system

NAME, SIGLIP = "facebook/dinov2-small", "google/siglip2-base-patch16-224"
TINY = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "image_size": 32,
    "patch_size": 8,
}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return small.collection(tmp_path_factory.mktemp("real"), 40)


@pytest.fixture(scope="module")
def photos(table):
    return [table.parent / row["path"] for row in small.read_rows(table)[:3]]


def described(photos, **settings):
    """The network, and the photos' whole vectors and patch tokens."""
    network = pin(Pretrained(**settings))
    network = network.model_copy(update=measure(network))
    whole, patches = Tokens(network, "whole"), Tokens(network, "patches")
    results = list(describe_photos([photo.read_bytes() for photo in photos], Images(), [whole, patches]))
    vectors = np.array([own[whole].values.reshape(3, -1) for own in results], np.float32)
    return network, vectors, unit_rows(np.array([own[patches].values - 128.0 for own in results]))


@pytest.mark.parametrize("name", [NAME, SIGLIP])
@pytest.mark.parametrize(("precision", "least"), [("float32", 0.9999), ("bfloat16", 0.995), ("int8", 0.97)])
def test_vectors_are_those_of_plain_transformers(photos, name, precision, least):
    """With float32, that is what a model of release 0.2 learned from."""
    processor = transformers.AutoImageProcessor.from_pretrained(
        folder := folder_of(Pretrained(model=name)), backend="pil"
    )
    inputs = processor(images=[Image.open(photo).convert("RGB") for photo in photos], return_tensors="pt")
    model = transformers.AutoModel.from_pretrained(folder)
    with torch.inference_mode():
        output = getattr(model, "vision_model", model)(**inputs)
    _, whole, patches = described(photos, model=name, precision=precision)
    tokens = output.last_hidden_state.numpy()[:, -patches.shape[1] :]
    expected = np.stack([output.pooler_output.numpy(), tokens.mean(axis=1), tokens.max(axis=1)], axis=1)
    assert (unit_rows(whole) * unit_rows(expected)).sum(axis=2).min() > least
    assert np.median((patches * unit_rows(tokens)).sum(axis=2)) > least - 0.001


def test_words_are_read_as_transformers_reads_them():
    texts, wanted = ["A red Tractor", "собака на пляже", "long " * 100], Pretrained(model=SIGLIP)
    from htvw_dask.index.backbones.torch_model import TorchModel

    expected = TorchModel(str(folder_of(wanted)), "float32", None).read(texts)
    np.testing.assert_allclose(load(pin(wanted)).read(texts), expected, atol=1e-3)


def test_the_default_sees_a_thing_at_the_edge(tmp_path):
    """A flower is pasted at the far left of a wide photo, which a centre crop would cut off."""
    scene, flower = (Image.fromarray(load_sample_image(name)) for name in ("china.jpg", "flower.jpg"))
    scene.resize((1280, 480)).save(plain := tmp_path / "plain.png")
    (pasted := Image.open(plain)).paste(flower.resize((320, 320)), (0, 80))
    pasted.save(tmp_path / "pasted.png")
    for grid, is_seen in (load_settings().pretrained.grid, True), (None, False):
        _, whole, _ = described([plain, tmp_path / "pasted.png"], model=NAME, precision="int8", grid=grid)
        assert (whole[0, 1] @ whole[1, 1] < 0.95) == is_seen  # the mean of the patch tokens


def save(folder, model):
    model.save_pretrained(folder)
    transformers.ViTImageProcessorPil(size={"height": 32, "width": 32}).save_pretrained(folder)
    return str(folder)


def tiny(name):
    """A model with random weights."""
    t, text = transformers, {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    return {
        "classifier": lambda: t.ViTForImageClassification(t.ViTConfig(**TINY)),
        "registers": lambda: t.Dinov2WithRegistersModel(t.Dinov2WithRegistersConfig(**TINY)),
        "clip": lambda: t.CLIPModel(t.CLIPConfig(vision_config=TINY, text_config=text)),
        "siglip": lambda: t.SiglipModel(t.SiglipConfig(vision_config=TINY, text_config=text)),
        "resnet": lambda: t.ResNetModel(t.ResNetConfig(hidden_sizes=[8, 16], depths=[1, 1])),
        "swin": lambda: t.SwinModel(
            t.SwinConfig(image_size=32, embed_dim=8, depths=[1, 1], num_heads=[1, 1], window_size=4)
        ),
        "masked": lambda: t.ViTMAEModel(t.ViTMAEConfig(**TINY)),
        "text": lambda: t.BertModel(t.BertConfig(**text)),
    }[name]()


@pytest.mark.parametrize("name", ["classifier", "registers", "clip", "siglip", "resnet", "swin"])
def test_other_architectures_load_from_a_folder(photos, tmp_path, name):
    network, whole, patches = described(photos, model=save(tmp_path, tiny(name)))
    assert (network.n_dims, network.n_patches, network.side) == (16, 16, 32)
    assert patches.shape == (3, 16, 16)
    np.testing.assert_allclose(np.linalg.norm(whole, axis=2), 1, atol=2e-3)


@pytest.mark.parametrize("name", ["masked", "text"])
def test_a_model_of_another_kind_is_refused(photos, tmp_path, name):
    with pytest.raises(InputError, match="cannot describe photos"):
        described(photos, model=save(tmp_path, tiny(name)))


def test_missing_weights_are_not_made_up(photos, tmp_path):
    save(tmp_path, tiny("classifier"))
    transformers.ViTConfig(**TINY | {"num_hidden_layers": 2}).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="its weights lack"):
        described(photos, model=str(tmp_path))


def test_a_models_own_code_and_pickles_are_never_run(photos, tmp_path):
    folder, marker = tmp_path / "model", tmp_path / "ran"
    save(folder, tiny("classifier"))
    (folder / "own.py").write_text(f"open({str(marker)!r}, 'w')")
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(own))
    with pytest.raises(InputError, match="code of its own"):
        described(photos, model=str(folder))
    assert not marker.exists()
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="safetensors"):
        described(photos, model=str(folder))


def test_a_models_config_cannot_choose_kernels_or_other_weights(photos, tmp_path):
    save(tmp_path, tiny("classifier"))
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"attn_implementation": "its own"}))
    model = load(pin(Pretrained(model=str(tmp_path))))._model
    assert (model.config._attn_implementation, model.use_kernels) == ("sdpa", False)
    (tmp_path / "config.json").write_text(json.dumps(config | {"transformers_weights": "other.safetensors"}))
    with pytest.raises(InputError, match="sets transformers_weights"):
        described(photos, model=str(tmp_path))


def test_an_unknown_revision_gets_one_line():
    with pytest.raises(InputError, match=r"^cannot get the model [^\n]*--config classic$"):
        pin(Pretrained(model=NAME, revision="no-such-branch"))


def test_the_preset_runs_on_worker_processes_and_predicts_from_a_copy(table, tmp_path):
    from huggingface_hub import snapshot_download

    result = small.run(table, tmp_path / "run", config="default", scheduler="local", workers=2)
    assert result.metrics["cross_validation"]["map"] > 0.8
    revision = json.loads((tmp_path / "run" / "run.json").read_text())["pretrained"]["revision"]
    cached = snapshot_download(NAME, revision=revision, allow_patterns=["*.json", "*.safetensors"])
    assert cached.endswith(revision)
    copy = str(shutil.copytree(cached, tmp_path / "copy"))
    htvw_dask.predict(tmp_path / "run", table, tmp_path / "out", pretrained=copy, quiet=True)
    ran, predicted = small.scores(tmp_path / "run"), small.scores(tmp_path / "out")
    new = [row["path"] for row in small.read_rows(table) if row["split"] != "train"]
    assert np.mean([abs(ran[path] - predicted[path]) for path in new]) < 0.02
    with pytest.raises(InputError, match=f"made with {NAME} .revision {revision[:12]}"):
        htvw_dask.predict(
            tmp_path / "run", table, tmp_path / "out", pretrained=save(tmp_path, tiny("resnet"))
        )


def test_words_find_what_they_name_in_the_demo_photos(tmp_path):
    table, tmp_path = small.collection(tmp_path / "source", 16), tmp_path / "run"
    result = small.run(
        table.parent / "photos", tmp_path, {"concepts.flower.description": "flower"}, config="deep-text"
    )
    shown = {
        row["path"].removeprefix("photos/"): row["labels"] for row in small.read_rows(table) if row["labels"]
    }
    truth = ["flower" in labels for labels in shown.values()]
    assert average_precision_score(truth, result.scores.flower[list(shown)]) > 0.9
    assert htvw_dask.search(tmp_path, "an orange flower").n_good
    assert not htvw_dask.search(tmp_path, "a submarine").n_good


def test_the_benchmark_beside_transformers_gives_its_three_ratios(table, tmp_path):
    rows = [row for row in small.read_rows(table) if row["labels"] and ";" not in row["labels"]]
    scenes = small.write_rows(tmp_path / "scenes.csv", [r | {"path": table.parent / r["path"]} for r in rows])
    command = [sys.executable, "-m", "jobs.speed.pretrained", scenes, "--photos", str(len(rows))]
    printed = subprocess.run(command, check=True, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE)
    assert printed.stdout.decode().count("×") == 3
