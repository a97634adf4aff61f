"""A small collection and settings with which the whole job takes a second or two."""

import csv
from inspect import signature
from pathlib import Path

import numpy as np

import htvw_dask
from htvw_dask.api.demo import make_collection
from htvw_dask.publish.exports.tables import read_scores

DESCRIPTOR = {"bins": [4, 8], "step": 8}
SMALL = {
    "images": {"size": 96},
    "sample": {"descriptors": 4000},
    "features": {
        "fisher": {"descriptor": DESCRIPTOR, "encoder": "fisher", "words": 8, "pca": 16, "position": True},
        "words": {
            "descriptor": DESCRIPTOR,
            "encoder": "localized-soft",
            "words": 32,
            "topology": {"order": 3},
        },
        "tags": {"kind": "tags"},
    },
}


def collection(folder, n_photos=60):
    """The path of a new table of demo photos, in five concepts."""
    return Path(make_collection(str(folder), n_photos))


def run(table, out, overrides=None, **options):
    options = {"scheduler": "threads", "config": SMALL, "quiet": True} | options
    return htvw_dask.run(table, out, overrides=overrides or {}, **options)


def read_rows(table):
    with open(table, newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def write_rows(table, rows):
    with open(table, "w", newline="", encoding="utf-8") as stream:
        writer = csv.DictWriter(stream, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return table


def scores(folder):
    """Each path's scores."""
    paths, _, values = read_scores(str(folder))
    return dict(zip(paths, values, strict=True))


def assert_same_scores(one, other, tolerance=1e-4):
    one, other = scores(one), scores(other)
    assert one.keys() == other.keys()
    np.testing.assert_allclose([other[path] for path in one], list(one.values()), atol=tolerance, rtol=0)


def snapshot(folder):
    """Every file's bytes below a folder, by its relative path."""
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def plant(path, content=b"somebody's work"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content)


def parameters(public):
    """How a public function or class is called: each parameter's name and kind, and if it is needed."""
    if not callable(public) or (isinstance(public, type) and issubclass(public, Exception)):
        return []
    return [[p.name, p.kind.name, p.default is p.empty] for p in signature(public).parameters.values()]


def flags(command):
    """A command's arguments and flags, each with whether it is needed."""
    return {name: parameter.required for parameter in command.params for name in parameter.opts}
