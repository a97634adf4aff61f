"""Try the storage again after an error that may pass, and say in one line what went wrong if it does not."""

import errno
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any, TypeVar

from tenacity import RetryError, Retrying, retry_if_exception, stop_before_delay, wait_exponential

from htvw_dask.errors import HtvwError
from htvw_dask.redaction import redact

T = TypeVar("T")

#: Seconds for which a failing operation is tried again, with pauses that double.
PATIENCE = 30.0
FIRST_PAUSE = 0.2
#: A server that asks for a pause gets it, up to so many seconds, and so many times.
MAX_RETRY_AFTER, MAX_PAUSES = 300.0, 8

_FULL = "no space is left on the disk; free some and run the same command again"
_TOO_LARGE = "the file is larger than this file system or this process's limits allow"
_CAUSES = {errno.ENOSPC: _FULL, errno.EDQUOT: _FULL, errno.EFBIG: _TOO_LARGE}
_LASTING = errno.EROFS, errno.ELOOP, errno.ENAMETOOLONG, errno.EINVAL
_ABOUT_THE_PATH = FileNotFoundError, FileExistsError, PermissionError, IsADirectoryError, NotADirectoryError
#: Their errors are not OSErrors, and some cannot be pickled.
_NETWORK_PACKAGES = "botocore", "aiobotocore", "aiohttp", "urllib3"


class StorageError(HtvwError, OSError):
    """A failure that this process does not try again, such as a full disk."""


class OutageError(StorageError):
    """The storage kept failing. Another machine may still reach it."""


class RefusedError(PermissionError):
    """A server denies a request. `code` is S3's name for the cause, or such as "HTTP 403"."""

    code = ""


def _from_the_network(error: BaseException | None) -> bool:
    return type(error).__module__.partition(".")[0] in _NETWORK_PACKAGES


def is_storage_error(error: BaseException) -> bool:
    return isinstance(error, OSError) or _from_the_network(error)


def _describe_error(error: Exception, where: str) -> Exception:
    """What a server's error means. fsspec reports a web server's every failure as a missing file."""
    cause: Any = error.__cause__
    if isinstance(error, PermissionError) and _from_the_network(cause):
        code, text = getattr(cause, "response", {}).get("Error", {}).get("Code", ""), str(error)
    else:
        of_the_web = type(cause).__module__.startswith("aiohttp") or isinstance(cause, TimeoutError)
        if isinstance(error, FileNotFoundError) and of_the_web and not isinstance(cause, ValueError):
            error = cause
        status = getattr(error, "status", 500) if _from_the_network(error) else 500
        if status >= 500 or status in (408, 425, 429):
            return error
        if status in (404, 410):
            return FileNotFoundError(errno.ENOENT, "No such file", where.removesuffix(": "))
        code, text = f"HTTP {status}", f"the server refuses access (HTTP {status})"
    refusal = RefusedError(where + text)
    refusal.code = code
    return refusal


def _is_transient(error: BaseException) -> bool:
    lasting = isinstance(error, (StorageError, *_ABOUT_THE_PATH)) or getattr(error, "errno", None) in _LASTING
    return is_storage_error(error) and not lasting


def _permanent_cause(error: Exception) -> str:
    """Name a failure of the storage that no waiting mends."""
    if type(error).__name__ in ("NoCredentialsError", "ParamValidationError"):
        return " ".join(str(error).split())
    return _CAUSES.get(getattr(error, "errno", None) or 0, "")


def _attempt(call: Callable[[], T], where: str) -> T:
    """Raise a server's errors as plain ones, without a login in them."""
    try:
        return call()
    except Exception as raised:
        if cause := _permanent_cause(error := _describe_error(raised, where)):
            raise StorageError(where + cause) from None
        if (
            isinstance(error, OSError)
            and (text := redact(str(error))) != str(error)
            and not _is_transient(error)
        ):
            error = next((kind for kind in _ABOUT_THE_PATH if isinstance(error, kind)), StorageError)(text)
        if error is raised:
            del error  # or its traceback would keep every caller's arrays alive, in a cycle
            raise
        raise error from None


def _retry_after(error: BaseException | None) -> float:
    """Read the header of that name, which holds seconds or a date."""
    asked = (getattr(error, "headers", None) or {}).get("Retry-After", "0").strip()
    with suppress(ValueError, TypeError):
        seconds = (
            float(asked) if asked.isdecimal() else parsedate_to_datetime(asked).timestamp() - time.time()
        )
        return min(max(seconds, 0), MAX_RETRY_AFTER)
    return 0


def _pause(state: Any) -> float:
    return max(wait_exponential(FIRST_PAUSE)(state), _retry_after(state.outcome.exception()))


def _is_enough(state: Any) -> bool:
    is_asked = _retry_after(state.outcome.exception()) and state.attempt_number <= MAX_PAUSES
    return not is_asked and stop_before_delay(PATIENCE)(state)


def with_retries(function: Callable[..., T], *arguments: Any, **options: Any) -> T:
    """Call a function that is safe to repeat. Its first argument is the location that an error names.

    An error that is about the path, such as a missing file, keeps its type.
    """
    where = f"{redact(arguments[0])}: " if arguments and isinstance(arguments[0], str) else ""
    attempt = partial(_attempt, partial(function, *arguments, **options), where)
    try:
        return attempt()  # most calls end here, which costs far less than tenacity's bookkeeping
    except Exception as error:
        if not _is_transient(error):
            raise
        time.sleep(_retry_after(error))
    try:
        return Retrying(wait=_pause, stop=_is_enough, retry=retry_if_exception(_is_transient))(attempt)
    except RetryError as failure:
        last: Any = failure.last_attempt.exception()
        raise OutageError(
            f"{where}the storage kept failing for {PATIENCE:g} s: {last.__cause__ or last}"
        ) from None
