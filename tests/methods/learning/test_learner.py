"""The learner, against naive formulas and as properties."""

import numpy as np
import pytest

from htvw_dask.methods.arrays import NEGATIVE, POSITIVE, UNKNOWN
from htvw_dask.methods.learning.basis import Basis
from htvw_dask.methods.learning.classes import is_closed_set
from htvw_dask.methods.learning.evidence import DRAWN, GIVEN, IMPLIED, Evidence, Groups
from htvw_dask.methods.learning.inputs import Inputs
from htvw_dask.methods.learning.learner import Sample, fit_concept
from htvw_dask.methods.learning.precision import Posterior
from htvw_dask.methods.learning.questions import choose_questions
from htvw_dask.methods.solvers.ridge import Ridge
from htvw_dask.methods.statistics.metrics import average_precision

SEEDS = range(5)


def archive(seed, share=0.06, noise=0.27):
    """600 rows of 15 kinds, with their kind. The first eight are the examples of kind 0."""
    rng = np.random.default_rng(seed)
    kinds = np.where((rng.random(600) < share) | (np.arange(600) < 8), 0, rng.integers(1, 15, 600))
    rows = np.eye(60)[kinds] + rng.normal(0, noise, (600, 60))
    rows = (rows - rows.mean(axis=0)) / np.sqrt(rows.var(axis=0).sum())
    return rows.astype(np.float32), kinds, np.where(np.arange(600) < 8, POSITIVE, UNKNOWN).astype(np.int8)


def fit(rows, labels, origins=GIVEN, groups=None, hinted=None):
    """Return the held-out values and their posterior."""
    origins = np.broadcast_to(origins, labels.shape)
    sample = Sample.of(
        rows, groups or Groups.of(len(rows)), np.where(origins <= GIVEN, labels, UNKNOWN)[:, None]
    )
    result = fit_concept(sample, Evidence(labels, origins, hinted))
    return result.held_out, Posterior(result.held_out, labels, origins, result.method)


def values_of(rows, labels):
    return fit(rows, labels)[0]


def found_by(rows, labels, **options):
    values, posterior = fit(rows, labels, **options)
    return (posterior.scores(values) >= posterior.best_cut) & (labels == UNKNOWN)


def test_held_out_values_are_those_of_a_fit_without_the_group():
    rng, rows = np.random.default_rng(0), np.column_stack([archive(0)[0][:40], np.ones(40)])
    targets, weights, groups = rng.random((40, 2)), rng.uniform(0.2, 2, 40), rng.integers(25, size=40)

    def naive(seen):
        weighted = rows[seen].T * weights[seen]
        return np.linalg.solve(weighted @ rows[seen] + np.eye(61), weighted @ targets[seen])

    ridge, expected = (
        Ridge(rows[:, :-1], weights, groups),
        [rows[n] @ naive(groups != groups[n]) for n in range(40)],
    )
    np.testing.assert_allclose(ridge.held_out(targets), expected, atol=1e-4)
    np.testing.assert_allclose(ridge.coefficients(targets), naive(groups >= 0), atol=1e-4)


@pytest.mark.parametrize("n_rows", [50, 400])
def test_short_vectors_keep_the_inner_products_and_lead_back_to_weights(n_rows):
    rows = 3 * archive(0)[0] + 1
    basis, short = Basis.fit(inputs := Inputs.of(rows[:n_rows]), n_rows)
    centred = (rows - rows[:n_rows].mean(axis=0)) / np.sqrt(rows[:n_rows].var(axis=0).sum())
    others = basis.project(inputs, {"rows": rows[n_rows:]})
    np.testing.assert_allclose(np.vstack([short, others]) @ short.T, centred @ centred[:n_rows].T, atol=0.01)
    weights, intercepts = basis.weights(inputs, coefficients := np.ones((short.shape[1] + 1, 1)))
    np.testing.assert_allclose(
        rows[n_rows:] @ weights + intercepts, others @ coefficients[:-1] + 1, atol=1e-3
    )


def test_more_true_labels_do_not_make_the_ranking_worse():
    """Any one archive has its luck, with some 18 photos to find."""
    changes = []
    for seed in range(12):
        rows, kinds, labels = archive(seed)
        truth, measured = (kinds == 0).astype(np.int8), np.arange(600) >= 300
        first, open_rows = values_of(rows, labels), np.arange(8, 300)
        best = open_rows[np.argsort(-first[open_rows])]
        refused, found = best[truth[best] == NEGATIVE], [average_precision(first[measured], truth[measured])]
        for answered in refused[:1], refused[-1:], refused[:10], best[:20], open_rows[:40]:
            more = labels.copy()
            more[answered] = truth[answered]
            found.append(average_precision(values_of(rows, more)[measured], truth[measured]))
        changes.append(np.subtract(found[1:], found[0]))
    assert np.min(changes) > -0.15
    assert np.mean(changes, axis=0).min() > -0.03
    assert np.mean(changes) > 0


@pytest.mark.parametrize("seed", SEEDS)
def test_an_absent_concept_labels_next_to_nothing_and_a_common_one_is_found(seed):
    for share in 0, 0.5:
        rows, kinds, labels = archive(seed, share, noise=0.12)
        found = found_by(rows, labels)
        assert (kinds[found] != 0).sum() <= 6
        assert found.sum() >= 0.6 * (kinds[8:] == 0).sum()


