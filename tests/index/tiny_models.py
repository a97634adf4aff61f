"""DINOv2 and SigLIP with a few random weights, saved as their publishers save them, and DINOv2's formulas."""

import json

import numpy as np
from safetensors.numpy import load_file, save_file
from scipy.special import erf, softmax

DIMS, HEADS, LAYERS, PATCH, GRID = 64, 2, 2, 4, 5
SHAPE = {"num_hidden_layers": LAYERS, "num_attention_heads": HEADS, "patch_size": PATCH}
PROCESSOR = {
    "size": {"height": GRID * PATCH, "width": GRID * PATCH},
    "resample": 3,
    "rescale_factor": 1 / 255,
    "image_mean": [0.5] * 3,
    "image_std": [0.25] * 3,
} | dict.fromkeys(("do_resize", "do_rescale", "do_normalize"), True)


def _layer(name, *shape):
    return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}


def _perceptron(at):
    return _layer(f"{at}.mlp.fc1", 4 * DIMS, DIMS) | _layer(f"{at}.mlp.fc2", DIMS, 4 * DIMS)


def _save(folder, config, shapes):
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    weights = {
        name: rng.normal(shape == (DIMS,) and "bias" not in name, 0.1, shape).astype(np.float32)
        for name, shape in shapes.items()
    }
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "preprocessor_config.json").write_text(json.dumps(PROCESSOR))
    return str(folder)


def save_dinov2(folder):
    shapes = {"embeddings.cls_token": (1, 1, DIMS), "embeddings.position_embeddings": (1, 1 + GRID**2, DIMS)}
    shapes |= _layer("embeddings.patch_embeddings.projection", DIMS, 3, PATCH, PATCH)
    for at in (f"encoder.layer.{number}" for number in range(LAYERS)):
        for part in "attention.query", "attention.key", "attention.value", "output.dense":
            shapes |= _layer(f"{at}.attention.{part}", DIMS, DIMS)
        for n in 1, 2:
            shapes |= _layer(f"{at}.norm{n}", DIMS) | {f"{at}.layer_scale{n}.lambda1": (DIMS,)}
        shapes |= _perceptron(at)
    return _save(folder, SHAPE | {"model_type": "dinov2"}, shapes | _layer("layernorm", DIMS))


def save_siglip_without_tokenizer(folder):
    head = "vision_model.head"
    shapes = {
        "vision_model.embeddings.position_embedding.weight": (GRID**2, DIMS),
        f"{head}.probe": (1, 1, DIMS),
    }
    shapes |= _layer("vision_model.embeddings.patch_embedding", DIMS, 3, PATCH, PATCH)
    shapes |= _layer("vision_model.post_layernorm", DIMS) | _layer(f"{head}.layernorm", DIMS)
    shapes |= {
        f"{head}.attention.in_proj_weight": (3 * DIMS, DIMS),
        f"{head}.attention.in_proj_bias": (3 * DIMS,),
    }
    shapes |= _layer(f"{head}.attention.out_proj", DIMS, DIMS) | _perceptron(head)
    config = {"model_type": "siglip", "vision_config": SHAPE | {"num_hidden_layers": 0}, "text_config": {}}
    return _save(folder, config, shapes)


def naive_dinov2(folder, pixels):
    """The last hidden state of one prepared photo, in float64."""
    w = {name: value.astype(float) for name, value in load_file(f"{folder}/model.safetensors").items()}

    def linear(x, name):
        return x @ w[f"{name}.weight"].reshape(len(w[f"{name}.bias"]), -1).T + w[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 1e-6)
        return x * w[f"{name}.weight"] + w[f"{name}.bias"]

    starts = range(0, GRID * PATCH, PATCH)
    patches = np.array([pixels[:, y : y + PATCH, x : x + PATCH].ravel() for y in starts for x in starts])
    x = np.vstack([w["embeddings.cls_token"][0], linear(patches, "embeddings.patch_embeddings.projection")])
    x += w["embeddings.position_embeddings"][0]
    for at in (f"encoder.layer.{number}" for number in range(LAYERS)):
        parts = (f"{at}.attention.attention.{part}" for part in ("query", "key", "value"))
        heads = zip(*(np.hsplit(linear(norm(x, f"{at}.norm1"), part), HEADS) for part in parts), strict=True)
        mixed = np.hstack([softmax(q @ k.T / (DIMS / HEADS) ** 0.5, axis=1) @ v for q, k, v in heads])
        x += linear(mixed, f"{at}.attention.output.dense") * w[f"{at}.layer_scale1.lambda1"]
        hidden = linear(norm(x, f"{at}.norm2"), f"{at}.mlp.fc1")
        x += (
            linear(hidden * (1 + erf(hidden / 2**0.5)) / 2, f"{at}.mlp.fc2") * w[f"{at}.layer_scale2.lambda1"]
        )
    return norm(x, "layernorm")
