"""Which photos' tags name a concept: `dogs` names dog; `newyork`, or `york` with `new`, names New York."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from scipy import sparse

from htvw_dask.methods.text.tokenising import STOP_WORDS, incidence, split_words


def named_in(documents: Sequence[tuple[str, ...]], names: Sequence[str]) -> sparse.csr_array:
    """Tell which documents name which concepts: boolean (n_documents, n_names). Both must be case-folded."""
    import snowballstemmer

    stem = cache(snowballstemmer.stemmer("english").stemWord)
    stems = cache(lambda tag: [stem(word) for word in split_words(tag)])
    forms = defaultdict(list)  # by one of its stems: a concept, and all the stems that a photo must have
    for column, words in enumerate(map(split_words, names)):
        for form in ([word for word in words if word not in STOP_WORDS] or words, ["".join(words)]):
            if any(form):
                forms[stem(form[0])].append((column, set(map(stem, form))))

    def named_by(tags: tuple[str, ...]) -> list[int]:
        present = {tag_stem for tag in tags for tag_stem in stems(tag)}
        possible = (form for key in present & forms.keys() for form in forms[key])
        return sorted({column for column, needed in possible if needed <= present})

    return incidence(map(named_by, documents), len(names), bool)
