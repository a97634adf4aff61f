"""What every export returns."""

from typing import NamedTuple


class ExportSummary(NamedTuple):
    #: Photos that were exported.
    written: int
    #: Photos left as they were: a file that is not ours is in the way, or cannot be read.
    kept: int
