"""Say in a word or two how far a concept's finds can be trusted, by their precision range alone."""

import math

RELIABLE, MOSTLY_RIGHT, UNCHECKED, MOSTLY_WRONG, NOTHING = GRADES = (
    "reliable",
    "mostly right",
    "needs checking",
    "mostly wrong",
    "nothing found",
)


def grade(found: int, low: float, high: float) -> str:
    if not found:
        return NOTHING
    if low >= 0.5:
        return RELIABLE if low >= 0.8 else MOSTLY_RIGHT
    return MOSTLY_WRONG if high <= 0.5 else UNCHECKED


def in_percent(low: float, high: float) -> str:
    """Round a range outwards, so that it claims no more than is known."""
    start, end = math.floor(100 * low + 1e-9), math.ceil(100 * high - 1e-9)
    return f"{end}%" if start == end else f"{start}\N{EN DASH}{end}%"
