"""`htvw run --dry-run`: time the job on two samples in a temporary folder, and extrapolate each stage."""

import tempfile
from dataclasses import dataclass, replace
from time import monotonic

import numpy as np
import psutil
from rich.filesize import decimal

from htvw_dask.api.preflight import read_inputs, settings_for
from htvw_dask.api.request import Request
from htvw_dask.index.run import OpenedRun
from htvw_dask.index.step import index
from htvw_dask.learn.step import learn
from htvw_dask.methods.arrays import Array
from htvw_dask.publish.annotate.scores import annotate
from htvw_dask.runtime.cache import FOLDERS, SCRATCH
from htvw_dask.runtime.execution.local_workers import default_workers
from htvw_dask.runtime.execution.progress import STAGES, Journal, duration
from htvw_dask.runtime.execution.tasks import Runner
from htvw_dask.runtime.execution.worker_side import one_thread_each
from htvw_dask.runtime.settings.schema import Settings
from htvw_dask.runtime.storage import files
from htvw_dask.sources.labels import concepts_of
from htvw_dask.sources.table import PhotoTable

#: The first sample's photos. It also loads and compiles, and so is not counted.
FIRST_SAMPLE = 32
#: Each sample is so many times the last, until one has taken this long.
GROWTH, ENOUGH_SECONDS = 3, 6.0
#: So many photos with a label are in every sample.
MIN_EXAMPLES = 8


@dataclass(frozen=True)
class Estimate:
    heading: str
    #: By stage: seconds on one worker, and bytes in the store.
    costs: dict[str, Array]
    worker_bytes: int
    n_workers: int

    def needs(self, *stages: str) -> tuple[float, float, float]:
        """Of some stages or all: seconds on the clock and of work, and stored bytes."""
        costs = {stage: self.costs[stage] for stage in stages or self.costs}
        clock = sum(
            work / (1 if stage == "vocabulary" else self.n_workers) for stage, (work, _) in costs.items()
        )
        work, disk = np.sum(list(costs.values()), axis=0)
        return clock, work, disk

    def _line(self, name: str, *stages: str) -> str:
        clock, work, disk = self.needs(*stages)
        size = decimal(round(disk), precision=int(disk >= 1e9))
        return f"{name:<11}{duration(clock):>9}{duration(work):>10}{size:>11}"

    def __str__(self) -> str:
        return "\n".join(
            [
                self.heading,
                f"{'stage':<11}{'time':>9}{'work':>10}{'disk':>11}",
                *(self._line(stage, stage) for stage in self.costs),
                self._line("total"),
                f"It took {decimal(self.worker_bytes)} of memory; give each worker of a large job 4 GB.",
                f"This is an estimate for a fresh run on {self.n_workers} worker(s) with one of this "
                "machine's cores each. The run folder was not touched.",
            ]
        )


def _scaled_down(settings: Settings, share: float) -> Settings:
    """Scale the disk budgets to a sample, and let vocabularies cost the same in every sample."""
    budgets = {name: share * getattr(settings.resources, name) for name in ("descriptors_gb", "pixels_gb")}
    sample = settings.sample.model_copy(update={"photos": min(settings.sample.photos, FIRST_SAMPLE)})
    return settings.model_copy(
        update={"resources": settings.resources.model_copy(update=budgets), "sample": sample}
    )


def _trial(collection: str, rows: PhotoTable, settings: Settings) -> dict[str, Array]:
    """Run all but the writing of the results, in this process."""
    with tempfile.TemporaryDirectory(prefix="htvw-") as folder:
        run = OpenedRun.of(files.absolute(folder), settings, Runner(Journal(quiet=True)))
        index(run, collection, rows)
        if settings.descriptions or rows.where(lambda row: row.positives and row.split != "test").any():
            trained = learn(run)
            with run.journal.stage("annotate"):
                annotate(run, trained)
        tree = files.tree(run.cache.root)

    def n_bytes(stage: str) -> int:
        kinds = FOLDERS[stage].keys() - set(SCRATCH)
        return sum(details["size"] for name, details in tree.items() if name.partition("/")[0] in kinds)

    return {
        s: np.array([run.journal.stages[s].seconds, n_bytes(s)]) for s in STAGES if s in run.journal.stages
    }


def estimate(request: Request, workers: int | None = None) -> Estimate:
    """Checks the inputs as a run does, and raises InputError for the same faults."""
    settings, collection = settings_for(request), files.absolute(request.collection)
    n_rows = len(rows := read_inputs(replace(request, allow_missing=True), settings, Journal()).rows)
    order, is_example = (
        np.random.default_rng(settings.seed).permutation(n_rows),
        rows.where(lambda row: row.positives) & ~rows.is_test,
    )

    def trial(size: int) -> dict[str, Array]:
        chosen = np.union1d(order[:size], order[is_example[order]][:MIN_EXAMPLES])
        return _trial(collection, rows[chosen], _scaled_down(settings, len(chosen) / n_rows))

    with one_thread_each():
        trial(size := min(FIRST_SAMPLE, n_rows))
        before = after = trial(size)
        last_size, start = size, monotonic()
        while size < n_rows and monotonic() < start + ENOUGH_SECONDS:
            last_size, size, start = size, min(GROWTH * size, n_rows), monotonic()
            before, after = after, trial(size)
    reach = (n_rows - size) / max(size - last_size, 1)
    costs = {
        s: cost + reach * (s != "vocabulary") * np.maximum(cost - before.get(s, 0), 0)
        for s, cost in after.items()
    }
    counts = f"{n_rows:,} photos, {is_example.sum():,} labelled, {len(concepts_of(rows))} concepts"
    heading = f"{counts}; timed on {size:,}"
    return Estimate(heading, costs, psutil.Process().memory_info().rss, workers or default_workers())
