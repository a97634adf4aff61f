"""Time the whole job on synthetic vectors, given to it as a .npy file and a table.

    python -m jobs.scale_vectors FOLDER

The vectors are 1,000,000 points of 24 dimensions from 500 overlapping clusters, mapped into 256 dimensions,
with noise added. A concept is a noisy half-space of the 24 that holds 1% to 30% of the points. A tenth of
the points are labelled, and a hundredth are the test split. Every other setting has its default.
"""

import json
from itertools import compress
from pathlib import Path
from statistics import NormalDist

import numpy as np

from htvw_dask.methods.arrays import unit_rows
from jobs.scale_meter import measure, new_parser

N_HIDDEN, N_CLUSTERS, N_CONCEPTS, BLOCK_VALUES = 24, 500, 24, 2_560_000


def make_vectors(folder: Path, n_vectors: int, n_dims: int, percent_labelled: int) -> tuple[Path, Path]:
    """The table, and the vectors beside it. They are written in blocks, so as not to count as memory."""
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((N_CLUSTERS, N_HIDDEN))
    mapping = rng.standard_normal((N_HIDDEN, n_dims)) / np.sqrt(N_HIDDEN)
    directions = unit_rows(rng.standard_normal((N_CONCEPTS, N_HIDDEN)))
    cuts = [NormalDist().inv_cdf(1 - share) for share in np.geomspace(0.01, 0.3, N_CONCEPTS)]
    names = [f"concept{number:02}" for number in range(N_CONCEPTS)]
    splits = ["train"] * percent_labelled + ["test"] + [""] * (99 - percent_labelled)
    block_rows = BLOCK_VALUES // n_dims

    folder.mkdir(parents=True, exist_ok=True)
    table, file = folder / "vectors.csv", folder / "vectors.npy"
    with open(table, "w", encoding="utf-8") as lines, open(file, "wb") as values:
        lines.write("path,labels,split\n")
        header = {"descr": "<f4", "fortran_order": False, "shape": (n_vectors, n_dims)}
        np.lib.format.write_array_header_1_0(values, header)
        for start in range(0, n_vectors, block_rows):
            n_rows = min(block_rows, n_vectors - start)
            hidden = 0.8 * rng.choice(centres, n_rows) + 0.6 * rng.standard_normal((n_rows, N_HIDDEN))
            values.write((hidden @ mapping + rng.standard_normal((n_rows, n_dims))).astype("<f4").tobytes())
            leanings = 0.9 * hidden @ directions.T + 0.436 * rng.standard_normal((n_rows, N_CONCEPTS))
            for number, positive in enumerate(leanings > cuts, start):
                split = splits[number % len(splits)]
                lines.write(f"{number}.jpg,{';'.join(compress(names, positive)) if split else ''},{split}\n")
    return table, file


if __name__ == "__main__":
    parser = new_parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--vectors", type=int, default=1_000_000)
    parser.add_argument("--dims", type=int, default=256)
    parser.add_argument("--labelled", type=int, default=10, metavar="PERCENT")
    parser.add_argument("--features", type=int, default=1, help="how many features read the vectors")
    arguments = parser.parse_args()
    collection, vectors = make_vectors(
        arguments.folder, arguments.vectors, arguments.dims, arguments.labelled
    )
    recipe = {"kind": "vectors", "file": str(vectors.absolute())}
    config = {"features": {f"own{number}": recipe for number in range(arguments.features)}}
    (settings := arguments.folder / "settings.yaml").write_text(json.dumps(config))
    job = [str(collection), f"--config={settings}", *(f"--set={pair}" for pair in arguments.set)]
    measure(job, arguments.folder / "run")
