"""The ways in which tools and spreadsheets write yes, no and unknown."""

from collections.abc import Iterable
from typing import Literal

from htvw_dask.sources.rows import fold
from htvw_dask.sources.tables.sheets import number_in, text

#: A "tick" is a yes whose opposite is an empty cell. "minus" is -1, which tools use for no and for unknown.
#: A "cross" is a tick, unless it stands among ticks.
Mark = Literal["yes", "tick", "cross", "no", "minus", "unknown", "blank"]

_SPELLINGS: dict[Mark, str] = {
    "yes": "true t yes y + positive pos present ja j oui si sí sì sim tak да 是 "
    "wahr vrai verdadero vero waar verdadeiro истина",
    "tick": "✓ ✔ ✅ ☑ ☒ √ * • ● ○ ◯ checked",
    "cross": "x ×",
    "no": "false f no n negative neg absent unchecked ✗ ✘ ❌ ☐ nein non nee nie não nej нет 否 "
    "falsch faux falso onwaar ложь",
    "unknown": "? ?? ??? unknown unk unsure uncertain unclear maybe tbd",
    "blank": "- – — . na n/a n.a. #n/a <na> nan null none nil \\n",
}
_WORDS = {word: mark for mark, words in _SPELLINGS.items() for word in words.split()}
_WORDS |= {"": "blank", "not sure": "unknown", "don't know": "unknown"}
_NUMBERS: dict[float, Mark] = {1: "yes", 0: "no", -1: "minus"}


def mark_in(cell: str) -> Mark | None:
    """Read a cell as yes, no or unknown. Return None if it is something else."""
    word = fold(text(cell)).replace("\ufe0f", "").replace("−", "-")
    return _WORDS.get(word) or _NUMBERS.get(number_in(word))


def are_marks(cells: Iterable[str]) -> bool:
    """Tell whether all cells are yes, no or unknown, and one at least is not unknown."""
    decided = False
    for mark in map(mark_in, cells):
        if mark is None:
            return False
        decided |= mark not in ("unknown", "blank")
    return decided
