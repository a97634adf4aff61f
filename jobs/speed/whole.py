"""Whole commands on two cores, by the clock on the wall. These need an otherwise idle machine."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from htvw_dask.index.describers import describe_photos
from htvw_dask.index.features.base import PixelFeature
from htvw_dask.index.features.gist import SignatureBytes
from htvw_dask.learn.description import read_description
from htvw_dask.methods.arrays import Array
from htvw_dask.methods.simd.half import to_half
from htvw_dask.runtime.storage.files import join, read_bytes
from htvw_dask.sources.reading import read_collection
from jobs.figures import htvw, metered
from jobs.speed.timing import Timed, row

N_TURNS = 3


def _encode_alone(run: str, locations: Sequence[str]) -> float:
    """The seconds that a warm loop without Dask or Zarr takes to make and save the encode stage's vectors."""
    description = read_description(run)
    settings = description.settings
    kernels = [
        (
            describer := feature.describer(None),
            feature.load(join(description.folder, "vocabulary", name), describer),
        )
        for name, feature in {"signature": SignatureBytes(), **settings.features_of(PixelFeature)}.items()
    ]

    def vector(location: str) -> Array:
        (described,) = describe_photos([read_bytes(location)], settings.images, [d for d, _ in kernels])
        assert not isinstance(described, str)
        return to_half(np.concatenate([kernel(*described[describer]) for describer, kernel in kernels]))

    vector(locations[0])
    with tempfile.TemporaryFile() as stream:
        start = time.perf_counter()
        np.save(stream, [vector(location) for location in locations])
        return time.perf_counter() - start


def _seconds(*arguments: object) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "htvw_dask", *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - start


def commands(collection: str) -> Iterator[list[str]]:
    locations = [own.location for own in read_collection(collection).rows]
    with tempfile.TemporaryDirectory() as scratch:
        run, costs, encoding, alone = Path(scratch, "run"), [], [], []
        for _ in range(N_TURNS):
            shutil.rmtree(run, ignore_errors=True)
            costs.append(htvw("run", collection, "--out", run, "--config", "fast", "--workers", 2))
            encoding.append(json.loads((run / "run.json").read_text())["stages"]["encode"]["seconds"])
            with ProcessPoolExecutor(2, initializer=threadpool_limits, initargs=(1,)) as pool:
                halves = locations[::2], locations[1::2]
                alone.append(max(pool.map(partial(_encode_alone, str(run)), halves)))
        peer = metered([sys.executable, "-m", "jobs.peers.script", collection, f"{scratch}/accuracy"])
        ours, theirs = json.loads((run / "metrics.json").read_text()), Path(scratch, "accuracy").read_text()
        wall, cpu, _ = np.median(costs, axis=0)
        remark = f"accuracy {ours['test']['accuracy']:.1%} against {float(theirs):.1%}; "
        remark += f"{cpu:.0f} against {peer.cpu_seconds:.0f} CPU s"
        yield row(
            "photos to scores, `fast`", "the script", Timed(wall, None), Timed(peer.seconds, None), remark
        )

        workers, processes = (Timed(float(np.median(own)), None) for own in (encoding, alone))
        yield row("its encode stage on two workers", "two plain processes", workers, processes, "")

        predict = "predict", run, locations[0], "--out", f"{scratch}/one"
        for name, arguments in ("`htvw --help`", ["--help"]), ("`htvw predict`, one photo", predict):
            yield [name, f"{np.median([_seconds(*arguments) for _ in range(N_TURNS)]):.2f} s", "", "", "", ""]
