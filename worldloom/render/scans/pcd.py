"""Point Cloud Library's PCD files.

Open3D reads them too, but only from a path, and it answers a damaged file with an empty cloud.
"""

import re
import struct

import numpy as np

from worldloom.core.util.text import decode_text
from worldloom.render.mesh_files.ply_tables import text_numbers
from worldloom.render.mesh_files.refusals import check_point_count, damaged

_DATA_LINE = re.compile(rb"^DATA[ \t]+(\w+)[ \t]*(\r\n|\n|\r|$)", re.MULTILINE | re.IGNORECASE)
_WIDEST_ROW = 1 << 16  # bytes


def read_pcd(name: str, data: bytes) -> tuple[np.ndarray, np.ndarray | None]:
    """The points, and their colours if they have any."""
    if not _DATA_LINE.search(data) or data.startswith(b"\xef\xbb\xbf"):
        data = decode_text(data, name, fallback="cp1252").encode()
    if (data_line := _DATA_LINE.search(data)) is None:
        raise damaged(name, "its header has no `DATA` line")
    header = decode_text(data[: data_line.start()], name, fallback="cp1252")
    fields, row, count = _parse_header(name, header)
    match data_line[1].lower():
        case b"ascii":
            columns = _text_columns(name, text_numbers(name, data, data_line.end()), row, count)
        case b"binary":
            _check_length(name, len(data) - data_line.end(), count * row.itemsize, count)
            rows = np.frombuffer(data, row, count, data_line.end())
            columns = [rows[key] for key in row.names or ()]
        case b"binary_compressed":
            columns = _compressed_columns(name, data[data_line.end() :], row, count)
        case _:
            raise damaged(name, "its DATA is not ascii, binary or binary_compressed")
    named = {field: column[:, 0] for field, column in zip(fields, columns, strict=True)}
    points = np.stack([named[axis] for axis in "xyz"], axis=1).astype(np.float64)
    return points, unpacked_colours(named.get("rgb", named.get("rgba")))


def unpacked_colours(packed: np.ndarray | None) -> np.ndarray | None:
    """Red, green and blue from the bytes of one 32-bit number for each point."""
    if packed is None or packed.itemsize != 4:
        return None
    return packed.astype(packed.dtype.newbyteorder("<")).view(np.uint8).reshape(-1, 4)[:, 2::-1]


def _parse_header(name: str, text: str) -> tuple[list[str], np.dtype, int]:
    lines = (line.split() for line in text.lower().split("\n"))
    header = {words[0]: words[1:] for words in lines if words}
    try:
        fields = header["fields"]
        repeats = [int(each) for each in header.get("count", ["1"] * len(fields))]
        layout = zip(fields, header["type"], header["size"], repeats, strict=True)
        types = [(_number_type(kind, size), (repeat,)) for _, kind, size, repeat in layout]
        row = np.dtype([("", *each) for each in types])
        count = int(header["width"][0]) * int(header.get("height", ["1"])[0])
        count = int(header.get("points", [count])[0])
    except (KeyError, IndexError, ValueError, OverflowError) as error:
        raise damaged(name, "its FIELDS, SIZE, TYPE, COUNT and WIDTH do not agree") from error
    if not {"x", "y", "z"} <= set(fields):
        raise damaged(name, "its points have no x, y and z")
    if count < 0 or min(repeats) < 1 or row.itemsize > _WIDEST_ROW:
        raise damaged(name, "its header has an impossible count")
    check_point_count(name, count)
    return fields, row, count


def _number_type(kind: str, size: str) -> str:
    if kind + size not in ("f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"):
        raise ValueError(f"no type {kind}{size}")
    return f"<{kind}{size}"


def _field_types(row: np.dtype) -> list[np.dtype]:
    return [row[key] for key in row.names or ()]


def _check_length(name: str, present: int, promised: int, count: int) -> None:
    if present < promised:
        raise damaged(name, f"it ends before the {count:,} points that its header promises")


def _text_columns(name: str, numbers: np.ndarray, row: np.dtype, count: int) -> list[np.ndarray]:
    types = _field_types(row)
    ends = np.cumsum([each.shape[0] for each in types])
    _check_length(name, len(numbers), count * ends[-1], count)
    columns = np.split(numbers[: count * ends[-1]].reshape(count, ends[-1]), ends[:-1], axis=1)
    return [column.astype(each.base) for column, each in zip(columns, types, strict=True)]


def _compressed_columns(name: str, body: bytes, row: np.dtype, count: int) -> list[np.ndarray]:
    """One compressed block that holds the fields one after another."""
    _check_length(name, len(body), 8, count)
    (length,) = struct.unpack_from("<I", body)
    _check_length(name, len(body), 8 + length, count)
    try:
        plain = _decompress_lzf(body[8 : 8 + length], count * row.itemsize)
    except IndexError as error:
        raise damaged(name, "its compressed points cannot be unpacked") from error
    _check_length(name, len(plain), count * row.itemsize, count)
    columns, offset = [], 0
    for field in _field_types(row):
        columns.append(np.ndarray((count, *field.shape), field.base, plain, offset))
        offset += count * field.itemsize
    return columns


def _decompress_lzf(packed: bytes, wanted: int) -> bytearray:
    plain, at = bytearray(), 0
    while at < len(packed) and len(plain) < wanted:
        control = packed[at]
        if control < 32:  # literal bytes
            plain += packed[at + 1 : at + control + 2]
            at += control + 2
            continue
        length = (control >> 5) + 2  # a copy of earlier output, which may overlap itself
        if length == 9:
            at += 1
            length += packed[at]
        distance = ((control & 31) << 8) + packed[at + 1] + 1
        at += 2
        if (start := len(plain) - distance) < 0:
            raise IndexError("a copy from before the start")
        plain += (plain[start : start + length] * (length // distance + 1))[:length]
    return plain
