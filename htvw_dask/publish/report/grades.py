"""Say in a word or two how far a concept's finds can be trusted, and what would help."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from htvw_dask.methods.learning.learner import Method

RELIABLE, MISSES_MANY, MOSTLY_RIGHT, UNCHECKED, MOSTLY_WRONG, NOTHING = GRADES = (
    "reliable",
    "misses many",
    "mostly right",
    "needs checking",
    "mostly wrong",
    "nothing found",
)


#: A concept misses many if its measured recall is certainly below this.
POOR_RECALL = 0.75


def grade(found: int, low: float, high: float, recall_range: Sequence[float] | None) -> str:
    """`low` and `high` bound the precision. Only a measured concept has a `recall_range`."""
    if found and high <= 0.5:
        return MOSTLY_WRONG
    if recall_range and recall_range[1] < POOR_RECALL:
        return MISSES_MANY
    if not found:
        return NOTHING
    return RELIABLE if low >= 0.8 and recall_range else MOSTLY_RIGHT if low >= 0.5 else UNCHECKED


def advice(method: "Method", found: int) -> str:
    if not method.is_learned:
        return "Not yet learned: its examples are nearly the same picture. Give examples from other scenes."
    if found:
        return ""
    return "No photo is likely enough. If some do show it, give more examples, or answer a few questions."


def in_percent(low: float, high: float) -> str:
    """Round a range outwards, so that it claims no more than is known."""
    start, end = math.floor(100 * low + 1e-9), math.ceil(100 * high - 1e-9)
    return f"{end}%" if start == end else f"{start}\N{EN DASH}{end}%"