@pytest.mark.parametrize("seed", SEEDS)
def test_answers_on_random_finds_turn_a_guess_into_a_narrower_range(seed):
    rows, kinds, labels = archive(seed, 0.15)
    values, before = fit(rows, labels)
    found = np.flatnonzero((before.scores(values) >= 0.2) & (labels == UNKNOWN))
    drawn, rest = np.split(np.random.default_rng(seed).permutation(found), [len(found) // 2])
    labels[drawn], origins = kinds[drawn] == 0, np.where(np.isin(np.arange(600), drawn), DRAWN, GIVEN)
    wide, narrow = (
        each.estimate(values[rest]) for each in (before, Posterior(values, labels, origins, before.method))
    )
    assert narrow.high - narrow.low < wide.high - wide.low
    assert (wide.is_guess, narrow.is_guess) == (True, False)


def test_a_few_sure_finds_are_not_stated_as_certain():
    rows, _, labels = archive(0, noise=0.05)
    values, posterior = fit(rows, labels)
    assert posterior.estimate(np.sort(values[8:])[-3:]).low <= 0.85


@pytest.mark.parametrize(("n_kinds", "expected"), [(5, True), (15, False)])
def test_a_few_examples_tell_whether_the_archive_has_other_classes(n_kinds, expected):
    rng = np.random.default_rng(0)
    kinds = np.append(np.arange(30) % 5, rng.integers(n_kinds, size=400))
    rows = (np.eye(60)[kinds] + rng.normal(0, 0.15, (430, 60))).astype(np.float32)
    labels = np.where(np.arange(430)[:, None] < 30, kinds[:, None] == np.arange(5), UNKNOWN).astype(np.int8)
    assert is_closed_set(Basis.fit(Inputs.of(rows), 430)[1], labels) == expected


@pytest.mark.parametrize("seed", SEEDS)
def test_an_absent_class_does_not_take_the_photos_of_a_stranger(seed):
    kinds = np.concatenate([np.arange(32) % 4, 1 + np.arange(180) % 3, np.full(20, 4)])
    rows = (np.eye(60)[kinds] + np.random.default_rng(seed).normal(0, 0.1, (232, 60))).astype(np.float32)
    labels = np.where(np.arange(232)[:, None] < 32, kinds[:, None] == np.arange(4), UNKNOWN).astype(np.int8)
    sample, origins = (
        Sample.of(Basis.fit(Inputs.of(rows), 232)[1], Groups.of(232), labels, classes=True),
        np.full(232, GIVEN),
    )
    result = fit_concept(sample, Evidence(labels[:, 0], origins), classes=[0])
    posterior = Posterior(result.held_out, labels[:, 0], origins, result.method)
    assert (posterior.scores(result.held_out[32:]) >= posterior.best_cut).sum() <= 1


def test_tags_that_name_the_concept_teach_it_to_the_untagged_photos():
    gains = []
    for seed in SEEDS:
        rows, kinds, labels = archive(seed, noise=0.35)
        plain, taught = (
            fit(rows, labels, hinted=h)[0][300:] for h in (None, (kinds == 0) & (np.arange(600) < 300))
        )
        truth = (kinds[300:] == 0).astype(np.int8)
        gains.append(average_precision(taught, truth) - average_precision(plain, truth))
    assert np.mean(gains) > 0.03


@pytest.mark.parametrize("seed", SEEDS)
def test_photos_that_merely_lack_the_label_do_not_hide_the_concept(seed):
    rows, kinds, labels = archive(seed, 0.25, noise=0.12)
    labels[8:200] = NEGATIVE
    found = found_by(rows, labels, origins=np.where(labels == NEGATIVE, IMPLIED, GIVEN))
    assert (kinds[found] != 0).sum() <= 6
    assert found.sum() >= 0.8 * (kinds[200:] == 0).sum()


@pytest.mark.parametrize("seed", SEEDS)
def test_the_background_of_a_fixed_camera_is_not_taken_for_the_concept(seed):
    rng, cameras = np.random.default_rng(seed), np.arange(400) % 4
    shows = np.arange(400) // 4 % 5 == 0
    rows = (np.eye(60)[cameras] + rng.normal(0, 0.01, (400, 60))).astype(np.float32)
    labels = np.full(400, UNKNOWN, np.int8)
    labels[np.flatnonzero(shows & (cameras < 2))[:8]] = POSITIVE
    rows, groups = Basis.fit(Inputs.of(rows), 400)[1], Groups(cameras, cameras)
    assert not fit(rows, labels, groups=groups)[1].method.is_learned
    assert found_by(rows, labels, groups=groups).sum() <= 4


def test_a_page_asks_about_near_identical_photos_once():
    values, posterior = fit(*archive(0)[::2])
    signatures = np.random.default_rng(0).integers(2**63, size=100, dtype=np.uint64).repeat(5)
    asked = choose_questions(posterior, values[100:200].repeat(5), 10, 0.5, signatures).rows
    assert len(set(signatures[asked])) == 10
