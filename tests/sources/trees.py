"""Make small collections, and sum up how they are read."""

import json

import fsspec

from htvw_dask.runtime.settings.schema import TableSettings
from htvw_dask.sources.labels import concepts_of, label_matrix
from htvw_dask.sources.reading import read_collection


def write(root, contents):
    """Write files: bytes, text, or anything else as JSON."""
    for name, content in contents.items():
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        fs, path = fsspec.core.url_to_fs(f"{root}/{name}")
        fs.makedirs(path.rpartition("/")[0], exist_ok=True)
        fs.pipe_file(path, content.encode() if isinstance(content, str) else content)


def plant(root, *names):
    """Write stand-ins for photos, which readers never open."""
    write(root, dict.fromkeys(names, b"?"))


def read(root, name="", /, **table):
    return read_collection(f"{root}/{name}".rstrip("/"), table=TableSettings(**table))


def said(root, collection):
    """Each photo's place below `root`, with its concepts: "dog" is a yes, "?dog" unknown; a no is absent."""
    concepts = concepts_of(collection.rows)
    return {
        row.location.removeprefix(f"{root}/"): " ".join(
            ["test:"] * (row.split == "test")
            + ["?" * int(value < 0) + name for name, value in zip(concepts, values, strict=True) if value]
        )
        for row, values in zip(
            collection.rows, label_matrix(collection.rows, concepts, "negative"), strict=True
        )
    }
