"""Let a run's results follow its answers, whenever the person pauses, and when the review ends."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

from htvw_dask.errors import HtvwError
from htvw_dask.review.session import Session

#: A pause lasts at least so many seconds, and so many times as long as the last save took.
PAUSE, PAUSE_IN_SAVES = 10.0, 3


def save_if_behind(folder: str) -> None:
    """Save in a session of its own, so that the page's session goes on taking answers."""
    if (session := Session(folder)).answers.key and session.unsaved:
        session.save()


def _follow(review: Session, stop: Event) -> None:
    seen, tried, pause = review.answers.key, "", PAUSE
    while not stop.wait(pause):
        if seen == review.answers.key != tried and review.unsaved:
            start, tried = time.monotonic(), seen
            with suppress(HtvwError, OSError):  # the page still says that the results are behind
                save_if_behind(review.folder)
            pause = max(PAUSE, PAUSE_IN_SAVES * (time.monotonic() - start))
        seen = review.answers.key


@contextmanager
def autosaving(review: Session) -> Iterator[None]:
    stop = Event()
    (thread := Thread(target=_follow, args=(review, stop), daemon=True)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        save_if_behind(review.folder)
