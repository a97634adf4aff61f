"""An ImageCLEF run file."""

import os
import posixpath
import re
from collections.abc import Sequence
from functools import partial
from itertools import compress
from urllib.parse import quote

import numpy as np

from htvw_dask.errors import InputError
from htvw_dask.methods.arrays import Array
from htvw_dask.publish.exports.subset import EVERYTHING, Subset
from htvw_dask.publish.exports.summary import ExportSummary
from htvw_dask.publish.exports.tables import read_annotations, read_scores
from htvw_dask.runtime.storage import files, writing

_RUN_LINE = re.compile(rb"\S+( [01]\.\d{10} [01])+\n")


def export(run: str, out: str, *, subset: Subset = EVERYTHING) -> ExportSummary:
    paths, concepts, scores = read_scores(run, gaps=True)
    paths, scores = list(compress(paths, kept := subset.marks(run, paths))), scores[kept]
    labels = {path: set(names) for path, names, _ in read_annotations(run)}
    decisions = np.array([[concept in labels.get(path, ()) for concept in concepts] for path in paths], bool)
    export_imageclef(out, paths, concepts, np.nan_to_num(scores), decisions)
    return ExportSummary(len(paths), 0)


def export_imageclef(
    out: str, paths: Sequence[str], concepts: Sequence[str], scores: Array, decisions: Array
) -> None:
    """A line for each photo: its id, then a confidence and a 0/1 decision for each concept, in order.

    `scores` and `decisions` are (n_paths, n_concepts).
    """
    out = files.absolute(out)
    fs, path = files.filesystem(out)
    if fs.isdir(path):
        raise InputError(f"{out} is a folder; an ImageCLEF run is one file, such as run.txt")
    pairs = " %.10f %d" * len(concepts) + "\n"
    lines = (
        (name + pairs % tuple(np.column_stack([row, decided]).ravel().tolist())).encode()
        for name, row, decided in zip(_ids(paths), scores, decisions, strict=True)
    )
    writing.write_pieces(out, lines, _is_our_run_file)


def _is_our_run_file(location: str) -> bool:
    """The format has no room for a mark, so every line must be as `export_imageclef` writes it."""
    fs, path = files.filesystem(location)
    if not fs.isfile(path):
        return False
    with fs.open(path, "rb") as stream:
        return all(map(_RUN_LINE.fullmatch, iter(partial(stream.readline, 2**20), b"")))


def _ids(paths: Sequence[str]) -> list[str]:
    """File names without their suffix; whole paths if those would not tell the photos apart."""
    paths = [path.replace("\\", "/") for path in paths]
    stems = [posixpath.splitext(posixpath.basename(path))[0] for path in paths]
    names = stems if len(set(stems)) == len(stems) else paths
    return [re.sub("[\\s%\udc80-\udcff]", lambda match: quote(os.fsencode(match[0])), name) for name in names]
