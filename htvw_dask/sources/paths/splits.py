"""The names that people give to splits, and to folders that merely hold photos."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from htvw_dask.sources.rows import Split, fold

Part = Literal["", "train", "val", "test"]

_PARTS: dict[str, Part] = {
    **dict.fromkeys(("trainval", "training", "train"), "train"),
    **dict.fromkeys(("validation", "validate", "valid", "val", "dev"), "val"),
    **dict.fromkeys(("testing", "test", "evaluation", "eval", "holdout"), "test"),
}
_CONTAINERS = r"(?:jpeg)?images?|imgs?|photos|pictures|pics|files|s?daten|data|datasets?|sets?|splits?"
_PART_WORD = re.compile(rf"(?<![^\W\d_])({'|'.join(_PARTS)})(?:{_CONTAINERS})?(?![^\W\d_])")
_UNLABELLED = re.compile(
    r"(un(label+ed|annotated|tagged|sorted|assigned|categori[sz]ed)|to(be)?(label+|annotat|tagg?|sort)(ed?)?|nolabels?)"
    rf"({_CONTAINERS})?"
)
VALIDATION_TRAINS = "are used for training, which cross-validates itself"


class SplitName(NamedTuple):
    part: Part
    #: The name's other words: ``seg`` in ``seg_train``, and none in ``train_images_2017``.
    rest: tuple[str, ...] = ()


def is_container(name: str) -> bool:
    """Tell whether a folder's name, such as ``images``, says nothing of what its photos show."""
    return re.fullmatch(_CONTAINERS, fold(name)) is not None


def is_unlabelled(name: str) -> bool:
    """Tell whether a name, such as ``unlabelled`` or ``To Sort``, says that its photos have no labels."""
    return _UNLABELLED.fullmatch(re.sub(r"[\W_]", "", fold(name))) is not None


@lru_cache(maxsize=4096)
def split_name(name: str) -> SplitName:
    """Find the split that a name mentions, as ``instances_val2017`` does."""
    name = fold(name)
    if not (match := _PART_WORD.search(name)):
        return SplitName("")
    words = re.findall(r"[^\W\d_]+", _PART_WORD.sub(" ", name))
    return SplitName(_PARTS[match[1]], tuple(word for word in words if not is_container(word)))


def part_named(name: str) -> Part:
    """Return the split that a name stands for as a whole: ``Test Set`` does, ``test tube`` does not."""
    part, rest = split_name(name)
    return "" if rest else part


def as_split(part: Part) -> Split:
    return "train" if part == "val" else part
