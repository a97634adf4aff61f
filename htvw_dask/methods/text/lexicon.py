"""WordNet in memory: which words it knows, their senses, and the senses' glosses and relations."""

import itertools
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from scipy import sparse

#: WordNet's rules of detachment, as (ending, replacement). Tags are mostly nouns, so those come first.
ENDINGS = {
    "noun": [
        *[("s", ""), ("ses", "s"), ("xes", "x"), ("zes", "z")],
        *[("ches", "ch"), ("shes", "sh"), ("men", "man"), ("ies", "y")],
    ],
    "adj": [("er", ""), ("est", ""), ("er", "e"), ("est", "e")],
    "verb": [
        *[("s", ""), ("ies", "y"), ("es", "e"), ("es", "")],
        *[("ed", "e"), ("ed", ""), ("ing", "e"), ("ing", "")],
    ],
    "adv": [],
}
#: Up to this many words, each word of a phrase may be inflected. In a longer one, only the last.
MAX_INFLECTED = 4

_SEPARATORS = re.compile(r"[_\-.']")
_ACCENTS = re.compile("[\u0300-\u036f]")


@dataclass(frozen=True)
class PartOfSpeech:
    #: The senses of each lemma, commonest first. A collocation is written ``new_york``.
    senses: dict[str, tuple[int, ...]]
    #: The base forms of each irregular form.
    irregular: dict[str, tuple[str, ...]]
    endings: list[tuple[str, str]]

    def look_up(self, words: list[str]) -> Iterator[int]:
        """Yield the senses of a phrase as written, then those of its base forms."""
        forms = self._forms("_".join(words))
        if 1 < len(words) <= MAX_INFLECTED:
            forms += ["_".join(bases) for bases in itertools.product(*map(self._forms, words))]
        for form in forms:
            yield from self.senses.get(form) or self._run_together.get(_SEPARATORS.sub("", form), ())

    def _forms(self, word: str) -> list[str]:
        if word in self.irregular:
            return [word, *self.irregular[word]]
        if len(word) <= 2 or word.endswith("ss"):  # "boss" is no plural of the genus Bos
            return [word]
        return [word, *(word.removesuffix(old) + new for old, new in self.endings if word.endswith(old))]

    @cached_property
    def _run_together(self) -> dict[str, tuple[int, ...]]:
        """Senses by the lemma without its separators, since people tag ``newyork`` and ``t shirt``."""
        return {_SEPARATORS.sub("", lemma): senses for lemma, senses in self.senses.items()}


@dataclass(frozen=True, eq=False)
class Lexicon:
    #: In the order of ENDINGS.
    parts: list[PartOfSpeech]
    #: The definition and examples of each sense.
    glosses: list[str]
    #: (n_senses, n_senses), non-zero where a sense points to another.
    related: sparse.csr_array

    def senses(self, term: str) -> list[int]:
        """Look up the senses of a case-folded word or phrase: nouns first, and then the commonest first."""
        plain = _ACCENTS.sub("", unicodedata.normalize("NFD", term)).replace("’", "'")
        words = plain.replace("_", " ").split()
        return list(dict.fromkeys(sense for part in self.parts for sense in part.look_up(words)))
