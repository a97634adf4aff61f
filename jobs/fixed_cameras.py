"""Simulate four fixed cameras, with an aeroplane 130 pixels wide in a fifth of the frames, and run on them.

    python -m jobs.fixed_cameras OVERHEAD_FOLDER FOLDER PRESET [--seed N]

The frames differ in light, noise and a few pixels of shake. The eight examples are from two of the cameras.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import htvw_dask
from jobs.archives.tables import measure

N_FRAMES, N_EXAMPLES, WIDTH, HEIGHT, SIDE = 120, 8, 1280, 960, 130


def simulate(overhead: Path, folder: Path, rng: np.random.Generator) -> None:
    boxes = pd.read_csv(overhead / "boxes.csv")
    planes = boxes[boxes.concept == "airplane"]
    things = planes[planes.width.between(60, 130, "neither")]
    chosen = rng.choice(sorted(set(boxes.path) - set(planes.path)), 4, replace=False)
    sites = [
        np.asarray(Image.open(overhead / path).convert("RGB").resize((WIDTH, HEIGHT))) for path in chosen
    ]
    truth, examples = {}, dict[str, str]()
    for number in range(N_FRAMES):
        frame = np.roll(sites[number % 4], rng.integers(-3, 4, 2), (0, 1))
        truth[name := f"{number}.jpg"] = "thing" * (rng.random() < 0.2)
        if truth[name]:
            path, _, x, y, width, height = things.iloc[rng.integers(len(things))]
            thing = Image.open(overhead / path).convert("RGB").crop((x, y, x + width, y + height))
            left, top = rng.integers(WIDTH - SIDE), rng.integers(HEIGHT - SIDE)
            frame[top : top + SIDE, left : left + SIDE] = thing.resize((SIDE, SIDE))
            if number % 4 < 2 and len(examples) < N_EXAMPLES:
                examples[name] = truth.pop(name)
        lit = frame * rng.uniform(0.7, 1.2) * rng.uniform(0.95, 1.05, 3) + rng.normal(0, 4, frame.shape)
        Image.fromarray(lit.clip(0, 255).astype(np.uint8)).save(folder / name, quality=88)
    for table, labels in {"frames": dict.fromkeys(truth, "") | examples, "truth": truth}.items():
        pd.Series(labels, name="labels").to_csv(folder / f"{table}.csv", index_label="path")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("overhead", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("preset")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    (folder := arguments.folder).mkdir(exist_ok=True)
    simulate(arguments.overhead, folder, np.random.default_rng(arguments.seed))
    htvw_dask.run(folder / "frames.csv", folder / "run", config=arguments.preset, scheduler="threads")
    print(measure(folder / "run", folder / "truth.csv"))


if __name__ == "__main__":
    main()
