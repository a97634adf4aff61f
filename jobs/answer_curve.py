"""Answer a run's questions truly, and print how its labels improve, beside as many random questions.

    python -m jobs.answer_curve --archive RUN TRUTH [--archive RUN TRUTH ...] [--answers 20] [--page 5]

TRUTH is a table with the labels of the run's unlabelled photos. The answers go into a copy of RUN.
Precision and F1 are pooled over an archive's concepts, and then averaged over the archives.
"""

import argparse
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import htvw_dask
from htvw_dask.api.reviewing import Review

Truth = dict[str, set[str]]


def read_truth(table: Path) -> Truth:
    rows = pd.read_csv(table, dtype=str, keep_default_na=False)
    return {path: set(labels.split(";")) for path, labels in zip(rows.path, rows.labels, strict=True)}


def measure(run: Review, truth: Truth) -> dict[str, float]:
    n_right = n_found = n_true = 0
    held, widths = [], []
    for concept in run.concepts:
        right = [concept in truth[path] for path in run.found(concept)]
        n_right, n_found = n_right + sum(right), n_found + len(right)
        n_true += sum(concept in labels for labels in truth.values())
        if right:
            low, high = run.precision_range(concept)
            held.append(low - 1e-3 <= np.mean(right) <= high + 1e-3)
            widths.append(high - low)
    figures = {"precision": n_right / max(n_found, 1), "F1": 2 * n_right / (n_found + n_true)}
    return figures | {"ranges": len(held), "held": int(sum(held)), "width": sum(widths)}


def at_random(run: Review, truth: Truth) -> Callable[[str, int], list[str]]:
    rng = np.random.default_rng(0)
    orders = {concept: iter(rng.permutation(sorted(truth)).tolist()) for concept in run.concepts}
    return lambda concept, count: [next(orders[concept]) for _ in range(count)]


def curve(
    folder: Path, truth: Truth, n_answers: int, page: int, *, randomly: bool
) -> Iterator[dict[str, float]]:
    with (
        TemporaryDirectory(dir=folder.parent) as scratch,
        htvw_dask.open_run(shutil.copytree(folder, Path(scratch, "run"), copy_function=os.link)) as run,
    ):
        ask = at_random(run, truth) if randomly else run.ask
        for done in range(0, n_answers + 1, page):
            yield {"answers": done} | measure(run, truth)
            for concept in run.concepts if done < n_answers else ():
                paths = ask(concept, page)
                run.answer_all(
                    (run.gallery.number(p), concept, concept in truth[p], "asked" if randomly else None)
                    for p in paths
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--archive", nargs=2, type=Path, action="append", required=True, metavar=("RUN", "TRUTH")
    )
    parser.add_argument("--answers", type=int, default=20, help="for each concept")
    parser.add_argument("--page", type=int, default=5)
    arguments = parser.parse_args()
    points = pd.DataFrame(
        {"questions": questions, "archive": folder.name} | point
        for folder, table in arguments.archive
        for questions in ("asked", "random")
        for point in curve(
            folder, read_truth(table), arguments.answers, arguments.page, randomly=questions == "random"
        )
    )
    last = points[points.answers == points.answers.max()].set_index(["questions", "archive"])
    print(last[["precision", "F1", "ranges", "held"]].sort_index().round(2), end="\n\n")
    rounds = points.groupby(["questions", "answers"])
    shares = rounds[["held", "width"]].sum().div(rounds.ranges.sum(), axis=0)
    print(rounds[["precision", "F1"]].mean().join(shares).round(3))
