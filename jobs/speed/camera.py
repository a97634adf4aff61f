"""Time the job on files of a camera's size, beside the VLFeat script and beside decoding alone.

    python -m jobs.speed.camera DATA FOLDER [--photos N]

The files are photos of 15 Scenes, enlarged to 12 megapixels, with a grain that gives them a camera's 3 MB.
Half are trained on. The real files of DATA/camera are only decoded.
"""

import argparse
import io
import json
import shutil
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from htvw_dask.methods.arrays import Array
from htvw_dask.sources.images.decoding import decode, open_picture
from jobs.figures import htvw, metered

N_PIXELS = 12e6


@cache
def _grain() -> Array:
    return np.random.default_rng(0).integers(0, 16, (4600, 4600, 3), np.uint8)


def _enlarge(source: Path, file: Path) -> None:
    if not file.exists():
        cv2.setNumThreads(0)
        photo = np.asarray(cv2.imread(str(source)))
        scale = min((3 * N_PIXELS / photo.size) ** 0.5, 4500 / max(photo.shape))
        photo = cv2.resize(photo, None, fx=scale, fy=scale)
        photo = cv2.add(photo, _grain()[: photo.shape[0], : photo.shape[1]])
        file.write_bytes(cv2.imencode(".jpg", photo, [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes())


def make_files(data: Path, folder: Path, n_photos: int) -> Path:
    table = pd.read_csv(data / "scene15/collection.csv").sample(frac=1, random_state=0)[:n_photos]
    sources = [data / "scene15" / path for path in table.path]
    table = table.assign(
        path=[f"{n}.jpg" for n in range(n_photos)], split=np.resize(["train", "test"], n_photos)
    )
    folder.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(2) as pool:
        list(pool.map(_enlarge, sources, [folder / path for path in table.path]))
    table[["path", "labels", "split"]].to_csv(collection := folder / "collection.csv", index=False)
    return collection


def _decoding_seconds(file: Path) -> float:
    start = time.process_time()
    decode(file.read_bytes(), size=256)
    return time.process_time() - start


def real_files(data: Path) -> None:
    for file in sorted(data.glob("camera/[hjr]*/*.[dhHj]*")):
        ours = min(_decoding_seconds(file) for _ in range(3))
        start = time.process_time()
        if file.suffix != ".dng":
            open_picture(io.BytesIO(file.read_bytes())).load()
        whole = time.process_time() - start
        print(f"{file.name}: {1000 * ours:.0f} ms, and whole {1000 * whole:.0f}")


def whole_commands(collection: Path) -> None:
    run, result = collection.with_name("run"), collection.with_name("peer.txt")
    files = [collection.with_name(path) for path in pd.read_csv(collection).path]
    with ProcessPoolExecutor(2) as pool:
        alone = sum(pool.map(_decoding_seconds, files[::10])) * len(files) / len(files[::10])
    print(f"{len(files):,} files of {np.mean([f.stat().st_size for f in files]) / 1e6:.1f} MB")
    print(f"reading and decoding alone, from a tenth of them: {alone:.0f} CPU s")
    peer = metered([sys.executable, "-m", "jobs.peers.script", str(collection), str(result)])
    print(f"the script: {peer.seconds:.0f} s, {peer.cpu_seconds:.0f} CPU s, accuracy {result.read_text():.6}")
    shutil.rmtree(run, ignore_errors=True)
    cost = htvw("run", collection, "--out", run, "--config=fast", "--workers=2")
    metrics = json.loads((run / "metrics.json").read_text())
    print(
        f"`fast`: {cost.seconds:.0f} s, {cost.cpu_seconds:.0f} CPU s, "
        f"{peer.cpu_seconds / cost.cpu_seconds:.2f}× the script's speed, "
        f"accuracy {metrics['test']['accuracy']:.4f}, mAP {metrics['test']['map']:.4f}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=int, default=2000)
    arguments = parser.parse_args()
    real_files(arguments.data)
    whole_commands(make_files(arguments.data, arguments.folder, arguments.photos))
