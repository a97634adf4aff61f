"""Run one of the visual-word paper's four benchmarks from its own layout, under its usual protocol.

    python -m jobs.protocols scene15|caltech101|uiuc-sports|voc2007 FOLDER --out FOLDER [--config PRESET]

The first three have a folder for each class. They are split at random, once for each seed, and give the mean
and deviation of the mean per-class accuracy. VOC 2007 has one fixed split and gives the interpolated AP.
"""

import argparse
import csv
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import htvw_dask
from htvw_dask.errors import InputError
from htvw_dask.sources.reading import read_collection


class Protocol(NamedTuple):
    n_train: int  # of each class
    n_test: int | None  # None takes the rest


PROTOCOLS = {
    "scene15": Protocol(100, None),
    "caltech101": Protocol(30, None),
    "uiuc-sports": Protocol(70, 60),
}
#: Caltech-101 ships this folder of clutter beside its 101 classes.
NOT_A_CLASS = "BACKGROUND_Google"


def photos_by_class(collection: str) -> dict[str, list[str]]:
    """A photo's class is the folder that it lies in, whatever is above that."""
    classes = defaultdict(list)
    for location in sorted(row.location for row in read_collection(collection).rows):
        classes[location.split("/")[-2]].append(location)
    return {name: classes[name] for name in sorted(classes) if name != NOT_A_CLASS}


def draw_split(classes: dict[str, list[str]], protocol: Protocol, seed: int) -> list[tuple[str, str, str]]:
    """The path, class and split of each photo that takes part."""
    rng, rows = np.random.default_rng(seed), []
    for name, paths in classes.items():
        if len(paths) <= protocol.n_train:
            raise InputError(f"{name} has {len(paths)} photos, and the protocol trains on {protocol.n_train}")
        drawn = [paths[number] for number in rng.permutation(len(paths))]
        rows += [(path, name, "train") for path in drawn[: protocol.n_train]]
        rows += [(path, name, "test") for path in drawn[protocol.n_train :][: protocol.n_test]]
    return rows


def run_benchmark(benchmark: str, folder: str, out: Path, n_splits: int, **options: Any) -> list[float]:
    """Each split's figure. The splits share a run folder, and so the descriptors."""
    if benchmark == "voc2007":
        return [htvw_dask.run(folder, out / "run", **options).metrics["test"]["miap"]]
    classes, figures = photos_by_class(folder), []
    out.mkdir(parents=True, exist_ok=True)
    for seed in range(n_splits):
        table = out / f"split-{seed}.csv"
        with table.open("w", newline="", encoding="utf-8") as stream:
            rows = draw_split(classes, PROTOCOLS[benchmark], seed)
            csv.writer(stream).writerows([("path", "labels", "split"), *rows])
        result = htvw_dask.run(table, out / "run", overrides={"labels.exclusive": True}, **options)
        figures.append(result.metrics["test"]["accuracy"])
    return figures


def mean_and_deviation(figures: Sequence[float]) -> str:
    percentages = 100 * np.array(figures)
    return f"{percentages.mean():.1f}" + (f" ± {percentages.std(ddof=1):.1f}" if len(figures) > 1 else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmark", choices=[*PROTOCOLS, "voc2007"])
    parser.add_argument("folder")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--config", default="default")
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--scheduler")
    args = parser.parse_args()
    try:
        figures = run_benchmark(
            args.benchmark, args.folder, args.out, args.splits, config=args.config, scheduler=args.scheduler
        )
    except InputError as error:
        parser.exit(2, f"error: {error}\n")
    measure = "interpolated AP" if args.benchmark == "voc2007" else f"accuracy over {len(figures)} splits"
    print(f"{args.benchmark}, {args.config}: {measure}: {mean_and_deviation(figures)}")


if __name__ == "__main__":
    main()
