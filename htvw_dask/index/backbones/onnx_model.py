"""DINOv2 and SigLIP on the processor, without torch."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open

from htvw_dask.index.backbones import transformer
from htvw_dask.index.backbones.architectures import BuiltIn
from htvw_dask.index.backbones.onnx_graph import Graph
from htvw_dask.methods.arrays import Array


@dataclass(eq=False)
class OnnxModel:
    folder: Path
    kind: BuiltIn
    int8: bool

    @property
    def computed_with(self) -> str:
        return f"cpu, {'int8' if self.int8 else 'float32'}, ONNX Runtime"

    def _opened(self) -> Any:
        return safe_open(self.folder / "model.safetensors", "np")

    def _compile(
        self, layers: Callable[[transformer.Encoder], list[str]], config: dict[str, Any], *, int8: bool
    ) -> Callable[[Array], list[Array]]:
        def weights(name: str) -> Array:
            with self._opened() as file:  # or all that was read would stay mapped
                return np.asarray(file.get_tensor(name), np.float32)

        return (graph := Graph(int8=int8)).compile(layers(transformer.Encoder(graph, weights, config)))

    @cached_property
    def _seeing(self) -> Callable[[Array], list[Array]]:
        """Each half of a model is loaded when it is first needed."""
        layers = {"dinov2": transformer.dinov2, "siglip": transformer.siglip}[self.kind.name]
        return self._compile(
            lambda encoder: layers(encoder, self.kind.grid), self.kind.vision, int8=self.int8
        )

    def prepare(self, rgb: Array, **options: Any) -> Array:
        return self.kind.prepare(rgb, **options)

    def forward(self, pixels: Sequence[Array]) -> tuple[Array, Array | None]:
        """One photo at a time, so that its vector depends on no other."""
        grid, size = self.kind.grid, self.kind.vision["patch_size"]
        cut = (
            picture[:, : grid * size, : grid * size].reshape(3, grid, size, grid, size) for picture in pixels
        )
        outputs = [self._seeing(patches.transpose(1, 3, 0, 2, 4).reshape(grid**2, -1)) for patches in cut]
        return np.array([each[0] for each in outputs]), np.array([each[-1][0] for each in outputs])

    @cached_property
    def _reading(self) -> tuple[Any, Callable[[Array], list[Array]]]:
        from tokenizers import Tokenizer

        if (config := self.kind.text) is None:
            raise ValueError("htvw compares words with pictures only in models of SigLIP's kind")
        if not (file := self.folder / "tokenizer.json").is_file():
            raise ValueError(f"it has no {file.name}")
        tokenizer, length = Tokenizer.from_file(str(file)), config["max_position_embeddings"]
        pad = json.loads((self.folder / "tokenizer_config.json").read_text())["pad_token"]
        tokenizer.enable_truncation(length)
        tokenizer.enable_padding(pad_id=tokenizer.token_to_id(pad), length=length)
        return tokenizer, self._compile(transformer.siglip_text, config, int8=False)

    def read(self, texts: Sequence[str]) -> Array:
        """Give each text a vector that compares with a photo's summary. SigLIP learned padded lower case.

        Of the table of token embeddings, which is most of the file, only the needed rows are read.
        """
        tokenizer, layers = self._reading
        with self._opened() as file:
            table = file.get_slice("text_model.embeddings.token_embedding.weight")
            rows = [[table[at : at + 1][0] for at in tokenizer.encode(text.lower()).ids] for text in texts]
        return np.array([layers(np.array(tokens, np.float32))[0][-1] for tokens in rows])
