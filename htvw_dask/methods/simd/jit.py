"""numba's `njit`, for an installation that may have no place for its cache."""

from collections.abc import Callable
from typing import Any

import numba


def njit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """With no folder to write in, each process compiles for itself.

    A shared temporary folder is no way out: whoever can write the cache can have code run.
    """

    uncached: dict[str, Any] = options | {"cache": False}

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(**options)(function)
        except RuntimeError:  # "cannot cache function: no locator available"
            return numba.njit(**uncached)(function)

    return decorate
