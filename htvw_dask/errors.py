"""The errors that htvw raises on purpose. Each message is one line that names the cause."""


class HtvwError(Exception):
    """A failure of the job. The command exits with status 1."""


class InputError(HtvwError, ValueError):
    """A bad setting, table or path. The command exits with status 2."""


class PhotoError(HtvwError):
    """One photo cannot be used. It is skipped, and the message is its reason in photos.csv."""


class DamagedError(HtvwError):
    """A stored object does not match its completion record."""

    def __init__(self, url: str, cause: str) -> None:
        super().__init__(url, cause)
        self.url = url
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.url} is damaged: {self.cause}"
