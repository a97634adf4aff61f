"""Draw many archives from labelled collections, and measure the learner and its stated ranges on them.

    python -m jobs.archives RUN [RUN ...] [--archives N] [--answers N] [--seed N] [--words] [--fit]

Each RUN is an index of a table whose photos are all labelled. Its test split is not used.
With --fit, the constants of the prior in learning/precision.py are fitted and printed instead.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from jobs.archives.cases import learned, measure, summarise
from jobs.archives.drawing import archive_kernel, draw_archive, read_collection
from jobs.archives.prior import fit_prior

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("runs", type=Path, nargs="+")
parser.add_argument("--archives", type=int, default=40, help="from each run")
parser.add_argument("--answers", type=int, default=0, help="for each concept")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--words", action="store_true", help="from names alone")
parser.add_argument("--fit", action="store_true")
arguments, cases = parser.parse_args(), []

for folder in arguments.runs:
    collection, rng = read_collection(str(folder.absolute())), np.random.default_rng(arguments.seed)
    for number in range(arguments.archives):
        archive = draw_archive(collection, rng)
        matches = (
            None if collection.matches is None else collection.matches[archive.photos][:, archive.concepts]
        )
        kernel = archive_kernel(collection, archive.photos)
        for case in learned(archive, kernel, arguments.answers, matches, described=arguments.words):
            cases.append(({"run": folder.name, "archive": (folder, number)}, case))
if arguments.fit:
    print(fit_prior([case for _, case in cases]).round(2).tolist())
else:
    table = pd.DataFrame(where | measure(case) for where, case in cases).assign(all="all")
    shares = pd.cut(
        table.true / table.photos, [-1, 0, 0.02, 0.25, 1], labels=["0", "to 2%", "to 25%", "more"]
    )
    for by in ("run", "examples", "share", "all"):
        print(summarise(table.assign(share=shares), by), end="\n\n")
