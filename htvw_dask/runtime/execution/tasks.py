"""A unit of work, and what it takes to run a list of them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from htvw_dask.errors import HtvwError, InputError
from htvw_dask.methods.arrays import Array
from htvw_dask.runtime.execution.progress import Journal

#: Builds a Dask bag or array of batches of photos, and maps a function over the batches.
PhotoGraph = Callable[[Sequence[Sequence["PhotoFile"]], Callable[[Any], Any]], Any]


class ProcessDiedError(Exception):
    """The process that ran a task is gone, for a reason that is not known."""


class LackingError(InputError):
    """A worker needs the files that the client has offered under a key, in a folder of its own."""

    worker = ""

    def __init__(self, message: str, key: str, folder: str) -> None:
        super().__init__(message, key, folder)
        self.key, self.folder = key, folder

    def __str__(self) -> str:
        return str(self.args[0])


class Task:
    """A call that Dask does not look inside. It must be safe to run twice."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.function, self.arguments = function, arguments

    @property
    def name(self) -> str:
        return self.function.__name__.strip("_")

    @property
    def n_photos(self) -> int:
        return 0

    def run(self) -> Any:
        try:
            return self.function(*self.arguments)
        except HtvwError as error:
            # Dask pickles an error with its causes, and sends a plain Exception if one of them resists.
            error.__cause__ = error.__context__ = None
            raise


class PhotoFile(NamedTuple):
    location: str
    digest: str = ""  # the hash of its bytes, where that is known
    reason: str = ""  # why it is not to be decoded
    extra: Any = None
    key: str = ""  # of its picture and its look, where that is known


def as_records(photos: Sequence[PhotoFile]) -> Array:
    """Put photos into a structured array, which a scheduler can hold without htvw."""
    return np.array(list(map(tuple, photos)), [(name, object) for name in PhotoFile._fields])


class PhotoTask(Task):
    """A task whose first argument is a list of photos, any of which may crash the decoder.

    It returns a list, and its halves' lists joined are that list.
    """

    @property
    def photos(self) -> Sequence[PhotoFile]:
        return self.arguments[0]

    @property
    def n_photos(self) -> int:
        return len(self.photos)

    def on(self, photos: Sequence[PhotoFile]) -> Self:
        return type(self)(self.function, photos, *self.arguments[1:])

    def halves(self) -> tuple[Self, Self]:
        middle = len(self.photos) // 2
        return self.on(self.photos[:middle]), self.on(self.photos[middle:])

    def skipping(self, reason: str) -> Self:
        return self.on([photo._replace(reason=reason) for photo in self.photos])


class Runner:
    """Runs tasks here and now, without importing Dask."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        #: The files that a worker may ask for, by key. See LackingError.
        self.offered: dict[str, Sequence[Path]] = {}

    def require(
        self, *, photos: Sequence[str] = (), files: Mapping[str, str] | None = None, claim: str = ""
    ) -> None:
        """Refuse workers that do not see what this process sees."""

    def run(self, tasks: Sequence[Task]) -> list[Any]:
        """Return each task's result, in order."""
        return list(self.stream(tasks, len(tasks)))

    def stream(self, tasks: Iterable[Task], n_tasks: int, graph: PhotoGraph | None = None) -> Iterator[Any]:
        """Yield the results in order, and take the tasks only as they are needed.

        PhotoTasks that differ only in their photos may come with a `graph`.
        """
        self.journal.expect(n_tasks)
        for task in tasks:
            yield task.run()
            self.journal.advance(task.n_photos)
