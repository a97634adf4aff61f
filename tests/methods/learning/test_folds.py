import io

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_sample_image

from htvw_dask.methods.descriptors.signature import signature
from htvw_dask.methods.statistics.folds import assign_folds, merge_groups, near_duplicate_groups


@pytest.mark.parametrize("seed", range(5))
def test_groups_stay_together_and_rare_concepts_spread(seed):
    rng = np.random.default_rng(seed)
    labels = (rng.random((300, 4)) < [0.5, 0.2, 0.1, 0]).astype(np.int8)
    groups = np.concatenate([np.arange(100), rng.integers(100, 160, 200)])
    groups = np.unique(groups, return_inverse=True)[1]
    labels[:5, 3] = 1
    folds = assign_folds(labels, groups, 5, seed)
    assert all(len(set(folds[groups == group])) == 1 for group in set(groups))
    assert sorted(folds[:5]) == [0, 1, 2, 3, 4]
    assert np.ptp(np.bincount(folds)) <= 12


def test_groups_join_through_any_key():
    groups = merge_groups(5, [["a", "a", "b", "c", "d"], [None, "x", "x", None, None]])
    assert groups.tolist() == [0, 0, 0, 1, 2]


def test_a_burst_is_one_group_and_other_photos_are_not():
    china, flower = load_sample_image("china.jpg"), load_sample_image("flower.jpg")
    saved = io.BytesIO()
    Image.fromarray(china[:400, :600]).resize((300, 200)).save(saved, "JPEG", quality=40)
    burst = [china[:400, :600], china[3:403, 6:606], china[:400, :600] // 5 * 4, np.array(Image.open(saved))]
    others = [flower, china[:200, :300], np.zeros_like(china), np.full_like(china, 255)]
    signatures = np.concatenate([signature(photo).values for photo in burst + others]).view(np.uint64).ravel()
    assert near_duplicate_groups(signatures).tolist() == [0, 0, 0, 0, 4, 5, 6, 7]
