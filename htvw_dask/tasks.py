"""A unit of work, and what it takes to run a list of them."""

import errno
import time
import uuid
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Protocol, Self

from htvw_dask.progress import Journal

#: The pauses, in seconds, before each new try after a storage error.
PAUSES = (0.2, 1.0, 4.0)
_LASTING = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EFBIG, errno.EACCES, errno.ENOENT)

#: How a list of tasks reaches Dask: one by one, as a bag, or as the blocks of an array.
Form = Literal["tasks", "bag", "blocks"]


def patiently(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function, and try again after a storage error that may pass."""
    for pause in PAUSES:
        try:
            return function(*arguments)
        except OSError as error:
            if error.errno in _LASTING or isinstance(error, FileNotFoundError | PermissionError):
                raise
        time.sleep(pause)
    return function(*arguments)


class Task:
    """A call that Dask does not look inside. Its key is never reused, so no result can be stale."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.function, self.arguments = function, arguments
        self.key = f"{function.__name__.strip('_')}-{uuid.uuid4().hex}"

    def __dask_tokenize__(self) -> str:
        return self.key

    def run(self) -> Any:
        return patiently(self.function, *self.arguments)

    def again(self) -> Self:
        return type(self)(self.function, *self.arguments)

    def halves(self) -> "tuple[Task, Task] | None":
        """Two tasks that do this one's work, for finding what crashes a worker. Their results are lists."""
        return None

    def without_culprit(self) -> "Task | None":
        """What to run in place of a task that crashes its worker even alone."""
        return None


class Photo(NamedTuple):
    location: str
    digest: str = ""  # the hash of its bytes, where that is known
    reason: str = ""  # why it is not to be decoded
    extra: Any = None


class PhotoTask(Task):
    """A task whose first argument is a list of photos, any of which may crash the decoder."""

    def _with(self, photos: list[Photo]) -> Self:
        return type(self)(self.function, photos, *self.arguments[1:])

    def halves(self) -> tuple[Task, Task] | None:
        photos, middle = self.arguments[0], len(self.arguments[0]) // 2
        return (self._with(photos[:middle]), self._with(photos[middle:])) if middle else None

    def without_culprit(self) -> Task | None:
        (photo,) = self.arguments[0]
        return None if photo.reason else self._with([photo._replace(reason="it crashed the decoder")])


class Runner(Protocol):
    def run(self, tasks: Sequence[Task], form: Form = "tasks") -> list[Any]:
        """Each task's result, in order."""


class InlineRunner:
    """Runs tasks here and now, without importing Dask."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def run(self, tasks: Sequence[Task], form: Form = "tasks") -> list[Any]:
        self._journal.expect(len(tasks))
        results = []
        for task in tasks:
            results.append(task.run())
            self._journal.advance()
        return results
