"""Time the pretrained presets beside a script of transformers in float32. It needs the `deep` extra.

    python -m jobs.speed.pretrained SCENES [--photos N]

SCENES is a table with one label a photo, and both splits. First comes each model's forward pass, from the
files' bytes, and then `default` from photos to scores. The script has every core; htvw has a worker on each.
"""

import argparse
import json
import multiprocessing
import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from threadpoolctl import threadpool_limits

from htvw_dask.index.backbones.network import pin
from htvw_dask.index.backbones.tokens import Tokens, measure
from htvw_dask.index.describers import describe_photos
from htvw_dask.index.features.base import wanted_models
from htvw_dask.runtime.settings.loading import load_settings
from htvw_dask.runtime.settings.pretrained import Pretrained
from htvw_dask.runtime.settings.schema import Images
from jobs.figures import htvw, metered
from jobs.peers.transformers_script import embedder

N_PASSES = 96


def ours(model: Pretrained, photos: list[Path]) -> float:
    threadpool_limits(1)
    network = pin(model)
    describers = [Tokens(network.model_copy(update=measure(network)), "whole")]
    start = time.perf_counter()
    list(describe_photos([photo.read_bytes() for photo in photos], Images(), describers))
    return time.perf_counter() - start


def compare_passes(model: Pretrained, photos: list[Path]) -> None:
    n_cores = len(os.sched_getaffinity(0))
    with multiprocessing.get_context("spawn").Pool(n_cores) as pool:
        own = max(pool.starmap(ours, [(model, photos[core::n_cores]) for core in range(n_cores)]))
    (embed := embedder(model.model))(photos[:2])
    start = time.perf_counter()
    embed(photos)
    peer = time.perf_counter() - start
    print(
        f"{model.model}: {len(photos) / own:.1f} against {len(photos) / peer:.1f} a second, {peer / own:.2f}×"
    )


def compare_commands(rows: pd.DataFrame) -> None:
    with TemporaryDirectory() as scratch:
        table, run, result = (Path(scratch, name) for name in ("photos.csv", "run", "accuracy"))
        rows.to_csv(table, index=False)
        own = htvw("run", table, "--out", run)
        peer = metered([sys.executable, "-m", "jobs.peers.transformers_script", str(table), str(result)])
        accuracy = json.loads((run / "metrics.json").read_text())["test"]["accuracy"]
        print(
            f"{own.seconds:.0f} s against {peer.seconds:.0f}, {peer.seconds / own.seconds:.2f}×;",
            f"accuracy {accuracy:.1%} against {float(result.read_text()):.1%};",
            f"{own.peak_bytes / 1e9:.2f} GB against {peer.peak_bytes / 1e9:.2f}",
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenes", type=Path)
    parser.add_argument("--photos", type=int, default=4000)
    arguments = parser.parse_args()
    drawn = pd.read_csv(arguments.scenes).sample(arguments.photos, random_state=0)
    drawn["path"] = [arguments.scenes.parent.absolute() / path for path in drawn.path]
    for wanted in dict.fromkeys(wanted_models(load_settings("deep-text")).values()):
        compare_passes(wanted, list(drawn.path[:N_PASSES]))
    compare_commands(drawn)
