"""Show what the patch words, their topology and the graph each add to a pretrained model's vector.

    python -m jobs.deep_ablation COLLECTION... --out RUN [--seeds N] [--scheduler ...]

All variants share the run folder, so the model sees each photo once. A cell holds the test figure and, in
brackets, that of cross-validation: accuracy for a single-label collection, else mAP, as the mean over seeds.
"""

import argparse
from statistics import mean
from typing import Any

import htvw_dask

NO_WORDS = {"features.patches": None}
NO_GRAPH = {"learner.inputs": "features"}
#: The first stores the patch tokens, which the others need.
VARIANTS: dict[str, dict[str, Any]] = {
    "`deep`": {},
    "without the graph": NO_GRAPH,
    "without the patch words": NO_WORDS,
    "without either": NO_WORDS | NO_GRAPH,
    "with the words' topology at order 3": {"features.patches.topology.order": 3},
    "eigenmaps alone": {"learner.inputs": "eigenmaps"},
}


def cell(runs: list[dict[str, Any]]) -> str:
    measure, form = ("accuracy", ".2%") if "accuracy" in runs[0]["test"] else ("map", ".4f")
    test, validated = (mean(run[part][measure] for run in runs) for part in ("test", "cross_validation"))
    return f"{test:{form}} ({validated:{form}})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("collections", nargs="+")
    parser.add_argument("--out", required=True)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--scheduler")
    args = parser.parse_args()
    options: dict[str, Any] = {"config": "deep", "scheduler": args.scheduler, "quiet": True}
    print(f"| variant | {' | '.join(args.collections)} |\n{'|---' * (len(args.collections) + 1)}|")
    for name, changes in VARIANTS.items():
        cells = []
        for collection in args.collections:
            seeded = [changes | {"seed": seed} for seed in range(args.seeds)]
            cells.append(
                cell([htvw_dask.run(collection, args.out, overrides=o, **options).metrics for o in seeded])
            )
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
