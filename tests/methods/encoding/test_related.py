import numpy as np
import pytest

from htvw_dask.methods.encoding.related import related_words
from htvw_dask.methods.encoding.spec import TopologySpec


def naive_related(centres, word, spec):
    edges = centres.astype(float) - centres[word]
    lengths = np.linalg.norm(edges, axis=1)
    nearest, *others = np.argsort(lengths)[1:]
    kept = [nearest]
    for other in others:
        cosines = edges[kept] @ edges[other] / lengths[kept] / lengths[other]
        near = spec.ratio is None or lengths[other] < spec.ratio * lengths[nearest]
        if near and (np.degrees(np.arccos(cosines)) > spec.angle).all():
            kept.append(other)
    return (kept + [-1] * spec.cap)[: spec.cap]


@pytest.mark.parametrize(
    "spec",
    [TopologySpec(), TopologySpec(angle=30, ratio=1.4, cap=30), TopologySpec(angle=100), TopologySpec(cap=1)],
)
def test_algorithm_1(spec):
    centres = np.random.default_rng(0).normal(size=(300, 6)).astype(np.float32)
    expected = [naive_related(centres, word, spec) for word in range(0, 300, 13)]
    assert related_words(centres, spec, 0)[::13].tolist() == expected


def test_a_word_hides_those_behind_it_and_copies_have_no_edge():
    centres = np.array([[0, 0], [1, 0], [2, 0.1], [0, 3], [0, 0]], np.float32)
    assert related_words(centres, TopologySpec(cap=3), 0)[0].tolist() == [1, 3, -1]


def test_random_edges_keep_each_words_count():
    centres = np.random.default_rng(0).normal(size=(60, 4)).astype(np.float32)
    related = related_words(centres, TopologySpec(), 0)
    first, again, other = (related_words(centres, TopologySpec(edges="random"), seed) for seed in (0, 0, 1))
    np.testing.assert_array_equal(first >= 0, related >= 0)
    np.testing.assert_array_equal(first, again)
    assert (first != other).any()
    assert (first != related).any()
    for word, others in enumerate(first):
        assert len(set(others) - {-1, word}) == (others >= 0).sum()
