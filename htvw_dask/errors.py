"""The errors that htvw raises on purpose. Each message is one line that names the cause."""

from htvw_dask.redaction import redact

NO_PICTURE = "the file is not a picture in a supported format, or its header is damaged"
CRASHED = "it crashed the decoder"
HUNG = "the decoder did not finish it within the time limit"
SHORT_OF_MEMORY = "the decoder ran out of memory"
ARCHIVED = "it is in archive storage, such as Glacier; restore it first"
REFUSED = "the storage refuses access to it"
UNREACHED = "its server keeps failing, or cannot be reached"
#: How the reasons for skipping a photo begin that hold for one run only. Stores keep them word for word.
PASSING = CRASHED, HUNG, SHORT_OF_MEMORY, ARCHIVED, REFUSED, UNREACHED


class HtvwError(Exception):
    """A failure that htvw can explain. The command exits with status 1.

    Examples
    --------
    >>> issubclass(htvw_dask.InputError, htvw_dask.HtvwError)
    True
    """

    def __init__(self, *arguments: object) -> None:
        super().__init__(*(redact(each) if isinstance(each, str) else each for each in arguments))


class InputError(HtvwError, ValueError):
    """A bad setting, table or path. The command exits with status 2.

    Examples
    --------
    >>> htvw_dask.similar("run", "photos/000.jpg", top=0)
    Traceback (most recent call last):
    htvw_dask.errors.InputError: --top: must be at least 1, got 0
    """


class DamagedContainerError(InputError):
    """A zip or tar, or one file in it, cannot be unpacked."""


class PhotoError(HtvwError):
    """One photo cannot be used. It is skipped, and the message is its reason in photos.csv."""


class DamagedError(HtvwError):
    """A stored object does not match its completion record."""

    def __init__(self, url: str, cause: str) -> None:
        Exception.__init__(self, url, cause)  # it is repaired by its whole URL
        self.url = url
        self.cause = cause

    def __repr__(self) -> str:
        return f"DamagedError({str(self)!r})"

    def __str__(self) -> str:
        return redact(f"{self.url} is damaged: {self.cause}")
