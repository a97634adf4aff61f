"""Pictures and comparisons that the descriptor tests share."""

import numpy as np
from PIL import Image
from scipy import ndimage
from sklearn.datasets import load_sample_image


def temple():
    """A real photo that scikit-learn ships, uint8 (192, 256, 3)."""
    return np.array(Image.fromarray(load_sample_image("china.jpg")).resize((256, 192)))


def texture(height, width, seed=0, low=0, high=255):
    """Smooth colour noise that spans low to high, uint8 (height, width, 3)."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).random((height, width, 3)), (1.5, 1.5, 0))
    return np.rint(low + (high - low) * (noise - noise.min()) / np.ptp(noise)).astype(np.uint8)


def grey(rgb):
    return (rgb @ np.array([0.299, 0.587, 0.114])).astype(np.float32)


def blur(image, sigma):
    radius = int(np.ceil(3 * sigma))
    return ndimage.gaussian_filter(image.astype(float), sigma, mode="nearest", radius=radius, axes=(0, 1))


def cosines(a, b):
    """Row by row, where neither is zeros."""
    a, b = a.astype(float), b.astype(float)
    norms = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
    return (a * b).sum(axis=1)[norms > 0] / norms[norms > 0]


def in_pixels(frames, rgb):
    """The x, y and side (n, 3) of frames."""
    height, width = rgb.shape[:2]
    return frames * [width, height, (width * height) ** 0.5] - [0.5, 0.5, 0]


def differ_by(a, b):
    assert a.shape == b.shape
    return np.abs(a.astype(float) - b).max()
