import numpy as np
import pytest
from scipy import sparse

from htvw_dask.methods.graph.eigenmaps import MIN_WEIGHT, EdgeRule, adjacency, fit_eigenmap
from htvw_dask.methods.graph.lanczos import lanczos
from htvw_dask.methods.graph.neighbours import nearest
from tests.methods.graph.test_neighbours import on_grid

RULES = [EdgeRule(w, s) for w in ("binary", "inner-product", "heat") for s in ("union", "mutual")]


def cloud(n, seed=0):
    return on_grid(np.random.default_rng(seed).standard_normal((n, 4)) * [1, 0.8, 0.6, 0] + [0, 0, 0, 1.5])


def naive_adjacency(points, k, rule):
    similarities = points @ points.T
    order = np.argsort(-(similarities - 9 * np.eye(len(points))), axis=1)
    rank = np.argsort(order, axis=1)
    listed = rank < k
    joined = (
        listed | listed.T if rule.symmetry == "union" else (listed & listed.T) | (rank == 0) | (rank.T == 0)
    )
    squared = 2 - 2 * similarities
    heat = np.exp(-squared / max(squared[listed].mean(), 1e-2))
    return joined * np.maximum(
        {"binary": 1, "inner-product": similarities, "heat": heat}[rule.weights], MIN_WEIGHT
    )


def normalised(edges):
    return edges / np.sqrt(np.outer(edges.sum(axis=1), edges.sum(axis=1)))


@pytest.mark.parametrize("rule", RULES, ids=str)
def test_edges_follow_their_definition(rule):
    points = cloud(120)
    edges, _ = adjacency(*nearest(points, points, 9, same=True), rule)
    np.testing.assert_allclose(edges.toarray(), naive_adjacency(points, 9, rule), atol=1e-5)


@pytest.mark.parametrize("n", [150, 700])  # the dense path, and Lanczos
@pytest.mark.parametrize("rule", [RULES[0], RULES[-1]], ids=str)
def test_matches_a_dense_solver(n, rule):
    points = cloud(n)
    lists = nearest(points, points, 40, same=True)
    eigenmap, sizes = fit_eigenmap(*lists, rule, 8, 0)
    values, vectors = np.linalg.eigh(
        np.eye(n) - normalised(adjacency(*lists, rule)[0].toarray().astype(float))
    )
    assert sizes.tolist() == [n]
    np.testing.assert_allclose(1 - eigenmap.values, values[1:9], atol=1e-5)
    np.testing.assert_allclose(np.abs((eigenmap.vectors * vectors[:, 1:9]).sum(axis=0)), 1, atol=1e-3)


def test_every_component_is_found_and_only_the_global_vector_dropped():
    rng = np.random.default_rng(0)
    points = on_grid(np.repeat(np.eye(12), 50, axis=0) + rng.normal(0, 0.05, (600, 12)))
    lists = nearest(points, points, 8, same=True)
    eigenmap, sizes = fit_eigenmap(*lists, EdgeRule(), 20, 0)
    matrix = normalised(adjacency(*lists, EdgeRule())[0].toarray())
    assert sizes.tolist() == [50] * 12
    np.testing.assert_allclose(eigenmap.values, np.linalg.eigvalsh(matrix)[::-1][1:21], atol=1e-5)
    np.testing.assert_allclose(matrix @ eigenmap.vectors, eigenmap.vectors * eigenmap.values, atol=1e-5)
    np.testing.assert_allclose(eigenmap.vectors.T @ eigenmap.vectors, np.eye(20), atol=1e-5)
    np.testing.assert_allclose(np.sqrt(eigenmap.degrees) @ eigenmap.vectors, 0, atol=1e-3)


@pytest.mark.parametrize("rule", RULES, ids=str)
@pytest.mark.parametrize("n_landmarks", [800, 300])
def test_a_new_point_lands_by_its_twin_whatever_its_batch(rule, n_landmarks):
    points = cloud(800)
    eigenmap, _ = fit_eigenmap(*nearest(points, points, 60, same=True), rule, 3, 0)
    kept = eigenmap.landmarks(np.arange(len(eigenmap.degrees))[:n_landmarks], 3)
    extended = kept.extend(points, points[:n_landmarks])
    assert np.linalg.norm(extended - eigenmap.vectors) < (0.1 if n_landmarks == 800 else 0.3) * 3**0.5
    np.testing.assert_allclose(kept.extend(points[5:6], points[:n_landmarks]), extended[5:6], atol=1e-7)
    assert not kept.extend(np.zeros((1, 4), np.float32), points[:n_landmarks]).any()


@pytest.mark.parametrize("n", [2, 3, 6])
def test_tiny_graphs_stay_finite(n):
    points = cloud(n)
    eigenmap, _ = fit_eigenmap(*nearest(points, points, n - 1, same=True), EdgeRule("heat"), 5, 0)
    assert eigenmap.vectors.shape == (n, 5)
    assert np.isfinite(eigenmap.extend(points, points)).all()


@pytest.mark.parametrize("shape", ["random", "complete", "ring of cliques", "lattice"])
def test_lanczos_finds_repeated_eigenvalues_and_outlasts_a_breakdown(shape):
    ring = np.roll(np.eye(24), 1, axis=0)
    edges = {
        "random": np.random.default_rng(0).random((576, 576)) < 0.02,
        "complete": np.ones((576, 576)),
        "ring of cliques": np.kron(ring + np.eye(24), np.ones((24, 24))),
        "lattice": np.kron(ring, np.eye(24)) + np.kron(np.eye(24), ring),
    }[shape]
    matrix = normalised(((edges + edges.T) > 0) - np.diag(edges.diagonal() > 0).astype(float))
    values, vectors = lanczos(sparse.csr_array(matrix), 60, 0)
    np.testing.assert_allclose(values, np.linalg.eigvalsh(matrix)[-60:], atol=1e-5)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(60), atol=1e-4)
    np.testing.assert_allclose(matrix @ vectors, vectors * values, atol=1e-4)
