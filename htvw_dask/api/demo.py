"""A small multi-label collection, made from the real pictures that scikit-learn ships.

Each photo joins crops of one or two subjects. The subjects' regions are labelled by a model, and training
and test crops come from the same two pictures, so the demo shows how htvw works and is no benchmark.
"""

import csv
import io
from importlib.resources import files as package_files

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from htvw_dask.runtime.storage import files
from htvw_dask.runtime.storage.outputs import OutputFolder

CREDIT = (
    "The demo's photos are cut from two pictures that scikit-learn ships, both under CC BY 2.0: "
    "china.jpg by danielbuechele and flower.jpg by vultilion, on Flickr."
)
WIDTH, HEIGHT = 192, 144
#: For each concept: its picture, its region there (left, top, right, bottom), and tags that it may get.
SUBJECTS = {
    "pagoda": ("china.jpg", (90, 90, 300, 330), ("temple", "roof", "beijing")),
    "trees": ("china.jpg", (330, 320, 640, 427), ("park", "green", "summer")),
    "lake": ("china.jpg", (390, 185, 640, 300), ("water", "boats", "view")),
    "flower": ("flower.jpg", (190, 100, 430, 350), ("dahlia", "petals", "orange")),
    "leaves": ("flower.jpg", (0, 0, 165, 427), ("garden", "green", "blur")),
}


def _crop(
    picture: Image.Image, region: tuple[int, ...], size: tuple[int, int], rng: np.random.Generator
) -> Image.Image:
    left, top, right, bottom = region
    scale = min((right - left) / size[0], (bottom - top) / size[1]) * rng.uniform(0.45, 1)
    width, height = size[0] * scale, size[1] * scale
    x, y = rng.uniform(left, right - width), rng.uniform(top, bottom - height)
    crop = picture.resize(size, Image.Resampling.BICUBIC, (x, y, x + width, y + height))
    return ImageOps.mirror(crop) if rng.random() < 0.5 else crop


def make_collection(folder: str, n_photos: int = 240, seed: int = 0) -> str:
    """Write the photos and their table, half to train, a quarter to test and a quarter unlabelled."""
    pictures = {}
    for name in ("china.jpg", "flower.jpg"):
        data = package_files("sklearn").joinpath("datasets", "images", name).read_bytes()
        pictures[name] = Image.open(io.BytesIO(data)).convert("RGB")
    rng = np.random.default_rng(seed)
    table, contents = io.StringIO(), {"CREDIT.txt": [f"{CREDIT}\n".encode()]}
    writer = csv.writer(table)
    writer.writerow(["path", "labels", "tags", "split"])
    for number in range(n_photos):
        concepts = rng.choice(list(SUBJECTS), rng.integers(1, 3), replace=False).tolist()
        photo, edges = Image.new("RGB", (WIDTH, HEIGHT)), [0, int(rng.integers(48, 144)), WIDTH]
        edges = edges if len(concepts) == 2 else [0, WIDTH]
        for concept, start, end in zip(concepts, edges, edges[1:], strict=False):
            name, region, _ = SUBJECTS[concept]
            photo.paste(_crop(pictures[name], region, (end - start, HEIGHT), rng), (start, 0))
        photo = ImageEnhance.Brightness(photo).enhance(rng.uniform(0.7, 1.2))
        path, encoded = f"photos/{number:03}.jpg", io.BytesIO()
        photo.save(encoded, "JPEG", quality=88)
        contents[path] = [encoded.getvalue()]
        tags = [tag for concept in concepts for tag in SUBJECTS[concept][2] if rng.random() < 0.2]
        split = ("train", "test", "train", "")[number % 4]
        writer.writerow([path, ";".join(sorted(concepts)) if split else "", ";".join(tags), split])
    OutputFolder(folder).replace(contents | {"collection.csv": [table.getvalue().encode()]})
    return files.join(folder, "collection.csv")
