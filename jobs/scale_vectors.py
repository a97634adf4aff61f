"""Time the graph, embed and train stages on synthetic vectors.

    python -m jobs.scale_vectors FOLDER

The vectors are 1,000,000 points of 24 dimensions from 500 overlapping clusters, mapped into 256 dimensions,
with noise added. A concept is a noisy half-space of the 24 that holds 1% to 30% of the points.
Every other setting has its default.
"""

import argparse
from pathlib import Path
from statistics import NormalDist

import numpy as np

from htvw_dask.arrays import Array, unit_rows
from htvw_dask.cluster import ClusterRunner
from htvw_dask.io import files, store
from htvw_dask.io.matrix import Matrix, write_block
from htvw_dask.learning.folds import assign_folds
from htvw_dask.learning.metrics import mean_average_precision
from htvw_dask.progress import Journal
from htvw_dask.settings.loading import load_settings
from htvw_dask.stages.embed import embed
from htvw_dask.stages.graph import build_graphs
from htvw_dask.stages.job import Job
from htvw_dask.stages.labels import Training
from htvw_dask.stages.train import held_out_url, train
from jobs.scale_meter import metered, two_workers
from jobs.scale_recall import report_recall

N_DIMS, N_HIDDEN, N_CLUSTERS, BLOCK_ROWS = 256, 24, 500, 10_000


def hidden(rows: range) -> Array:
    """A block's points, of about unit variance in every direction."""
    centres = np.random.default_rng(0).standard_normal((N_CLUSTERS, N_HIDDEN))
    rng = np.random.default_rng([1, rows.start])
    return 0.8 * rng.choice(centres, len(rows)) + 0.6 * rng.standard_normal((len(rows), N_HIDDEN))


def write_vectors(url: str, rows: range) -> None:
    mapping = np.random.default_rng(2).standard_normal((N_HIDDEN, N_DIMS)) / np.sqrt(N_HIDDEN)
    noise = np.random.default_rng([3, rows.start]).standard_normal((len(rows), N_DIMS), dtype=np.float32)
    write_block(url, unit_rows(hidden(rows) @ mapping + noise).astype(np.float32), half=True)


def make_inputs(job: Job, n_rows: int, n_labelled: int, n_concepts: int) -> tuple[Matrix, Training]:
    blocks = [range(start, min(start + BLOCK_ROWS, n_rows)) for start in range(0, n_rows, BLOCK_ROWS)]
    (matrix,) = job.matrices(write_vectors, [(job.url("vectors", "synthetic", n_rows), blocks, ())])
    rng = np.random.default_rng(4)
    items = np.sort(rng.choice(n_rows, n_labelled, replace=False))
    points = np.concatenate([hidden(rows)[np.isin(rows, items)] for rows in blocks])
    leaning = points @ unit_rows(rng.standard_normal((n_concepts, N_HIDDEN))).T
    cuts = [NormalDist().inv_cdf(1 - share) for share in np.geomspace(0.01, 0.3, n_concepts)]
    labels = (0.9 * leaning + 0.436 * rng.standard_normal(leaning.shape) > cuts).astype(np.int8)
    folds = assign_folds(labels, np.arange(n_labelled), job.settings.learner.folds, seed=0)
    arrays = {"items": items, "labels": labels, "folds": folds}
    url, concepts = job.put(job.url("training", arrays), arrays), [str(c) for c in range(n_concepts)]
    return matrix, Training(url, items, labels, folds, concepts, {}, np.empty(0, int))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--vectors", type=int, default=1_000_000)
    parser.add_argument("--labelled", type=int, default=100_000)
    parser.add_argument("--concepts", type=int, default=24)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--graph-only", action="store_true")
    arguments = parser.parse_args()
    settings = load_settings({"features": {"vectors": {}}}, arguments.set)
    root, journal = files.absolute(arguments.folder / "vectors-store"), Journal(quiet=True)
    files.remove(root)
    with two_workers() as client:
        job = Job(settings, root, ClusterRunner(client, journal), journal)
        matrix, training = make_inputs(job, arguments.vectors, arguments.labelled, arguments.concepts)
        views = {"vectors": [matrix] * training.n_views}
        with metered("all stages", client):
            with metered("graph", client):
                graphs = build_graphs(job, [matrix])
            if not arguments.graph_only:
                with metered("embed", client):
                    embedding = embed(job, views, graphs)
                with metered("train", client):
                    (head,) = train(job, training, ["vectors"], views | embedding.views, embedding.candidates)
                held_out = store.read(held_out_url(head))["probabilities"]
                print(f"cross-validated mAP {mean_average_precision(held_out, training.labels):.3f}")
    print(*journal.notices, sep="\n")
    report_recall("vectors", graphs[matrix.fingerprint])


if __name__ == "__main__":
    main()
