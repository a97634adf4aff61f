"""Run the command on tables of a few examples in an archive, and measure annotations.csv against the truth.

    python -m jobs.archives.tables ARCHIVES_FOLDER PRESET --out PREFIX

Each NAME.truth.csv there has the labels of NAME.csv's unlabelled photos. Its run goes into PREFIX-NAME.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd

import htvw_dask
from htvw_dask.methods.statistics.metrics import mean_average_precision
from htvw_dask.publish.exports.tables import read_annotations
from htvw_dask.sources.reading import read_collection


def measure(run: Path, truth: Path) -> dict[str, float]:
    """Precision and F1 are pooled over the concepts. Only a concept with finds states a range."""
    shown = {row.path: row.positives for row in read_collection(str(truth)).rows}
    labels = {path: names for path, names, _ in read_annotations(str(run))}
    scores = pd.read_csv(run / "scores.csv", index_col="path").loc[list(shown)]
    stated = json.loads((run / "metrics.json").read_text())["archive"]["per_concept"]
    is_true, is_found = (
        np.array([[concept in names[path] for concept in scores] for path in shown])
        for names in (shown, labels)
    )
    right, found = (is_true & is_found).sum(axis=0), is_found.sum(axis=0)
    low, high = np.array([stated[concept]["precision_range"] for concept in scores])[found > 0].T
    real = (right[found > 0] / found[found > 0]).round(3)
    return {
        "precision": right.sum() / found.sum(),
        "F1": 2 * right.sum() / (found.sum() + is_true.sum()),
        "mAP": mean_average_precision(scores.to_numpy(), is_true),
        "ranges": len(real),
        "hold": ((low <= real) & (real <= high)).sum(),
        "width": (high - low).mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("archives", type=Path)
    parser.add_argument("preset")
    parser.add_argument("--out", required=True)
    parser.add_argument("--scheduler")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments, figures = parser.parse_args(), {}
    options = {"config": arguments.preset, "scheduler": arguments.scheduler, "workers": arguments.workers}
    for truth in sorted(arguments.archives.glob("*.truth.csv")):
        name = truth.name.removesuffix(".truth.csv")
        run = Path(f"{arguments.out}-{name}")
        htvw_dask.run(truth.with_name(f"{name}.csv"), run, overrides=arguments.set, quiet=True, **options)
        figures[name] = measure(run, truth)
    table = pd.DataFrame(figures).T
    table.loc["mean"] = table.mean()
    print(table.round(3))


if __name__ == "__main__":
    main()
