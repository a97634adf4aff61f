"""A model with the outputs of a vision transformer: a class token, a register, and 4 × 4 patch tokens."""

from pathlib import Path
from typing import ClassVar

import numpy as np
from PIL import Image, ImageOps

SIDE, N_DIMS = 32, 24


def save_toy(folder, seed):
    folder.mkdir(exist_ok=True)
    for name in "config.json", "preprocessor_config.json":
        (folder / name).write_text("{}")
    (folder / "model.safetensors").write_text(str(seed))
    return str(folder)


class ToyModel:
    #: The size of every batch so far, and every folder that was loaded.
    batches: ClassVar[list[int]] = []
    loads: ClassVar[list[str]] = []

    computed_with = "cpu, float64, NumPy"

    def __init__(self, folder, _):
        seed = int(Path(folder, "model.safetensors").read_text())
        self.weights = np.random.default_rng(seed).normal(0, 0.1, (3 * 8 * 8, N_DIMS))
        self.loads.append(str(folder))

    def prepare(self, rgb, do_rescale=True, do_normalize=True):
        """The middle square."""
        pixels = np.asarray(ImageOps.fit(Image.fromarray(rgb), (SIDE, SIDE)), np.float32).transpose(2, 0, 1)
        return pixels / 255 - 0.5 if do_rescale and do_normalize else pixels

    def forward(self, pixels):
        self.batches.append(len(pixels))
        patches = np.reshape(pixels, (-1, 3, 4, 8, 4, 8)).transpose(0, 2, 4, 1, 3, 5).reshape(-1, 16, 192)
        tokens = np.tanh(patches @ self.weights)
        leading = [tokens.std(axis=1, keepdims=True), np.ones_like(tokens[:, :1])]
        return np.concatenate([*leading, tokens], axis=1).astype(np.float32), None
