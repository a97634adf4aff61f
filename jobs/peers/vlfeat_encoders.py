"""VLFeat's Fisher vector and VLAD through ctypes, for tests and benchmarks. Debian: libvlfeat-dev."""

import ctypes
import ctypes.util
from ctypes import c_int, c_uint32, c_uint64, c_void_p
from functools import cache

import numpy as np

from htvw_dask.methods.arrays import Array

_FLOAT, _DISTANCE_L2, _FISHER_IMPROVED, _VLAD_SQUARE_ROOT = 1, 1, 3, 2


def available() -> bool:
    return ctypes.util.find_library("vl") is not None


@cache
def _library() -> ctypes.CDLL:
    vl = ctypes.CDLL(ctypes.util.find_library("vl") or "libvl.so")
    floats, words = (np.ctypeslib.ndpointer(kind, flags="C") for kind in (np.float32, np.uint32))
    size = c_uint64
    vl.vl_fisher_encode.argtypes = [floats, c_uint32, floats, size, size, floats, floats, floats, size, c_int]
    vl.vl_vlad_encode.argtypes = [floats, c_uint32, floats, size, size, floats, size, floats, c_int]
    vl.vl_kmeans_new.restype = c_void_p
    vl.vl_kmeans_set_centers.argtypes = [c_void_p, floats, size, size]
    vl.vl_kmeans_quantize.argtypes = [c_void_p, words, floats, floats, size]
    vl.vl_kmeans_delete.argtypes = [c_void_p]
    vl.vl_set_num_threads(size(1))
    return vl


def fisher(points: Array, priors: Array, means: Array, variances: Array) -> Array:
    """The improved Fisher vector of float32 `points` (n, d), as (2, n_words, d): means, then variances."""
    n_words, n_values = means.shape
    vector = np.empty((2, n_words, n_values), np.float32)
    _library().vl_fisher_encode(
        vector, _FLOAT, means, n_values, n_words, variances, priors, points, len(points), _FISHER_IMPROVED
    )
    return vector


def vlad(points: Array, centres: Array) -> Array:
    """VLAD (n_words, d), square-rooted and of length 1, with VLFeat's own exact assignment."""
    vl, (n_words, n_values), n_points = _library(), centres.shape, len(points)
    words, distances = np.empty(n_points, np.uint32), np.empty(n_points, np.float32)
    kmeans = vl.vl_kmeans_new(_FLOAT, _DISTANCE_L2)
    try:
        vl.vl_kmeans_set_centers(kmeans, centres, n_values, n_words)
        vl.vl_kmeans_quantize(kmeans, words, distances, points, n_points)
    finally:
        vl.vl_kmeans_delete(kmeans)
    assignments = np.zeros((n_points, n_words), np.float32)
    assignments[np.arange(n_points), words] = 1
    vector = np.empty_like(centres)
    vl.vl_vlad_encode(
        vector, _FLOAT, centres, n_values, n_words, points, n_points, assignments, _VLAD_SQUARE_ROOT
    )
    return vector
