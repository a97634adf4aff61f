"""Give up on a decoder that hangs.

The clock is the processor's, so that a busy machine or a laptop's sleep does not run it down.
"""

import faulthandler
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from htvw_dask.errors import HUNG, PhotoError

T = TypeVar("T")

#: The processor's seconds that one picture may take.
SECONDS = 120.0
#: The least share of a waking second that counts, since a decoder may also hang without working.
LEAST_SHARE = 0.2
#: faulthandler's exit status.
HUNG_STATUS = 1

_dump: int | None = None


def make_expendable() -> None:
    """Let this process end when a decoder hangs with the GIL, which leaves no thread able to give up."""
    global _dump
    _dump = os.open(os.devnull, os.O_WRONLY)


def in_time(function: Callable[[], T]) -> T:
    """Raises PhotoError at the limit. A thread cannot be stopped, so the function's is left behind."""
    outcome: Future[T] = Future()

    def call() -> None:
        try:
            outcome.set_result(function())
        except BaseException as error:
            outcome.set_exception(error)

    thread, tick, spent = threading.Thread(target=call, daemon=True), SECONDS / 100, 0.0
    try:
        while spent < SECONDS:
            if _dump is not None:
                faulthandler.dump_traceback_later(SECONDS, exit=True, file=_dump)
            before = time.process_time()
            if not thread.ident:
                thread.start()
            thread.join(tick)
            if outcome.done():
                return outcome.result()
            spent += min(max(time.process_time() - before, LEAST_SHARE * tick), tick)
    finally:
        if _dump is not None:
            faulthandler.cancel_dump_traceback_later()
        if outcome.done():
            outcome = Future()  # an error's traceback would hold itself, and the pixels, in a cycle
    raise PhotoError(HUNG)
