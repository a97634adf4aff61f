"""Show what each part of `deep-text` gains, and what a larger model or a wider view would add.

    python -m jobs.fusion_study DATA --out FOLDER [--photos N] [--folds N]

Only training photos are used. Each fold of them in turn has its labels, and is measured on the others. The
variants share a run folder, so each model sees a photo once.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedShuffleSplit, cross_val_score
from sklearn.preprocessing import normalize

import htvw_dask
from htvw_dask.model.backbones.network import load, pin
from htvw_dask.settings.pretrained import Pretrained

BASE = {"kind": "pretrained", "pretrained": {"model": "facebook/dinov2-base"}, "pooling": ["summary", "mean"]}
VARIANTS: dict[str, dict[str, Any]] = {
    "`deep-text`": {},
    "without the names": {"features.meaning.text": False},
    "without SigLIP 2": {"features.meaning": None},
    "without DINOv2": {"features.photo": None, "features.patches": None},
    "without the patch words": {"features.patches": None},
    "without the graph": {"learner.inputs": "features"},
    "without tags": {"features.tags": None},
    "with DINOv2-base too": {"features.base": BASE},
}
#: A photo is wide from this ratio of its sides. The models take squares of SIDE pixels.
WIDE, SIDE = 1.3, 224


def training_photos(table: Path) -> pd.DataFrame:
    rows = pd.read_csv(table, keep_default_na=False).query("split == 'train'")
    return rows.assign(path=[table.parent.absolute() / path for path in rows.path])


def folds_of(rows: pd.DataFrame, folder: Path, n_folds: int) -> Iterator[Path]:
    for fold in range(n_folds):
        split = np.where(np.arange(len(rows)) % n_folds == fold, "train", "test")
        rows.assign(split=split).to_csv(table := folder / f"fold-{fold}.csv", index=False)
        yield table


def compare_parts(rows: pd.DataFrame, folder: Path, n_folds: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    figures = []
    for table in folds_of(rows, folder, n_folds):
        runs = (
            htvw_dask.run(table, folder / "run", config="deep-text", overrides=changes, quiet=True)
            for changes in VARIANTS.values()
        )
        figures.append(dict(zip(VARIANTS, (run.metrics["test"]["map"] for run in runs), strict=True)))
    maps = pd.DataFrame(figures)
    gains = maps.sub(maps.iloc[:, 0], axis=0)
    print(pd.DataFrame({"mAP": maps.mean(), "gain": gains.mean(), "its error": gains.sem()}).round(4))


def compare_views(rows: pd.DataFrame) -> None:
    """DINOv2 sees a wide photo's middle. SigLIP 2 sees all of it, squeezed."""
    shapes = np.array([Image.open(path).size for path in rows.path])
    rows = (
        rows[shapes.max(axis=1) >= WIDE * shapes.min(axis=1)].groupby("labels").filter(lambda g: len(g) > 20)
    )
    model: Any = load(pin(Pretrained()))
    whole = {"do_center_crop": False, "size": {"height": SIDE, "width": SIDE}}
    for name, options in {"its middle": {}, "all of it": whole}.items():
        pixels = (model.prepare(np.asarray(Image.open(path).convert("RGB")), **options) for path in rows.path)
        vectors = normalize(np.concatenate([model.forward([each])[1] for each in pixels]))
        draws = StratifiedShuffleSplit(50, train_size=5 * rows.labels.nunique(), random_state=0)
        right = cross_val_score(LogisticRegression(C=100, max_iter=500), vectors, rows.labels, cv=draws)
        print(f"{len(rows)} wide scenes, five examples a class, from {name}: accuracy {right.mean():.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--photos", type=int, default=1100)
    parser.add_argument("--folds", type=int, default=5)
    arguments = parser.parse_args()
    flickr = training_photos(arguments.data / "mirflickr/collection.csv")
    compare_parts(flickr.sample(arguments.photos, random_state=0), arguments.out, arguments.folds)
    compare_views(training_photos(arguments.data / "scene15/collection.csv"))
