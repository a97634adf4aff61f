"""DINOv2 and SigLIP as ONNX graphs, from their publishers' weights. Each takes one photo or one text."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from htvw_dask.index.backbones.architectures import ACTIVATIONS
from htvw_dask.index.backbones.onnx_graph import Graph
from htvw_dask.methods.arrays import Array

#: Gives a weight by its name, as float32.
Weights = Callable[[str], Array]
#: A layer's weight, (n_out, n_in), and its bias.
Affine = tuple[Array, Array]


@dataclass
class Encoder:
    """Adds the layers of a transformer, which work on (n_tokens, n_dims), to a graph."""

    graph: Graph
    weights: Weights
    config: Mapping[str, Any]

    def affine(self, name: str, scale: str = "") -> Affine:
        """A `scale` for each output, such as DINOv2 has, is folded in."""
        factors = self.weights(scale) if scale else np.ones(1, np.float32)
        return self.weights(f"{name}.weight") * factors[:, None], self.weights(f"{name}.bias") * factors

    def norm(self, x: str, name: str) -> str:
        weight, bias = self.weights(f"{name}.weight"), self.weights(f"{name}.bias")
        return self.graph.op("LayerNormalization", x, weight, bias, epsilon=self.config["layer_norm_eps"])

    def attention(self, query: str, x: str, projections: list[Affine], output: Affine) -> str:
        graph, inputs = self.graph, zip((query, x, x), projections, strict=True)
        batched = [graph.op("Unsqueeze", graph.linear(each, *layer), [0]) for each, layer in inputs]
        mixed = graph.op(
            "com.microsoft:MultiHeadAttention", *batched, num_heads=self.config["num_attention_heads"]
        )
        return graph.linear(graph.op("Squeeze", mixed, [0]), *output)

    def perceptron(self, x: str, first: Affine, second: Affine) -> str:
        hidden = self.graph.op(
            "com.microsoft:" + ACTIVATIONS[self.config["hidden_act"]], self.graph.linear(x, *first)
        )
        return self.graph.linear_after_gelu(hidden, *second)

    def patches(self, name: str, added: Array) -> str:
        """Embed the input, which has a row for each patch, and add the positions."""
        weight = self.weights(f"{name}.weight")
        product = self.graph.op("MatMul", "x", weight.reshape(len(weight), -1).T)
        return self.graph.op("Add", product, added + self.weights(f"{name}.bias"))


def _resized(positions: Array, side: int) -> Array:
    """Interpolate a square of position embeddings as transformers does: bicubic, without antialiasing."""
    grid = positions.reshape(round(len(positions) ** 0.5), -1, positions.shape[1]).transpose(2, 0, 1)
    planes = [cv2.resize(np.ascontiguousarray(p), (side, side), interpolation=cv2.INTER_CUBIC) for p in grid]
    return np.stack(planes, axis=-1).reshape(side**2, -1)


def dinov2(encoder: Encoder, side: int) -> list[str]:
    """Return the last hidden state, whose first row is the summary, for `side` × `side` patches."""
    graph, positions = encoder.graph, encoder.weights("embeddings.position_embeddings")[0]
    x = encoder.patches("embeddings.patch_embeddings.projection", _resized(positions[1:], side))
    x = graph.op("Concat", encoder.weights("embeddings.cls_token")[0] + positions[0], x, axis=0)
    for at in (f"encoder.layer.{number}" for number in range(encoder.config["num_hidden_layers"])):
        projections = [
            encoder.affine(f"{at}.attention.attention.{part}") for part in ("query", "key", "value")
        ]
        normed = encoder.norm(x, f"{at}.norm1")
        output = encoder.affine(f"{at}.attention.output.dense", f"{at}.layer_scale1.lambda1")
        x = graph.op("Add", x, encoder.attention(normed, normed, projections, output))
        layers = (
            encoder.affine(f"{at}.mlp.fc1"),
            encoder.affine(f"{at}.mlp.fc2", f"{at}.layer_scale2.lambda1"),
        )
        x = graph.op("Add", x, encoder.perceptron(encoder.norm(x, f"{at}.norm2"), *layers))
    return [encoder.norm(x, "layernorm")]


def _siglip_perceptron(encoder: Encoder, x: str, at: str, norm: str) -> str:
    layers = encoder.affine(f"{at}.mlp.fc1"), encoder.affine(f"{at}.mlp.fc2")
    return encoder.graph.op("Add", x, encoder.perceptron(encoder.norm(x, f"{at}.{norm}"), *layers))


def _siglip_layers(encoder: Encoder, x: str, half: str) -> str:
    for at in (f"{half}.encoder.layers.{number}" for number in range(encoder.config["num_hidden_layers"])):
        *projections, output = (
            encoder.affine(f"{at}.self_attn.{part}_proj") for part in ("q", "k", "v", "out")
        )
        normed = encoder.norm(x, f"{at}.layer_norm1")
        x = encoder.graph.op("Add", x, encoder.attention(normed, normed, projections, output))
        x = _siglip_perceptron(encoder, x, at, "layer_norm2")
    return x


def siglip(encoder: Encoder, side: int) -> list[str]:
    """Return the last hidden state, and the summary that a learned probe draws from it."""
    weights, head = encoder.weights, "vision_model.head"
    positions = _resized(weights("vision_model.embeddings.position_embedding.weight"), side)
    x = _siglip_layers(
        encoder, encoder.patches("vision_model.embeddings.patch_embedding", positions), "vision_model"
    )
    x = encoder.norm(x, "vision_model.post_layernorm")
    packed = (np.split(weights(f"{head}.attention.in_proj_{part}"), 3) for part in ("weight", "bias"))
    probe, output = (
        encoder.graph.op("Identity", weights(f"{head}.probe")[0]),
        encoder.affine(f"{head}.attention.out_proj"),
    )
    summary = encoder.attention(probe, x, list(zip(*packed, strict=True)), output)
    return [x, _siglip_perceptron(encoder, summary, head, "layernorm")]


def siglip_text(encoder: Encoder) -> list[str]:
    """The input has the embedding of each of a text's tokens. The last row of the result sums it up."""
    x = encoder.graph.op("Add", "x", encoder.weights("text_model.embeddings.position_embedding.weight"))
    x = encoder.norm(_siglip_layers(encoder, x, "text_model"), "text_model.final_layer_norm")
    return [encoder.graph.linear(x, *encoder.affine("text_model.head"))]
