"""Put our keywords into an XMP packet, and take them out again.

Every keyword stands in dc:subject, where photo managers look. Those that we added are marked twice: in our
own namespace, and as children of a parent in the keyword trees, which outlive a manager that drops
namespaces that it does not know. A keyword that the packet has already is never marked, and so never removed.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from htvw_dask.publish.exports.xmp_packet import Packet
from htvw_dask.sources.keywords.embedded import Embedded
from htvw_dask.sources.keywords.xmp import ANSWERED_PARENT, PREDICTED_PARENT, TREES
from htvw_dask.sources.rows import fold

_LIGHTROOMS, _DIGIKAMS = TREES
#: Refused lists what the person has deleted, as KIND|NAME. Trees names the trees that we wrote into.
_LISTS = (
    "dc:subject",
    *TREES,
    *(f"htvw:{name}" for name in ("Given", "Predicted", "Answered", "Refused", "Trees")),
)
#: What darktable forgets of a photo as soon as it has a sidecar. Dates and edits must not be repeated there:
#: Immich would prefer the dates to EXIF's, and darktable would apply the edits a second time.
_HIDDEN = (
    *("xmp:Rating", "xmp:Label", "darktable:colorlabels", "acdsee:notes"),
    *("dc:title", "dc:description", "dc:creator", "dc:rights", "dc:publisher"),
)


class Labels(NamedTuple):
    given: Sequence[str] = ()
    predicted: Sequence[str] = ()
    answered: Sequence[str] = ()


def packet_of(inside: Embedded) -> Packet:
    """Start a sidecar from those of its photo's meta data that it would otherwise hide."""
    packet = Packet(inside.packet) if inside.packet else Packet()
    packet.keep_only([*_LISTS, *_HIDDEN])
    if not packet.values("dc:subject"):
        packet.add(
            "dc:subject", sorted(name.strip() for text in inside.older_keywords for name in text.split(";"))
        )
    for name, value in inside.older_fields.items():
        packet.set_default(name, value)
    return packet


def content(packet: Packet) -> list[list[str]]:
    """Sum up all that our changes can touch."""
    return [sorted(packet.values(name)) for name in _LISTS]


def _parts(packet: Packet, tree: str) -> set[str]:
    return {part for branch in packet.values(tree) for part in (branch, *branch.split(TREES[tree]))}


def _holds(packet: Packet, tree: str, name: str) -> bool:
    return any(branch == name or branch.endswith(TREES[tree] + name) for branch in packet.values(tree))


def _marked(packet: Packet, parent: str, listed_in: str) -> set[str]:
    branches = ((branch, parent + mark) for tree, mark in TREES.items() for branch in packet.values(tree))
    return {b.removeprefix(start) for b, start in branches if b.startswith(start)} | {
        *packet.values(listed_in)
    }


def _unmark(packet: Packet, parent: str, listed_in: str, names: set[str]) -> None:
    """Remove keywords of ours. One that a person has put into their own tree since then stays theirs."""
    packet.drop(listed_in, names)
    for tree, mark in TREES.items():
        packet.drop(tree, {parent + mark + name for name in names})
    packet.drop("dc:subject", {*names, parent}.difference(*(_parts(packet, tree) for tree in TREES)))


def _note_refusals(packet: Packet) -> None:
    """Each manager rewrites only some fields, so a keyword of ours that any of them lacks was deleted."""
    trees = packet.values("htvw:Trees") or [tree for tree in TREES if packet.values(tree)]
    for kind in "Predicted", "Given":
        packet.add(
            "htvw:Refused",
            [
                f"{kind}|{name}"
                for name in packet.values(f"htvw:{kind}")
                if name not in packet.values("dc:subject")
                or not all(_holds(packet, tree, name) for tree in trees if tree in TREES)
            ],
        )


def take_out(packet: Packet, concepts: Collection[str] = ()) -> None:
    """Remove all our predictions, and the other labels that we added for these concepts."""
    _note_refusals(packet)
    _unmark(packet, PREDICTED_PARENT, "htvw:Predicted", _marked(packet, PREDICTED_PARENT, "htvw:Predicted"))
    given = (_marked(packet, ANSWERED_PARENT, "htvw:Answered") | {*packet.values("htvw:Given")}) & {*concepts}
    for name in ("htvw:Given", *TREES):
        packet.drop(name, given)
    _unmark(packet, ANSWERED_PARENT, "htvw:Answered", given)
    if not packet.values("htvw:Given"):
        packet.drop("htvw:Trees")


def _new_among(packet: Packet, labels: Labels) -> Labels:
    leaves = (branch.rpartition(mark)[2] for tree, mark in TREES.items() for branch in packet.values(tree))
    present, refused = set(map(fold, [*packet.values("dc:subject"), *leaves])), packet.values("htvw:Refused")
    given, predicted, answered = (
        [name for name in names if fold(name) not in present and f"Given|{name}" not in refused]
        for names in labels
    )
    predicted = [
        name for name in predicted if name not in given + answered and f"Predicted|{name}" not in refused
    ]
    return Labels(given, predicted, answered)


def _inherit(packet: Packet, photo: Packet) -> None:
    """Immich takes each list from the sidecar if that has it, else from the photo, and shows only one."""
    if not any(map(packet.values, TREES)):
        packet.add("dc:subject", photo.values("dc:subject"))
    for tree in TREES:
        if not packet.values(tree):
            packet.add(tree, photo.values(tree))


def put_in(packet: Packet, labels: Labels, photo: Packet | None = None) -> None:
    """Add what is not there, and was never deleted there. `photo` has the keywords inside the photo."""
    if photo and any(_new_among(packet, labels)):
        _inherit(packet, photo)
    if not any(new := _new_among(packet, labels)):
        return
    given, flat = [*new.given, *new.answered], packet.values("dc:subject")
    # darktable does not keep digiKam's tree up to date, so that is not added beside Lightroom's.
    trees = [_LIGHTROOMS] if packet.values(_LIGHTROOMS) and not packet.values(_DIGIKAMS) else list(TREES)
    packet.add("dc:subject", [*given, *new.predicted])
    for tree in trees:
        marked = [PREDICTED_PARENT + TREES[tree] + name for name in new.predicted]
        marked += [ANSWERED_PARENT + TREES[tree] + name for name in new.answered]
        # A manager that finds a tree may ignore dc:subject, so a new tree starts with what stands there.
        packet.add(tree, [*(() if packet.values(tree) else flat), *given, *marked])
    for name, values in (
        ("Given", given),
        ("Predicted", new.predicted),
        ("Answered", new.answered),
        ("Trees", trees),
    ):
        packet.add(f"htvw:{name}", values)
