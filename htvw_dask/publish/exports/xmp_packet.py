"""Edit the lists in an XMP packet, and leave all else in it as it is."""

import hashlib
import re
from collections.abc import Collection, Iterable
from typing import Any

from lxml import etree

from htvw_dask.errors import InputError
from htvw_dask.sources.keywords.xmp import NAMESPACES, parse, unpadded

#: The digest of a whole file of ours, and of somebody's file as a merge left it.
WHOLE, MERGED = "Digest", "MergeDigest"
_CONTAINERS = {
    "digiKam:TagsList": "rdf:Seq",
    "dc:creator": "rdf:Seq",
    "dc:rights": "rdf:Alt",
    "dc:description": "rdf:Alt",
}
_ANY_LANGUAGE = {"{http://www.w3.org/XML/1998/namespace}lang": "x-default"}
_NOT_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
_EMPTY = f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/" x:xmptk="htvw"><rdf:RDF xmlns:rdf="{NAMESPACES["rdf"]}"/></x:xmpmeta>
<?xpacket end="w"?>""".encode()


def _tag(name: str) -> str:
    prefix, _, local = name.partition(":")
    return f"{{{NAMESPACES[prefix]}}}{local}"


class Packet:
    def __init__(self, data: bytes = _EMPTY) -> None:
        """Raises InputError for what is no XMP, or declares entities."""
        parse(data)
        try:
            self._root = etree.fromstring(unpadded(data).lstrip(), etree.XMLParser(resolve_entities=False))
            self._rdf = next(self._root.iter(_tag("rdf:RDF")))
        except (etree.XMLSyntaxError, StopIteration) as error:
            raise InputError("it is no XMP") from error

    def _properties(self, name: str) -> list[Any]:
        return list(self._rdf.findall(f"*/{_tag(name)}"))

    def _items(self, name: str) -> list[Any]:
        return [item for found in self._properties(name) for item in found.iter(_tag("rdf:li"))]

    def values(self, name: str) -> list[str]:
        return [item.text or "" for item in self._items(name)]

    def _new_property(self, name: str) -> Any:
        """Each gets a description of its own, which XMP allows if they are all about the same thing."""
        about = next(iter(self._rdf.xpath("*/@rdf:about", namespaces=NAMESPACES)), "")
        prefix = name.partition(":")[0]
        description = etree.SubElement(
            self._rdf, _tag("rdf:Description"), {_tag("rdf:about"): about}, {prefix: NAMESPACES[prefix]}
        )
        description.tail = "\n"
        return etree.SubElement(description, _tag(name))

    def add(self, name: str, values: Iterable[str]) -> None:
        present = set(self.values(name))
        if not (
            new := [
                value
                for value in dict.fromkeys(_NOT_XML.sub("�", v) for v in values)
                if value and value not in present
            ]
        ):
            return
        found = next(iter(self._properties(name)), None)
        found = self._new_property(name) if found is None else found
        if (container := found.find("*")) is None:
            container = etree.SubElement(found, _tag(_CONTAINERS.get(name, "rdf:Bag")))
            # Some programs write a single keyword as plain text, or as an attribute.
            single = [
                found.text or "",
                *(each.attrib.pop(_tag(name), "") for each in self._rdf.iterfind("*")),
            ]
            found.text, new = None, [*filter(str.strip, single), *new]
        is_alt = container.tag == _tag("rdf:Alt")
        for value in new:
            etree.SubElement(container, _tag("rdf:li"), _ANY_LANGUAGE if is_alt else {}).text = value

    def drop(self, name: str, values: Collection[str] | None = None) -> None:
        """Remove some of a property's values, or all. What that leaves empty goes too."""
        for node in (
            [i for i in self._items(name) if i.text in values]
            if values is not None
            else self._properties(name)
        ):
            while (parent := node.getparent()) is not None:
                parent.remove(node)
                if parent is self._rdf or len(parent) or set(parent.attrib) - {_tag("rdf:about")}:
                    break
                node = parent

    def set_default(self, name: str, value: str) -> None:
        if self._rdf.xpath(f"*/{name} | */@{name}", namespaces=NAMESPACES):
            return
        if name in _CONTAINERS:
            self.add(name, [value])
        else:
            self._new_property(name).text = _NOT_XML.sub("�", value)

    def keep_only(self, names: Iterable[str]) -> None:
        kept = {_tag(name) for name in ("rdf:about", *names)}
        for description in list(self._rdf):
            for key in set(description.attrib) - kept:
                del description.attrib[key]
            description[:] = [found for found in description if found.tag in kept]
            if not (len(description) or set(description.attrib) - {_tag("rdf:about")}):
                self._rdf.remove(description)
        etree.cleanup_namespaces(self._root)

    def as_bytes(self, digest: str) -> bytes:
        """Write the packet with a `digest` of its own bytes, WHOLE or MERGED, which shows any later edit."""
        for name in (WHOLE, MERGED):
            self.drop(f"htvw:{name}")
        self._new_property(f"htvw:{digest}").text = "0"
        text = etree.tostring(self._root.getroottree(), encoding="utf-8", xml_declaration=False)
        return _signed(text + b"\n", digest)


def _signed(data: bytes, digest: str) -> bytes:
    place = re.compile(b"(?<=<htvw:%s>)[0-9a-f]*" % digest.encode())
    return place.sub(hashlib.sha256(place.sub(b"", data)).hexdigest().encode(), data)


def is_untouched(data: bytes, digest: str = WHOLE) -> bool:
    """Tell whether `as_bytes` wrote exactly these bytes."""
    return f"<htvw:{digest}>".encode() in data and data == _signed(data, digest)
