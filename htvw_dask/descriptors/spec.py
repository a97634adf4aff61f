"""What a descriptor is asked to be. The definitions are in docs/descriptors.md."""

from dataclasses import dataclass
from typing import Literal

DescriptorType = Literal[
    "sift",
    "hue-sift",
    "rgb-sift",
    "opponent-sift",
    "c-sift",
    "rg-sift",
    "hsv-sift",
    "surf",
    "colour",
    "patch",
    "gist",
]
Sampling = Literal["dense", "harris-laplace"]


@dataclass(frozen=True)
class DescriptorSpec:
    type: DescriptorType = "sift"
    #: Where the SIFTs are taken. ``colour`` and ``patch`` are always dense, and SURF has its own detector.
    sampling: Sampling = "dense"
    #: The dense grid's cell sizes, and the distance between its patches, in pixels.
    bins: tuple[int, ...] = (4, 6, 8)
    step: int = 4
    #: RootSIFT, for the SIFTs.
    root: bool = True
    #: Append the patch's colour layout.
    colour: bool = False
    #: Follow the descriptors by those of the left-right mirrored photo.
    mirror: bool = False

    @property
    def dense(self) -> bool:
        return self.type in ("colour", "patch") or (self.type.endswith("sift") and self.sampling == "dense")
