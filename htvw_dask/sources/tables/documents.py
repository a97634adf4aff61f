"""Decode text, parse JSON and XML, and refuse a damaged or hostile file in one line."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from htvw_dask.errors import InputError

JSON_LINES = (".jsonl", ".ndjson")
_NOT_SPACE = re.compile(r"\S")
#: A fence, or the rule below a table's header.
_MARKDOWN = re.compile(r"(?:(?:```+|~~~+) ?\w*|\|(?: *:?-{2,}:? *\|)+)\s*")


def text_lines(location: str, data: bytes, encoding: str | None = None) -> Iterator[str]:
    """Decode Unicode, or else the named code page, into lines with their ends. Markdown's marks are blank."""
    for name in filter(None, (json.detect_encoding(data), encoding)):
        try:
            data.decode(name)
        except UnicodeDecodeError as error:
            number = data[: error.start].decode(name, "replace").count("\n") + 1
        else:
            lines = io.TextIOWrapper(io.BytesIO(data), name, newline="")
            return ("\n" if _MARKDOWN.fullmatch(line) else line for line in lines)
    if b"\0" in data[:4096]:
        raise InputError(f"{location}: not a table, nor any other text")
    line = data.split(b"\n", number)[number - 1].strip()[:60].decode("ascii", "backslashreplace")
    raise InputError(
        f"{location}, line {number}: not {encoding or 'Unicode'} text ({line!r}); save it as UTF-8, or "
        "name its code page: --set table.encoding=cp1252 for Western Excel, or cp1251, shift_jis and so on"
    )


def parse_json(location: str, data: bytes, encoding: str | None = None) -> Any:
    """Parse a JSON file. A file with a value on each line gives the list of them."""
    decoder, values, position = json.JSONDecoder(), [], 0
    content = "".join(text_lines(location, data, encoding))
    try:
        while start := _NOT_SPACE.search(content, position):
            value, position = decoder.raw_decode(content, start.start())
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
