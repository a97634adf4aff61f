"""Run the whole job on an archive of small distinct crops, and review it.

    python -m jobs.scale_photos DATA FOLDER 100000 [--kill-at SHARE]

DATA holds mirflickr/ and scene15/. Six kinds of scene have eight examples each, and all other crops are
unlabelled. The smaller of two archives is the start of the larger. Whatever is there already is kept, so a
stopped measurement resumes, and adds to the figures of its earlier parts.
"""

import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd

from htvw_dask.methods.arrays import Array
from jobs.review_speed import time_review
from jobs.scale_meter import measure, new_parser

SIDE, PART = 48, 1000
CONCEPTS, N_EXAMPLES = ("coast", "forest", "highway", "kitchen", "mountain", "street"), 8


def read_sources(data: Path) -> pd.DataFrame:
    """Give each photo's path, and its kind of scene."""
    tables = []
    for name in ("scene15", "mirflickr"):
        table = pd.read_csv(data / name / "collection.csv", keep_default_na=False)
        kinds = table.labels.str.lower() if name == "scene15" else ""
        tables.append(pd.DataFrame({"path": [data / name / path for path in table.path], "kind": kinds}))
    return pd.concat(tables, ignore_index=True).sample(frac=1, random_state=0, ignore_index=True)


@cache
def small_photo(path: Path) -> Array:
    photo = np.asarray(cv2.imread(str(path)))
    return cv2.resize(
        photo, None, fx=(scale := 128 / min(photo.shape[:2])), fy=scale, interpolation=cv2.INTER_AREA
    )


def save_crop(source: Path, file: str, draws: Any) -> None:
    """Three numbers from 0 to 1 choose the crop's size and its place."""
    photo, side = small_photo(source), round(40 + 80 * draws[0])
    top, left = (round(share * (room - side)) for share, room in zip(draws[1:], photo.shape, strict=False))
    cv2.imwrite(file, cv2.resize(photo[top : top + side, left : left + side], (SIDE, SIDE)))


def make_archive(sources: pd.DataFrame, folder: Path, n_photos: int) -> Path:
    """Crop number n is of source n, round and round. An archive links to parts that all archives share."""
    archive, paths = folder / f"archive-{n_photos}", list(sources.path)
    (archive / "unlabelled").mkdir(parents=True, exist_ok=True)
    for part in range(n_photos // PART):
        if not (made := folder / "parts" / str(part)).exists():
            (draft := made.with_suffix(".new")).mkdir(parents=True, exist_ok=True)
            for number, draws in enumerate(
                np.random.default_rng(part).random((PART, 3)).tolist(), part * PART
            ):
                save_crop(paths[number % len(paths)], f"{draft}/{number}.jpg", draws)
            draft.rename(made)
        if not (link := archive / "unlabelled" / made.name).exists():
            link.symlink_to(made.absolute())
    for concept in CONCEPTS:
        if not (archive / concept).exists():
            (archive / concept).mkdir()
            for source in sources.index[sources.kind == concept][:N_EXAMPLES]:
                draws = np.random.default_rng(source).random(3)
                save_crop(paths[source], f"{archive}/{concept}/{source}.jpg", draws)
    return archive


if __name__ == "__main__":
    parser = new_parser(__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("n_photos", type=int)
    parser.add_argument("--config", default="large")
    parser.add_argument("--kill-at", type=float, help="kill the job when this share of its photos is encoded")
    arguments = parser.parse_args()
    known, run = read_sources(arguments.data), arguments.folder / f"run-{arguments.n_photos}"
    job = [str(make_archive(known, arguments.folder, arguments.n_photos)), f"--config={arguments.config}"]
    job += [f"--set={pair}" for pair in arguments.set]
    subprocess.run(
        [sys.executable, "-m", "htvw_dask", "run", *job, f"--out={run}", "--workers=2", "--dry-run"]
    )
    measure(job, run, arguments.kill_at)
    time_review(run, CONCEPTS[1], lambda path: known.kind[int(Path(path).stem) % len(known)] == CONCEPTS[1])
