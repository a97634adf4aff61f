"""Run CERTH's five submissions on one collection, and print their table. Needs WordNet.

    python -m jobs.certh_runs COLLECTION --out FOLDER

They share a run folder. Runs 1 and 2 make the features and graphs, which runs 3 to 5 reuse.
"""

import argparse
from pathlib import Path

from jobs.figures import compare


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("collection")
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    compare(args.collection, [f"certh-run{number}" for number in range(1, 6)], args.out, (), 1, share=True)


if __name__ == "__main__":
    main()
