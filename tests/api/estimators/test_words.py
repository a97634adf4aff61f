import pickle
import re
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import MultiLabelBinarizer

from htvw_dask import ConceptClassifier, GraphEigenmaps, InputError, VisualWords
from htvw_dask.index.features.visual_words import Words
from htvw_dask.methods.encoding.spec import Method
from tests import small


def encoder(**parameters):
    quick = {"words": 16, "descriptor": small.DESCRIPTOR, "images": {"size": 96}, "pca": 16}
    return VisualWords(**quick | parameters)


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    table = small.collection(tmp_path_factory.mktemp("photos"), 100)
    rows = [row for row in small.read_rows(table) if row["labels"]]
    labels = MultiLabelBinarizer().fit_transform([row["labels"].split(";") for row in rows])
    return [table.parent / row["path"] for row in rows], labels


@pytest.fixture(scope="module")
def paths(collection):
    return collection[0][:8]


@pytest.fixture(scope="module")
def fitted(paths):
    return encoder().fit(paths)


def test_every_setting_of_a_recipe_is_a_parameter():
    assert Words.model_fields.keys() - VisualWords().get_params().keys() == {"kind", "weight"}


@pytest.mark.parametrize("method", get_args(Method))
def test_each_encoder_works_with_the_topology_and_survives_pickling(paths, method):
    plain = encoder(encoder=method).fit_transform(paths)
    related = encoder(encoder=method, topology={"order": 3}).fit(paths)
    vectors = related.transform(paths)
    assert vectors.shape == (8, len(related.get_feature_names_out()))
    assert vectors.shape != plain.shape or not np.allclose(vectors, plain)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-4)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(related)).transform(paths), vectors)


def test_arrays_give_what_their_files_give(fitted, paths, tmp_path):
    pixels = np.stack([np.asarray(Image.open(path)) for path in paths])
    files = [tmp_path / f"{number}.png" for number in range(len(pixels))]
    for photo, file in zip(pixels, files, strict=True):
        Image.fromarray(photo).save(file)
    opaque = np.concatenate([pixels, np.full_like(pixels[..., :1], 255)], axis=3)
    expected = fitted.transform(files)
    for photos in (
        pixels,
        pixels / 255,
        pixels.astype(int),
        opaque,
        pd.Series(map(str, files), range(5, 13)),
    ):
        np.testing.assert_array_equal(fitted.transform(photos), expected)
    grey = pixels[0, :, :, 1]
    np.testing.assert_array_equal(*fitted.transform([grey, np.dstack([grey] * 3)]))


def test_the_seed_decides_the_vocabulary(fitted, paths):
    np.testing.assert_array_equal(clone(fitted).fit(paths).centres_, fitted.centres_)
    assert not np.allclose(encoder(random_state=1).fit(paths).centres_, fitted.centres_)


def test_blank_photos_get_zeros_and_few_descriptors_fewer_words(fitted, paths):
    blank = [np.zeros((90, 90), np.uint8), np.zeros((1, 1, 3), np.uint8)]
    assert not fitted.transform(blank).any()
    for photos in (blank, []):
        with pytest.raises(InputError, match="neither blank nor tiny"):
            encoder().fit(photos)
    with pytest.warns(UserWarning, match="too few distinct descriptors for 5000 words"):
        assert len(encoder(encoder="hard", words=5000).fit(paths[:1]).centres_) < 100


@pytest.mark.parametrize(
    ("photos", "message"),
    [
        ("one.jpg", "X: must be a list"),
        (pd.DataFrame({"path": ["one.jpg"]}), "got a DataFrame"),
        (["absent.jpg"], "X[0] (absent.jpg): the file is missing"),
        ([np.zeros((9, 9)), None], "X[1]: must be a path or a pixel array"),
        (np.zeros((4, 64)), "got (64,)"),
        ([np.zeros((3, 64, 64))], "got (3, 64, 64)"),
        ([np.full((64, 64), 200.0)], "floats from 0 to 1"),
        ([np.full((64, 64), np.nan)], "floats from 0 to 1"),
    ],
)
def test_a_bad_photo_is_named(fitted, photos, message):
    with pytest.raises(InputError, match=re.escape(message)):
        fitted.transform(photos)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"words": 0}, "^words: .* got 0"),
        ({"topology": {"ordre": 3}}, "^topology.ordre: .* the nearest is topology.order"),
        ({"images": {"size": 1}}, "^images.size: "),
        ({"words": 16_000, "pyramid": ["8x8"]}, "at most 4,000,000 values"),
    ],
)
def test_a_bad_parameter_is_named_before_any_photo_is_read(parameters, message):
    with pytest.raises(InputError, match=message):
        encoder(**parameters).fit(["absent.jpg"])


def test_a_grid_search_tunes_all_three_estimators(collection):
    paths, labels = collection
    partial = np.where(np.random.default_rng(0).random(labels.shape) < 0.2, -1, labels)
    pipeline = make_pipeline(encoder(), make_union("passthrough", GraphEigenmaps(5, 5)), ConceptClassifier())
    grid = {"visualwords__words": np.array([1, 8]), "featureunion__grapheigenmaps__neighbours": np.array([4])}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(paths[:55], partial[:55])
    assert len(set(search.cv_results_["mean_test_score"])) == 2
    assert search.score(paths[55:], labels[55:]) > labels.mean() + 0.3
