"""The learner for a few examples in an archive, against naive formulas and as properties."""

import numpy as np
import pytest

from htvw_dask.methods.arrays import NEGATIVE, POSITIVE, UNKNOWN
from htvw_dask.methods.learning.inputs import Inputs
from htvw_dask.methods.learning.positive_unlabelled import SideInformation, fit_concept, ridges_for
from htvw_dask.methods.learning.precision import DRAWN, GIVEN, PrecisionPosterior
from htvw_dask.methods.learning.shift import SAME_CLASSES, UNLIKE, compare
from htvw_dask.methods.solvers.ridge import RidgeSystem
from htvw_dask.methods.statistics.metrics import average_precision

SEEDS = range(5)


def archive(seed, share=0.06, noise=0.27):
    """600 rows of 15 kinds, with their kind. The first eight are the examples of kind 0."""
    rng = np.random.default_rng(seed)
    kinds = np.where((rng.random(600) < share) | (np.arange(600) < 8), 0, rng.integers(1, 15, 600))
    rows = np.eye(60)[kinds] + rng.normal(0, noise, (600, 60))
    rows = (rows - rows.mean(axis=0)) / np.sqrt(rows.var(axis=0).sum())
    return rows.astype(np.float32), kinds, np.where(np.arange(600) < 8, POSITIVE, UNKNOWN).astype(np.int8)


def values_of(rows, labels):
    return fit_concept(RidgeSystem.from_rows(rows, ridges_for(labels)), labels).held_out


def test_both_forms_of_the_system_give_the_values_of_a_fit_without_the_row():
    rows, kinds, _ = archive(0)
    rows, labels = rows[:40], (kinds[:40] == 0).astype(np.int8)
    kernel, ridges, expected = rows @ rows.T + 1, ridges_for(labels), []
    for row in range(40):
        rest = np.arange(40) != row
        system = kernel[np.ix_(rest, rest)] + np.diag(ridges[rest])
        expected.append(kernel[row, rest] @ np.linalg.solve(system, labels[rest]))
    other = np.ones(40)
    for system in RidgeSystem.from_rows(rows, other), RidgeSystem.from_kernel(rows @ rows.T, other):
        np.testing.assert_allclose(fit_concept(system, labels).held_out, expected, atol=1e-3)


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
        finds = PrecisionPosterior(values := values_of(rows, labels), labels)
        found = (finds.scores(values) >= finds.best_cut())[8:]
        assert (kinds[8:][found] != 0).sum() <= 6
        assert found.sum() >= 0.4 * (kinds[8:] == 0).sum()


@pytest.mark.parametrize("seed", SEEDS)
def test_answers_on_random_finds_narrow_the_range(seed):
    rows, kinds, labels = archive(seed, 0.15)
    before = PrecisionPosterior(values := values_of(rows, labels), labels)
    found = np.flatnonzero((before.scores(values) >= 0.2) & (labels == UNKNOWN))
    drawn, rest = np.split(np.random.default_rng(seed).permutation(found), [len(found) // 2])
    labels[drawn], origins = kinds[drawn] == 0, np.where(np.isin(np.arange(600), drawn), DRAWN, GIVEN)
    wide, narrow = before.among(values[rest]), PrecisionPosterior(values, labels, origins).among(values[rest])
    assert narrow.high - narrow.low < wide.high - wide.low


@pytest.mark.parametrize(("n_kinds", "expected"), [(5, SAME_CLASSES), (15, UNLIKE)])
def test_a_few_examples_tell_whether_the_archive_has_other_classes(n_kinds, expected):
    rng = np.random.default_rng(0)
    kinds = np.append(np.arange(30) % 5, rng.integers(n_kinds, size=400))
    rows = (np.eye(60)[kinds] + rng.normal(0, 0.15, (430, 60))).astype(np.float32)
    labels = np.where(np.arange(430)[:, None] < 30, kinds[:, None] == np.arange(5), UNKNOWN).astype(np.int8)
    assert compare(Inputs.of(rows), labels, mostly_labelled=False) == expected


def test_tags_that_name_the_concept_teach_it_to_the_untagged_photos():
    gains = []
    for seed in SEEDS:
        rows, kinds, labels = archive(seed, noise=0.35)
        system, hinted = (
            RidgeSystem.from_rows(rows, ridges_for(labels)),
            (kinds == 0) & (np.arange(600) < 300),
        )
        plain, taught = (
            fit_concept(system, labels, None, SideInformation(h)).held_out[300:] for h in (None, hinted)
        )
        truth = (kinds[300:] == 0).astype(np.int8)
        gains.append(average_precision(taught, truth) - average_precision(plain, truth))
    assert np.mean(gains) > 0.03
