"""Compare `--from` with teaching the same examples anew.

    python -m jobs.taking_over TABLE PRESET

TABLE is an archive with its truth in NAME.truth.csv. Its examples and half of its other photos are the first
run. The other half is the second archive.
"""

import argparse
import shutil
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import htvw_dask
from jobs.archives.tables import measure


def compare(table: Path, preset: str, folder: Path) -> pd.DataFrame:
    rows, truth = (pd.read_csv(at, index_col="path") for at in (table, table.with_suffix(".truth.csv")))
    examples, others = rows.dropna(subset="labels"), rows[rows.labels.isna()].sample(frac=1, random_state=0)
    tables = {
        "first": pd.concat([examples, others[::2]]),
        "second": others[1::2],
        "both": pd.concat([examples, others[1::2]]),
        "truth": truth.loc[others.index[1::2]],
    }
    for name, part in tables.items():
        part.rename(lambda path: table.parent.absolute() / path).to_csv(folder / f"{name}.csv")
    run = partial(htvw_dask.run, config=preset, scheduler="threads", quiet=True)
    run(folder / "first.csv", folder / "old")
    run(folder / "second.csv", folder / "from", from_run=folder / "old")
    shutil.copytree(folder / "from/store", folder / "anew/store")  # so that no photo is described again
    run(folder / "both.csv", folder / "anew")
    return pd.DataFrame({name: measure(folder / name, folder / "truth.csv") for name in ("from", "anew")}).T


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("preset")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        print(compare(arguments.table, arguments.preset, Path(scratch)).round(3))
