"""Time dense SIFT beside VLFeat, then every descriptor, on a collection's photos and one thread.

    python -m jobs.bench_descriptors COLLECTION [--photos N]

A time is the median over the photos of the CPU time for one, after compiling and without decoding.
Ours runs from RGB to quantised RootSIFT with frames. VLFeat's runs from a ready grey plane, through
its smoothing and its fast ``dsift``, to floats. The two take three turns each over the photos.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any, get_args

import numpy as np
from threadpoolctl import threadpool_limits

from htvw_dask.arrays import Array, unit_rows
from htvw_dask.descriptors.channels import plane
from htvw_dask.descriptors.describe import DescriptorSpec, DescriptorType, Photo, Sampling, n_dims
from htvw_dask.errors import PhotoError
from htvw_dask.io.collection import read_collection
from htvw_dask.io.files import read_bytes
from htvw_dask.io.images import decode
from jobs.peers import vlfeat_sift


def read_photos(collection: str, n_photos: int) -> list[Array]:
    """Up to n_photos, spread evenly over the collection."""
    rows, photos = read_collection(collection).rows, []
    for row in rows[:: max(len(rows) // n_photos, 1)][:n_photos]:
        try:
            photos.append(decode(read_bytes(row.location), size=256))
        except PhotoError as error:
            print(f"skipped {row.location}: {error}")
    return photos


def timed(function: Callable[..., Any], *args: Any) -> tuple[float, Any]:
    start = time.thread_time()
    result = function(*args)
    return time.thread_time() - start, result


def n_described(rgb: Array, specs: list[DescriptorSpec]) -> int:
    photo = Photo(rgb)
    return sum(len(photo.describe(spec).values) for spec in specs)


def beside_vlfeat(photos: list[Array], size: int, step: int) -> str:
    spec = DescriptorSpec(bins=(size,), step=step)
    greys, cosines = [plane(rgb, "grey") for rgb in photos], []
    for rgb, grey in zip(photos, greys, strict=True):
        plain = Photo(rgb).describe(DescriptorSpec(bins=(size,), step=step, root=False)).values
        if len(plain):
            expected, _ = vlfeat_sift.dense_sift(grey, size, step)
            described = plain.any(axis=1)  # VLFeat has no contrast threshold
            cosines.append((unit_rows(plain.astype(np.float32)) * unit_rows(expected)).sum(axis=1)[described])
    our_runs, their_runs = [], []
    for _round in range(3):
        our_runs += [timed(n_described, rgb, [spec]) for rgb in photos]
        their_runs += [timed(vlfeat_sift.dense_sift, grey, size, step)[0] for grey in greys]
    (ours, n), theirs = np.median(our_runs, axis=0), np.median(their_runs)
    cosine = np.median(np.concatenate(cosines))
    return f"| {size} | {step} | {n / ours:,.0f} | {n / theirs:,.0f} | {theirs / ours:.1f} | {cosine:.5f} |"


def throughput(photos: list[Array], specs: list[DescriptorSpec]) -> str:
    seconds, n = np.median([timed(n_described, rgb, specs) for rgb in photos], axis=0)
    return f"{n:,.0f} | {1000 * seconds:.1f} | {n / seconds:,.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("collection")
    parser.add_argument("--photos", type=int, default=100, help="how many photos to time")
    arguments = parser.parse_args()
    photos = read_photos(arguments.collection, arguments.photos)
    specs = [
        DescriptorSpec(kind, sampling)
        for kind in get_args(DescriptorType)
        for sampling in get_args(Sampling)
        if sampling == "dense" or kind.endswith("sift")
    ]
    with threadpool_limits(1):
        n_described(photos[0], specs)
        print(
            f"{len(photos)} photos of {np.median([rgb.size // 3 for rgb in photos]):,.0f} pixels (median)\n"
        )
        if vlfeat_sift.available():
            print("| bin | step | htvw, descriptors/s | VLFeat, descriptors/s | ratio | median cosine |")
            print("|---" * 6 + "|")
            for size in (4, 6, 8):
                print(beside_vlfeat(photos, size, 4))
        else:
            print("VLFeat is not installed (Debian: libvlfeat-dev), so there is no comparison.")
        print("\n| descriptor | dimensions | descriptors a photo | ms a photo | descriptors/s |")
        print("|---" * 5 + "|")
        for spec in specs:
            name = f"{spec.type}, {spec.sampling}" if spec.type.endswith("sift") else spec.type
            print(f"| {name} | {n_dims(spec)} | {throughput(photos, [spec])}")
        print(f"| all {len(specs)} from one photo | | {throughput(photos, specs)}")


if __name__ == "__main__":
    main()
