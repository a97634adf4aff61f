"""Cut a tag into words, in any script; the English stop words; and the matrix of documents' words."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
from scipy import sparse

#: Function words only. Lists made for prose also drop "fire", "mill" or "two", which describe photos.
STOP_WORDS = frozenset(
    """
    a about above across after again against all along also although am among an and another any are aren't
    around as at be because been before behind being below beside between both but by can can't cannot could
    couldn't did didn't do does doesn't doing don't down during each either else etc even ever every few for
    from had hadn't has hasn't have haven't having he he's her here hers herself him himself his how however
    i i'd i'll i'm i've if in into is isn't it it's its itself just let's many me might more most much must
    my myself neither no nor not of off often on once only onto or other others our ours ourselves out over
    own per same shall she she's should since so some such than that that's the their theirs them themselves
    then there there's these they they're this those though through thus to too toward towards under until
    up upon us usually very via was wasn't we we're were weren't what what's when where whether which while
    who whom whose why will with within without won't would yet you you're your yours yourself
    """.split()  # noqa: SIM905
)

# `re` has no Unicode categories and its \w stops at a combining mark, so the pattern runs over a string
# that gives the kind of each character: a word, or a flag, or one symbol with what is joined to it.
_WORD = re.compile(r"w(?:[wm]|[aj]+w)*|ff|sm*(?:jsm*)*")
_SAME_WORD = str.maketrans({"’": "'", "\ufe0e": None, "\ufe0f": None})  # the last two pick an emoji's style


def split_words(tag: str) -> list[str]:
    """Split a tag into its runs of letters, digits and combining marks, and each of its emoji."""
    text = tag.translate(_SAME_WORD)
    kinds = "".join(map(_kind, text))
    return [text[match.start() : match.end()] for match in _WORD.finditer(kinds)]


def _kind(character: str) -> str:
    category = unicodedata.category(character)
    if category[0] in "LN":
        return "w"
    if category[0] == "M" or "\U0001f3fb" <= character <= "\U0001f3ff":  # skin tones
        return "m"
    if character == "'":
        return "a"
    if character in "\u200c\u200d":  # zero-width non-joiner and joiner
        return "j"
    if "\U0001f1e6" <= character <= "\U0001f1ff":  # two of these make a flag
        return "f"
    return "s" if category in ("So", "Cn") else " "  # Cn: an emoji newer than Python's tables


def incidence(documents: Iterable[Iterable[int]], n_columns: int, dtype: type) -> sparse.csr_array:
    """Build a matrix with a row for each document, and a 1 in each column that the document lists."""
    columns: list[int] = []
    offsets = [0]
    for listed in documents:
        columns += listed
        offsets.append(len(columns))
    index_type = sparse.get_index_dtype(maxval=len(columns))  # scikit-learn's solvers want 32 bits
    places = np.array(columns, index_type), np.array(offsets, index_type)
    return sparse.csr_array((np.ones(len(columns), dtype), *places), shape=(len(offsets) - 1, n_columns))
