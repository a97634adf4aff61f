"""A script over VLFeat and scikit-learn: dense RootSIFT, Fisher vectors and SVMs, in two processes.

    python -m jobs.peers.script TABLE RESULT

TABLE is a CSV with one label a photo and a train and a test split. RESULT gets the mean per-class accuracy.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from PIL import Image
from sklearn.decomposition import PCA
from sklearn.metrics import balanced_accuracy_score
from sklearn.mixture import GaussianMixture
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from htvw_dask.methods.arrays import Array
from jobs.peers import vlfeat_encoders, vlfeat_sift

N_SAMPLED_PHOTOS, SAMPLED_A_PHOTO = 300, 200


def describe(path: str) -> tuple[Array, Array]:
    with Image.open(path) as header:
        is_large = min(header.size) >= 8 * 256
    flag = cv2.IMREAD_REDUCED_GRAYSCALE_8 if is_large else cv2.IMREAD_GRAYSCALE
    grey = np.asarray(cv2.imread(path, flag), np.float32)
    grey = np.asarray(cv2.resize(grey, None, fx=(scale := min(256 / grey.size**0.5, 1.5)), fy=scale))
    parts = [vlfeat_sift.dense_sift(grey, size, 4) for size in (4, 6)]
    values, places = map(np.concatenate, zip(*parts, strict=True))
    return np.sqrt(values / (values.sum(axis=1, keepdims=True) + 1e-9)), places / grey.shape[::-1] - 0.5


def draw(path: str) -> tuple[Array, Array]:
    values, places = describe(path)
    chosen = np.random.default_rng(0).permutation(len(values))[:SAMPLED_A_PHOTO]
    return values[chosen], places[chosen]


def encode(pca: PCA, mixture: list[Array], path: str) -> Array:
    values, places = describe(path)
    return vlfeat_encoders.fisher(np.hstack([pca.transform(values), places], dtype="f4"), *mixture).ravel()


def main(table: Path, result: Path) -> None:
    rows = pd.read_csv(table)
    paths, train = np.array([str(table.parent / path) for path in rows["path"]]), rows["split"] == "train"
    with ProcessPoolExecutor(2, initializer=threadpool_limits, initargs=(1,)) as pool:
        sampled = np.random.default_rng(0).permutation(paths[train])[:N_SAMPLED_PHOTOS]
        values, places = map(np.concatenate, zip(*pool.map(draw, sampled, chunksize=16), strict=True))
        pca = PCA(64, random_state=0).fit(values)
        gmm = GaussianMixture(64, covariance_type="diag", reg_covar=1e-5, tol=0.05, random_state=0)
        gmm.fit(np.hstack([pca.transform(values), places], dtype="f4"))
        mixture = [np.array(part, "f4", order="C") for part in (gmm.weights_, gmm.means_, gmm.covariances_)]
        vectors = np.array(list(pool.map(partial(encode, pca, mixture), paths, chunksize=32)))
    gram = vectors @ vectors[train].T
    svms = OneVsRestClassifier(SVC(kernel="precomputed", C=10)).fit(gram[train], rows["labels"][train])
    result.write_text(str(balanced_accuracy_score(rows["labels"][~train], svms.predict(gram[~train]))))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
