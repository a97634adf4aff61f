"""Find small things: accuracy on overhead photos, and how often the best place is on the object.

    python -m jobs.regions OVERHEAD_FOLDER PRESET --out RUN [--draws N]

Without --draws it uses archive.csv. With it, eight examples of each concept are drawn N times from boxes.csv.
Each is run from the labels alone, and with one box on each example.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import htvw_dask
from jobs.archives.tables import measure

N_EXAMPLES = 8


def share_on_object(run: Path, boxes: pd.DataFrame) -> float:
    """Of the right finds, how many have the middle of their best place in a true box."""
    places = pd.read_csv(run / "regions.csv").drop_duplicates(["path", "concept"])
    both = places.merge(boxes, on=["path", "concept"], suffixes=("", "_true"))
    across, down = both.x + both.width / 2 - both.x_true, both.y + both.height / 2 - both.y_true
    both["is_on"] = across.between(0, both.width_true) & down.between(0, both.height_true)
    return float(both.groupby(["path", "concept"]).is_on.any().mean())


def drawn_examples(boxes: pd.DataFrame, rng: np.random.Generator) -> set[str]:
    examples: set[str] = set()
    for _, paths in boxes.groupby("concept").path:
        lacking = max(N_EXAMPLES - len(examples & set(paths)), 0)
        examples |= set(rng.permutation(sorted(set(paths) - examples))[:lacking])
    return examples


def figures(folder: Path, examples: set[str], arguments: argparse.Namespace) -> dict[str, dict[str, float]]:
    boxes, paths = pd.read_csv(folder / "boxes.csv"), pd.read_csv(folder / "archive.csv").path
    labels = boxes.groupby("path").concept.agg(lambda names: ";".join(sorted(set(names)))).reindex(paths)
    one_each = (
        boxes[boxes.path.isin(examples)].sample(frac=1, random_state=0).drop_duplicates(["path", "concept"])
    )
    options = {"config": arguments.preset, "scheduler": "threads", "quiet": True}
    settings, results = [f"table.root={folder.absolute()}", *arguments.set], {}
    with TemporaryDirectory() as scratch:
        table, truth, judgements = (Path(scratch, f"{name}.csv") for name in ("table", "truth", "boxes"))
        labels.where(labels.index.isin(examples)).rename("labels").to_csv(table)
        labels[~labels.index.isin(examples)].rename("labels").to_csv(truth)
        one_each.assign(value=1).to_csv(judgements, index=False)
        for name, tables in {"labels": [], "boxes": [judgements]}.items():
            htvw_dask.run(table, arguments.out, overrides=settings, labels=tables, **options)
            results[name] = measure(arguments.out, truth) | {
                "on the object": share_on_object(arguments.out, boxes)
            }
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("preset")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--draws", type=int, default=0)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    boxes, rng = pd.read_csv(arguments.folder / "boxes.csv"), np.random.default_rng(0)
    given = set(pd.read_csv(arguments.folder / "archive.csv").dropna().path)
    draws = [drawn_examples(boxes, rng) for _ in range(arguments.draws)] or [given]
    tables = [pd.DataFrame(figures(arguments.folder, examples, arguments)).T for examples in draws]
    print(pd.concat(tables).groupby(level=0).mean().round(3))


if __name__ == "__main__":
    main()
