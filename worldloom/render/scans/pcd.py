"""Point Cloud Library's PCD files, read with pypcd4 once their sizes have been checked.

Open3D reads them too, but only from a path, and it returns an empty cloud for a damaged file.
"""

import io
import re
import struct
from typing import Any

import numpy as np

from worldloom.core.errors import import_extra
from worldloom.core.util.text import decode_text
from worldloom.render.mesh_files.ply_tables import text_numbers
from worldloom.render.mesh_files.refusals import check_point_count, damaged

_DATA_LINE = re.compile(rb"^DATA[ \t]+(\w+)[ \t]*(\r\n|\n|\r|$)", re.MULTILINE | re.IGNORECASE)
_USED_FIELDS = ("x", "y", "z", "rgb", "rgba")
_MOST_VALUES = 1 << 14  # of one point


def read_pcd(name: str, data: bytes) -> tuple[np.ndarray, np.ndarray | None]:
    """The points, and their colours if they have any."""
    if not _DATA_LINE.search(data) or data.startswith(b"\xef\xbb\xbf"):
        data = decode_text(data, name).encode()
    if (data_line := _DATA_LINE.search(data)) is None:
        raise damaged(name, "its header has no `DATA` line")
    header, row = _parse_header(name, decode_text(data[: data_line.end()], name))
    if header.data == "ascii":
        # pypcd4 would refuse tabs, trailing spaces and decimal commas.
        numbers, width = text_numbers(name, data, data_line.end()), len(row.descr)
        _check_length(name, len(numbers), header.points * width, header.points)
        columns = numbers[: header.points * width].reshape(header.points, width).T
        rows = np.rec.fromarrays(list(columns), row)
    else:
        rows = _binary_rows(name, header, data[data_line.end() :], header.points * row.itemsize)
    packed = next((rows[field] for field in ("rgb", "rgba") if field in header.fields), None)
    points = np.stack([rows[axis] for axis in "xyz"], axis=1).astype(np.float64)
    return points, unpacked_colours(packed)


def unpacked_colours(packed: np.ndarray | None) -> np.ndarray | None:
    """Red, green and blue from the bytes of one 32-bit number for each point."""
    if packed is None or packed.itemsize != 4:
        return None
    return packed.astype(packed.dtype.newbyteorder("<")).view(np.uint8).reshape(-1, 4)[:, 2::-1]


def _parse_header(name: str, text: str) -> tuple[Any, np.dtype]:
    """pypcd4's metadata, and the type of a row. Its own parser refuses versions before 0.7."""
    metadata = import_extra("pypcd4", "scans").MetaData
    entries = {words[0]: words[1:] for words in map(str.split, text.lower().split("\n")) if words}
    try:
        points = int(entries["width"][0]) * int(entries.get("height", [1])[0])
        points = int(entries.get("points", [points])[0])
        counts = entries.get("count", ["1"] * len(entries["fields"]))
        layout = zip(entries["fields"], counts, entries["size"], entries["type"], strict=True)
        header = metadata(
            # Other fields are numbered, since padding is always named `_`.
            fields=[
                field if field in _USED_FIELDS and count == "1" else f"unused{number}"
                for number, (field, count, *_) in enumerate(layout)
            ],
            size=entries["size"],
            type=[kind.upper() for kind in entries["type"]],
            count=counts,
            width=points,
            points=points,
            data=entries["data"][0],
        )
        if sum(header.count) > _MOST_VALUES:
            raise damaged(name, "its header has an impossible COUNT")
        row = header.build_dtype()
    except (LookupError, ValueError) as error:
        raise damaged(name, "its FIELDS, SIZE, TYPE, COUNT, WIDTH or DATA is invalid") from error
    if not {"x", "y", "z"} <= set(header.fields):
        raise damaged(name, "its points have no x, y and z")
    check_point_count(name, points)
    return header, row


def _binary_rows(name: str, header: Any, body: bytes, plain_bytes: int) -> Any:
    """pypcd4 trusts the sizes in a file: it allocates what they say, and accepts a short body."""
    stored_bytes, declared_bytes = plain_bytes, plain_bytes
    if header.data != "binary":
        packed_bytes, declared_bytes = struct.unpack("<II", body[:8].ljust(8, b"\0"))
        stored_bytes = 8 + packed_bytes
    _check_length(name, len(body), stored_bytes, header.points)
    if declared_bytes != plain_bytes:
        raise damaged(name, "the size of its compressed points does not match its header")
    file = io.BytesIO(header.compose_header().encode() + body)
    try:
        return import_extra("pypcd4", "scans").PointCloud.from_fileobj(file).pc_data
    except (RuntimeError, TypeError, ValueError) as error:
        raise damaged(name, "its compressed points cannot be unpacked") from error


def _check_length(name: str, present: int, promised: int, count: int) -> None:
    if present < promised:
        raise damaged(name, f"it ends before the {count:,} points that its header promises")
