"""Decide what each column of a table of photos holds."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from htvw_dask.errors import InputError
from htvw_dask.runtime.settings.schema import TableSettings
from htvw_dask.runtime.storage.files import is_web
from htvw_dask.sources.paths.finding import PhotoFinder
from htvw_dask.sources.paths.listing import is_photo
from htvw_dask.sources.paths.splits import Part, is_unlabelled, part_named
from htvw_dask.sources.rows import fold
from htvw_dask.sources.tables.headers import is_label_column, is_photo_column, squeezed
from htvw_dask.sources.tables.lists import serialised
from htvw_dask.sources.tables.sheets import Table, number_in, numbered, text
from htvw_dask.sources.tables.yes_no import are_marks, mark_in

#: So many rows, spread over the table, show which column names files.
_SAMPLE = 200
#: Columns that describe the file, a box or the work of labelling. They are labels only if the user says so.
_BOOKKEEPING = re.compile(
    r"|unnamed\d*|index|idx|no|nr|row|(.*(image|annotation|task|patient|user|photo|file))?id|width|height|size|"
    r"[xy](min|max|\d)?|bbox|area|iscrowd|(is)?(occluded|truncated|difficult|groupof|valid)|is(train|test)|"
    r"count|k?fold|notes?|comments?|remarks?|(created|updated)(at|by)?|leadtime|agreement|score|confidence|rating|"
    r"(is)?(reviewed|verified|checked|done|label+ed)"
)
_NUMBERING = re.compile(r".*[\W_](id|index|count|size|number|#)|#")
#: So do these, unless they hold yes and no: a photo may show text or a camera.
_DESCRIPTIVE = re.compile(
    r"captions?|description|title|text|prompt|ur[il]|source|licen[cs]e|camera|date|time|year|timestamp|"
    r"author|photographer|annotator|label+er|reviewer|rater|user|site|station|deployment|transect"
)
_VALUE = ("value", "present", "presence", "answer", "confidence", "applies", "ispresent", "positive")
_OTHER_ROLES = ("split", "group", "tags", "tag")


@dataclass
class Columns:
    """The positions of a table's columns, by what they hold."""

    photo: int
    #: Each cell holds names of concepts.
    labels: list[int] = field(default_factory=list)
    #: Each is one concept, and holds yes, no or unknown.
    concepts: list[int] = field(default_factory=list)
    #: Says whether the row's label applies.
    value: int | None = None
    tags: list[int] = field(default_factory=list)
    split: int | None = None
    group: int | None = None
    #: These are kept with each photo, and teach nothing.
    others: list[int] = field(default_factory=list)
    #: If no column was taken for labels, what the user can do about it.
    why_no_labels: str = ""

    def used(self) -> set[int | None]:
        return {self.photo, self.value, self.split, self.group, *self.labels, *self.concepts, *self.tags}


def shown(names: Sequence[str]) -> str:
    """List names for a message, the first twelve at most."""
    listed = ", ".join(repr(name[:40]) for name in names[:12])
    return listed + (f" and {len(names) - 12} more" if names[12:] else "")


