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

from htvw_dask.io.collection import read_collection
from htvw_dask.io.files import read_bytes
from htvw_dask.model import load_model, read_description
from jobs.figures import htvw, metered
from jobs.speed.timing import N_TURNS, Timed, row


def _encode_alone(run: str, locations: Sequence[str]) -> float:
    """The seconds that a bare loop takes to read, decode, describe and encode, with nothing stored."""
    description = read_description(run)
    model = load_model(description["folder"], json.dumps(description["settings"]), description["n_heads"])
    model.encode(read_bytes(locations[0]))
    start = time.perf_counter()
    for location in locations:
        model.encode(read_bytes(location))
    return time.perf_counter() - start


def _seconds(*arguments: object) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "htvw_dask", *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - start


def commands(collection: str) -> Iterator[list[str]]:
    locations = [own.location for own in read_collection(collection).rows]
    with tempfile.TemporaryDirectory() as scratch:
        run, costs, encoding = Path(scratch, "run"), [], []
        for _ in range(3):
            shutil.rmtree(run, ignore_errors=True)
            costs.append(htvw("run", collection, "--out", run, "--config", "fast", "--workers", 2))
            encoding.append(json.loads((run / "run.json").read_text())["stages"]["encode"]["seconds"])
        peer = metered([sys.executable, "-m", "jobs.peers.script", collection, f"{scratch}/accuracy"])
        ours, theirs = json.loads((run / "metrics.json").read_text()), Path(scratch, "accuracy").read_text()
        wall, cpu, _ = np.median(costs, axis=0)
        remark = f"accuracy {ours['test']['accuracy']:.1%} against {float(theirs):.1%}; "
        remark += f"{cpu:.0f} against {peer.cpu_seconds:.0f} CPU s"
        yield row(
            "photos to scores, `fast`", "the script", Timed(wall, None), Timed(peer.seconds, None), remark
        )

        with ProcessPoolExecutor(2, initializer=threadpool_limits, initargs=(1,)) as pool:
            alone = max(pool.map(partial(_encode_alone, str(run)), [locations[::2], locations[1::2]]))
        both = Timed(float(np.median(encoding)), None), Timed(alone, None)
        yield row("its encode stage on two workers", "two bare processes", *both, "they store nothing")

        predict = "predict", run, locations[0], "--out", f"{scratch}/one"
        for name, arguments in ("`htvw --help`", ["--help"]), ("`htvw predict`, one photo", predict):
            yield [name, f"{np.median([_seconds(*arguments) for _ in range(N_TURNS)]):.2f} s", "", "", "", ""]
