"""Run presets on a collection, and print a table of their measures, time and memory.

    python -m jobs.figures COLLECTION PRESET... --out FOLDER [--set KEY=VALUE]... [--seeds N] [--share]

Each run is the `htvw run` command on local workers, in a new run folder. With --share the presets use one
folder in turn, so a time counts only what the earlier presets had not made. CPU time and memory are sampled
five times a second.
"""

import argparse
import json
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

MEASURES = {"accuracy": "accuracy", "map": "mAP", "miap": "MiAP", "gmiap": "GMiAP", "f_ex": "F-ex"}


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int  # of the largest process


def metered(command: Sequence[str]) -> Cost:
    start, process = time.perf_counter(), psutil.Popen(command, stdout=subprocess.DEVNULL)
    cpu: dict[int, float] = {}
    peak = 0
    while True:
        with suppress(psutil.Error):
            for member in [process, *process.children(recursive=True)]:
                cpu[member.pid], peak = sum(member.cpu_times()[:2]), max(peak, member.memory_info().rss)
        with suppress(psutil.TimeoutExpired):
            if status := process.wait(0.2):
                sys.exit(status)
            return Cost(time.perf_counter() - start, sum(cpu.values()), peak)


def htvw(*arguments: object) -> Cost:
    return metered([sys.executable, "-m", "htvw_dask", *map(str, arguments)])


def table_row(name: str, metrics: dict[str, Any], cost: Cost) -> str:
    cells = [f"{metrics['test'][key]:.4f}" if key in metrics["test"] else "" for key in MEASURES]
    cells += [f"{metrics['cross_validation']['miap']:.4f}", f"{cost.seconds:.0f}", f"{cost.cpu_seconds:.0f}"]
    return f"| {name} | {' | '.join(cells)} | {cost.peak_bytes / 1e9:.1f} |"


def compare(
    collection: str, presets: Sequence[str], out: Path, overrides: Sequence[str], n_seeds: int, *, share: bool
) -> None:
    print(f"| preset | {' | '.join(MEASURES.values())} | MiAP in cross-validation | s | CPU s | peak GB |")
    print("|---" * (len(MEASURES) + 5) + "|", flush=True)
    for seed in range(n_seeds):
        for preset in presets:
            run = out / ("shared" if share else f"{Path(preset).stem}-{seed}")
            if not share and (run / "run.json").exists():
                shutil.rmtree(run)
            settings = [f"--set={pair}" for pair in (*overrides, f"seed={seed}")]
            cost = htvw("run", collection, "--out", run, "--config", preset, *settings)
            name = preset if n_seeds == 1 else f"{preset}, seed {seed}"
            print(table_row(name, json.loads((run / "metrics.json").read_text()), cost), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("collection")
    parser.add_argument("presets", nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--share", action="store_true")
    args = parser.parse_args()
    compare(args.collection, args.presets, args.out, args.set, args.seeds, share=args.share)


if __name__ == "__main__":
    main()
