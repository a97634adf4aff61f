"""A collection in memory: a row for each photo, and the rules for names."""

import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from htvw_dask.errors import InputError

if TYPE_CHECKING:
    from htvw_dask.sources.images.photos import Hashed

#: A row that is "gone" is in no collection. An index keeps it for its answers: see index/catalog/gone.py.
Split = Literal["", "train", "test", "gone"]

MAX_BOXES = 8
_SEPARATORS = re.compile(r"[;|\r\n]")
_INVISIBLE = re.compile(r"[\x00-\x08\x0e-\x1b\x7f\u200b\ufeff]")


class LabelledBox(NamedTuple):
    """Where a concept is, from the upright photo's top left. A click has no width and height."""

    concept: str
    x: float
    y: float
    width: float
    height: float
    #: The numbers are shares of the photo's size, and not pixels.
    is_relative: bool = False

    def relative(self, size: Sequence[float]) -> "LabelledBox":
        """`size` is the photo's width and height. With zeros, as a tool may state them, nothing changes."""
        if self.is_relative or not all(size):
            return self
        x, y, width, height = (round(value / size[n % 2], 5) for n, value in enumerate(self[1:5]))
        return LabelledBox(self.concept, x, y, width, height, is_relative=True)


def kept_boxes(boxes: Iterable[LabelledBox]) -> tuple[LabelledBox, ...]:
    """Keep the first few sound boxes of each concept, which are as many as a detector needs."""
    counts, kept = Counter[str](), []
    for box in dict.fromkeys(boxes):
        if all(map(math.isfinite, box[1:5])) and min(box[3:5]) >= 0 and counts[box.concept] < MAX_BOXES:
            counts[box.concept] += 1
            kept.append(box)
    return tuple(kept)


@dataclass(frozen=True, slots=True)
class Row:
    #: As the user gave it. For a folder, relative to it, with forward slashes.
    path: str
    #: An absolute path or a URL.
    location: str
    positives: frozenset[str] = frozenset()
    #: Negatives and unknowns that were stated, by a judgement or a benchmark's list.
    negatives: frozenset[str] = frozenset()
    unknowns: frozenset[str] = frozenset()
    #: The collection labels this row, so `labels.missing` decides the concepts that it does not mention.
    #: For any other row they are unknown.
    listed: bool = False
    #: Case-folded, distinct and sorted.
    tags: tuple[str, ...] = ()
    split: Split = ""
    #: Rows with the same group, other than "", share a fold.
    group: str = ""
    #: The folded names of the concepts that a table of judgements decided.
    judged: frozenset[str] = field(default=frozenset(), compare=False)
    #: The concepts for which the label answers a question, and not one that the user thought of. Only such
    #: labels measure the precision. `checked` are those for which the photo was drawn at random.
    asked: frozenset[str] = field(default=frozenset(), compare=False)
    checked: frozenset[str] = field(default=frozenset(), compare=False)
    #: The folded concepts whose answer measures them, and must not teach.
    sampled: frozenset[str] = field(default=frozenset(), compare=False)
    #: Its labels are keywords, which nobody applies everywhere. So the concepts that it lacks are predicted.
    incomplete: bool = False
    boxes: tuple[LabelledBox, ...] = field(default=(), compare=False)
    #: Two JSON objects, or "": the other cells of its row in the user's table, and what the camera noted.
    columns: str = field(default="", compare=False)
    exif: str = field(default="", compare=False)

    @property
    def labelled(self) -> bool:
        return self.listed or bool(self.positives or self.negatives)

    def without_labels(self) -> "Row":
        split: Split = "test" if self.split == "test" else ""
        return Row(
            self.path, self.location, tags=self.tags, split=split, group=self.group, columns=self.columns
        )

    def for_training(self) -> "Row":
        """Leave out the answers that measure."""
        if not self.sampled:
            return self
        held_out = {name for name in self.positives | self.negatives if fold(name) in self.sampled}
        positives, negatives = self.positives - held_out, self.negatives - held_out
        return replace(self, positives=positives, negatives=negatives, judged=self.judged - self.sampled)


@dataclass
class Collection:
    #: A PhotoTable, once the collection is read.
    rows: Sequence[Row]
    notices: list[str] = field(default_factory=list)
    #: How the input was read, as in "a COCO export".
    form: str = ""
    #: A line for each reason why files have no row, with their number.
    left_out: list[str] = field(default_factory=list)
    #: The errors to give if the caller needs labels, or the photos themselves, and there are none.
    why_no_labels: str = ""
    why_no_photos: str = ""
    #: Its paths are taken at their word, since the workers may see files that this process does not.
    has_plain_paths: bool = False
    #: The splits come from the names of an export's files and folders, and nobody chose them for this job.
    splits_inferred: bool = False
    #: Its labels are the names of folders, so a photo with two lies in both.
    is_by_folder: bool = False
    #: Of the photos in shards, which are hashed as they are listed.
    hashed: "Hashed | None" = None
    #: One line on how the input was read, and what it holds.
    summary: str = ""

    def require_photos(self) -> None:
        if self.why_no_photos and not self.has_plain_paths:
            raise InputError(self.why_no_photos)


def tidy(name: str) -> str:
    """Return a name in NFC, without stray spaces or invisible characters."""
    return unicodedata.normalize("NFC", " ".join(_INVISIBLE.sub("", name).split()))


@lru_cache(maxsize=2**14)
def fold(name: str) -> str:
    """Return the form in which names are compared: case and full-width letters make no difference."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFKC", tidy(name)).casefold())


def names_in(text: str) -> frozenset[str]:
    """Return the names in a list such as ``dog; beach``. No concept's name holds a separator."""
    return frozenset(filter(None, map(tidy, _SEPARATORS.split(text))))


def named_few(names: Sequence[str]) -> str:
    """List the first few names, for a message."""
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")


def one_name(name: str) -> str:
    """Make one concept's name of a text that a tool gave as one, whatever separators it holds."""
    return tidy(_SEPARATORS.sub("/", " ".join(name.split())))


def merged(first: Row, second: Row) -> Row:
    """Join two rows of one photo. A yes outweighs a no, and both outweigh an unknown.

    Of their other cells, those are kept in which they agree.
    """
    positives = first.positives | second.positives
    negatives = (first.negatives | second.negatives) - positives
    cells = from_json(second.columns).items()
    return replace(
        first,
        positives=positives,
        negatives=negatives,
        unknowns=(first.unknowns | second.unknowns) - positives - negatives,
        listed=first.listed or second.listed,
        tags=tuple(sorted({*first.tags, *second.tags})),
        split=first.split or second.split,
        group=first.group or second.group,
        boxes=kept_boxes(first.boxes + second.boxes),
        columns=as_json(dict(pair for pair in from_json(first.columns).items() if pair in cells)),
    )


def as_json(details: Mapping[str, object]) -> str:
    return json.dumps(details, ensure_ascii=False, separators=(",", ":")) if details else ""


def from_json(text: str) -> dict[str, Any]:
    return dict(json.loads(text)) if text else {}


def as_tags(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(filter(None, map(fold, names)))))
