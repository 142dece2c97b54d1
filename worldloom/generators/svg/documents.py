"""SVG documents, cut down to plain shapes before anything draws them.

Only what is listed here passes, so a document can name no file, URL, font or script.
"""

import io
import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
from PIL import Image

from worldloom.core.environment import BadActionError
from worldloom.core.errors import import_extra

MOST_CHARACTERS = 100_000
MOST_ELEMENTS = 5000  # with each reference counted as a copy of what it refers to
MOST_DEPTH = 32

_SVG, _XLINK = "{http://www.w3.org/2000/svg}", "{http://www.w3.org/1999/xlink}"
_DRAWN = {
    *("svg", "g", "defs", "symbol", "use", "style", "clipPath", "mask"),
    *("path", "rect", "circle", "ellipse", "line", "polyline", "polygon"),
    *("linearGradient", "radialGradient", "stop"),
}
_REMARKS = {"title", "desc", "metadata"}
_LOCAL_URL = re.compile(r"url\(\s*['\"]?#([^)'\"\s]+)['\"]?\s*\)")
_OUTSIDE = re.compile(r"url\s*\(|@import|\\|blur\(|drop-shadow\(", re.IGNORECASE)


def clean_svg(text: str) -> str:
    """The canonical form of a document. Raises BadActionError for one that may not be drawn."""
    if len(text) > MOST_CHARACTERS:
        raise BadActionError(f"the SVG is longer than {MOST_CHARACTERS:,} characters")
    if "<!ENTITY" in text:
        raise BadActionError("the SVG may declare no entities")
    try:
        root = ElementTree.fromstring(text.strip())
    except (ElementTree.ParseError, ValueError) as error:
        raise BadActionError(f"the SVG is not valid XML ({error})") from error
    if root.tag.removeprefix(_SVG) != "svg":
        raise BadActionError("the document's root is not <svg>")
    root = _cleaned(root, depth=1)
    _check_expansion(root)
    root.set("xmlns", _SVG.strip("{}"))
    # A bar would end the action, and may stand as a character reference anywhere in XML text.
    return ElementTree.tostring(root, encoding="unicode").replace("|", "&#124;")


def rasterise(svg: str, size: int) -> np.ndarray:
    """A clean document on white, fitted into the middle of a square."""
    resvg = import_extra("resvg_py", "svg")
    try:
        png = resvg.svg_to_bytes(svg, width=size, height=size, dpi=96, skip_system_fonts=True)
    except ValueError as error:
        raise BadActionError(f"the SVG cannot be drawn ({error})") from error
    drawn, page = (
        Image.open(io.BytesIO(png)).convert("RGBA"),
        Image.new("RGB", (size, size), "white"),
    )
    page.paste(drawn, ((size - drawn.width) // 2, (size - drawn.height) // 2), drawn)
    return np.asarray(page)


def _cleaned(element: Element, depth: int) -> Element:
    tag = element.tag.removeprefix(_SVG)
    if tag not in _DRAWN:
        raise BadActionError(f"the SVG may hold only shapes and gradients, and no '{tag[:40]}'")
    if depth > MOST_DEPTH:
        raise BadActionError(f"the SVG is nested more than {MOST_DEPTH} deep")
    copy = Element(tag)
    for name, value in element.attrib.items():
        name = name.removeprefix(_XLINK)
        is_link = name == "href" and not value.startswith("#")
        if is_link or _OUTSIDE.search(_LOCAL_URL.sub("", value)):
            raise BadActionError("the SVG may refer only to its own parts, and use no filter")
        if not name.startswith(("{", "on")):  # an editor's own notes, and event handlers
            copy.set(name, " ".join(value.split()))
    if tag == "style":
        copy.text = " ".join("".join(element.itertext()).split())
        if _OUTSIDE.search(copy.text):
            raise BadActionError("a style sheet in the SVG may hold no url() and no @import")
        return copy  # which has its children's text already
    for child in element:
        name = child.tag.removeprefix(_SVG)
        if name not in _REMARKS and not name.startswith("{"):
            copy.append(_cleaned(child, depth + 1))
    return copy


def _check_expansion(root: Element) -> None:
    """A few references that refer to each other can stand for billions of shapes."""
    named: dict[str, list[Element]] = {}
    for element in root.iter():
        named.setdefault(element.get("id", ""), []).append(element)
    waiting = [root]
    for element in waiting:
        targets = _LOCAL_URL.findall(" ".join(element.attrib.values()))
        targets.append(element.get("href", "#")[1:])
        waiting += [*element, *(node for id in targets if id for node in named.get(id, ()))]
        if len(waiting) > MOST_ELEMENTS:
            raise BadActionError(f"the SVG stands for more than {MOST_ELEMENTS:,} elements")
