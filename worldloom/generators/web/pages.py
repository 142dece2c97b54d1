"""A page as an agent reads it: the roles and names of what is in view, with numbered controls."""

import json
import re
from typing import NamedTuple

from worldloom.core.observations import IMAGE

_MOST_CHARACTERS = 20_000  # of the items; a window seldom holds a fifth of that
_LONGEST_HEADER = 2_000
_STRING = r'"(?:[^"\\]|\\.)*"'
_HEADER = re.compile(r"^Address: (.*)\nTitle: (.*)(?:\nScrolled: (-?\d+)%)?$", re.MULTILINE)
_LINE = re.compile(
    rf"(?P<indent> *)(?:\[(?P<mark>\d+)\] )?(?P<role>[a-z]+)(?: (?P<name>{_STRING}))?"
    rf"(?: value (?P<value>{_STRING}))?(?: options (?P<options>\[.*\]))?(?P<states>(?: [a-z]+)*)"
)


class Item(NamedTuple):
    role: str
    name: str
    mark: int | None = None  # the number of a control
    value: str | None = None
    options: tuple[str, ...] = ()
    states: tuple[str, ...] = ()
    depth: int = 0

    @property
    def line(self) -> str:
        parts = [
            f"[{self.mark}]" if self.mark else "",
            self.role,
            _quoted(self.name) if self.name else "",
            f"value {_quoted(self.value)}" if self.value else "",
            f"options {_quoted(self.options)}" if self.options else "",
            *self.states,
        ]
        return "  " * self.depth + " ".join(filter(None, parts))


class Page(NamedTuple):
    url: str
    title: str
    scrolled: int | None  # per cent; None if it all fits the window
    items: tuple[Item, ...]

    @property
    def text(self) -> str:
        header = [f"Address: {self.url}", f"Title: {self.title}"]
        header += [] if self.scrolled is None else [f"Scrolled: {self.scrolled}%"]
        body = "\n".join(item.line for item in self.items)
        if len(body) > _MOST_CHARACTERS:
            body = body[:_MOST_CHARACTERS].rpartition("\n")[0] + '\ntext "(too much to list)"'
        return harmless(
            "\n".join([*(line[:_LONGEST_HEADER] for line in header), body]).rstrip("\n")
        )

    @property
    def has_more(self) -> bool:
        return self.scrolled is not None and self.scrolled < 100

    def control(self, name: str, *roles: str) -> Item | None:
        named = (item for item in self.items if item.mark and item.name == name)
        return next((item for item in named if not roles or item.role in roles), None)

    def inside(self, position: int) -> list[Item]:
        """The members of the group at a position."""
        depth, members = self.items[position].depth, []
        for item in self.items[position + 1 :]:
            if item.depth <= depth:
                break
            members.append(item)
        return members


def read_page(text: str) -> Page:
    """The page that an observation's text lists. Raises ValueError if it lists none."""
    if (header := _HEADER.search(text)) is None:
        raise ValueError("the text lists no page")
    lines = map(_LINE.fullmatch, text[header.end() :].split("\n"))
    items = [
        Item(
            line["role"],
            json.loads(line["name"] or '""'),
            int(line["mark"]) if line["mark"] else None,
            json.loads(line["value"] or "null"),
            tuple(json.loads(line["options"] or "[]")),
            tuple(line["states"].split()),
            len(line["indent"]) // 2,
        )
        for line in filter(None, lines)
    ]
    return Page(header[1], header[2], int(header[3]) if header[3] else None, tuple(items))


def harmless(text: str) -> str:
    """Text from a page or a file may hold the mark of an image, or half a character."""
    return text.replace(IMAGE, "<image >").encode(errors="replace").decode()


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
