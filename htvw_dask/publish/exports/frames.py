"""The results as pandas DataFrames."""

from collections.abc import Iterable, Sequence

import pandas as pd

from htvw_dask.methods.arrays import Array
from htvw_dask.methods.regions.places import Region
from htvw_dask.publish.exports.labels import Label


def _text(values: Iterable[object], name: str | None = None) -> pd.Index:
    """Arrow's strings cannot hold a file name that is not UTF-8."""
    return pd.Index(list(values), dtype=object, name=name)


def scores_frame(paths: Iterable[object], concepts: Sequence[str], scores: Array) -> pd.DataFrame:
    return pd.DataFrame(scores, _text(paths, "path"), _text(concepts))


def labels_frame(labels: Iterable[Label]) -> pd.DataFrame:
    return pd.DataFrame(list(labels), columns=Label._fields, dtype=object).astype({"score": float})


def regions_frame(regions: Iterable[tuple[object, Region]]) -> pd.DataFrame:
    frame = pd.DataFrame(
        [(path, *region) for path, region in regions], columns=["path", *Region._fields], dtype=object
    )
    return frame.astype({"score": float} | dict.fromkeys(Region._fields[2:], int))


def skipped_frame(reasons: Iterable[tuple[object, str]]) -> pd.DataFrame:
    return pd.DataFrame(list(reasons), columns=["path", "reason"], dtype=object)
