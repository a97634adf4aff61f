"""Label Studio's exports: JSON, JSON-MIN and CSV. Choices and regions label the whole photo."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from operator import eq, gt
from typing import Any
from urllib.parse import unquote

from htvw_dask.errors import InputError
from htvw_dask.sources.paths.finding import PhotoFinder
from htvw_dask.sources.paths.listing import is_photo
from htvw_dask.sources.readers.annotations import Annotation, box_around, from_annotations
from htvw_dask.sources.readers.source import Source
from htvw_dask.sources.readers.tables import Votes, read_rows
from htvw_dask.sources.rows import Collection, LabelledBox, Row, kept_boxes, merged
from htvw_dask.sources.tables.documents import expecting
from htvw_dask.sources.tables.lists import labels_in

_FORM = "a Label Studio export"


def read(source: Source) -> Collection | None:
    tasks = [source.json] if isinstance(source.json, dict) else source.json
    if isinstance(tasks, list) and tasks and _is_task(tasks[0]):
        with expecting(source.location, _FORM):
            key = _photo_key(source, [task["data"] for task in tasks])
            annotations = [_annotation(source, task, key) for task in tasks]
        return from_annotations(source, _FORM, annotations, _finder(source))
    if source.xml is None and {"annotation_id", "annotator"} <= set(source.table.header):
        annotation = source.table.header.index("annotation_id")
        return read_rows(
            source, _FORM, _finder(source), votes=Votes(partial(_as_vote, annotation), _by_majority)
        )
    return None


def _as_vote(annotation: int, row: Row, cells: Sequence[str]) -> Row:
    """In JSON-MIN and CSV a row is an annotation, which may have found nothing, or a task without any."""
    boxes: list[LabelledBox] = []
    for cell in (cell for cell in cells if cell.startswith("[{")):
        with suppress(ValueError, TypeError, AttributeError):
            boxes += [box for value in json.loads(cell) for box in _boxes(value)]
    return replace(row, listed=row.listed or bool(cells[annotation].strip()), boxes=kept_boxes(boxes))


def _majority(said: Sequence[frozenset[str]]) -> tuple[frozenset[str], frozenset[str]]:
    """Give the labels that most annotations have, and those with a tie, which are unknown."""
    votes = Counter(name for labels in said for name in labels)
    won, tied = ({name for name, count in votes.items() if test(2 * count, len(said))} for test in (gt, eq))
    return frozenset(won), frozenset(tied)


def _by_majority(rows: Sequence[Row]) -> Row:
    positives, unknowns = _majority([row.positives for row in rows if row.listed])
    return replace(reduce(merged, rows), positives=positives, unknowns=unknowns)


def _boxes(value: dict[str, Any]) -> Iterator[LabelledBox]:
    """A rectangle, a point or a polygon is in percent of the photo."""
    if "x" in value and "y" in value:
        is_point = "height" not in value  # its width is that of its dot
        points = [
            value["x"],
            value["y"],
            *(() if is_point else (value["x"] + value["width"], value["y"] + value["height"])),
        ]
    else:
        points = [number for point in value.get("points") or () for number in point]
    for name in labels_in({key: names for key, names in value.items() if key.endswith("labels")} or []):
        yield box_around(name, points, (100, 100))


def _is_task(task: Any) -> bool:
    has_data = isinstance(task, dict) and isinstance(task.get("data"), dict)
    return has_data and bool(task.keys() & {"annotations", "completions", "predictions", "project"})


def _finder(source: Source) -> PhotoFinder:
    return PhotoFinder(source.location, source.settings.root, _aliases)


def _aliases(address: str) -> list[str]:
    """Give the paths that an address on the server may have had before it was imported."""
    path = re.sub(r"^.*?/data/local-files/?\?d=|^.*?/data/upload/(\d+/)?", "", address, count=1)
    paths = [path, unquote(path)]
    # An upload's name gains eight hex digits.
    return paths + [re.sub(r"(^|/)[0-9a-f]{8}-(?=[^/]*$)", r"\1", path) for path in paths]


def _photo_key(source: Source, data: list[dict[str, Any]]) -> str:
    """Find the field of the tasks' data that holds the photo. The project's author has named it."""
    keys = list({key: None for fields in data for key in fields})
    if source.settings.path in keys:
        return source.settings.path or ""
    named = {key for fields in data[:200] for key, value in fields.items() if _names_a_photo(value)}
    if len(named) == 1 and not source.settings.path:
        return named.pop()
    if "image" in keys and not source.settings.path:
        return "image"
    raise InputError(
        f"{source.location}: it is not clear which of the fields {keys[:12]} holds the photo; "
        "name it: --set table.path=FIELD"
    )


def _names_a_photo(value: Any) -> bool:
    return isinstance(value, str) and (is_photo(value) or is_photo(value.partition("?")[0]))


def _annotation(source: Source, task: dict[str, Any], key: str) -> Annotation:
    """Join a task's annotations. The ground truth wins, or else the majority. A tie is unknown."""
    done = [
        annotation
        for annotation in task.get("annotations") or task.get("completions") or ()
        if not (annotation.get("was_cancelled") or annotation.get("skipped"))
    ]
    done = [annotation for annotation in done if annotation.get("ground_truth")] or done
    labels, unknowns = _majority([_labels(annotation, source.settings.labels) for annotation in done])
    values = [result.get("value") or {} for annotation in done for result in annotation.get("result") or ()]
    fields = (task.get("meta") or {}) | task["data"]
    if not isinstance(name := task["data"][key], str):
        raise TypeError(key)
    boxes = [box for value in values for box in _boxes(value)]
    return Annotation(name, labels if done else None, unknowns, str(fields.get("split") or ""), boxes)


def _labels(annotation: dict[str, Any], controls: tuple[str, ...]) -> frozenset[str]:
    """Collect the labels of an annotation's results, of the named controls only if any are named."""
    wanted = {name for given in controls for name in (given, *given.split(","))}
    names = []
    for result in annotation.get("result") or ():
        value, kind = result.get("value") or {}, result.get("type", "")
        if (kind in ("choices", "taxonomy") or kind.endswith("labels")) and (
            not wanted or result.get("from_name") in wanted
        ):
            names.append({kind: value.get(kind)})
    return labels_in(names)
