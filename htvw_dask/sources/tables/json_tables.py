"""The tables that a JSON file may hold, as pandas and people's own scripts write them."""

from typing import Any

from htvw_dask.sources.paths.listing import is_photo


def records_in(document: Any) -> list[dict[Any, Any]] | None:
    """Return an object for each row of a document, or None if it is no table."""
    if isinstance(document, dict):
        document = _rows_of(document)
    if not isinstance(document, list):
        return None
    records = [dict(enumerate(row, 1)) if isinstance(row, list) else row for row in document]
    return records if all(isinstance(record, dict) for record in records) else None


def _rows_of(document: dict[str, Any]) -> list[Any]:
    lists = {key: value for key, value in document.items() if isinstance(value, list) and value}
    if not any(map(is_photo, document)):
        if lists and all(map(_are_photos, lists.values())):  # the photos of each concept
            return [{"image": name, "labels": [key]} for key, names in lists.items() for name in names]
        nested = [rows for rows in lists.values() if isinstance(rows[0], dict | list)]
        columns = {key: _by_row(value) for key, value in document.items()}
        if any(_are_photos(list(column.values())) for column in columns.values()):
            rows = {row: None for column in columns.values() for row in column}
            return [{key: column.get(row) for key, column in columns.items()} for row in rows]
        if isinstance(labels := document.get("labels"), dict):  # each photo's labels, or their numbers
            classes = dict(enumerate(lists.get("classes", ())))
            return _rows_of({k: classes.get(v, v) if isinstance(v, int) else v for k, v in labels.items()})
        if len(nested) == 1:  # the rows, among other things
            names = lists.get("columns")
            return [dict(zip(names, row, strict=False)) for row in nested[0]] if names else nested[0]
    if any(isinstance(value, str) and is_photo(value) for value in document.values()):  # a single row
        return [document]
    return [  # the labels of each photo
        {"image": name, **(value if isinstance(value, dict) else {"labels": value})}
        for name, value in document.items()
    ]


def _by_row(column: Any) -> dict[Any, Any]:
    return dict(enumerate(column)) if isinstance(column, list) else column if isinstance(column, dict) else {}


def _are_photos(values: list[Any]) -> bool:
    return bool(values) and all(isinstance(value, str) and is_photo(value) for value in values)
