"""The places behind the finds as COCO's JSON, for a labelling tool to refine."""

import json
from contextlib import suppress
from typing import Any

from htvw_dask.errors import InputError
from htvw_dask.publish.exports.places import read_rows
from htvw_dask.publish.exports.regions import read_regions
from htvw_dask.publish.exports.subset import EVERYTHING, Subset
from htvw_dask.publish.exports.summary import ExportSummary
from htvw_dask.publish.exports.tables import read_concepts
from htvw_dask.runtime.storage import files, store, writing
from htvw_dask.sources.images.exif import size_in


def _checksum(document: dict[str, Any]) -> str:
    return store.fingerprint(json.dumps(document | {"info": None}))


def _is_ours(location: str) -> bool:
    """A file in which somebody has refined a box no longer fits its checksum."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        return bool((document := files.read_json(location))["info"]["htvw_checksum"] == _checksum(document))
    return False


def export(run: str, out: str, *, subset: Subset = EVERYTHING) -> ExportSummary:
    wanted = {label[:2] for label in subset.labels(run)}
    if not (regions := [(path, at) for path, at in read_regions(run) if (path, at.concept) in wanted]):
        raise InputError(
            f"{run} has no places: nothing is found or chosen, or its preset gives none, as `detail` does"
        )
    rows, categories = read_rows(run), {name: number for number, name in enumerate(read_concepts(run), 1)}
    numbers = {path: number for number, path in enumerate(dict.fromkeys(path for path, _ in regions), 1)}
    sizes = {
        path: size_in(exif)
        for path, exif in zip(rows.paths(), rows.texts("exif"), strict=True)
        if path in numbers
    }
    document: dict[str, Any] = {
        "info": None,
        "licenses": [],
        "categories": [
            {"id": number, "name": name, "supercategory": ""} for name, number in categories.items()
        ],
        "images": [
            {"id": number, "file_name": path, "width": sizes[path][0], "height": sizes[path][1]}
            for path, number in numbers.items()
        ],
        "annotations": [
            {
                "id": number,
                "image_id": numbers[path],
                "category_id": categories[region.concept],
                "bbox": region[2:],
            }
            | {"area": region.width * region.height, "iscrowd": 0, "segmentation": [], "score": region.score}
            for number, (path, region) in enumerate(regions, 1)
        ],
    }
    document["info"] = {"description": "Places found by htvw", "htvw_checksum": _checksum(document)}
    writing.write(out, json.dumps(document).encode(), _is_ours)
    return ExportSummary(len(numbers), 0)
