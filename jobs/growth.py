"""Grow an index from half of a table to all of it, and give each step's mAP, and that of a fresh run.

    python -m jobs.growth TABLE PRESET --out FOLDER [--steps 10] [--drift SHARE...] [--by-class]

Each --drift is a value of MAX_DRIFT to try. At 0 all is fitted again at each step, but for the visual words.
With --by-class, whole classes arrive one after the other, which is the hardest case for Nyström's extension.
"""

import argparse
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

import htvw_dask
from htvw_dask.runtime import cache


def grown(rows: pd.DataFrame, sizes: list[int], folder: Path, preset: str, drift: float) -> list[float]:
    figures: list[float] = []
    for size in sizes:
        rows[:size].to_csv(table := folder / "photos.csv", index=False)
        with patch.object(cache, "MAX_DRIFT", drift if figures else 0):
            result = htvw_dask.run(table, folder / "run", config=preset, scheduler="threads", quiet=True)
        figures.append(result.metrics["test"]["map"])
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("preset")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--drift", type=float, nargs="+", default=[cache.MAX_DRIFT])
    parser.add_argument("--by-class", action="store_true")
    arguments = parser.parse_args()
    photos = pd.read_csv(arguments.table, dtype=str, keep_default_na=False).sample(frac=1, random_state=0)
    photos["path"] = [arguments.table.parent.absolute() / path for path in photos.path]
    photos = photos.sort_values("labels", kind="stable") if arguments.by_class else photos
    steps = np.linspace(len(photos) // 2, len(photos), arguments.steps + 1).astype(int).tolist()
    arguments.out.mkdir(parents=True, exist_ok=True)
    maps = {drift: grown(photos, steps, arguments.out, arguments.preset, drift) for drift in arguments.drift}
    print(pd.DataFrame(maps, steps).round(4))
    fresh = htvw_dask.run(
        arguments.out / "photos.csv",
        arguments.out / "fresh",
        config=arguments.preset,
        scheduler="threads",
        quiet=True,
    )
    print(f"a fresh run of all: {fresh.metrics['test']['map']:.4f}")
