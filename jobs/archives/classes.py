"""Five examples a class: the accuracy beside a logistic regression on the best one of the run's features.

    python -m jobs.archives.classes RUN [RUN ...] [--draws N]

Each draw has 3 to 15 classes of equal size, and up to 900 photos that each show exactly one of them.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from htvw_dask.methods.arrays import UNKNOWN, Array
from htvw_dask.methods.learning.basis import nystroem
from htvw_dask.methods.learning.evidence import Groups
from htvw_dask.methods.learning.precision import Posterior
from htvw_dask.methods.solvers.svm import centre
from jobs.archives.cases import learned
from jobs.archives.collection import Collection, read_collection
from jobs.archives.drawing import Archive, Drawing

N_EXAMPLES, N_PHOTOS, COST = 5, 900, 30


def draw_classes(collection: Collection, rng: np.random.Generator) -> tuple[Array, Archive]:
    """Also return the photos. The examples come first."""
    n_all = collection.truth.shape[1]
    concepts = rng.permutation(n_all)[: rng.integers(3, min(n_all, 15) + 1)]
    is_single = collection.truth[:, concepts].sum(axis=1) == 1
    pools = [rng.permutation(np.flatnonzero(is_single & collection.truth[:, c])) for c in concepts]
    if (size := min(N_PHOTOS // len(concepts), *map(len, pools))) < 4 * N_EXAMPLES:
        return draw_classes(collection, rng)
    photos = np.column_stack([pool[:size] for pool in pools]).ravel()
    labels = (truth := collection.truth[np.ix_(photos, concepts)]).astype(np.int8)
    labels[N_EXAMPLES * len(concepts) :] = UNKNOWN
    return photos, Archive(
        Drawing(collection, rng).blend(photos), labels, truth, concepts, Groups.of(len(photos))
    )


def accuracies(collection: Collection, photos: Array, archive: Archive) -> dict[str, float]:
    classes, n_given = archive.truth.argmax(axis=1), N_EXAMPLES * len(archive.concepts)
    scores = np.column_stack(
        [Posterior(*case[:4]).log_odds(case.values) for case in learned(collection, archive)]
    )
    taken = {"htvw": scores.argmax(axis=1)}
    for number, feature in enumerate(collection.features):
        centre(gram := feature.gram[np.ix_(photos, photos)])
        rows = nystroem((gram / gram.diagonal().mean()).dot, len(gram), len(gram))[0]
        taken[f"peer {number}"] = (
            LogisticRegression(C=COST).fit(rows[:n_given], classes[:n_given]).predict(rows)
        )
    return {name: 100 * np.mean((each == classes)[n_given:]) for name, each in taken.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--draws", type=int, default=20)
    for folder in (arguments := parser.parse_args()).runs:
        collection, rng = read_collection(str(folder.absolute())), np.random.default_rng(0)
        table = pd.DataFrame(
            accuracies(collection, *draw_classes(collection, rng)) for _ in range(arguments.draws)
        )
        ours, peer = table.pop("htvw"), table[table.mean().idxmax()]
        print(f"{folder.name}: {ours.mean():.1f} beside {peer.mean():.1f}, least lead {min(ours - peer):.1f}")


if __name__ == "__main__":
    main()
