"""The visual-word paper's kind of study: encoder × order × codebook size, with two controls.

    python -m jobs.topology_study COLLECTION --out FOLDER [--splits 3] [--train 100] [--words 128 512]

The collection has a folder for each class. Some photos of each class serve only to fit the codebooks. The
others are split at random. It writes study.md and study.png, and keeps what it has finished in FOLDER.
"""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np
from threadpoolctl import threadpool_limits

from htvw_dask.methods.encoding.spec import EncoderSpec, Method, TopologySpec
from htvw_dask.runtime.storage import store
from jobs.protocols import mean_and_deviation, photos_by_class
from jobs.topology.accuracy import describe_batch, measure
from jobs.topology.enumeration import timings

ORDERS = (1, 2, 3, 5)
RANDOM, PLAIN = "order 3, random edges", "order 1, equal length"
COLUMNS = {f"order {order}": TopologySpec(order) for order in ORDERS} | {
    RANDOM: TopologySpec(3, edges="random")
}
VECTOR_ENCODERS = ("super-vector", "vlad", "fisher")
#: A vector encoder's codebook is so many times smaller.
SMALLER = 16
PYRAMID = (1, 1), (2, 2), (3, 1)


class Cell(NamedTuple):
    method: str
    n_words: int
    column: str


def base_spec(method: Method, size: int) -> EncoderSpec:
    if method in VECTOR_ENCODERS:
        return EncoderSpec(method, max(size // SMALLER, 2), pca=64, position=True)
    return EncoderSpec(method, size, pooling="sum" if method in ("hard", "soft") else "max", pyramid=PYRAMID)


def plan(sizes: Sequence[int]) -> list[dict[Cell, EncoderSpec]]:
    """Groups of the table's cells that share a codebook, the slowest first."""
    groups: list[dict[Cell, EncoderSpec]] = []
    for size in sorted(sizes, reverse=True):
        bases = [base_spec(method, size) for method in get_args(Method)]
        plain: dict[tuple[bool, int], dict[Cell, EncoderSpec]] = {}
        for base in bases:
            longer = replace(base, n_words=base.n_words * (1 + base.topology.cap))
            family = base.method == "fisher", base.n_words
            plain.setdefault(family, {})[Cell(base.method, base.n_words, PLAIN)] = longer
        groups += plain.values()
        groups += [
            {Cell(b.method, b.n_words, name): replace(b, topology=t) for name, t in COLUMNS.items()}
            for b in bases
        ]
    return groups


def _lines(results: Mapping[Cell, store.Meta]) -> list[tuple[str, int]]:
    return sorted({cell[:2] for cell in results}, key=lambda line: (get_args(Method).index(line[0]), line[1]))


def table(results: Mapping[Cell, store.Meta]) -> Iterator[str]:
    yield f"| encoder | words | {' | '.join([*COLUMNS, PLAIN])} | ms: order 1, order 3, equal length |"
    yield "|---" * (len(COLUMNS) + 4) + "|"
    for method, n_words in _lines(results):
        own = {column: results[Cell(method, n_words, column)] for column in (*COLUMNS, PLAIN)}
        times = ", ".join(f"{own[column]['ms']:.1f}" for column in ("order 1", "order 3", PLAIN))
        figures = " | ".join(mean_and_deviation(cell["accuracy"]) for cell in own.values())
        yield f"| {method} | {n_words} | {figures} | {times} |"


def plot(results: Mapping[Cell, store.Meta], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 7), layout="constrained")
    panels = dict(zip(get_args(Method), figure.subplots(3, 3, sharey=True).flat, strict=True))
    for method, n_words in _lines(results):
        found = 100 * np.array([results[Cell(method, n_words, c)]["accuracy"] for c in (*COLUMNS, PLAIN)])
        means, panel = found.mean(axis=1), panels[method]
        line = panel.errorbar(ORDERS, means[:4], found[:4].std(axis=1), marker="o", label=f"{n_words} words")
        panel.plot(3, means[4], "x", color=line[0].get_color(), markersize=11)
        panel.axhline(means[5], linestyle=":", color=line[0].get_color())
        panel.set(title=method, xticks=ORDERS)
        panel.legend(loc="lower right")
    figure.supxlabel("order (cross: random edges; dotted: a plain codebook of equal length)")
    figure.supylabel("accuracy, %")
    figure.savefig(path, dpi=80)


def study(collection: str, out: Path, sizes: list[int], n_train: int, n_splits: int, n_workers: int) -> str:
    rng, root = np.random.default_rng(0), str(out.absolute())
    shuffled = [rng.permutation(paths).tolist() for paths in photos_by_class(collection).values()]
    n_aside = max(n_train // 10, 1)
    aside = [path for paths in shuffled for path in paths[:n_aside]]
    used = [path for paths in shuffled for path in paths[n_aside:]]
    counts = [len(paths) - n_aside for paths in shuffled]
    classes = np.repeat(np.arange(len(counts)), counts)
    splits = np.array(
        [np.concatenate([rng.permutation(n) < n_train for n in counts]) for _ in range(n_splits)]
    )
    groups = plan(sizes)
    with ProcessPoolExecutor(n_workers, initializer=threadpool_limits, initargs=(1,)) as pool:
        parts = [aside, *(used[start : start + 128] for start in range(0, len(used), 128))]
        first, *batches = pool.map(partial(describe_batch, root), parts)
        futures = [
            pool.submit(measure, root, list(g.values()), [first], batches, classes, splits) for g in groups
        ]
        results = {
            c: found
            for g, f in zip(groups, futures, strict=True)
            for c, found in zip(g, f.result(), strict=True)
        }
    with threadpool_limits(1):
        points = rng.permutation(store.read(first)["values"]).astype(np.float32)
        text = "\n".join([*table(results), "", *timings(points, sizes), ""])
    (out / "study.md").write_text(text, encoding="utf-8")
    plot(results, out / "study.png")
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("collection")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--words", type=int, nargs="+", default=[128, 512])
    parser.add_argument("--train", type=int, default=100, help="photos of each class")
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--workers", type=int, default=2, help="each takes up to 3 GB on 15 Scenes")
    args = parser.parse_args()
    print(study(args.collection, args.out, args.words, args.train, args.splits, args.workers))


if __name__ == "__main__":
    main()
