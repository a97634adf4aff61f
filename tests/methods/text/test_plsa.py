import numpy as np
import pytest
from scipy import sparse

from htvw_dask.methods.arrays import unit_rows
from htvw_dask.methods.text import plsa
from htvw_dask.methods.text.plsa import fit_plsa, fold_in
from htvw_dask.methods.text.terms import TermSpec, fit_terms

FORMATS = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])


def planted(seed, n=600):
    """Three topics of ten terms each, and documents that mix them."""
    rng = np.random.default_rng(seed)
    topics = np.kron(np.eye(3), np.full(10, 0.1))
    mixtures = rng.dirichlet([0.2] * 3, n)
    return rng.poisson(60 * mixtures @ topics).astype(np.float32), topics, mixtures


def naive_step(counts, mixtures, topics):
    posterior = mixtures[:, :, None] * topics  # (document, topic, term)
    expected = counts[:, None] * posterior / posterior.sum(axis=1, keepdims=True)
    return [part / part.sum(axis=1, keepdims=True) for part in (expected.sum(axis=2), expected.sum(axis=0))]


@FORMATS
def test_steps_follow_the_formula(form, monkeypatch):
    counts, _, _ = planted(0)
    monkeypatch.setattr(plsa, "FIT_STEPS", 0)
    topics, mixtures = fit_plsa(form(counts), 4, 0).astype(float), np.full((len(counts), 4), 0.25)
    for _ in range(5):
        mixtures, topics = naive_step(counts, mixtures, topics)
    monkeypatch.setattr(plsa, "FIT_STEPS", 5)
    fitted = fit_plsa(form(counts), 4, 0)
    np.testing.assert_allclose(fitted, topics, atol=1e-5)

    mixtures = np.full_like(mixtures, 0.25)
    for _ in range(plsa.FOLD_IN_STEPS):
        mixtures, _ = naive_step(counts, mixtures, topics)
    folded = fold_in(form(counts), fitted)
    np.testing.assert_allclose(folded, mixtures, atol=1e-4)
    assert fitted.dtype == folded.dtype == np.float32


@pytest.mark.parametrize("seed", range(3))
def test_planted_topics_are_found(seed):
    counts, topics, _ = planted(seed)
    fitted = fit_plsa(counts, 3, seed)
    match = (topics @ fitted.T).argmax(axis=1)
    np.testing.assert_allclose(fitted[match], topics, atol=0.02)
    new, _, mixtures = planted(seed + 10)
    assert abs(fold_in(new, fitted)[:, match] - mixtures).mean() < 0.03


@FORMATS
def test_order_and_batch_change_nothing(form):
    counts, _, _ = planted(1)
    counts[::50] = 0
    topics = fit_plsa(form(counts), 3, 0)
    np.testing.assert_allclose(fit_plsa(form(counts[::-1]), 3, 0), topics, atol=1e-5)
    together = fold_in(form(counts), topics)
    for row in (0, 1, 599):
        np.testing.assert_allclose(fold_in(form(counts[[row]]), topics)[0], together[row], atol=1e-5)
    np.testing.assert_allclose(together.sum(axis=1), counts.any(axis=1), atol=1e-5)


@FORMATS
def test_little_or_no_data(form):
    topics = fit_plsa(form(np.float32([[1, 2, 0, 0], [0, 0, 0, 0], [0, 1, 1, 0]])), 100, 0)
    assert topics.shape == (2, 4)
    assert fold_in(form(np.float32([[0, 0, 0, 7]])), topics).tolist() == [[0, 0]]
    assert fold_in(form(np.zeros((0, 4))), topics).shape == (0, 2)
    for n_documents in (0, 3):
        nothing = fit_plsa(form(np.zeros((n_documents, 2))), 100, 0)
        assert fold_in(form(np.ones((1, 2))), nothing).tolist() == [[0]]


@pytest.mark.parametrize("value", [-1, np.nan, np.inf])
def test_values_that_are_no_counts_are_refused(value):
    with pytest.raises(ValueError, match="not negative"):
        fit_plsa(np.array([[1, value]]), 2, 0)


def test_the_hybrid_needs_both_modalities_to_tell_four_classes_apart():
    rng = np.random.default_rng(0)
    classes = np.arange(240) % 4
    vocabulary = [["sea", "beach", "wave", "sand"], ["city", "street", "car", "東京"]]
    documents = [tuple(rng.permutation(vocabulary[c // 2])[:3].tolist()) for c in classes]
    documents[-1] = ()
    looks = (rng.random((2, 64)) ** 3)[classes % 2] + 0.1 * rng.random((240, 64))
    tags = fit_terms(TermSpec(), documents[:160], None, None).counts(documents)

    def topic_vectors(counts, n_topics):
        return fold_in(counts, fit_plsa(counts[:160], n_topics, 0))

    def accuracy(vectors):
        rows = unit_rows(vectors)
        return (classes[(rows[160:] @ rows[:160].T).argmax(axis=1)] == classes[160:]).mean()

    first = [topic_vectors(tags, 2), topic_vectors(looks, 2)]
    hybrid = topic_vectors(np.hstack(first), 4)
    assert max(map(accuracy, first)) < 0.7
    assert accuracy(hybrid) > 0.95
    np.testing.assert_allclose(hybrid.sum(axis=1), 1, atol=1e-5)  # the photo without tags too
