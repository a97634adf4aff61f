"""numba's `njit`, for an installation that may have no place for its cache."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys


class _QuickCache(FunctionCache):
    """numba imports its whole compiler before it loads a compiled kernel, which needs only the runtime."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def njit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """With no folder to write in, each process compiles for itself.

    A shared temporary folder is no way out: whoever can write the cache can have code run.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        kernel: Any = numba.njit(**{**options, "cache": False})(function)
        kernel._compilation_chain_init_hook = lambda: None  # it would import other packages' extensions
        if options.get("cache"):
            with suppress(RuntimeError):  # "cannot cache function: no locator available"
                kernel._cache = _QuickCache(function)
        return kernel

    return decorate
