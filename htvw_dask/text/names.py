"""Which photos' tags name a concept: `dogs` names dog; `newyork`, or `york` with `new`, names New York."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy import sparse

from htvw_dask.text.words import STOP_WORDS, split_words


def named_in(documents: Sequence[tuple[str, ...]], names: Sequence[str]) -> sparse.csr_array:
    """Boolean (n_documents, n_names). Both sides must be case-folded already."""
    import snowballstemmer

    stem = cache(snowballstemmer.stemmer("english").stemWord)
    stems = cache(lambda tag: [stem(word) for word in split_words(tag)])
    forms = defaultdict(list)  # by one of its stems: a concept, and all the stems that a photo must have
    for column, words in enumerate(map(split_words, names)):
        for form in ([word for word in words if word not in STOP_WORDS] or words, ["".join(words)]):
            if any(form):
                forms[stem(form[0])].append((column, set(map(stem, form))))
    columns, ends = [], [0]
    for tags in documents:
        held = {own for tag in tags for own in stems(tag)}
        columns += sorted(
            {column for key in held & forms.keys() for column, all_ in forms[key] if all_ <= held}
        )
        ends.append(len(columns))
    return sparse.csr_array(
        (np.ones(len(columns), bool), np.array(columns, int), ends), (len(documents), len(names))
    )
