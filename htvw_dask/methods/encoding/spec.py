"""What an encoder is asked to be. The formulas are in docs/methods/topology.md."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

Method: TypeAlias = Literal[
    "hard", "soft", "localized-soft", "llc", "sparse", "salient", "super-vector", "vlad", "fisher"
]


@dataclass(frozen=True)
class TopologySpec:
    #: Words in a constellation: an active word and `order` - 1 related ones. 1 turns the topology off.
    order: int = 1
    #: θ, in degrees: any two edges of a word are further apart than this.
    angle: float = 60.0
    #: τ: an edge is shorter than this many times the word's shortest. None sets no limit.
    ratio: float | None = None
    #: The most edges that a word keeps.
    cap: int = 8
    #: "random" is a control: each word keeps its number of edges, but they lead to random words.
    edges: Literal["related", "random"] = "related"
    #: Of an edge's share, beside the word's own.
    weight: float = 1.0


@dataclass(frozen=True)
class EncoderSpec:
    method: Method
    n_words: int
    #: Principal components kept of a descriptor. None keeps the descriptor.
    pca: int | None = None
    #: Append each descriptor's x and y.
    position: bool = False
    #: Nearest words used by localized-soft, llc and salient.
    neighbours: int = 5
    topology: TopologySpec = TopologySpec()
    pooling: Literal["sum", "max"] = "sum"
    #: (rows, columns) of each level.
    pyramid: tuple[tuple[int, int], ...] = ((1, 1),)
    power: float = 0.5
    #: With "hard", TOP-SURF: weight by idf and keep this many of each region's largest values.
    top: int | None = None
