import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import chi2

from htvw_dask.errors import InputError
from htvw_dask.methods.arrays import UNKNOWN, dense, unit_rows
from htvw_dask.methods.text.relatedness import relatedness
from htvw_dask.methods.text.terms import TagVocabulary, TermSpec, candidates, chi2_max, fit_terms
from htvw_dask.methods.text.tokenising import split_words

TAGS = ["dog", "dogs", "red car", "red", "the sea", "sea", "東京", "हिन्दी", "القاهرة", "🐶", "d300", "the"]


def collection(seed, n=80):
    rng = np.random.default_rng(seed)
    documents = [tuple(rng.permutation(TAGS)[: rng.integers(5)].tolist()) for _ in range(n)]
    return documents, rng.integers(-1, 2, (n, 3)).astype(np.int8)


@pytest.mark.parametrize(
    ("tag", "words"),
    [
        ("black-and_white, 35mm!", ["black", "and", "white", "35mm"]),
        ("'john’s dog'", ["john's", "dog"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("مَدِينَة القاهرة", ["مَدِينَة", "القاهرة"]),
        ("می\u200cروم", ["می\u200cروم"]),
        ("東京タワー、夜", ["東京タワー", "夜"]),
        ("i❤\ufe0fny🐶🐱", ["i", "❤", "ny", "🐶", "🐱"]),
        ("👩🏽\u200d🚀🇯🇵🇫🇷", ["👩🏽\u200d🚀", "🇯🇵", "🇫🇷"]),
        ("?!", []),
    ],
)
def test_words_in_any_script(tag, words):
    assert split_words(tag) == words


@pytest.mark.parametrize("weighting", ["tfidf", "counts"])
def test_tags_agree_with_scikit_learn(weighting):
    (documents, _), (new, _) = collection(0), collection(1)
    documents.append(("once",))
    terms = fit_terms(TermSpec(weighting=weighting), documents, None, None)
    peer = TfidfVectorizer(analyzer=list, min_df=2, use_idf=weighting == "tfidf").fit(documents)
    assert terms.words == list(peer.get_feature_names_out())
    rows = terms.transform([*new, ("once", "unseen")])
    assert isinstance(rows, sparse.csr_array)
    assert rows.dtype == np.float32
    np.testing.assert_allclose(dense(rows), dense(peer.transform([*new, ()])), atol=1e-6)


def test_stems_merge_forms_and_drop_stop_words():
    documents = [("running dogs", "the dog", "on fire"), ("runs", "東京 🐶")]
    terms = fit_terms(TermSpec(unit="stems", min_count=1), documents, None, None)
    assert terms.words == ["dog", "fire", "run", "東京", "🐶"]
    assert dense(terms.counts(documents)).tolist() == [[2, 1, 1, 0, 0], [0, 0, 1, 1, 1]]
    assert candidates(TermSpec(unit="stems"), documents, None) == ["run"]  # "dog" is in one photo


def test_other_languages_keep_english_stop_words():
    spec = TermSpec(unit="stems", language="french", min_count=1)
    assert candidates(spec, [("chevaux", "cheval", "or")], None) == ["cheval", "or"]


@pytest.mark.parametrize("seed", range(3))
def test_chi2_is_pearsons_over_the_known_labels(seed):
    documents, labels = collection(seed)
    every = fit_terms(TermSpec(), documents, None, None)
    holds = dense(every.counts(documents)).astype(float)
    # scikit-learn sums the two cells where a term is present; the other two are those of its absence.
    expected = np.max(
        [chi2(holds[y >= 0], y[y >= 0])[0] + chi2(1 - holds[y >= 0], y[y >= 0])[0] for y in labels.T], axis=0
    )
    np.testing.assert_allclose(chi2_max(sparse.csr_array(holds), labels), expected, atol=1e-9)
    chosen = fit_terms(TermSpec(select="chi2", size=4), documents, labels, None)
    assert chosen.words == sorted(every.words[column] for column in np.argsort(-expected)[:4])


def test_unlabelled_photos_count_for_frequency_and_idf_only():
    documents = [("a",), ("a",), (), (), *[("b", "z")] * 3, ("z", "a")]
    labels = np.array([[1], [1], [0], [0], *[[UNKNOWN]] * 4], np.int8)
    terms = fit_terms(TermSpec(select="chi2", size=2), documents, labels, None)
    assert terms.words == ["a", "z"]
    np.testing.assert_allclose(terms.weights, np.log([9 / 4, 9 / 5]) + 1, rtol=1e-6)


def test_frequency_ties_go_to_the_first_term():
    assert fit_terms(TermSpec(size=2), [("z", "c", "b")] * 2 + [("z",)], None, None).words == ["b", "z"]


def test_chi2_reads_no_labels_without_a_cut():
    documents, labels = collection(0)
    spec = TermSpec(select="chi2", size=len(TAGS))
    assert fit_terms(spec, documents, labels, None).words == candidates(spec, documents, None)


@pytest.mark.parametrize("wordnet", ["none", "filter", "kernel"])
@pytest.mark.parametrize("unit", ["tags", "stems"])
def test_order_and_saving_change_nothing(request, unit, wordnet):
    lexicon = None if wordnet == "none" else request.getfixturevalue("lexicon")
    spec = TermSpec(unit=unit, wordnet=wordnet, select="chi2", size=3)
    documents, labels = collection(2)
    terms = fit_terms(spec, documents, labels, lexicon)
    other = fit_terms(spec, [tags[::-1] for tags in documents[::-1]], labels[::-1], lexicon)
    rows = dense(terms.transform(documents))
    loaded = TagVocabulary.from_arrays(spec, other.words, other.arrays())
    np.testing.assert_array_equal(dense(loaded.transform(documents)), rows)
    assert rows.dtype == np.float32
    assert rows.shape == (len(documents), terms.n_dims) == (len(documents), 3)
    np.testing.assert_allclose(np.linalg.norm(rows, axis=1), terms.counts(documents).sum(1) > 0, atol=1e-6)

    for nothing in ([], [(), ()]):
        empty = fit_terms(spec, nothing, None, lexicon)
        assert empty.words == []
        assert dense(empty.transform([("dog",), ()])).tolist() == [[0], [0]]
    assert terms.transform([]).shape == (0, 3)


def test_wordnet_filter(lexicon):
    documents = [("dogs", "new york", "d300", "東京", "me", "happiness")] * 2
    assert candidates(TermSpec(wordnet="filter"), documents, lexicon) == ["dogs", "happiness", "new york"]
    stems = TermSpec(unit="stems", wordnet="filter")
    assert candidates(stems, documents, lexicon) == ["dog", "happi", "new", "york"]


def test_kernel_multiplies_the_counts_by_the_relatedness_of_real_words(lexicon):
    documents = [("puppies", "ocean"), ("happiness",), ()]
    spec = TermSpec(unit="stems", wordnet="kernel", weighting="counts", min_count=1)
    terms = fit_terms(spec, documents, None, lexicon)
    assert terms.words == ["happi", "ocean", "puppi"]
    expected = [[0, 1, 1], [1, 0, 0], [0, 0, 0]] @ relatedness(["happiness", "ocean", "puppies"], lexicon)
    np.testing.assert_allclose(terms.transform(documents), unit_rows(expected), atol=1e-6)


def test_bad_specs_are_refused_at_once():
    with pytest.raises(InputError, match=r"at most 5000 .* got 5001"):
        TermSpec(wordnet="kernel", size=5001)
    with pytest.raises(InputError, match=r"language must be one of .*english.* got 'klingon'"):
        TermSpec(unit="stems", language="klingon")
