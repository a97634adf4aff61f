"""What a user would write instead: a logistic regression on a run's own vectors.

    python -m jobs.probe RUN TRUTH [--feature NAME]

It learns from the run's labelled rows, and is measured beside the run on TRUTH's test split, or on all of
TRUTH if that has none. Its cost is the best of three on those very photos, which flatters it.
"""

import argparse
from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression

from htvw_dask.index.run import OpenedRun
from htvw_dask.methods.arrays import POSITIVE, UNKNOWN, Array, dense
from htvw_dask.methods.statistics.metrics import class_accuracy, mean_average_precision
from htvw_dask.publish.exports.tables import read_annotations, read_scores
from htvw_dask.sources.labels import label_matrix
from htvw_dask.sources.reading import read_collection


def vectors_of(run: OpenedRun, names: Sequence[str]) -> pd.DataFrame:
    items = run.index.items.of_row
    values = np.hstack([dense(run.index.matrices[name].take(items[items >= 0])) for name in names])
    return pd.DataFrame(
        values, [row.path for row, item in zip(run.index.rows, items, strict=True) if item >= 0]
    )


def principal_vectors(folder: str) -> pd.DataFrame:
    """Give all visual features of a run, by path, on their first 256 principal axes."""
    run = OpenedRun.from_store(folder)
    vectors = vectors_of(run, [name for name in run.settings.features if not run.settings.needs_tags(name)])
    return pd.DataFrame(
        PCA(min(256, *vectors.shape), random_state=0).fit_transform(vectors.to_numpy()), vectors.index
    )


def figures(scores: Array, found: Array, truth: Array) -> dict[str, float | None]:
    right = (found & (truth == POSITIVE)).sum()
    return {
        "mAP": mean_average_precision(scores, truth),
        "accuracy": class_accuracy(scores, truth),
        "precision": right / max(found.sum(), 1),
        "F1": 2 * right / (found.sum() + (truth == POSITIVE).sum()),
    }


def probe(vectors: Array, labels: Array, new: Array, cost: float) -> Array:
    """Where a concept has no negatives, the photos to be measured stand in."""
    columns = []
    for column in labels.T:
        x, y = vectors[column != UNKNOWN], column[column != UNKNOWN]
        if y.all():
            x, y = np.vstack([x, new]), np.append(y, np.zeros(len(new)))
        model = LogisticRegression(C=cost, class_weight="balanced", max_iter=500).fit(x, y)
        columns.append(model.predict_proba(new)[:, 1])
    return np.column_stack(columns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("truth")
    parser.add_argument("--feature", default="meaning")
    arguments = parser.parse_args()
    run, rows = (
        OpenedRun.from_store(arguments.run),
        read_collection(arguments.truth).rows,
    )
    rows = [row for row in rows if row.split == "test"] or rows
    (paths, concepts, scores), wanted = read_scores(arguments.run), [row.path for row in rows]
    truth = (label_matrix(rows, concepts, "negative") == POSITIVE).astype(np.int8)
    given = {path: names for path, names, _ in read_annotations(arguments.run)}
    found = np.array([[concept in given[path] for concept in concepts] for path in wanted])
    table = {"htvw": figures(pd.DataFrame(scores, paths).loc[wanted].to_numpy(), found, truth)}

    vectors = vectors_of(run, [arguments.feature])
    trained = [row for row in run.index.rows if row.labelled and row.split != "test"]
    x, new = (vectors.loc[some].to_numpy() for some in ([row.path for row in trained], wanted))
    tried = [probe(x, label_matrix(trained, concepts, "negative"), new, cost) for cost in (1, 10, 100)]
    best = max(tried, key=lambda each: mean_average_precision(each, truth))
    table["probe"] = figures(best, best >= 0.5, truth)
    print(pd.DataFrame(table, dtype=float).T.round(3))


if __name__ == "__main__":
    main()
