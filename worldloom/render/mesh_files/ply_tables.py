"""The PLY container: a header, then tables whose cells are numbers or lists of numbers."""

import re
import struct
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from worldloom.core.util.text import decode_text
from worldloom.render.mesh_files.number_text import parse_number
from worldloom.render.mesh_files.refusals import check_point_count, check_triangle_count, damaged

_TYPE_NAMES = {
    "b": "char int8",
    "B": "uchar uint8",
    "h": "short int16",
    "H": "ushort uint16",
    "i": "int int32",
    "I": "uint uint32",
    "q": "int64",
    "Q": "uint64",
    "f": "float float32",
    "d": "double float64",
}
_TYPE_CODES = {name: code for code, names in _TYPE_NAMES.items() for name in names.split()}
_BYTE_ORDERS = {"binary_little_endian": "<", "binary_big_endian": ">", "ascii": "="}
_END_OF_HEADER = re.compile(rb"[\r\n][ \t]*end_header[ \t]*(\r\n|\n|\r|$)", re.IGNORECASE)
_TEXT_CHUNK = 1 << 22
_END_OF_FILE = b"\0\x1a \r\n"  # C and DOS programs end text with NUL or Ctrl-Z


class Lists(NamedTuple):
    """A column of lists: all their items in a row, and the length of each."""

    items: np.ndarray
    sizes: np.ndarray


@dataclass
class Table:
    rows: int
    types: dict[str, str] = field(default_factory=dict)  # of each column, or of its lists' items
    size_types: dict[str, str] = field(default_factory=dict)  # of the columns of lists
    numbers: dict[str, np.ndarray] = field(default_factory=dict)
    lists: dict[str, Lists] = field(default_factory=dict)


class PlyFile(NamedTuple):
    tables: dict[str, Table]
    comments: list[str]


def parse_ply(name: str, data: bytes) -> PlyFile:
    if not data.startswith(b"ply"):
        data = decode_text(data, name).lstrip().encode()
    if data[:3].lower() != b"ply":
        raise damaged(name, "it does not begin with `ply`")
    if (end := _END_OF_HEADER.search(data)) is None:
        raise damaged(name, "its header has no `end_header` line")
    layout, ply = _parse_header(name, decode_text(data[: end.start()], name))
    if layout == "ascii":
        body = _Body(name, text_numbers(name, data, end.end()).view(np.uint8), "=", only_type="d")
    else:
        body = _Body(name, np.frombuffer(data, np.uint8)[end.end() :], _BYTE_ORDERS[layout])
    for label, table in ply.tables.items():
        body.fill(label, table)
    return ply


def text_numbers(name: str, data: bytes, start: int) -> np.ndarray:
    """Every number from `start` on. Chunks keep the words of a large file out of memory."""
    chunks = [np.empty(0)]
    while start < len(data):
        end = data.find(b"\n", start + _TEXT_CHUNK) + 1 or len(data)
        words = data[start:end].rstrip(_END_OF_FILE).split()
        try:
            chunks.append(np.fromiter(map(float, words), np.float64, len(words)))
        except ValueError:
            chunks.append(np.array([_number(name, data, start, word) for word in words]))
        start = end
    return np.concatenate(chunks)


def _number(name: str, data: bytes, start: int, word: bytes) -> float:
    text = word.decode("ascii", "replace")
    try:
        return parse_number(text)
    except ValueError as error:
        line = data.count(b"\n", 0, data.find(word, start)) + 1
        raise damaged(f"{name}, line {line}", f"{text[:40]!r} is not a number") from error


def _parse_header(name: str, header: str) -> tuple[str, PlyFile]:
    layout, table, ply = None, None, PlyFile({}, [])
    for number, line in enumerate(header.split("\n")[1:], start=2):
        match line.lower().split():
            case []:
                pass
            case ["comment", *_]:
                ply.comments.append(line.strip()[len("comment") :].strip())
            case ["format", known, *_] if known in _BYTE_ORDERS:
                layout = known
            case ["element", label, rows] if rows.isdecimal() and len(rows) < 30:
                (check_triangle_count if label == "face" else check_point_count)(name, int(rows))
                table = ply.tables[label] = Table(int(rows))
            case ["property", *kind, column] if table and _add_column(table, column, kind):
                pass
            case [word, *_] if word not in ("format", "element", "property"):
                pass  # `obj_info`, or a remark with no `comment`, as Blender 2.4 writes
            case _:
                raise damaged(f"{name}, line {number}", f"{line[:60]!r} is no PLY header line")
    if layout is None:
        raise damaged(name, "its header has no `format` line")
    return layout, ply


