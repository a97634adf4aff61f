"""Time the whole job on distinct crops of real photos.

    python -m jobs.scale_photos DATA FOLDER 5000

DATA holds mirflickr/ and scene15/. A crop of a MIRFLICKR photo inherits its labels, tags and split, and the
crops of one photo share a fold. The crops of 15 Scenes are unlabelled. The smaller of two collections is
the start of the larger. Run each size in a process of its own, so that peak memory is its own.
"""

import csv
import hashlib
from pathlib import Path

import numpy as np
from PIL import Image

from jobs.scale_meter import measure, new_parser

SIDE = 96
#: The left and top of a crop, as shares of the room that it has to move in, and its share of the photo.
SHIFTS, SIZES = (0, 0.5, 1), (0.5, 0.62, 0.75)


def read_sources(data: Path) -> list[dict[str, str]]:
    sources = []
    for name in ("mirflickr", "scene15"):
        with open(data / name / "collection.csv", newline="", encoding="utf-8") as stream:
            for row in csv.DictReader(stream):
                known = row if name == "mirflickr" else {"labels": "", "tags": "", "split": ""}
                sources.append(known | {"path": str(data / name / row["path"])})
    return [sources[number] for number in np.random.default_rng(0).permutation(len(sources))]


def make_crops(data: Path, folder: Path, n_photos: int, *, keep_test: bool) -> Path:
    """Go round the photos, each time with another of a photo's 27 windows. Returns the table."""
    sources, table = read_sources(data), folder / f"crops-{n_photos}.csv"
    windows = [(x, y, size) for x in SHIFTS for y in SHIFTS for size in SIZES]
    (folder / "crops").mkdir(parents=True, exist_ok=True)
    with open(table, "w", newline="", encoding="utf-8") as stream:
        writer = csv.DictWriter(stream, ["path", "labels", "tags", "split", "group"])
        writer.writeheader()
        number, seen = -1, set[bytes]()
        while len(seen) < n_photos:
            turn, source = divmod(number := number + 1, len(sources))
            crop = folder / "crops" / f"{number}.jpg"
            if not crop.exists():
                x, y, size = windows[np.random.default_rng(source).permutation(len(windows))[turn]]
                with Image.open(sources[source]["path"]) as photo:
                    side = size * min(photo.size)
                    left, top = x * (photo.width - side), y * (photo.height - side)
                    photo.resize((SIDE, SIDE), box=(left, top, left + side, top + side)).save(
                        crop, quality=90
                    )
            if (digest := hashlib.sha256(crop.read_bytes()).digest()) not in seen:
                seen.add(digest)
                row = sources[source] | {"path": f"crops/{crop.name}", "group": source}
                writer.writerow(row if keep_test else row | {"split": ""})
    return table


if __name__ == "__main__":
    parser = new_parser(__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("n_photos", type=int)
    parser.add_argument("--config", default="large")
    parser.add_argument("--no-test", action="store_true", help="train on the test split's crops too")
    arguments = parser.parse_args()
    crops = make_crops(arguments.data, arguments.folder, arguments.n_photos, keep_test=not arguments.no_test)
    measure(crops, arguments.folder / f"run-{arguments.n_photos}", arguments.config, arguments.set)
