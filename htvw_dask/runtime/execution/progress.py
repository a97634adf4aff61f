"""A run's journal: each stage's time and progress bar, and the notices."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from htvw_dask.redaction import redact

STAGES = ("catalog", "extract", "vocabulary", "encode", "graph", "embed", "train", "annotate")
LOG_EVERY = 60.0  # seconds


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.{int(seconds < 10)}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


@dataclass
class StageRecord:
    seconds: float = 0.0
    reused: bool = True


@dataclass
class _Progress:
    """Of the current stage."""

    stage: str = ""
    start: float = field(default_factory=time.monotonic)
    tasks: int = 0
    tasks_done: int = 0
    photos: int = 0
    photos_done: int = 0


class Journal:
    """Shows progress on standard error. A stage may be entered more than once."""

    def __init__(self, *, quiet: bool = False) -> None:
        self.stages: dict[str, StageRecord] = {}
        self.notices: list[str] = []
        self._console = Console(
            stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False, force_jupyter=False
        )
        self._lock = threading.Lock()
        self._bars: Progress | None = None
        self._current, self._progress = StageRecord(), _Progress()
        self._started = self._shown = time.monotonic()

    def seconds(self) -> float:
        return round(time.monotonic() - self._started, 2)

    def tell(self, text: str) -> None:
        """Show a line that is no warning, and so is not kept."""
        self._console.print(redact(text), soft_wrap=True)

    def notice(self, text: str) -> None:
        with self._lock:
            if (text := redact(text)) not in self.notices:
                self.notices.append(text)
                self._console.print(f"notice: {text}", soft_wrap=True)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self._current = record = self.stages.setdefault(name, StageRecord())
        start, self._shown, self._progress = time.perf_counter(), time.monotonic(), _Progress(name)
        columns = (
            "{task.description:<10}",
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("{task.fields[note]}"),
        )
        self._bars = Progress(*columns, console=self._console)
        with self._bars if self._console.is_terminal else nullcontext():
            bar = self._bars.add_task(name, total=0, note="")
            try:
                yield
            finally:
                seconds = time.perf_counter() - start
                record.seconds += seconds
                self._current = StageRecord()
            self._bars.update(bar, note=(note := "reused" if record.reused else f"{seconds:.1f} s"))
        if not self._console.is_terminal:
            self.tell(f"{name:<10} {note}")

    def worked(self) -> None:
        """The current stage computes something that the store did not hold."""
        self._current.reused = False

    def expect(self, n_tasks: int) -> None:
        with self._lock:
            self._progress.tasks += n_tasks
            if self._bars:
                bar = self._bars.tasks[0]
                self._bars.update(bar.id, total=(bar.total or 0) + n_tasks)

    def expect_photos(self, n_photos: int) -> None:
        self._progress.photos += n_photos

    def progress(self) -> dict[str, Any]:
        """Say where the job is, for `status`. The rate and the time left are those of the current stage."""
        now, seconds = self._progress, max(time.monotonic() - self._progress.start, 1e-3)
        share = now.photos_done / now.photos if now.photos else now.tasks_done / max(now.tasks, 1)
        counts = {
            name: getattr(now, name) for name in ("stage", "photos", "photos_done", "tasks", "tasks_done")
        }
        rates = {
            "photos_a_second": round(now.photos_done / seconds, 1),
            "seconds_left": round(seconds * max(1 / share - 1, 0)) if share else None,
        }
        return {"progress": counts | rates, "stages": self.as_json()}

    def advance(self, n_photos: int = 0) -> None:
        self._progress.tasks_done += 1
        self._progress.photos_done += n_photos
        if self._bars:
            self._bars.advance(self._bars.tasks[0].id)
            self.tick()

    def tick(self) -> None:
        """A log cannot show a moving bar, so a long stage writes a line now and then."""
        if self._bars and not self._console.is_terminal and time.monotonic() > self._shown + LOG_EVERY:
            self._shown, bar = time.monotonic(), self._bars.tasks[0]
            self._console.print(f"{bar.description:<10} {bar.completed:.0f}/{bar.total:.0f} tasks done")

    def as_json(self) -> dict[str, dict[str, float | bool]]:
        return {
            name: {"seconds": round(record.seconds, 2), "reused": record.reused}
            for name in STAGES
            if (record := self.stages.get(name))
        }
