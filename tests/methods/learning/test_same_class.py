import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import roc_auc_score

from htvw_dask.methods.arrays import UNKNOWN, dense, unit_rows
from htvw_dask.methods.solvers import same_class
from htvw_dask.methods.solvers.same_class import SameClass, SameClassSpec, fit_same_class

SPECS = pytest.mark.parametrize(
    "spec",
    [SameClassSpec(), SameClassSpec(decontaminate=True), SameClassSpec("pairwise", references=20)],
    ids=["prototype", "decontaminated", "pairwise"],
)


def photos(seed, n=300):
    """Concept 0 shows in `look`, 1 in `tags` and 2 in both. `noise` is wide enough to memorise any label."""
    rng = np.random.default_rng(seed)
    labels = (rng.random((n, 3)) < 0.3).astype(np.int8)
    look = rng.normal(size=(n, 20)) + 1.5 * np.repeat(labels[:, [0, 2]], 10, axis=1)
    tags = rng.random((n, 20)) < 0.1 + 0.6 * np.repeat(labels[:, [1, 2]], 10, axis=1)
    tags[::10] = False
    rows = {"tags": tags * 1.0, "look": look, "noise": rng.normal(size=(n, 1000))}
    inputs = {name: unit_rows(values).astype(np.float32) for name, values in rows.items()}
    return inputs | {"tags": sparse.csr_array(inputs["tags"])}, labels


def subset(inputs, rows):
    return {name: values[rows] for name, values in inputs.items()}


@SPECS
def test_each_concept_learns_its_feature_and_not_the_noise(spec):
    model = fit_same_class(spec, *photos(0), [0, 1, 2], 0)
    inputs, labels = photos(1)
    assert roc_auc_score(labels, model.decision(inputs), average=None).min() > 0.9
    look, noise, tags = (model.weights * [0.2, 0.03, 0.2]).T  # times a typical deviation
    assert look[0] < -3 * max(abs(noise[0]), abs(tags[0]))
    assert tags[1] < -3 * max(abs(noise[1]), abs(look[1]))


@pytest.mark.parametrize("decontaminate", [False, True])
@pytest.mark.parametrize("name", ["look", "tags"])
def test_leave_one_out_equals_fitting_without_the_photo(name, decontaminate):
    inputs, labels = photos(2, 60)
    labels[:6, 1] = UNKNOWN
    rows, y = dense(inputs[name]).astype(float), labels[:, 0]
    present = rows.any(axis=1)

    def prototype(kept):
        if not decontaminate:
            return unit_rows(rows[kept & (y == 1)].mean(axis=0))
        design = np.column_stack([y == 1, y == 0, labels[:, 1:] == 1])[kept].astype(float)
        ridge = np.diag([0, 0, same_class.RIDGE, same_class.RIDGE])
        p, q, *_ = np.linalg.solve(design.T @ design + ridge, design.T @ rows[kept])
        return unit_rows(p - q)

    everyone = np.arange(60)
    design = same_class._design(labels, 0, decontaminate)
    anchor, distances = same_class._prototype(inputs[name], present, design, everyone)
    np.testing.assert_allclose(anchor[0], prototype(present), atol=1e-5)
    expected = [1 - rows[i] @ prototype(present & (everyone != i)) for i in everyone]
    np.testing.assert_allclose(distances, np.where(present, expected, np.nan), atol=1e-5)


def test_decontamination_removes_a_companions_share():
    rng = np.random.default_rng(0)
    boat = rng.random(5000) < 0.3
    labels = np.column_stack([boat, rng.random(5000) < np.where(boat, 0.8, 0.2)]).astype(np.int8)
    inputs = {"look": unit_rows(np.column_stack([labels, np.full(5000, 3)])).astype(np.float32)}
    plain, clean = (
        fit_same_class(SameClassSpec(decontaminate=flag), inputs, labels, [0], 0).anchors["look"][0]
        for flag in (False, True)
    )
    assert plain[1] / plain[0] > 0.7
    assert abs(clean[1] / clean[0]) < 0.1


