"""Recognise the models whose layers transformer.py has, and prepare photos as their processors do."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from safetensors import SafetensorError, safe_open

from htvw_dask.methods.arrays import Array

ACTIVATIONS = {"gelu": "Gelu", "gelu_pytorch_tanh": "FastGelu"}
_BASE = {"num_hidden_layers": 12, "num_attention_heads": 12, "layer_norm_eps": 1e-6}
_SIGLIP = _BASE | {"hidden_act": "gelu_pytorch_tanh", "patch_size": 16, "max_position_embeddings": 64}
#: By `model_type`: what transformers takes for granted in config.json, and a weight of the plain variant.
_KNOWN = {
    "dinov2": (_BASE | {"hidden_act": "gelu", "patch_size": 14}, "encoder.layer.0.mlp.fc1.weight"),
    "siglip": (_SIGLIP, "vision_model.head.probe"),
}


@dataclass(frozen=True, eq=False)
class BuiltIn:
    name: str
    vision: dict[str, Any]
    text: dict[str, Any] | None
    processor: dict[str, Any]
    #: So many patches a side.
    grid: int

    def prepare(self, rgb: Array, *, do_rescale: bool = True, do_normalize: bool = True) -> Array:
        """From uint8 (height, width, 3) to float32 (3, side, side)."""
        settings, size, (height, width) = self.processor, self.processor["size"], rgb.shape[:2]
        if short := size.get("shortest_edge"):
            size = {
                "width": int(short * width / min(height, width)),
                "height": int(short * height / min(height, width)),
            }
        pixels = np.asarray(
            Image.fromarray(rgb).resize((size["width"], size["height"]), settings["resample"])
        )
        if settings.get("do_center_crop"):
            side = settings["crop_size"]["height"]
            top, left = ((length - side) // 2 for length in pixels.shape[:2])
            pixels = pixels[top : top + side, left : left + side]
        planes = pixels.transpose(2, 0, 1).astype(np.float32, order="C")
        if do_rescale:
            planes *= settings["rescale_factor"]
        if do_normalize:
            planes -= np.reshape(settings["image_mean"], (3, 1, 1)).astype(np.float32)
            planes /= np.reshape(settings["image_std"], (3, 1, 1)).astype(np.float32)
        return planes


def built_in(folder: Path, grid: int | None) -> BuiltIn | None:
    """With a `grid`, the whole photo is scaled to that. None for any other model, which needs torch."""
    with suppress(OSError, ValueError, KeyError, TypeError, SafetensorError):
        config, processor = (
            json.loads((folder / f"{n}config.json").read_text()) for n in ("", "preprocessor_")
        )
        defaults, weight = _KNOWN[name := config["model_type"]]
        vision = defaults | config.get("vision_config", config)
        with safe_open(folder / "model.safetensors", "np") as file:
            file.get_slice(weight)
        if grid:
            size = dict.fromkeys(("width", "height"), grid * vision["patch_size"])
            processor |= {"size": size, "do_center_crop": False}
        side = processor["crop_size" if processor.get("do_center_crop") else "size"]["height"]
        is_plain = all(processor[f"do_{step}"] for step in ("resize", "rescale", "normalize"))
        if is_plain and vision["hidden_act"] in ACTIVATIONS and "quantization_config" not in config:
            text = defaults | config["text_config"] if "text_config" in config else None
            return BuiltIn(name, vision, text, processor, side // vision["patch_size"])
    return None
