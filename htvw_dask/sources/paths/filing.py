"""Tell the folders that merely file photos, by date, card or export, from those that name what they show."""

import re
from collections.abc import Mapping

from htvw_dask.sources.paths.listing import stem_of
from htvw_dask.sources.rows import fold

_YEAR, _MONTH, _DAY = r"(?:18|19|20)\d\d", r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_MONTH_NAME = (
    r"(?:jan(?:uary?)?|feb(?:ruary?)?|mar(?:ch)?|apr(?:il)?|ma[yi]|jun[ei]?|jul[yi]?|aug(?:ust)?|"
    r"sep(?:t|tember)?|o[ck]t(?:ober)?|nov(?:ember)?|de[cz](?:ember)?)"
)
_TAKEOUT = re.compile(
    rf"(?:photos|foto'?s?|zdjęcia|billeder|bilder|фото)(?: \w+)? {_YEAR}(?: \w\.?)?|{_YEAR} ?年の写真"
)
#: These are never concepts by themselves.
_FILED = re.compile(
    rf"""{_YEAR}[-_. 年년]\ ?(?:{_MONTH}|[1-9](?![ a-z]))(?!\d).* | {_YEAR}{_MONTH}(?:(?:{_DAY}|_)(?!\d).*)?
    | \d\d?[-_.]\d\d?[-_.](?:\d\d){{1,2}}\b.* | {_YEAR}[-_]{_YEAR}
    | (?:.*[-_ .])?{_MONTH_NAME}[-_ ,]*(?:\d\d?,?\ )?{_YEAR} | {_YEAR}[-_ ]*(?:{_MONTH_NAME}|q[1-4]|年)
    | dcim | camera\ (?:roll|uploads) | new\ folder.* | takeout.* | (?:ex|im)port(?:s|ed)? | downloads
    | icloud\ photos.* | whatsapp\ images | [1-9]\d\d(?:apple|canon|gopro|media|msdcf|nikon|olymp|_fuji|_pana)
    | (?:(?:sd|cf)[-_ ]?(?:card)?|card|roll|disk|day|week|session|shoot|batch|export|import|upload|backup
        |shard|chunk|dji)s?[-_ ]*\d[\d_ -]*""",
    re.VERBOSE,
)
#: These may name a concept, as "Golf 2012" or "part 3" does. They file photos beside others that do.
_OFTEN_FILED = re.compile(
    rf"""(?:.*[-_ ,(])?{_YEAR}(?:{_MONTH}{_DAY})?(?:[-_ ,)].*)?
    | (?:part|folder|image|photo|picture|scan|film|reel|box|album|vol(?:ume)?|cam(?:era)?|site|station
        |deployment|flight|mission|dive|transect)s?[-_ ]*\d[\d_ -]* | (?:sd|card)[-_ ][a-z]""",
    re.VERBOSE,
)
#: As cameras name their folders, in the Design rule for Camera File system.
_CARD = re.compile(r"[1-9]\d\d[A-Z_][A-Z0-9_]{4}")
_IN_TAKEOUT = re.compile(r"archive|trash|bin|locked folder|failed videos|untitled.*")
_DIGITS = re.compile(r"[0-9]+")


def _is_month_or_day(name: str, photo: str) -> bool:
    """Tell whether a folder is numbered within a year's or a month's."""
    return bool(re.search(rf"/{_YEAR}(?:[-_./]\d\d?)?/(?=\d\d?\b){re.escape(name)}/", photo))


def filing_folders(first_photos: Mapping[str, str], *, is_arranged: bool) -> set[str]:
    """Select among sibling folders, each of which comes with the location of one of its photos.

    A collection with splits or with unlabelled/ `is_arranged` for learning, which settles doubts.
    """
    names = {name: fold(name) for name in first_photos}

    def like(pattern: re.Pattern[str] | str) -> set[str]:
        return {name for name, folded in names.items() if re.fullmatch(pattern, folded)}

    filed, years = like(_FILED) | like(_TAKEOUT), like(_YEAR)
    are_decades = len(years) > 1 and all(year.endswith("0") for year in years)
    filed |= set() if are_decades else years
    if len(like(_DIGITS) - filed) > len(filed):  # among many numbers, one like a date is a class's too
        filed -= like(_DIGITS)
    filed |= {name for name in names if _CARD.fullmatch(name)}
    months = like(rf"(?:\d\d?[-_. ]*)?{_MONTH_NAME}")
    filed |= (months if len(months) > 1 else set()) | (like(_IN_TAKEOUT) if like(_TAKEOUT) else set())
    # img2dataset numbers its shards, and begins each file's number with its shard's.
    filed |= {
        name for name in like(r"[0-9]{5,}") if re.fullmatch(rf"{name}[0-9]+", stem_of(first_photos[name]))
    }
    doubtful = like(_OFTEN_FILED) - like(_DIGITS)
    doubtful |= {name for name in names if "0" not in names and _is_month_or_day(name, first_photos[name])}
    is_library = len(filed | doubtful) > 1 or like(rf"{_YEAR}[-_ ].*")
    return filed | doubtful if is_library and not is_arranged else filed
