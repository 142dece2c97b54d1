"""Reading what a browser's window shows, through all its frames."""

import contextlib
import json
from importlib.resources import files
from typing import TYPE_CHECKING, NamedTuple

from worldloom.core.settings import Json
from worldloom.generators.web.browser.chromium import playwright
from worldloom.generators.web.pages import Item, Page

if TYPE_CHECKING:
    from playwright.async_api import ElementHandle, Frame

Box = tuple[float, float, float, float]  # left, top, right, bottom

_READ = files(__package__).joinpath("read_page.js").read_text()
_MOST_DEPTH = 3  # of frames within frames


class Control(NamedTuple):
    frame: "Frame"
    element: int
    box: Box  # in the window

    async def handle(self) -> "ElementHandle":
        return await _handle(self.frame, self.element)


class Reading(NamedTuple):
    page: Page
    controls: list[Control]  # in the order of their marks, which start at 1


async def read_window(frame: "Frame", width: int, height: int) -> Reading:
    controls: list[Control] = []
    read, items = await _read_frame(frame, (0, 0, width, height), (0, 0), controls, 0)
    return Reading(Page(frame.url, read["title"], read["scrolled"], tuple(items)), controls)


async def _read_frame(
    frame: "Frame", view: Box, origin: tuple[float, float], controls: list[Control], nesting: int
) -> tuple[Json, list[Item]]:
    """`view` is the part of the window that the frame may show, and `origin` its own corner."""
    x, y = origin
    limit = dict(zip(("left", "top", "right", "bottom"), _moved(view, -x, -y), strict=True))
    read = json.loads(await frame.evaluate(_READ, limit))

    async def framed(node: Json) -> list[Item]:
        corner = (x + node["origin"][0], y + node["origin"][1])
        with contextlib.suppress(playwright().Error):  # frames come and go
            inner = await (await _handle(frame, node["element"])).content_frame()
            if inner and inner.url and nesting < _MOST_DEPTH and not is_error_page(inner.url):
                box = _moved(node["box"], x, y)
                return (await _read_frame(inner, box, corner, controls, nesting + 1))[1]
        return []

    async def flatten(nodes: list[Json]) -> list[Item]:
        items: list[Item] = []
        for node in nodes:
            item = Item(node["role"], " ".join(node["name"].split()))
            if node["role"] == "frame":
                items += _grouped(item, await framed(node))
            elif "children" in node:
                items += _grouped(item, await flatten(node["children"]))
            elif "box" in node:
                controls.append(Control(frame, node["element"], _moved(node["box"], x, y)))
                lists = tuple(node.get("options", ())), tuple(node["states"])
                items.append(Item(*item[:2], len(controls), node.get("value"), *lists))
            elif item.name:
                items.append(item)
        return items

    return read, await flatten(read["items"])


def is_error_page(url: str) -> bool:
    return url.startswith("chrome-error:")


def _grouped(group: Item, members: list[Item]) -> list[Item]:
    """A group of plain texts, such as a row of a table, takes one line."""
    if members and not group.name and all(member.role == "text" for member in members):
        return [group._replace(name=" | ".join(member.name for member in members))]
    if not members or (len(members) == 1 and group.role == "listitem"):
        return members
    return [group, *(member._replace(depth=member.depth + 1) for member in members)]


def _moved(box: Box, x: float, y: float) -> Box:
    return box[0] + x, box[1] + y, box[2] + x, box[3] + y


async def _handle(frame: "Frame", element: int) -> "ElementHandle":
    node = await frame.evaluate_handle("number => window.worldloom?.elements?.[number]", element)
    if (handle := node.as_element()) is None:
        raise playwright().Error("the page has changed")
    return handle
