"""The lines of an OBJ file, gathered into arrays."""

from array import array
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby, islice
from operator import itemgetter

import numpy as np

from worldloom.render.mesh_files.mtl import joined_lines, statement
from worldloom.render.mesh_files.number_text import parse_number
from worldloom.render.mesh_files.refusals import damaged

NO_UV = -1

_NO_COLOUR = (np.nan,) * 3
_SHORTEST_TABLE, _LONGEST_TABLE = 16, 50_000  # lines


@dataclass
class Contents:
    """Numbers go straight into typed arrays: as Python objects they would take ten times more."""

    vertices: array = field(default_factory=lambda: array("d"))  # x, y, z, red, green, blue
    uvs: array = field(default_factory=lambda: array("d"))
    corner_vertices: array = field(default_factory=lambda: array("q"))
    corner_uvs: array = field(default_factory=lambda: array("q"))
    face_sizes: array = field(default_factory=lambda: array("q"))
    face_groups: array = field(default_factory=lambda: array("q"))
    groups: dict[tuple[int, str], int] = field(default_factory=dict)  # by object and material
    libraries: list[str] = field(default_factory=list)
    names: dict[int, tuple[str, ...]] = field(default_factory=dict)  # by object: its `o` and `g`


def parse_obj(name: str, text: str) -> Contents:
    parser = _Parser()
    for start, first_number, lines in _runs(text):
        if len(lines) >= _SHORTEST_TABLE and start in ("v ", "vt", "vn", "f "):
            # A run that is no plain table is read line by line, which also finds a bad line.
            with suppress(ValueError):
                parser.add_table(start.strip(), [line[2:] for line in lines])
                continue
        for number, line in enumerate(lines, start=first_number):
            try:
                parser.add_line(line)
            except (ValueError, OverflowError) as error:
                cause = f"{line[:60]!r} is not a valid `{statement(line)[0]}` line"
                raise damaged(f"{name}, line {number}", cause) from error
    return parser.contents


def _runs(text: str) -> Iterator[tuple[str, int, list[str]]]:
    """Consecutive lines that start alike: that start, the first line's number, and the lines."""
    number = 1
    for start, run in groupby(joined_lines(text), key=itemgetter(slice(2))):
        while lines := list(islice(run, _LONGEST_TABLE)):
            yield start, number, lines
            number += len(lines)


class _Parser:
    def __init__(self) -> None:
        self.contents = Contents()
        self._object_ids: dict[tuple[int, str], int] = {}
        self._objects_begun = 0
        self._object_id = -1
        self._object_name = ""
        self._material = ""

    def add_line(self, line: str) -> None:
        keyword, *words = line.partition("#")[0].lower().split() or [""]
        if keyword == "f":
            self._add_face(words)
        elif keyword == "v":
            if len(words) < 3:  # The `#` of 1.#INF starts no comment.
                words = statement(line)[1].split()
            x, y, z, *rest = map(parse_number, words)
            self.contents.vertices.extend((x, y, z, *(rest[:3] if len(rest) >= 3 else _NO_COLOUR)))
        elif keyword == "vt":
            u, v, *_ = *map(parse_number, words), 0.0
            self.contents.uvs.extend((u, v))
        elif keyword in ("o", "g"):
            # Two objects may share a name, whereas a group may be reopened.
            self._objects_begun += keyword == "o"
            key = (self._objects_begun, statement(line)[1])
            self._object_id = self._object_ids.setdefault(key, len(self._object_ids))
            self._object_name = key[1] if keyword == "o" else self._object_name
            names = dict.fromkeys(filter(None, (self._object_name, key[1])))
            self.contents.names[self._object_id] = tuple(names)
        elif keyword == "usemtl":
            self._material = statement(line)[1]
        elif keyword == "mtllib" and words:
            self.contents.libraries.append(statement(line)[1])

    def add_table(self, keyword: str, rows: list[str]) -> None:
        """Many lines of one form at once, or else a ValueError and no change."""
        if keyword == "f":
            self._add_faces(rows)
        elif keyword == "vt":
            self.contents.uvs.frombytes(_table(rows, "d", least_width=2)[:, :2].tobytes())
        elif keyword == "v":
            table = _table(rows, "d", least_width=3)
            if table.shape[1] < 6:
                table = np.hstack([table[:, :3], np.tile(_NO_COLOUR, (len(table), 1))])
            self.contents.vertices.frombytes(table[:, :6].tobytes())

    def _add_face(self, corners: list[str]) -> None:
        contents = self.contents
        if len(corners) < 3:  # Blender 2.4 and others write loose edges as faces.
            return
        for corner in corners:
            vertex, _, rest = corner.partition("/")
            uv = int(rest.partition("/")[0] or 0)
            contents.corner_vertices.append(_from_zero(int(vertex), len(contents.vertices) // 6))
            contents.corner_uvs.append(_from_zero(uv, len(contents.uvs) // 2) if uv else NO_UV)
        contents.face_sizes.append(len(corners))
        contents.face_groups.append(self._group())

    def _add_faces(self, rows: list[str]) -> None:
        size = len(rows[0].split())
        slashes = {row.count("/") for row in rows}
        corner_widths = {corner.count("/") + 1 for corner in rows[0].split()}
        if len(slashes) > 1 or len(corner_widths) != 1 or size < 3:
            raise ValueError("faces of several forms")
        spaced = [row.replace("//", " 0 ").replace("/", " ") for row in rows]
        table = _table(spaced, "q", least_width=3).reshape(len(rows) * size, *corner_widths)
        if table.min() < 0 or table[:, 0].min() == 0:
            raise ValueError("indices that do not count from 1")
        uvs = table[:, 1] - 1 if table.shape[1] > 1 else np.full(len(table), NO_UV, "q")
        self.contents.corner_vertices.frombytes((table[:, 0] - 1).tobytes())
        self.contents.corner_uvs.frombytes(uvs.tobytes())
        self.contents.face_sizes.extend([size] * len(rows))
        self.contents.face_groups.extend([self._group()] * len(rows))

    def _group(self) -> int:
        groups = self.contents.groups
        return groups.setdefault((self._object_id, self._material), len(groups))


def _table(rows: list[str], dtype: str, least_width: int) -> np.ndarray:
    if len(rows[0].split()) < least_width:
        raise ValueError("too few numbers")
    table = np.loadtxt(rows, dtype, comments=None, ndmin=2)
    if len(table) < len(rows):
        raise ValueError("a line with no numbers")
    return table


def _from_zero(index: int, count_so_far: int) -> int:
    """OBJ counts from 1, or backwards from the latest entry."""
    if index > 0:
        return index - 1
    if not -count_so_far <= index < 0:
        raise ValueError("no such entry")
    return count_so_far + index
