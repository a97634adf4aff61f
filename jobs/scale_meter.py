"""What the scale measurements share: `htvw run` on two workers of 4 GB each, with its time and memory."""

import argparse
import json
import re
import resource
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import dask
import psutil
from distributed import Client

from htvw_dask.runtime.execution.local_workers import LOCAL_CONFIG

#: Dask's own value makes glibc hand every large array back to the system, which costs a page fault a page.
ALLOCATOR = {"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 256 * 2**20}


def new_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="change one setting")
    return parser


def _usage() -> tuple[float, int]:
    """Give CPU seconds, and peak megabytes."""
    used = resource.getrusage(resource.RUSAGE_SELF)
    return used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 // 10**6


def peak_megabytes(pid: int) -> int:
    """Unlike getrusage, this does not count what the parent held when it started the process."""
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 // 10**6


def _attempt(job: Sequence[str], out: Path, kill_at: float | None) -> dict[str, float]:
    """Run the command once. This process is the scheduler."""
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with (
        dask.config.set(LOCAL_CONFIG | ALLOCATOR),
        Client(n_workers=2, threads_per_worker=1, memory_limit="4GB", **options) as cluster,
        open(log := out.with_suffix(".log"), "w", encoding="utf-8") as stream,
    ):
        command = ["htvw_dask", "run", *job, f"--out={out}", f"--scheduler={cluster.scheduler.address}"]
        start, scheduler, workers = time.perf_counter(), _usage()[0], set(cluster.nthreads())
        client = psutil.Popen([sys.executable, "-m", *command], stderr=stream)
        figures: dict[str, float] = {}
        while client.poll() is None:
            with suppress(psutil.Error, OSError, IndexError):
                figures |= {
                    "client CPU s": sum(client.cpu_times()[:2]),
                    "client MB": peak_megabytes(client.pid),
                }
            progress = re.findall(r"encode +(\d+)/(\d+)", log.read_text(encoding="utf-8"))
            if kill_at and any(int(done) >= kill_at * int(total) for done, total in progress):
                client.kill()
            with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                client.wait(0.5)
        used = cluster.run(_usage)
    print(log.read_text(encoding="utf-8"))
    return figures | {
        "clock s": time.perf_counter() - start,
        "scheduler CPU s": _usage()[0] - scheduler,
        "workers' CPU s": sum(seconds for seconds, _ in used.values()),
        "a worker's MB": max(peak for _, peak in used.values()),
        "workers restarted": len(workers - used.keys()),
    }


def measure(job: Sequence[str], out: Path, kill_at: float | None = None) -> None:
    """Run a job to its end, and print the figures of all attempts at this folder together."""
    record = out.with_suffix(".json")
    attempts = json.loads(record.read_text()) if record.exists() and out.exists() else []
    for kill in (kill_at, None) if kill_at else (None,):
        attempts.append(_attempt(job, out, kill))
        record.write_text(json.dumps(attempts))
    total: Counter[str] = Counter()
    for attempt in attempts:
        for name, value in attempt.items():
            total[name] = max(total[name], value) if name.endswith("MB") else total[name] + value
    total["run folder MB"] = sum(path.stat().st_size for path in out.rglob("*") if path.is_file()) // 10**6
    print(
        f"{len(attempts)} attempt(s): " + ", ".join(f"{name} {value:,.0f}" for name, value in total.items())
    )
