"""GIST: Gabor magnitudes on a 4×4 grid, stored as [scale, orientation, row, column].

In order: resize the grey plane to 128×128; l = log(1 + grey); h = l − G * l; h / (0.2 + √(G * h²)),
with G a Gaussian of 6 pixels; reflect 16 pixels at each edge; filter; average the magnitudes m in
each cell; min(255, round(GAIN √m)).

A filter is a Gaussian in the frequency plane with peak 1 at f = 1/4, 1/8, 1/16 or 1/32 cycles a
pixel, in one of 8 directions over half a turn, and deviations 0.3 f along and 0.2 f across it.
Only the square of frequencies around its peak is transformed back. That gives the same magnitudes,
at every 2nd, 4th or 8th pixel.
"""

from functools import cache

import numpy as np
from PIL import Image

from htvw_dask.methods.arrays import Array
from htvw_dask.methods.descriptors.channels import plane
from htvw_dask.methods.descriptors.describe import DecodedPhoto
from htvw_dask.methods.descriptors.filters import smooth
from htvw_dask.methods.descriptors.spec import DescriptorSpec

GAIN = 560
#: A photo with a shorter side has no layout to describe.
MIN_SIDE = 16
_SIDE, _PAD = 128, 16
_FULL = _SIDE + 2 * _PAD
_SCALES = ((1 / 4, 2), (1 / 8, 4), (1 / 16, 8), (1 / 32, 8))  # frequency, pitch of the samples


@cache
def _filters(frequency: float, pitch: int) -> tuple[Array, Array]:
    """Flat indices into the spectrum and the gains there, each (8, n, n) with n = 160 / pitch."""
    angles = (np.arange(8) * np.pi / 8)[:, None, None]
    cos, sin = np.cos(angles), np.sin(angles)
    offsets = np.arange(_FULL // pitch) - _FULL // pitch // 2
    kx = np.rint(_FULL * frequency * cos).astype(int) + offsets
    ky = np.rint(_FULL * frequency * sin).astype(int) + offsets[:, None]
    along, across = (kx * cos + ky * sin) / _FULL / frequency - 1, (ky * cos - kx * sin) / _FULL / frequency
    gains = np.exp(-0.5 * ((along / 0.3) ** 2 + (across / 0.2) ** 2)) / pitch**2
    centring = np.exp(1j * np.pi * (kx + ky) * (pitch - 1) / _FULL)  # a sample amid its pitch × pitch pixels
    return ky % _FULL * _FULL + kx % _FULL, (gains * centring).astype(np.complex64)


def prefiltered(grey: Array) -> Array:
    """Resize, contrast-normalise and pad a plane, to float32 (160, 160)."""
    logs = np.log1p(np.asarray(Image.fromarray(grey).resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)))
    logs -= smooth(logs, 6)
    return np.pad(logs / (0.2 + np.sqrt(smooth(logs * logs, 6))), _PAD, mode="symmetric")


def at_keypoints(photo: DecodedPhoto, spec: DescriptorSpec) -> tuple[Array, Array]:
    """Describe the whole photo as one patch: uint8 (1, 512) and (1, 4). A sliver gets no rows."""
    height, width = photo.height, photo.width
    if min(height, width) < MIN_SIDE:
        return np.zeros((0, 512), np.uint8), np.zeros((0, 4), np.float32)
    spectrum = np.fft.fft2(prefiltered(photo.cached(plane, "grey"))).ravel()
    means = []
    for frequency, pitch in _SCALES:
        indices, gains = _filters(frequency, pitch)
        pad, cell = _PAD // pitch, _SIDE // 4 // pitch
        magnitudes = np.abs(np.fft.ifft2(spectrum[indices] * gains)[:, pad:-pad, pad:-pad])
        means.append(magnitudes.reshape(8, 4, cell, 4, cell).mean(axis=2).mean(axis=3))
    values = np.minimum(np.rint(GAIN * np.sqrt(means)), 255).astype(np.uint8).reshape(1, -1)
    return values, np.array([[(width - 1) / 2, (height - 1) / 2, (width * height) ** 0.5, 0]], np.float32)
