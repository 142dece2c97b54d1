"""The material libraries of OBJ files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from worldloom.core.util.text import decode_text
from worldloom.render.mesh_files.number_text import parse_number
from worldloom.render.mesh_files.parts import PLASTER, Colour
from worldloom.render.mesh_files.refusals import damaged

_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?"
_MAP_OPTION = re.compile(
    rf"(?<!\S)-(?:(o|s|t|mm)((?:\s+{_NUMBER}){{1,3}})"
    r"|(?:blendu|blendv|bm|boost|cc|clamp|colorspace|imfchan|texres|type)\s+\S+)(?:\s+|$)",
    re.IGNORECASE,
)


@dataclass
class Material:
    paint: Colour = PLASTER
    texture_path: str | None = None
    uv_scale: tuple[float, float] = (1, 1)
    uv_offset: tuple[float, float] = (0, 0)


def statement(line: str) -> tuple[str, str]:
    """The keyword of an OBJ or MTL line and the rest. A `#` within a word is part of a name."""
    if "#" in line:
        line = re.split(r"(?:^|\s)#(?:\s|$)", line, maxsplit=1)[0]
    words = line.split(maxsplit=1)
    if len(words) < 2:
        return "".join(words).lower(), ""
    return words[0].lower(), words[1].rstrip()


def joined_lines(text: str) -> Iterator[str]:
    """A line that ends in a backslash, outside a comment, is moved to the start of the next."""
    begun = ""
    for line in chain(text.rstrip("\0\x1a").split("\n"), [""]):
        if line.endswith("\\") and "#" not in line:
            begun += line[:-1] + " "
            yield ""
        else:
            yield begun + line
            begun = ""


def parse_mtl(name: str, data: bytes) -> dict[str, Material]:
    materials: dict[str, Material] = {}
    material = Material()
    text = decode_text(data, name)
    # Only a backslash after a space continues a line: one at the end of a path does not.
    for number, line in enumerate(joined_lines(re.sub(r"(?<=\S)\\\n", "\\\\ \n", text)), start=1):
        keyword, rest = statement(line)
        if keyword == "newmtl":
            material = materials[rest] = Material()
        elif keyword == "kd" and rest and not rest.startswith("spectral"):
            material.paint = _colour(f"{name}, line {number}", rest)
        elif keyword == "map_kd" and rest:
            _set_texture(material, rest)
    return materials


def _colour(place: str, text: str) -> Colour:
    words = text.partition("#")[0].removeprefix("xyz").split()
    try:
        red, green, blue = map(parse_number, words * 3 if len(words) == 1 else words[:3])
    except ValueError as error:
        raise damaged(place, f"Kd needs red, green and blue, not {text[:60]!r}") from error
    return red, green, blue


def _set_texture(material: Material, text: str) -> None:
    """What is not an option is the path, which may hold spaces."""
    while option := _MAP_OPTION.search(text):
        if option[1] in ("s", "S"):
            u, v, *_ = *map(float, option[2].split()), 1.0
            material.uv_scale = (u, v)
        elif option[1] in ("o", "O"):
            u, v, *_ = *map(float, option[2].split()), 0.0
            material.uv_offset = (u, v)
        text = text[: option.start()] + text[option.end() :]
    material.texture_path = text.strip()
