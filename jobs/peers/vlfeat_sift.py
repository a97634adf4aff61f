"""VLFeat's dense SIFT and Harris-Laplace detector, through ctypes (Debian: ``libvlfeat-dev``)."""

import ctypes
import ctypes.util
from ctypes import POINTER, c_double, c_float, c_int, c_longlong, c_size_t, c_void_p
from functools import cache

import numpy as np

from htvw_dask.methods.arrays import Array

_HARRIS_LAPLACE = 4
_PLANE = np.ctypeslib.ndpointer(np.float32, ndim=2, flags="C")


class _Dsift(ctypes.Structure):
    """The start of VlDsiftFilter in vl/dsift.h, whose accessors are inline and so not in the library."""

    _fields_ = (
        ("geometry", c_int * 13),
        ("flat_window", c_int),
        ("window_size", c_double),
        ("n_frames", c_int),
        ("n_dims", c_int),
        ("frames", POINTER(c_double)),
        ("descriptors", POINTER(c_float)),
    )


def available() -> bool:
    return ctypes.util.find_library("vl") is not None


@cache
def _library() -> ctypes.CDLL:
    vl = ctypes.CDLL(ctypes.util.find_library("vl"))
    for function, result, arguments in [
        (vl.vl_imsmooth_f, None, [_PLANE, c_size_t, _PLANE, *[c_size_t] * 3, c_double, c_double]),
        (vl.vl_dsift_new_basic, POINTER(_Dsift), [c_int] * 4),
        (vl.vl_dsift_process, None, [POINTER(_Dsift), _PLANE]),
        (vl.vl_dsift_delete, None, [POINTER(_Dsift)]),
        (vl.vl_covdet_new, c_void_p, [c_int]),
        (vl.vl_covdet_set_first_octave, None, [c_void_p, c_longlong]),
        (vl.vl_covdet_put_image, c_int, [c_void_p, _PLANE, c_size_t, c_size_t]),
        (vl.vl_covdet_detect, None, [c_void_p]),
        (vl.vl_covdet_get_num_features, c_size_t, [c_void_p]),
        (vl.vl_covdet_get_features, POINTER(c_float), [c_void_p]),
        (vl.vl_covdet_delete, None, [c_void_p]),
    ]:
        function.restype, function.argtypes = result, arguments  # type: ignore[assignment]
    return vl


def dense_sift(grey: Array, size: int, step: int) -> tuple[Array, Array]:
    """Smooth float32 (height, width) by σ = size/6 and run the fast ``dsift`` with a window of 1.5 bins.

    Returns descriptors, float32 (n, 128), and their centres' x and y in pixels (n, 2).
    """
    vl, (height, width) = _library(), grey.shape
    smoothed = np.empty_like(grey)
    vl.vl_imsmooth_f(smoothed, width, grey, width, height, width, size / 6, size / 6)
    handle = vl.vl_dsift_new_basic(width, height, step, size)
    try:
        state = handle.contents
        state.flat_window, state.window_size = 1, 1.5
        vl.vl_dsift_process(handle, smoothed)
        descriptors = np.ctypeslib.as_array(state.descriptors, (state.n_frames, state.n_dims))
        return descriptors.copy(), np.ctypeslib.as_array(state.frames, (state.n_frames, 4))[:, :2].copy()
    finally:
        vl.vl_dsift_delete(handle)


def harris_laplace(grey: Array) -> Array:
    """The x, y and scale (n, 3) of ``covdet``'s keypoints in float32 (height, width) in [0, 1].

    The picture is not doubled first; all else is VLFeat's default.
    """
    vl, (height, width) = _library(), grey.shape
    detector = vl.vl_covdet_new(_HARRIS_LAPLACE)
    try:
        vl.vl_covdet_set_first_octave(detector, 0)
        vl.vl_covdet_put_image(detector, grey, width, height)
        vl.vl_covdet_detect(detector)
        n = vl.vl_covdet_get_num_features(detector)
        if n == 0:
            return np.zeros((0, 3), np.float32)
        return np.ctypeslib.as_array(vl.vl_covdet_get_features(detector), (n, 10))[:, :3].copy()
    finally:
        vl.vl_covdet_delete(detector)
