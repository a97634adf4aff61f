"""`htvw run --dry-run`: what a fresh run would need of disk, memory and time. Nothing is written."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rich.filesize import decimal
from threadpoolctl import threadpool_limits

from htvw_dask.api.estimate.costs import Costs, Shape, Step
from htvw_dask.api.estimate.trial import Trial, rehearse, seconds_a_flop
from htvw_dask.api.preflight import read_inputs
from htvw_dask.index.features.base import Feature, PixelFeature
from htvw_dask.learn.train.labels import trainable
from htvw_dask.methods.arrays import UNKNOWN
from htvw_dask.runtime.execution.local_workers import default_workers
from htvw_dask.runtime.execution.progress import STAGES, Journal, duration
from htvw_dask.runtime.settings.schema import Settings
from htvw_dask.runtime.storage import files
from htvw_dask.sources.table import RowTable


def _size(n_bytes: float) -> str:
    return decimal(round(n_bytes), precision=int(n_bytes >= 1e9)) if n_bytes else "-"


@dataclass(frozen=True)
class Estimate:
    costs: Costs
    steps: list[Step]
    n_workers: int

    def needs(self, *stages: str) -> tuple[float, float, float, float]:
        """Of some stages or all: seconds on the clock and of work, a worker's bytes, and stored bytes."""
        steps = [step for step in self.steps if step.stage in (stages or STAGES)]
        return (
            sum(step.seconds / min(step.n_tasks, self.n_workers) for step in steps),
            sum(step.seconds for step in steps),
            self.costs.idle_worker_bytes + max(step.memory for step in steps),
            sum(step.disk for step in steps),
        )

    def _line(self, name: str, *stages: str) -> str:
        clock, work, memory, disk = self.needs(*stages)
        return f"{name:<11}{duration(clock):>9}{duration(work):>10}{_size(memory):>11}{_size(disk):>11}"

    def __str__(self) -> str:
        costs, stages = self.costs, {step.stage for step in self.steps}
        return "\n".join(
            [
                f"{costs.n_photos:,} photos, {costs.n_labelled:,} labelled, {costs.n_concepts} concepts",
                "features: " + ", ".join(f"{name} ({s.n_dims:,} values)" for name, s in costs.shapes.items()),
                f"{'stage':<11}{'time':>9}{'work':>10}{'memory':>11}{'disk':>11}",
                *(self._line(stage, stage) for stage in STAGES if stage in stages),
                self._line("total"),
                f"Memory is for each worker; the client needs {_size(costs.client_bytes)}.",
                f"This is an estimate for a fresh run on {self.n_workers} worker(s) with one of this "
                "machine's cores each. Nothing was written.",
            ]
        )


def _shapes(rows: RowTable, settings: Settings, trial: Trial) -> dict[str, Shape]:
    shapes, tagged = {}, rows[rows.tags.where(len)]
    for name, feature in settings.features_of(Feature).items():
        if having := tagged if settings.needs_tags(name) else rows:
            measured = trial.n_dims.get(name)
            n_dims, n_values = (measured, measured) if measured else feature.estimate_size(having)
            shapes[name] = Shape(len(having), n_dims, n_values, settings.needs_tags(name))
    return shapes


def estimate(
    collection: str, out: str, settings: Settings, labels: Sequence[str] = (), workers: int | None = None
) -> Estimate:
    """Checks the inputs as a run does, and raises InputError for the same faults."""
    found, *_ = read_inputs(collection, labels, files.absolute(out), settings, Journal(), allow_missing=True)
    rows = RowTable.of(found.rows)
    concepts, matrix, _ = trainable(rows.stated[~rows.is_test], settings)
    with threadpool_limits(1):
        trial, flop = (
            rehearse(rows, settings) if settings.features_of(PixelFeature) else Trial(),
            seconds_a_flop(),
        )
    n_labelled = int(np.any(matrix != UNKNOWN, axis=1).sum())
    costs = Costs(settings, len(rows), n_labelled, len(concepts), _shapes(rows, settings, trial), flop)
    return Estimate(costs, list(costs.steps(trial)), workers or default_workers())
