"""Time `htvw update` beside a full run, on the synthetic vectors of jobs.scale_vectors.

    python -m jobs.update_cost FOLDER [--vectors N] [--dims N]

One in a hundred of the first 100,000 is labelled, so that training does not dwarf the index.
The first update finds nothing new. The second finds 1% more rows, which have no labels.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd

from jobs.figures import htvw
from jobs.scale_vectors import make_vectors

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--vectors", type=int, default=100_000)
    parser.add_argument("--dims", type=int, default=256)
    arguments = parser.parse_args()
    folder, n_vectors, run = arguments.folder.absolute(), arguments.vectors, arguments.folder / "run"
    source, vectors = make_vectors(folder / "all", n_vectors + n_vectors // 100, arguments.dims, 1)
    rows, table, file = pd.read_csv(source, dtype=str), folder / "vectors.csv", folder / "vectors.npy"
    rows.loc[min(n_vectors, 100_000) :, ["labels", "split"]] = None

    def provide(count: int) -> None:
        rows[:count].to_csv(table, index=False)
        np.save(file, np.load(vectors, mmap_mode="r")[:count])

    provide(n_vectors)
    (settings := folder / "settings.yaml").write_text(
        json.dumps({"features": {"own": {"kind": "vectors", "file": str(file)}}})
    )
    costs = {
        "a full run": htvw("run", table, "--out", run, "--config", settings, "--refit"),
        "nothing new": htvw("update", run),
    }
    provide(len(rows))
    costs["1% more"] = htvw("update", run)
    for name, cost in costs.items():
        share = cost.cpu_seconds / costs["a full run"].cpu_seconds
        print(f"{name}: {cost.cpu_seconds:.1f} CPU s, {share:.1%}; {cost.peak_bytes / 1e9:.1f} GB")
