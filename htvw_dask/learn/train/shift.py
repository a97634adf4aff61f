"""Compare the labelled photos with the others, on a worker."""

import numpy as np

from htvw_dask.index.run import OpenedRun
from htvw_dask.learn.train.gather import gather, grams_if_dual
from htvw_dask.learn.train.rows import TrainingRows
from htvw_dask.methods.arrays import UNKNOWN, Array
from htvw_dask.methods.learning.inputs import Inputs, Term
from htvw_dask.methods.learning.shift import MAX_LABELLED, MAX_OTHERS, UNLIKE, compare, worth_comparing
from htvw_dask.runtime.storage import store


def _compare(url: str, rows: str, inputs: Inputs, mostly_labelled: bool) -> None:
    store.write(
        url, {}, {"likeness": compare(inputs, store.read(rows)["labels"], mostly_labelled=mostly_labelled)}
    )


def detect_shift(run: OpenedRun, items: Array, labels: Array, others: Array) -> int:
    """Tell how like the labelled `items` the `others` are: UNLIKE, SAME_CLASSES or ALIKE."""
    weights = {
        Term(n): f.weight for n, f in run.settings.features.items() if f.weight and n in run.index.matrices
    }
    if not (weights and worth_comparing(labels, len(others))):
        return UNLIKE
    mostly_labelled, others = len(others) <= len(items), run.index.items.sample(others, MAX_OTHERS)
    unknown = np.full((len(others), labels.shape[1]), UNKNOWN, np.int8)
    items, labels = np.append(items[:MAX_LABELLED], others), np.vstack([labels[:MAX_LABELLED], unknown])
    rows = TrainingRows.stored(run.cache, items, labels, np.zeros(len(items), int))
    matrices = {term.feature: [run.index.matrices[term.feature]] for term in weights}
    url = run.cache.url(
        "tuning", "likeness", rows.fingerprint(matrices), list(weights.values()), mostly_labelled
    )
    if store.find(url) is None:
        grams_if_dual(run.cache, inputs := Inputs(gather(run.cache, rows, matrices), weights), len(items))
        run.cache.ensure(_compare, [(url, rows.url, inputs, mostly_labelled)])
    return int(store.read_meta(url)["likeness"])