def test_pairwise_decision_follows_its_formula():
    inputs, labels = photos(0)
    model = fit_same_class(SameClassSpec("pairwise", references=8), inputs, labels, [2], 0)
    positives = inputs["look"][labels[:, 2] == 1]
    np.testing.assert_allclose((model.anchors["look"] @ positives.T).max(axis=1), np.ones(8), atol=1e-6)
    new, _ = photos(1, 1100)
    decisions = model.decision(new)
    for photo in (0, 1, 1099):
        scores = np.full(8, model.biases[0])
        for feature, name in enumerate(sorted(new)):
            row = dense(new[name])[photo]
            for index, anchor in enumerate(dense(model.anchors[name])):
                if row.any() and anchor.any():
                    scores[index] += model.weights[0, feature] * (
                        1 - row @ anchor - model.centres[0, feature]
                    )
        assert decisions[photo, 0] == pytest.approx(np.mean(sorted(scores)[-2:]), abs=1e-4)


@SPECS
def test_other_concepts_threads_and_unknown_rows_change_nothing(spec):
    inputs, labels = photos(3)
    labels[:40, 1] = UNKNOWN
    together = fit_same_class(spec, inputs, labels, [2, 0, 1], 7).decision(inputs)
    with ThreadPoolExecutor(3) as pool:
        apart = pool.map(lambda c: fit_same_class(spec, inputs, labels, [c], 7).decision(inputs), [2, 0, 1])
    np.testing.assert_allclose(np.hstack(list(apart)), together, atol=1e-4)
    without = fit_same_class(spec, subset(inputs, slice(40, None)), labels[40:], [1], 7)
    np.testing.assert_allclose(without.decision(inputs)[:, 0], together[:, 2], atol=1e-4)


@SPECS
def test_saving(spec):
    inputs, labels = photos(4)
    model = fit_same_class(spec, inputs, labels, [0, 1], 0)
    arrays = model.arrays()
    assert all(re.fullmatch("[a-z0-9_]+", key) and array.dtype.kind in "if" for key, array in arrays.items())
    loaded = SameClass.from_arrays(spec, list(inputs), arrays)
    np.testing.assert_array_equal(loaded.decision(inputs), model.decision(inputs))
    larger = fit_same_class(spec, *photos(5, 900), [0, 1], 0).arrays()
    assert sum(a.nbytes for a in larger.values()) < 1.02 * sum(a.nbytes for a in arrays.values())


@SPECS
def test_concepts_with_too_few_labels(spec):
    inputs, _ = photos(6, 30)
    labels = np.zeros((30, 6), np.int8)
    labels[:, 1], labels[:, 2], labels[7, 3], labels[[3, 4], 4], labels[1:, 5] = 1, UNKNOWN, 1, 1, 1
    decisions = fit_same_class(spec, inputs, labels, range(6), 0).decision(inputs)
    assert np.isfinite(decisions).all()
    assert not decisions[:, :3].any()
    assert decisions[:, 3].argmax() == 7
    assert fit_same_class(spec, inputs, labels, [], 0).decision(inputs).shape == (30, 0)


@SPECS
def test_features_that_say_nothing_get_no_weight(spec):
    inputs, labels = photos(7, 100)
    only_negatives = inputs["noise"] * (labels[:, :1] == 0)
    idle = {"absent": sparse.csr_array((100, 1), dtype=np.float32), "negatives": only_negatives}
    idle["same"] = unit_rows(np.ones((100, 7), np.float32))
    expected = fit_same_class(spec, inputs, labels, [0], 0).decision(inputs)
    model = fit_same_class(spec, inputs | idle, labels, [0], 0)
    np.testing.assert_allclose(model.decision(inputs | idle), expected, atol=1e-4)
    assert model.decision(subset(inputs | idle, slice(0))).shape == (0, 1)
