"""Draw many archives from labelled collections, and measure the learner and its stated ranges on them.

    python -m jobs.archives RUN [RUN ...] [--archives N] [--synthetic N] [--answers N ...] [--apart | --write]

Each RUN is an index of a table whose photos are all labelled. Its test split is not used.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from htvw_dask.index.run import OpenedRun
from htvw_dask.methods.learning.prior import WEIGHTS_FILE
from jobs.archives.cases import Case, learned, measure, summarise
from jobs.archives.collection import read_collection, synthetic_collection
from jobs.archives.drawing import draw
from jobs.archives.prior import fit_network, observe


def drawn_cases(
    folder: Path | None, count: int, answers: list[int], seed: int
) -> Iterator[tuple[dict[str, Any], Case]]:
    """Without a run's folder, each archive has synthetic vectors of its own."""
    name, rng = (
        folder.name if folder else "synthetic",
        np.random.default_rng([seed, *(folder.name if folder else "").encode()]),
    )
    of_run = folder and read_collection(str(folder.absolute()))
    source = OpenedRun.from_store(str(folder.absolute())).index.collection if folder else name
    for number in range(count):
        kind, archive = draw(collection := of_run or synthetic_collection(rng), rng)
        where = {
            "run": name,
            "source": source,
            "archive": (name, number),
            "kind": kind,
            "answers": rng.choice(answers),
        }
        yield from ((where, case) for case in learned(collection, archive, where["answers"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--archives", type=int, default=40, help="from each run")
    parser.add_argument("--synthetic", type=int, default=0, help="archives of synthetic vectors")
    parser.add_argument(
        "--answers", type=int, nargs="+", default=[0], help="an archive has one of these numbers"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--apart", action="store_true", help="measure each collection with a prior from the others"
    )
    parser.add_argument(
        "--write", action="store_true", help="fit the prior on all, and write it into the package"
    )
    arguments = parser.parse_args()
    counts = dict.fromkeys(arguments.runs, arguments.archives) | {None: arguments.synthetic}
    cases = [
        each for run, n in counts.items() for each in drawn_cases(run, n, arguments.answers, arguments.seed)
    ]
    observed = [
        (where["source"], observe(case)) for where, case in cases if arguments.apart or arguments.write
    ]
    if arguments.write:
        WEIGHTS_FILE.write_text(
            json.dumps([part.tolist() for part in fit_network([each for _, each in observed])])
        )
        return
    networks = {
        source: fit_network([each for other, each in observed if other != source])
        for source in dict(observed)
    }
    table = pd.DataFrame(where | measure(case, networks.get(where["source"])) for where, case in cases)
    shares = pd.cut(table.true / table.photos, [-1, 0, 0.02, 0.5, 1], labels=["0", "to 2%", "to 50%", "more"])
    for by in ("run", "kind", "answers", "share", "all"):
        print(summarise(table.assign(share=shares, all="all"), by), end="\n\n")


if __name__ == "__main__":
    main()
