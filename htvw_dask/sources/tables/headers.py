"""Find a table's header among its first rows, and know the usual names of its columns."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from htvw_dask.sources.paths.listing import is_photo
from htvw_dask.sources.rows import fold

#: Rows searched for the header, which may stand below a title.
HEADER_ROWS = 50

_PHOTO_COLUMN = re.compile(
    r"(image|img|photo|picture|pic|file|foto|bild|datei|fichier|imagen)s?(file)?(name|path|id|ur[il])?|path|id"
)
_LABEL_COLUMN = re.compile(
    r"((?!pred|num|no?of).*label|class|classe|category|categorie|concept|target|keyword|annotation|choice|object|"
    r"classification|species|breed|diagnosis|dx|groundtruth|klasse|kategorie|étiquette|etiqueta)s?"
    r"(name|id|idx|index)?s?\d*"
)


class Header(NamedTuple):
    #: 3: it has the column that was asked for. 2: it has a usual name. 1: photos follow it.
    #: 0: it is merely as wide as the rows below.
    certainty: int
    position: int
    #: If so, the row at `position` is the first of the data.
    absent: bool = False


def squeezed(name: str) -> str:
    """Return a column's name without case, spaces and punctuation: ``File Name`` gives ``filename``."""
    return re.sub(r"[\W_]", "", fold(name))


def is_photo_column(name: str) -> bool:
    return _PHOTO_COLUMN.fullmatch(squeezed(name)) is not None


def is_label_column(name: str) -> bool:
    return _LABEL_COLUMN.fullmatch(squeezed(name)) is not None


def named_header(rows: Sequence[Sequence[str]], column: str) -> Header | None:
    """Find the first row that has a cell `column`."""
    return next((Header(3, at) for at, cells in enumerate(rows) if fold(column) in map(fold, cells)), None)


def guessed_header(rows: Sequence[Sequence[str]], column: str) -> Header | None:
    """Find the header of a table of photos, whose photos' column may have another name than `column`."""
    widths = [max((at for at, cell in enumerate(cells, 1) if cell.strip()), default=0) for cells in rows]
    if not any(widths):
        return None
    first_photo = next((at for at, cells in enumerate(rows) if any(is_photo(c.strip()) for c in cells)), None)
    above = rows[:first_photo]
    if (named := named_header(above, column)) and not _is_a_label(rows, named.position, column):
        return named
    usual_width = Counter(filter(None, widths[first_photo:])).most_common(1)[0][0]
    filled = [
        at for at, cells in enumerate(above) if sum(map(bool, map(str.strip, cells))) >= min(usual_width, 2)
    ]
    usual = [at for at in filled if any(is_photo_column(c) or is_label_column(c) for c in rows[at])]
    if first_photo is None:
        wide = [at for at in filled if widths[at] >= usual_width]
        both = [at for at in usual if at in wide]
        return Header(2, (both or usual)[0]) if usual else Header(0, wide[0]) if wide else None
    if usual or filled:
        return Header(2 if usual else 1, (usual or filled)[-1])
    return Header(1, first_photo, absent=True)


def _is_a_label(rows: Sequence[Sequence[str]], position: int, column: str) -> bool:
    """Tell whether the cell `column` stands below a header of labels, as a footpath's label would."""
    place = list(map(fold, rows[position])).index(fold(column))
    return any(
        place < len(cells) and is_label_column(cells[place]) and any(map(is_photo_column, cells))
        for cells in rows[:position]
    )