def photo_column(table: Table, settings: TableSettings, finder: PhotoFinder) -> int:
    """Find the column of photos: `table.path`, `path`, or the one whose values name files."""
    if settings.path:
        return _named(table, "table.path", [settings.path])[0]
    path = table.column("path")
    if path is not None and not (len(table.header) > 2 and are_marks(table.texts(path))):
        return path
    rows = list(table.lines(slice(None, None, len(table.cells) // _SAMPLE + 1)))
    samples = [{text(cells[at]) for cells in rows} - {""} for at in range(len(table.header))]
    like_photos = [sum(is_photo(name.partition("?")[0]) for name in names) for names in samples]
    for search in (False, True):
        counts = [finder.count(names, search=search) for names in samples]
        if any(2 * count > len(names) for count, names in zip(counts, samples, strict=True) if count > 1):
            break
    like_photos = like_photos if any(like_photos) else [sum(map(is_web, names)) for names in samples]
    counts = counts if any(counts) else like_photos
    # A column of numbers may name a few photos by chance, and so whole names count first.
    best = [at for at, count in enumerate(counts) if count and 2 * count > max(counts)]
    best = [at for at in best if like_photos[at]] or best
    best = [at for at in best if is_photo_column(table.header[at])] or best
    stems = [[re.sub(r".*[/\\]|\.\w+$", "", cells[at].strip()[-300:]) for cells in rows] for at in best]
    if len(best) == 1 or (best and all(is_photo_column(table.header[at]) for at in best) and _same(stems)):
        return max(best, key=lambda at: (counts[at], sum(map(len, samples[at]))))
    if best:
        raise InputError(
            f"{table.location}: the columns {shown([table.header[at] for at in best])} each name photos; "
            f"choose one: --set {_setting('table.path', table.header[best[0]])}"
        )
    if not table.cells:
        raise InputError(f"{table.location} holds no photos")
    raise InputError(
        f"{table.location}: none of the columns {shown(table.header)} names photos in or below "
        f"{finder.searched or '/'}; name their folder with --set table.root=FOLDER, "
        "or their column with --set table.path=COLUMN"
    )


def other_columns(table: Table, settings: TableSettings, photo: int, labels_from: str) -> Columns:
    """Find the columns of labels, tags, split and group."""
    columns = Columns(photo, tags=_named(table, "table.tags", settings.tags))
    if chosen := _named(table, "table.labels", settings.labels):
        _sort_chosen(table, columns, chosen)
    elif pair := _label_and_answer(table, columns):
        columns.labels, columns.value = [pair[0]], pair[1]
    elif (plain := table.column("labels", "label")) is not None and plain not in columns.used():
        columns.labels = [plain if fold(table.header[photo]) == "path" else _in_words(table, plain)]
    elif labels_from != "keywords":
        _guess_labels(table, columns, tags_too=labels_from != "none" and fold(table.header[photo]) != "path")

    def unused(*names: str) -> int | None:
        position = table.column(*names)
        return None if position in columns.used() else position

    if not columns.tags and (tags := unused("tags", "tag")) is not None:
        columns.tags = [tags]
    columns.split, columns.group = unused("split"), unused("group")
    if (
        columns.split is not None
        and not has_plain_names(table, columns)
        and _are_numbers(table, columns.split)
    ):
        columns.split = None  # the numbers of folds
    free = {squeezed(name): at for at, name in enumerate(table.header) if at not in columns.used()}
    if columns.split is None and not has_plain_names(table, columns):
        columns.split = next((at for at in free.values() if "train" in _splits_in(table, at)), None)
    if len(columns.labels) == 1 and not columns.concepts and columns.value is None:
        values = (free[name] for name in _VALUE if name in free)
        columns.value = next((at for at in values if are_marks(table.distinct(at))), None)
    return columns


def has_plain_names(table: Table, columns: Columns) -> bool:
    """Tell whether the table is in our own form, `path` with or without `labels`, which needs no guessing."""
    names = [fold(table.header[at]) for at in (columns.photo, *columns.labels, *columns.concepts)]
    return names in (["path"], ["path", "labels"], ["path", "label"])


def _sort_chosen(table: Table, columns: Columns, chosen: Sequence[int]) -> None:
    """Tell which of the user's columns are one concept each, and which hold names."""
    # A lone "label" of ones and zeros holds two classes. With class_0 and class_1, each is a concept.
    unnamed = {at for at in chosen if not is_label_column(table.header[at])}
    # Several columns of counts or probabilities are not lists of names. The reader will name a row.
    numeric = {at for at in unnamed if len(unnamed) > 1 and _are_numbers(table, at)}
    marked = {at for at in chosen if _mostly_marks(table, at)} | numeric
    are_concepts = marked & unnamed or len(marked) == len(chosen) > 1
    for at in chosen:
        (columns.concepts if at in marked and are_concepts else columns.labels).append(at)


def _label_and_answer(table: Table, columns: Columns) -> tuple[int, int] | None:
    """Know a row for each photo and label by its one yes or no, which differs among the rows of a photo."""
    free = [at for at in _candidates(table, columns) if fold(table.header[at]) not in _OTHER_ROLES]
    marked = [at for at in free if are_marks(table.distinct(at))] if len(free) == 2 else []
    if len(marked) != 1 or len(table.header) > 5:
        return None
    answer, label = marked[0], sum(free) - marked[0]
    if fold(table.header[label]) in ("labels", "label") and fold(table.header[columns.photo]) == "path":
        return None
    if _varies(table, answer, columns.photo) and _varies(table, answer, label):
        return label, answer
    return None


def _varies(table: Table, position: int, within: int) -> bool:
    """Tell whether rows that agree in one column differ in another."""
    pairs = {(cells[within], cells[position]) for cells in table.lines()}
    return len(pairs) > len({key for key, _ in pairs})


def _in_words(table: Table, position: int) -> int:
    """Return the column that spells out a column of classes' numbers, or else that column."""
    if not _are_numbers(table, position):
        return position
    named = (at for at, name in enumerate(table.header) if is_label_column(name))
    spelled = (at for at in named if not (_varies(table, at, position) or _varies(table, position, at)))
    return next((at for at in spelled if not _are_numbers(table, at)), position)


def _candidates(table: Table, columns: Columns) -> list[int]:
    """List the columns that may hold labels, as far as their names tell."""

    def is_bookkeeping(at: int, name: str) -> bool:
        if _DESCRIPTIVE.fullmatch(squeezed(name)):
            return not (are_marks(table.distinct(at)) and len(table.distinct(at) - {""}) > 1)
        is_number = _NUMBERING.fullmatch(fold(name)) and not is_label_column(name)
        return bool(is_number or _BOOKKEEPING.fullmatch(squeezed(name)))

    used = columns.used()
    return [at for at, name in enumerate(table.header) if at not in used and not is_bookkeeping(at, name)]


def _guess_labels(table: Table, columns: Columns, *, tags_too: bool) -> None:
    """With `tags_too`, a column of tags holds the labels if no other can."""
    header = table.header
    free = [at for at in _candidates(table, columns) if any(table.distinct(at)) and not _splits_in(table, at)]
    named = [at for at in free if is_label_column(header[at])]
    if named[1:] and all(are_marks(table.distinct(at)) for at in named):  # class_0, class_1 and so on
        named = []
    marked = [at for at in free if at not in named and are_marks(table.distinct(at))]
    if len(marked) < 3:  # Among many concepts, "group" is one more.
        marked = [at for at in marked if fold(header[at]) not in _OTHER_ROLES]
    rest = [at for at in free if at not in (*named, *marked) and fold(header[at]) not in ("split", "group")]
    untagged = [at for at in rest if fold(header[at]) not in _OTHER_ROLES]
    worded = [at for at in untagged if _look_like_labels(table, at, alone=len(free) == 1)]
    worded = [at for at in worded if len(table.distinct(at)) > 1] or worded
    # A class's number says no more than its name.
    named = [
        at for at in named if _in_words(table, at) == at and not squeezed(header[at]).endswith("id")
    ] or named
    if named:
        spelled_out = {fold(name) for at in named for cell in table.distinct(at) for name in _words(cell)}
        marked = [at for at in marked if squeezed(header[at]) not in _VALUE]
        if marked and spelled_out <= {fold(header[at]) for at in marked}:  # the same labels twice
            columns.concepts = marked
        elif not marked and len({squeezed(header[at]).rstrip("0123456789") for at in named}) == 1:
            columns.labels = named  # one, or label1, label2 and so on
    elif marked:
        # A slip of the keyboard must not cost a concept in silence. The reader will name its row.
        slipped = [at for at in rest if _mostly_marks(table, at)]
        if len(marked + slipped) > 1 or not worded:
            columns.concepts = sorted(marked + slipped)
    elif repeating := [at for at in untagged if {*map(fold, table.distinct(at))} == {fold(header[at]), ""}]:
        columns.labels = repeating  # "dog" under dog
    elif header == numbered(len(header)) and (
        words := [at for at in untagged if not _are_numbers(table, at)]
    ):
        if all(table.distinct(at) & table.distinct(words[0]) - {""} for at in words):
            columns.labels = words  # as many cells as the photo has labels
    elif len(worded) == 1:
        columns.labels = worded
    elif tags_too and len(free) == 1 and fold(header[free[0]]) in ("tags", "tag"):
        columns.labels = free
    if columns.labels or columns.concepts or len(header) == 1:
        return
    names = [header[at] for at in sorted(named + worded or rest, key=lambda at: _are_numbers(table, at))]
    together = [header[at] for at in marked[:40]]
    choices = [*names[:2], ",".join(together if together[1:] else [*names, *together][:2])]
    if settings := [f"--set {_setting('table.labels', name)}" for name in dict.fromkeys(choices) if name]:
        columns.why_no_labels = (
            f"{table.location}: it is not clear which of the columns {shown(header)} hold the labels; "
            f"name one or several, as in {' or '.join(settings)}"
        )
    else:
        columns.why_no_labels = (
            f"{table.location}: none of the columns {shown(header)} seems to hold labels; "
            "add a column 'labels', or name one with --set table.labels=COLUMN"
        )


def _words(cell: str) -> Iterable[str]:
    items = serialised(cell)
    return filter(None, re.split(r"\s*[;|,、，；]\s*", cell)) if items is None else items


def _are_numbers(table: Table, position: int) -> bool:
    return not any(math.isnan(number_in(cell)) for cell in table.distinct(position) if cell)


def _look_like_labels(table: Table, position: int, *, alone: bool) -> bool:
    """Tell whether a column's values are short names that repeat, unlike remarks, measures and dates."""
    counts = Counter(filter(None, table.texts(position)))
    words: Counter[str] = Counter()
    for cell, count in counts.most_common(10_000):
        for word in _words(cell):
            words[word] += count
    if any(re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*|\d+([-/.:])\d+\1\d+.*", cell[:40]) for cell in counts):
        return False
    repeat = 2 * len(words) <= words.total() or (alone and len(words) < words.total())
    return (
        bool(words) and repeat and sum(map(len, words)) <= 40 * len(words) and not any(map(is_photo, words))
    )


def _mostly_marks(table: Table, position: int) -> bool:
    counts = Counter(filter(None, table.texts(position)))
    odd = [cell for cell in counts if mark_in(cell) is None]
    if any(abs(number_in(cell)) > 1 for cell in odd):  # a count or a rating
        return False
    return are_marks(counts.keys() - odd) and 4 * sum(counts[cell] for cell in odd) <= counts.total()


def _splits_in(table: Table, position: int) -> set[Part]:
    """Return the splits that a column names, or none if it holds anything else."""
    names = {name for name in table.distinct(position) if name and not is_unlabelled(name)}
    return set(map(part_named, names)) if all(map(part_named, names)) else set()


def _same(lists: Sequence[list[str]]) -> bool:
    return all(other == lists[0] for other in lists)


def _named(table: Table, key: str, names: Sequence[str]) -> list[int]:
    """Return the positions of the columns that a setting names. ``a,b`` may be two of them."""
    positions = []
    for given in names:
        for name in [given] if table.column(fold(given)) is not None else given.split(","):
            if (position := table.column(fold(name))) is None:
                raise InputError(
                    f"{key}: {table.location} has no column {name!r}, only {shown(table.header)}"
                )
            positions.append(position)
    return list(dict.fromkeys(positions))


def _setting(key: str, value: str) -> str:
    return f"{key}={value}" if re.fullmatch(r"[\w,.-]+", value) else f'"{key}={value}"'
