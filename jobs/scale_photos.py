"""Run the whole job on WebDataset shards of small distinct crops, and review it.

    python -m jobs.scale_photos DATA FOLDER 100000 [--shards N] [--corpus URL] [--kill-at SHARE]

DATA holds mirflickr/ and scene15/. Six kinds of scene have eight examples each, and all other crops are
unlabelled. The shards are written to --corpus, or into FOLDER. Whatever is there already is kept, so a
stopped measurement resumes, and adds to the figures of its earlier parts.
"""

import io
import tarfile
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import fsspec
import numpy as np
import pandas as pd

from htvw_dask.methods.arrays import Array
from jobs.review_speed import time_review
from jobs.scale_meter import measure, new_parser

SIDE = 48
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


def crop(source: Path, draws: Any) -> bytes:
    """Three numbers from 0 to 1 choose the crop's size and its place."""
    photo, side = small_photo(source), round(40 + 80 * draws[0])
    top, left = (round(share * (room - side)) for share, room in zip(draws[1:], photo.shape, strict=False))
    pixels = cv2.resize(photo[top : top + side, left : left + side], (SIDE, SIDE))
    return cv2.imencode(".jpg", pixels)[1].tobytes()


def make_corpus(sources: pd.DataFrame, corpus: str, n_photos: int, n_shards: int) -> None:
    """Crop number n is of source n, round and round."""
    (fs, root), paths = fsspec.url_to_fs(corpus), list(sources.path)
    examples = sources[sources.kind.isin(CONCEPTS)].groupby("kind").head(N_EXAMPLES).kind.to_dict()
    fs.makedirs(root, exist_ok=True)
    for shard, numbers in enumerate(np.array_split(np.arange(n_photos), n_shards)):
        if fs.exists(name := f"{root}/{shard:05}.tar"):
            continue
        with tarfile.open(
            fileobj=(content := io.BytesIO()), mode="w", format=tarfile.USTAR_FORMAT
        ) as archive:
            for number, draws in zip(
                numbers, np.random.default_rng(shard).random((len(numbers), 3)), strict=True
            ):
                label = {"cls": examples[number].encode()} if number in examples else {}
                for suffix, data in ({"jpg": crop(paths[number % len(paths)], draws)} | label).items():
                    (entry := tarfile.TarInfo(f"{number}.{suffix}")).size = len(data)
                    archive.addfile(entry, io.BytesIO(data))
        fs.pipe_file(name, content.getvalue())


if __name__ == "__main__":
    parser = new_parser(__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("n_photos", type=int)
    parser.add_argument("--shards", type=int, default=100)
    parser.add_argument("--corpus", help="such as s3://archive/crops")
    parser.add_argument("--config", default="large")
    parser.add_argument("--kill-at", type=float, help="kill the job when this share of its photos is encoded")
    arguments = parser.parse_args()
    known, run = read_sources(arguments.data), arguments.folder / f"run-{arguments.n_photos}"
    corpus = f"{arguments.corpus or arguments.folder}/{arguments.n_photos}"
    run.parent.mkdir(exist_ok=True)
    make_corpus(known, corpus, arguments.n_photos, arguments.shards)
    job = [corpus, f"--config={arguments.config}", *(f"--set={pair}" for pair in arguments.set)]
    measure(job, run, arguments.kill_at)
    time_review(run, CONCEPTS[1], lambda path: known.kind[int(Path(path).stem) % len(known)] == CONCEPTS[1])
