"""Train hundreds of rare concepts, and see how long it takes and how sensible their thresholds are.

    python -m jobs.rare_concepts TABLE --out FOLDER [--config PRESET]

TABLE is a CSV with tags and both splits. The concepts are its tags that 5 to 20 training photos have, and
they are learned from the pixels alone.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd

import htvw_dask
from htvw_dask.methods.statistics.metrics import ranking_curve
from htvw_dask.publish.exports.tables import read_scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--config", default="classic")
    args = parser.parse_args()
    rows = pd.read_csv(args.table, dtype=str, keep_default_na=False)
    has = rows.pop("tags").str.get_dummies(";").astype(bool)
    has = has.loc[:, has[rows["split"] == "train"].sum().between(5, 20)]
    rows["labels"] = [";".join(has.columns[own]) for own in has.to_numpy()]
    rows["path"] = [str(args.table.absolute().parent / path) for path in rows["path"]]
    args.out.mkdir(parents=True, exist_ok=True)
    rows.to_csv(table := args.out / "rare.csv", index=False)
    htvw_dask.run(table, run := args.out / "run", config=args.config)

    description, test = json.loads((run / "run.json").read_text()), (rows["split"] == "test").to_numpy()
    paths, concepts, scores = read_scores(str(run))
    scores, truth = (
        pd.DataFrame(scores, paths).loc[rows["path"][test]].to_numpy(),
        has[concepts].to_numpy()[test],
    )
    print(f"{len(concepts)} concepts trained in {description['stages']['train']['seconds']} s")
    print(f"the test photos have {truth.sum()} labels")
    for name, thresholds in (
        ("its thresholds", [description["thresholds"][c] for c in concepts]),
        ("0.5", 0.5),
    ):
        given = scores >= np.array(thresholds)
        f1 = 2 * (given & truth).sum(axis=0) / np.maximum(given.sum(axis=0) + truth.sum(axis=0), 1)
        print(
            f"{name}: {given.sum()} labels given, mean F1 {f1.mean():.3f}; a concept gets "
            f"{np.median(given.sum(axis=0)):.0f} photos (median), and {(~given.any(axis=0)).sum()} get none"
        )
    curves = map(ranking_curve, scores.T, truth.T)
    best = np.mean([(2 * hits / (taken + hits[-1])).max() for _, taken, hits in curves])
    print(f"thresholds chosen on the test labels themselves would reach a mean F1 of {best:.3f}")


if __name__ == "__main__":
    main()
