"""A few visual words, each shown by the patches whose descriptors lie nearest to it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from htvw_dask.methods.arrays import Array
from htvw_dask.publish.report.content import Word
from htvw_dask.publish.report.pictures import as_webp

N_WORDS, N_RELATED = 6, 3
N_PATCHES, N_RELATED_PATCHES = 6, 2
PATCH_PIXELS, GAP_PIXELS = 72, 4
#: A smaller patch, relative to its photo, is shown with its surroundings.
MIN_SIDE = 0.1


class NearestPatches(NamedTuple):
    """For each word, the one patch of a photo that is most like it."""

    pixels: Array
    frames: Array  # (n_words, 3)
    distances: Array  # (n_words,); squared
    belongs: Array  # (n_words,); no other word is nearer to that patch


def nearest_patches(pixels: Array, points: Array, frames: Array, centres: Array) -> NearestPatches:
    distances = (
        np.square(points).sum(axis=1)[:, None] - 2 * points @ centres.T + np.square(centres).sum(axis=1)
    )
    best, words = distances.argmin(axis=0), np.arange(len(centres))
    belongs = distances.argmin(axis=1)[best] == words
    return NearestPatches(pixels, frames[best], distances[best, words], belongs)


def _cut(photo: NearestPatches, word: int) -> Image.Image:
    (height, width), (x, y, side) = photo.pixels.shape[:2], photo.frames[word].tolist()
    x, y, half = x * width, y * height, max(side, MIN_SIDE) * (width * height) ** 0.5 / 2
    box = max(x - half, 0), max(y - half, 0), min(x + half, width), min(y + half, height)
    return Image.fromarray(photo.pixels).resize((PATCH_PIXELS, PATCH_PIXELS), Image.Resampling.BICUBIC, box)


def _patches(photos: Sequence[NearestPatches], word: int, count: int) -> list[Image.Image]:
    return [_cut(photo, word) for photo in sorted(photos, key=lambda photo: photo.distances[word])[:count]]


def _strip(patches: Sequence[Image.Image]) -> bytes:
    pitch = PATCH_PIXELS + GAP_PIXELS
    strip = Image.new("RGBA", (len(patches) * pitch - GAP_PIXELS, PATCH_PIXELS))
    for number, patch in enumerate(patches):
        strip.paste(patch, (number * pitch, 0))
    return as_webp(strip, 80)


def show_words(photos: Sequence[NearestPatches], centres: Array, related: Array) -> list[Word]:
    """Pick words that many photos have, whose patches have contrast, and that are far from each other."""
    common = np.argsort(-sum(photo.belongs.astype(int) for photo in photos), kind="stable")[: 10 * N_WORDS]
    patches = {word: _patches(photos, word, N_PATCHES) for word in common.tolist()}
    contrast = np.array([min(np.asarray(p.convert("L")).std() for p in crops) for crops in patches.values()])
    gaps = np.linalg.norm(centres[common] - centres.mean(axis=0), axis=1)
    shown = []
    for _ in range(min(N_WORDS, len(common))):
        word = int(common[np.argmax(gaps * (contrast + 1))])
        gaps = np.minimum(gaps, np.linalg.norm(centres[common] - centres[word], axis=1))
        gaps[common == word] = -1
        others = [
            Word(other, _strip(_patches(photos, other, N_RELATED_PATCHES)), [])
            for other in related[word][related[word] >= 0][:N_RELATED].tolist()
        ]
        shown.append(Word(word, _strip(patches[word]), others))
    return shown
