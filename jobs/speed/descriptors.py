"""Dense SIFT beside VLFeat, and every descriptor's throughput, without decoding.

Ours runs from RGB to quantised RootSIFT with frames. VLFeat's runs from a ready grey plane, through its
smoothing and its fast ``dsift``, to floats.
"""

from collections.abc import Iterator
from functools import partial
from typing import get_args

import numpy as np

from htvw_dask.methods.arrays import Array, unit_rows
from htvw_dask.methods.descriptors.channels import plane
from htvw_dask.methods.descriptors.describe import DecodedPhoto, n_dims
from htvw_dask.methods.descriptors.spec import DescriptorSpec, DescriptorType, Sampling
from jobs.peers import vlfeat_sift
from jobs.speed.timing import in_turns, machine, photos, row

N_PHOTOS = 60


def _describe(pictures: list[Array], spec: DescriptorSpec) -> int:
    return sum(len(DecodedPhoto(rgb).describe(spec).values) for rgb in pictures)


def sift(collection: str) -> Iterator[list[str]]:
    pictures, cosines = photos(collection, N_PHOTOS), []
    greys = [plane(rgb, "grey") for rgb in pictures]
    for rgb, grey in zip(pictures, greys, strict=True):
        plain = DecodedPhoto(rgb).describe(DescriptorSpec(bins=(4,), root=False)).values
        products = unit_rows(plain.astype(np.float32)) * unit_rows(vlfeat_sift.dense_sift(grey, 4, 4)[0])
        cosines.append(products.sum(axis=1)[plain.any(axis=1)])  # VLFeat has no contrast threshold
    ours, theirs = in_turns(
        partial(_describe, pictures, DescriptorSpec(bins=(4,))),
        lambda: sum(len(vlfeat_sift.dense_sift(grey, 4, 4)[0]) for grey in greys),
    )
    agreement = f"median cosine {np.median(np.concatenate(cosines)):.5f}"
    yield row("dense SIFT, bin 4, step 4", "VLFeat", ours, theirs, agreement, ours.result)


def throughputs(collection: str) -> Iterator[list[str]]:
    pictures = photos(collection, N_PHOTOS // 3)
    for kind in get_args(DescriptorType):
        for sampling in get_args(Sampling)[: 2 if kind.endswith("sift") else 1]:
            spec = DescriptorSpec(kind, sampling)
            ((seconds, count),) = in_turns(partial(_describe, pictures, spec))
            n_bytes = count * n_dims(spec) + sum(rgb.nbytes for rgb in pictures)
            yield [
                f"{kind}, {sampling}" if kind.endswith("sift") else kind,
                f"{count / len(pictures):,.0f}",
                f"{1e3 * seconds / len(pictures):.2f}",
                f"{count / seconds / 1e3:,.1f}k",
                f"{seconds * machine()[1] / n_bytes:.0f}×",
            ]
