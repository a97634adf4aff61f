import numpy as np
import pytest
from scipy import linalg, sparse
from sklearn.manifold import spectral_embedding
from sklearn.neighbors import kneighbors_graph

from htvw_dask import GraphEigenmaps, InputError


def ring(n_rows, seed):
    rng = np.random.default_rng(seed)
    angles = rng.uniform(0, 2 * np.pi, n_rows)
    return np.column_stack([np.cos(angles), np.sin(angles), rng.normal(0, 0.2, (n_rows, 4))])


def test_it_spans_what_scikit_learn_finds_on_the_same_graph():
    rows = ring(300, 0)
    edges = kneighbors_graph(rows - rows.mean(axis=0), 20, metric="cosine")
    edges = edges.maximum(edges.T).toarray()
    expected = spectral_embedding(edges, n_components=4, random_state=0) * np.sqrt(edges.sum(axis=1))[:, None]
    found = GraphEigenmaps(20, 4, scaling="raw").fit_transform(rows)
    assert linalg.subspace_angles(found, expected).max() < 0.05


def test_a_new_row_lands_beside_its_twin_in_the_graph():
    rows = ring(300, 0)
    model = GraphEigenmaps(20, 4).fit(rows)
    cosines = (model.transform(rows + 0.01) * model.transform(rows)).sum(axis=1)
    assert 0.97 < cosines.min() < 1 - 1e-6


def test_long_sparse_rows_equal_dense_ones_and_empty_rows_get_zeros():
    rows = sparse.random_array((80, 5000), density=0.02, rng=0).toarray()
    rows[3] = 0
    model = GraphEigenmaps(6, 4, projection=16).fit(sparse.csr_matrix(rows[:70]))
    found = model.transform(sparse.csr_array(rows))
    np.testing.assert_allclose(found, model.transform(rows), atol=1e-3)
    assert np.flatnonzero(~found.any(axis=1)).tolist() == [3]
    assert model.component_sizes_.sum() == 69


def test_a_small_graph_is_capped_with_a_warning():
    with pytest.warns(UserWarning, match="capped at 6 neighbours and 6 dimensions"):
        assert GraphEigenmaps().fit_transform(ring(60, 0)).shape == (60, 6)


def test_bad_input_is_named():
    with pytest.raises(InputError, match=r"^weights: .* got 'gauss'"):
        GraphEigenmaps(weights="gauss").fit(ring(60, 0))
    with pytest.raises(InputError, match="one number each"):
        GraphEigenmaps([5, 10]).fit(ring(60, 0))
    with pytest.raises(InputError, match="not all zeros, got 0"):
        GraphEigenmaps().fit(np.zeros((9, 3)))
