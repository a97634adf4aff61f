import numpy as np
import pytest

from htvw_dask.methods.descriptors import gist
from htvw_dask.methods.descriptors.describe import DecodedPhoto
from htvw_dask.methods.descriptors.spec import DescriptorSpec
from tests.methods.descriptors.pictures import blur, cosines, grey, temple

GIST = DescriptorSpec("gist")


def test_gist_follows_its_formula_at_full_resolution():
    rgb = temple()[40:168, 30:158]
    plane = np.log1p(grey(rgb))
    plane = plane - blur(plane, 6)
    spectrum = np.fft.fft2(np.pad(plane / (0.2 + np.sqrt(blur(plane**2, 6))), 16, mode="symmetric"))
    fx, fy = np.meshgrid(np.fft.fftfreq(160), np.fft.fftfreq(160))
    means = []
    for scale, orientation in np.ndindex(4, 8):
        f = (fx + 1j * fy) * np.exp(-1j * np.pi * orientation / 8) * 2 ** (scale + 2)
        gabor = np.exp(-0.5 * (((f.real - 1) / 0.3) ** 2 + (f.imag / 0.2) ** 2))
        magnitudes = np.abs(np.fft.ifft2(spectrum * gabor))[16:-16, 16:-16]
        means.append(magnitudes.reshape(4, 32, 4, 32).mean(axis=(1, 3)))
    values, frames = DecodedPhoto(rgb).describe(GIST)
    errors = np.abs(values[0] - np.minimum(gist.GAIN * np.sqrt(means), 255).ravel())
    assert errors.mean() < 0.5
    assert errors.max() < 4
    assert frames.tolist() == [[0.5, 0.5, 1]]


@pytest.mark.parametrize(("scale", "orientation"), [(0, 0), (1, 2), (2, 4), (3, 7)])
def test_a_grating_excites_its_own_filter(scale, orientation):
    y, x = np.mgrid[:128, :128]
    angle = orientation * np.pi / 8
    wave = 128 + 6 * np.sin(2 * np.pi * (x * np.cos(angle) + y * np.sin(angle)) / 2 ** (scale + 2))
    values = DecodedPhoto(np.dstack([wave.astype(np.uint8)] * 3)).describe(GIST).values
    assert values.reshape(32, 16).sum(axis=1).argmax() == 8 * scale + orientation


def test_gist_ignores_exposure_and_size():
    dim = temple() // 2 | 16
    values = DecodedPhoto(dim).describe(GIST).values
    for changed in (2 * dim, dim.repeat(2, axis=0).repeat(2, axis=1)):
        assert np.abs(DecodedPhoto(changed).describe(GIST).values - values.astype(int)).mean() < 1.5
    assert cosines(values, DecodedPhoto(dim[::-1]).describe(GIST).values)[0] < 0.95
