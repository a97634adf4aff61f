"""Parse JSON and XML, and refuse a damaged or hostile file in one line."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from htvw_dask.errors import InputError

JSON_LINES = (".jsonl", ".ndjson")


def parse_json(location: str, data: bytes) -> Any:
    """Parse a JSON file. A file with a value on each line gives the list of them."""
    decoder, values, position = json.JSONDecoder(), [], 0
    try:
        content = data.decode(json.detect_encoding(data), "surrogateescape")
        skip_space = json.decoder.WHITESPACE.match  # type: ignore[attr-defined]
        while (position := skip_space(content, position).end()) < len(content):
            value, position = decoder.raw_decode(content, position)
            values.append(value)
    except (ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise InputError(f"{location}: not valid JSON ({cause}); export it again") from error
    return values[0] if len(values) == 1 and not location.lower().endswith(JSON_LINES) else values


def parse_xml(location: str, data: bytes) -> Element:
    """Parse an XML file. It may declare no entities, which can swell a small file or read other files."""
    try:
        root: Element = ElementTree.fromstring(data.lstrip())
    except DefusedXmlException as error:
        raise InputError(
            f"{location}: XML that declares entities is refused; remove its <!DOCTYPE> or export it again"
        ) from error
    except (ParseError, LookupError, ValueError) as error:
        raise InputError(f"{location}: not valid XML ({error}); export it again") from error
    return root


@contextmanager
def expecting(location: str, form: str) -> Iterator[None]:
    """Turn the errors of walking a parsed document that lacks its form's structure into InputError."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, AttributeError, ValueError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else "a value has the wrong type"
        raise InputError(f"{location}: looks like {form}, but {cause}; export it again") from error
