"""From the keywords of photos, with their places in a photo manager's tree, to concepts."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from htvw_dask.sources.keywords.xmp import Keywords
from htvw_dask.sources.rows import fold, names_in, one_name

#: A keyword after its parents, as in ("Animals", "dog").
Branch = tuple[str, ...]

#: What darktable and digiKam write for themselves. A branch is matched in lower case, parted by |.
_BOOKKEEPING = re.compile(
    r"darktable(\|.*)?|_digikam_internal_tags_(\|.*)?|_digikam_root_tag_"
    r"|people\|(unknown|unconfirmed|ignored)"
    r"|color label (none|red|orange|yellow|green|blue|magenta|gray|black|white)"
    r"|pick label (none|rejected|pending|accepted)"
    r"|scanned for faces|(original|intermediate|current) version"
)
#: What is left of darktable's branches in a field that has no tree, beside the keyword "darktable".
_DARKTABLE_WORDS = re.compile(
    r"format|exported|changed|printed|tagged|style|local-copy|mode|monochrome|hdr|"
    r"jpe?g|png|tiff?|hei[cf]|dng|cr[23w]|nef|arw|orf|raf|rw2|pef"
)


def branches_of(found: Keywords) -> set[Branch]:
    """Give each of a file's keywords its parents, and drop those that a program wrote for itself."""
    ours = {branch for branch in found.branches if _is_bookkeeping(branch)}
    nodes = {branch[:length] for branch in found.branches - ours for length in range(1, len(branch) + 1)}
    in_tree = defaultdict(list)
    for node in nodes:
        in_tree[fold(node[-1])].append(node)
    names = {name for text in found.names if not _is_bookkeeping(text.split("|")) for name in names_in(text)}
    internal = {fold(name) for branch in ours for name in branch}
    from_darktable = any(fold(name) == "darktable" for name in found.names)
    result: set[Branch] = set()
    for name in names:
        if places := in_tree.get(key := fold(name)):
            result.update((*map(one_name, node[:-1]), name) for node in places)
        elif key not in internal and not (from_darktable and _DARKTABLE_WORDS.fullmatch(key)):
            result.add((name,))
    return result


def concept_names(branches: Iterable[Branch]) -> dict[Branch, str]:
    """Name each branch by its leaf, with as many parents as tell it from others: Cars/Jaguar, Cats/Jaguar."""
    by_leaf: dict[str, list[Branch]] = defaultdict(list)
    for branch in branches:
        by_leaf[fold(branch[-1])].append(branch)
    names: dict[Branch, str] = {}
    for namesakes in by_leaf.values():
        distinct = {_folded(branch) for branch in namesakes if len(branch) > 1}
        length = 1
        while len({branch[-length:] for branch in distinct}) < len(distinct):
            length += 1
        names |= {branch: "/".join(branch[-length:]) for branch in namesakes}
    return names


def chosen_names(branches: Iterable[Branch], wanted: Sequence[str]) -> dict[Branch, frozenset[str]]:
    """Give each branch the wanted keywords that it is, or lies below. A wanted keyword may name parents."""
    keys = {f"/{'/'.join(_folded(re.split('[|/]', name)))}/": one_name(name) for name in wanted}
    paths = {branch: f"/{'/'.join(_folded(branch))}/" for branch in branches}
    return {
        branch: frozenset(name for key, name in keys.items() if key in path) for branch, path in paths.items()
    }


def _folded(branch: Iterable[str]) -> Branch:
    return tuple(map(fold, branch))


def _is_bookkeeping(branch: Iterable[str]) -> bool:
    return _BOOKKEEPING.fullmatch("|".join(_folded(branch))) is not None
