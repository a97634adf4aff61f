"""The table of descriptors, and a descriptor's options. See docs/methods/descriptors.md."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias


class DescriptorKind(NamedTuple):
    #: The file in this package. describe.py says what it must define.
    module: str
    n_dims: int
    #: Where it is computed. With "either", `DescriptorSpec.sampling` chooses the grid or keypoints.
    where: Literal["grid", "keypoints", "either", "whole photo"]
    #: For the SIFTs: the planes of channels.py, in the order of the values.
    planes: tuple[str, ...] = ("grey",)


DESCRIPTORS = {
    "sift": DescriptorKind("sift", 128, "either"),
    "hue-sift": DescriptorKind("hue", 165, "either"),
    "rgb-sift": DescriptorKind("sift", 384, "either", ("red", "green", "blue")),
    "opponent-sift": DescriptorKind("sift", 384, "either", ("red-green", "yellow-blue", "intensity")),
    "c-sift": DescriptorKind("sift", 384, "either", ("red-green share", "yellow-blue share", "intensity")),
    "rg-sift": DescriptorKind("sift", 384, "either", ("red share", "green share", "intensity")),
    "hsv-sift": DescriptorKind("sift", 384, "either", ("hue", "saturation", "value")),
    "surf": DescriptorKind("surf", 64, "keypoints"),
    "colour": DescriptorKind("colour", 96, "grid"),
    "patch": DescriptorKind("patch", 38, "grid"),
    "gist": DescriptorKind("gist", 512, "whole photo"),
}
DescriptorType: TypeAlias = Literal[*DESCRIPTORS]  # type: ignore[valid-type]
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
    def kind(self) -> DescriptorKind:
        return DESCRIPTORS[self.type]

    @property
    def dense(self) -> bool:
        return self.kind.where == "grid" or (self.kind.where == "either" and self.sampling == "dense")
