"""Text in a table's cell: never a formula, always valid UTF-8, and both reversible."""

import re

_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_ESCAPED_BYTE = re.compile(r"\\u(dc[89a-f][0-9a-f])")


def protect(text: str) -> str:
    r"""Put an apostrophe before what a spreadsheet would compute.

    A byte of a file name that is not UTF-8, such as 0xE9, is spelled ``\udce9``.
    """
    text = text.encode(errors="backslashreplace").decode()
    return "'" + text if _FORMULA.match(text) else text


def restore(cell: str) -> str:
    """Undo `protect`."""
    if "\\udc" in cell:
        cell = _ESCAPED_BYTE.sub(lambda match: chr(int(match[1], 16)), cell)
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
