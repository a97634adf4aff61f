"""Read report.html without a browser."""

import base64
import io
from dataclasses import dataclass, field
from html.parser import HTMLParser

from PIL import Image


@dataclass
class Node:
    tag: str
    attributes: dict
    children: list = field(default_factory=list)

    def walk(self):
        for child in self.children:
            if isinstance(child, Node):
                yield child
                yield from child.walk()

    def all(self, name):
        """The nodes below with this tag, class or id."""
        return [
            node
            for node in self.walk()
            if name in (node.tag, node.attributes.get("id"), *node.attributes.get("class", "").split())
        ]

    @property
    def text(self):
        return " ".join(" ".join(c if isinstance(c, str) else c.text for c in self.children).split())

    def picture(self):
        return Image.open(
            io.BytesIO(base64.b64decode(self.all("img")[0].attributes["src"].partition(",")[2]))
        )

    def concepts(self):
        return {node.all("name")[0].text: node for node in self.all("concept")}

    def paths(self, gallery):
        return [tile.attributes["title"] for own in self.all(gallery) for tile in own.all("figure")]


class _Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.open = [Node("", {})]

    def handle_starttag(self, tag, attributes):
        self.open[-1].children.append(node := Node(tag, dict(attributes)))
        if tag not in ("img", "link", "meta", "input"):
            self.open.append(node)

    def handle_endtag(self, tag):
        assert self.open.pop().tag == tag

    def handle_data(self, data):
        self.open[-1].children.append(data)


def parse(text):
    parser = _Parser()
    parser.feed(text)
    assert len(parser.open) == 1
    return parser.open[0]


def read(run):
    return parse((run / "report.html").read_text(encoding="utf-8"))
