"""Cells that hold several names: parted by a separator, or serialised by some program."""

import ast
import json
import re
import warnings
from collections.abc import Collection, Iterator
from typing import Any

from htvw_dask.sources.rows import names_in, one_name

_BRACKETS = re.compile(
    r"(?:(?:c|list|array|set|frozenset)\((.*)\)|\[(.*)\]|\{(.*)\}|\((.*,.*|)\))", re.DOTALL
)
_STRING = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
#: NumPy writes its strings side by side, which Python would join into one.
_SIDE_BY_SIDE = re.compile(rf"\[(?:\s*+(?:{_STRING}))++\s*\]", re.DOTALL)
_ITEM = re.compile(rf"""\s*+(?:np\.\w+\()?({_STRING}|[^,;|]++)""", re.DOTALL)
#: The keys under which an object holds its labels, best first.
_LABEL_KEYS = (
    *("choices", "taxonomy", "labels", "label", "category_name", "class_name", "categories", "category"),
    *("classes", "class", "names", "name", "tags", "tag", "category_id", "class_id"),
)
_NOTHING = {"NULL", "NA", "None", "null", "nan"}


def serialised(cell: str) -> frozenset[str] | None:
    """Return the items of a list as JSON, Python, NumPy, R or SQL writes it, or None for any other cell."""
    if not (match := _BRACKETS.fullmatch(cell)):
        return frozenset() if cell == "character(0)" else None
    if _SIDE_BY_SIDE.fullmatch(cell):
        return labels_in([_unquoted(item) for item in re.findall(_STRING, cell, re.DOTALL)])
    try:
        return labels_in(_parsed(cell))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        pass
    inside = match[match.lastindex or 0].strip()
    if (
        match[1] is not None
        and inside.startswith(("[", "{"))
        and (inner := re.search(r"[\[{](.*)[\]}]", inside))
    ):
        inside = inner[1]  # array([...], dtype=object)
    elif re.search(r"[\[\]{}]", re.sub(_STRING, "", inside)):
        return None  # "[old] barn [2019]" is a name
    if re.fullmatch(r"[\d\s]*", inside):
        return frozenset(inside.split())
    items = (item.strip() for item in _ITEM.findall(inside))
    return labels_in([_unquoted(item) for item in items if item not in _NOTHING and item != ")"])


def labels_in(value: Any) -> frozenset[str]:
    """Collect the names in a parsed value: a name, a list of them, or objects such as boxes with a label."""
    return frozenset(filter(None, map(one_name, _names(value))))


def _parsed(cell: str) -> Any:
    try:
        return json.loads(cell)
    except ValueError:
        with warnings.catch_warnings(action="ignore"):  # of odd escapes
            return ast.literal_eval(cell)


def _unquoted(item: str) -> str:
    if not re.fullmatch(_STRING, item, re.DOTALL):
        return item
    try:
        return str(_parsed(item))
    except (ValueError, SyntaxError):
        return item[1:-1]


def _names(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        # Label Studio names the key after the shape: rectanglelabels, polygonlabels and so on.
        keys = [key for key in (*_LABEL_KEYS, *value) if key in _LABEL_KEYS or str(key).endswith("labels")]
        if (key := next((key for key in keys if key in value), None)) == "taxonomy":
            paths = value[key] if isinstance(value[key], list) else []
            yield from _names([path[-1:] if isinstance(path, list) else path for path in paths])
        elif key is not None:
            yield from _names(value[key])
        elif all(flag in (0, 1, None) for flag in value.values()):
            yield from _names([name for name, flag in value.items() if flag])
        else:
            yield from _names(
                [inner for inner in value.values() if len(value) == 1 or isinstance(inner, dict)]
            )
    elif isinstance(value, list | tuple | set):
        for item in value:
            yield from _names(item)
    elif isinstance(value, float):
        yield f"{value:g}" if value == value else ""
    elif isinstance(value, str | int):
        yield str(value)


def are_vectors(cells: Collection[str]) -> bool:
    """Tell whether these distinct cells are rows of ones and zeros, such as ``[0, 1, 0]``."""
    if not all(re.fullmatch(r"[\[(]?[01.,; ]*[\])]?", cell) for cell in cells):
        return False
    lengths = {len(re.findall(r"[01.]+", cell)) for cell in cells if cell}
    return len(cells) > 1 and len(lengths) == 1 and min(lengths) > 1


def parted_by_spaces(cells: Collection[str]) -> bool:
    """Tell whether these distinct cells are lists such as ``haze primary``, and not names with spaces."""
    lists = [cell.split() for cell in cells if cell]
    words = {word for words in lists for word in words}
    if all(len(words) == 1 for words in lists) or any(re.search(r"[;|,\[{]", word) for word in words):
        return False
    combined = len(lists) > len(words) and len(set(map(len, lists))) > 2
    return combined or words.issubset(cells) or all(map(str.isdigit, words))


def parted(cell: str, also: str) -> frozenset[str]:
    """Return the names in a cell, parted at the usual separators and at `also`, if that is given."""
    return names_in(cell.replace(also, ";") if also else cell)
