"""Time each stage beside its peers, on real photos, and check that the results agree.

    python -m jobs.benchmark SCENES MULTI_LABEL [--only PART]...

SCENES is a CSV table with one label a photo and both splits. MULTI_LABEL is a labelled collection of at least
3,000 photos. It needs the `dev` extra and VLFeat (Debian: libvlfeat-dev). Kernels run on one thread, in turns
with their peers, and each time is the median CPU time of up to five turns.
"""

import argparse
from collections.abc import Iterable
from itertools import chain

import cv2
from threadpoolctl import threadpool_info, threadpool_limits

from jobs.peers import vlfeat_sift
from jobs.speed import descriptors, encoders, learners, shards, whole
from jobs.speed.timing import machine

PARTS = {
    "sift": descriptors.sift,
    "fisher": encoders.fisher,
    "vlad": encoders.vlad,
    "search": encoders.search,
    "codebook": encoders.codebook,
    "graph": learners.graph,
    "svms": learners.svms,
    "shards": shards.shards,
    "commands": whole.commands,
}


def print_table(header: list[str], rows: Iterable[list[str]]) -> None:
    for cells in chain([header, ["---"] * len(header)], rows):
        print(f"| {' | '.join(cells)} |", flush=True)
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenes")
    parser.add_argument("multi_label")
    parser.add_argument("--only", action="append", choices=[*PARTS, "descriptors"])
    args = parser.parse_args()
    if not vlfeat_sift.available():
        parser.error("VLFeat is not installed (Debian: libvlfeat-dev)")
    wanted = args.only or [*PARTS, "descriptors"]
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        kernels = sorted({f"{pool['prefix']} {pool.get('architecture', '')}" for pool in threadpool_info()})
        product, copy = (speed / 1e9 for speed in machine())
        print(f"matrix product {product:.0f} GFLOP/s; copy {copy:.0f} GB/s; {', '.join(kernels)}\n")
        parts = [
            PARTS[name](args.multi_label if name == "svms" else args.scenes)
            for name in PARTS
            if name in wanted
        ]
        print_table(["work", "htvw", "peer", "its figure", "ratio", "agreement and limit"], chain(*parts))
        if "descriptors" in wanted:
            header = [
                "descriptor",
                "a photo",
                "ms a photo",
                "a second",
                "time over a copy of input and output",
            ]
            print_table(header, descriptors.throughputs(args.scenes))


if __name__ == "__main__":
    main()