def _add_column(table: Table, column: str, kind: list[str]) -> bool:
    """False if the declaration makes no sense."""
    if column in table.types:  # Point Cloud Library names all its padding `_`.
        column = f"{column} {len(table.types)}"
    match kind:
        case [item] if item in _TYPE_CODES:
            table.types[column] = _TYPE_CODES[item]
        case ["list", size, item] if size in _TYPE_CODES and item in _TYPE_CODES:
            table.types[column], table.size_types[column] = _TYPE_CODES[item], _TYPE_CODES[size]
        case _:
            return False
    return True


@dataclass
class _Body:
    """The bytes after the header. A text body is read as a binary one made of doubles."""

    name: str
    data: np.ndarray
    byte_order: str
    only_type: str | None = None
    position: int = 0

    def fill(self, label: str, table: Table) -> None:
        if not table.types:
            return
        try:
            if not self._fill_if_rows_are_alike(table):
                self._fill_row_by_row(table)
        except (struct.error, EOFError) as error:
            cause = f"it ends before the {table.rows:,} {label} rows that its header promises"
            raise damaged(self.name, cause) from error

    def _fill_if_rows_are_alike(self, table: Table) -> bool:
        """The fast and usual case: every list is as long as the one in the first row."""
        starts, sizes, end = self._walk(table, min(table.rows, 1))
        stride = end - self.position
        if self.position + stride * table.rows > len(self.data):
            if not table.size_types:
                raise EOFError
            return False
        rows = self.data[self.position :][: stride * table.rows].reshape(table.rows, stride)

        def cells(offset: int, code: str, count: int) -> np.ndarray:
            dtype = np.dtype(self._format(code))
            return rows[:, offset : offset + count * dtype.itemsize].copy().view(dtype).ravel()

        for column, code in table.types.items():
            offset = sum(starts[column]) - self.position if table.rows else 0
            if column not in sizes:
                table.numbers[column] = cells(offset, code, 1)
                continue
            size, size_code = sum(sizes[column]), table.size_types[column]
            size_offset = offset - struct.calcsize(self._format(size_code))
            if (cells(size_offset, size_code, 1) != size).any():
                return False
            table.lists[column] = Lists(cells(offset, code, size), np.full(table.rows, size))
        self.position += stride * table.rows
        return True

    def _fill_row_by_row(self, table: Table) -> None:
        starts, sizes, self.position = self._walk(table, table.rows)
        for column, code in table.types.items():
            dtype = np.dtype(self._format(code))
            counts = np.array(sizes[column]) if column in sizes else np.ones(table.rows, int)
            before = (np.cumsum(counts) - counts) * dtype.itemsize
            offsets = np.repeat(np.array(starts[column]) - before, counts)
            offsets += np.arange(len(offsets)) * dtype.itemsize
            windows = np.lib.stride_tricks.sliding_window_view(self.data, dtype.itemsize)
            items = windows[offsets].view(dtype).ravel()
            if column in sizes:
                table.lists[column] = Lists(items, counts)
            else:
                table.numbers[column] = items

    def _walk(
        self, table: Table, rows: int
    ) -> tuple[dict[str, list[int]], dict[str, list[int]], int]:
        """Where each cell's items start, how long each list is, and where the rows end."""
        starts: dict[str, list[int]] = {column: [] for column in table.types}
        sizes: dict[str, list[int]] = {column: [] for column in table.size_types}
        widths = {
            column: struct.calcsize(self._format(code)) for column, code in table.types.items()
        }
        prefixes = {
            column: struct.Struct(self._format(code)) for column, code in table.size_types.items()
        }
        position, data = self.position, self.data.data
        for _ in range(rows):
            for column, width in widths.items():
                size = 1
                if prefix := prefixes.get(column):
                    (size,) = prefix.unpack_from(data, position)
                    if not 0 <= size <= len(data) or size % 1:
                        raise damaged(self.name, f"a `{column}` list claims {size:g} items")
                    size = int(size)
                    sizes[column].append(size)
                    position += prefix.size
                starts[column].append(position)
                position += size * width
        if position > len(data):
            raise EOFError
        return starts, sizes, position

    def _format(self, code: str) -> str:
        return self.byte_order + (self.only_type or code)
