"""Flip a tenth of a table's labels, and see how well doubtful_labels.csv finds them, beside cleanlab.

    python -m jobs.label_noise TABLE PRESET --out RUN

Every photo of TABLE needs one class. cleanlab gets the out-of-fold probabilities of a logistic regression on
the same features, as its tutorials do, and then htvw's own.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.filter import find_label_issues
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

import htvw_dask
from jobs.probe import principal_vectors

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("table", type=Path)
parser.add_argument("preset")
parser.add_argument("--out", type=Path, required=True)
arguments, rng = parser.parse_args(), np.random.default_rng(0)

rows = pd.read_csv(arguments.table, usecols=["path", "labels"])
rows["path"] = [str(arguments.table.parent.absolute() / path) for path in rows.path]
true, names = pd.factorize(rows.labels, sort=True)
flipped = rng.permutation(len(rows)) < len(rows) // 10
given = (true + flipped * rng.integers(1, len(names), len(rows))) % len(names)
rows.assign(labels=names[given]).to_csv(noisy := arguments.out.with_suffix(".noisy.csv"), index=False)
result = htvw_dask.run(noisy, arguments.out, config=arguments.preset, quiet=True)

vectors, scores = principal_vectors(result.folder).loc[rows.path], result.scores.loc[rows.path].to_numpy()
probe = cross_val_predict(LogisticRegression(C=100, max_iter=500), vectors, given, method="predict_proba")
listed = {
    "htvw": rows.path.isin(pd.read_csv(arguments.out / "doubtful_labels.csv").path).to_numpy(),
    "cleanlab": find_label_issues(given, probe, n_jobs=1),
    "cleanlab on htvw's scores": find_label_issues(given, scores / scores.sum(axis=1)[:, None], n_jobs=1),
}
for name, found in listed.items():
    right = (found & flipped).sum()
    f1 = 2 * right / (found.sum() + flipped.sum())
    print(f"{name:<26} precision {right / found.sum():.3f}  recall {right / flipped.sum():.3f}  F1 {f1:.3f}")
