"""Compare `predict` on a table's test photos, after a run without them, with a run that held them.

    python -m jobs.held_out TABLE --run RUN --out FOLDER

RUN is a finished run of the whole CSV table. Its settings are used again.
"""

import argparse
import json
from pathlib import Path

import pandas as pd

import htvw_dask


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("--run", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    rows = pd.read_csv(args.table, dtype=str, keep_default_na=False)
    rows["path"] = [str(args.table.absolute().parent / path) for path in rows["path"]]
    args.out.mkdir(parents=True, exist_ok=True)
    rows[rows["split"] != "test"].to_csv(known := args.out / "known.csv", index=False)
    rows[rows["split"] == "test"].to_csv(new := args.out / "new.csv", index=False)

    htvw_dask.run(known, args.out / "run", config=json.loads((args.run / "run.json").read_text())["settings"])
    htvw_dask.predict(args.out / "run", new, args.out / "predicted")
    print(f"mAP of the run that held them: {htvw_dask.evaluate(args.run, args.table)['map']:.4f}")
    print(f"mAP of predict: {htvw_dask.evaluate(args.out / 'predicted', new)['map']:.4f}")


if __name__ == "__main__":
    main()
