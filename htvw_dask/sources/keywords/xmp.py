"""Read the keywords in anybody's XMP packet. exports/xmp_editing.py writes ours."""

from dataclasses import dataclass, field

from htvw_dask.sources.tables.documents import parse_xml

PREDICTED_PARENT, ANSWERED_PARENT = "htvw predicted", "htvw answered"

NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "digiKam": "http://www.digikam.org/ns/1.0/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "acdsee": "http://ns.acdsee.com/iptc/1.0/",
    "darktable": "http://darktable.sf.net/",
    "htvw": "urn:htvw:xmp:1.0/",
}
TREES = {"lr:hierarchicalSubject": "|", "digiKam:TagsList": "/"}
_MAX_DEPTH = 32


@dataclass
class Keywords:
    """The keywords in one file, and those among them that an export marked as given or predicted.

    A prediction that the person has since filed in their own tree is theirs.
    """

    names: set[str] = field(default_factory=set)
    given: set[str] = field(default_factory=set)
    predicted: set[str] = field(default_factory=set)
    #: Keywords after their parents, as in ("Animals", "dog"). Their leaves are among the names.
    branches: set[tuple[str, ...]] = field(default_factory=set)


def unpadded(packet: bytes) -> bytes:
    """Take away what fills up a packet inside a photo. In UTF-16, zeros belong to the text."""
    return packet.strip(b"\0 \r\n") if b"\0" not in packet[:4] else packet


def parse(packet: bytes) -> Keywords:
    """Read the keywords of a packet. Raises InputError if it is not XML."""
    root = parse_xml("XMP", unpadded(packet))

    def items(name: str) -> set[str]:
        return {item.text for item in root.iterfind(f".//{name}//rdf:li", NAMESPACES) if item.text}

    found = Keywords(items("dc:subject"), items("htvw:Given"), items("htvw:Predicted"))
    flat, filed = set(found.names), set()
    for tree, separator in TREES.items():
        # digiKam's tree repeats Lightroom's, in which a keyword may hold a slash.
        for branch in items(tree) - {separator.join(parts) for parts in found.branches}:
            _, ours, leaf = branch.partition(PREDICTED_PARENT + separator)
            if ours:
                found.predicted |= {leaf, *leaf.split(separator)}
            elif branch not in flat and not branch.startswith(ANSWERED_PARENT + separator):
                found.names.add(branch.rpartition(separator)[2])
                found.branches.add(tuple(branch.split(separator)[-_MAX_DEPTH:]))
        if tree in items("htvw:Trees"):  # a keyword that was dragged out of our parent, to the top
            filed |= {name for name in items(tree) if PREDICTED_PARENT + separator + name not in items(tree)}
    found.predicted -= filed | {branch[-1] for branch in found.branches if branch[1:]}
    return found
