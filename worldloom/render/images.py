"""Frames as bytes."""

import io
from collections.abc import Sequence
from typing import Literal

import numpy as np
from PIL import Image, ImageOps

_GUTTER = 2  # Pixels around each image of a contact sheet.
_SHEET_COLOUR = (32, 32, 32)  # Dark, because the void in a view is white.


def encode_image(colour: np.ndarray, format: Literal["jpeg", "png"], quality: int = 85) -> bytes:
    """Encode pixels, as `as_image` takes them. PNG is lossless and ignores `quality`."""
    encoded, image = io.BytesIO(), as_image(colour)
    # The default level of zlib takes several times as long for a slightly smaller file.
    options = {"jpeg": {"quality": quality}, "png": {"compress_level": 1}}[format]
    (image.convert("RGB") if format == "png" else image).save(encoded, format, **options)
    return encoded.getvalue()


def as_image(colour: np.ndarray) -> Image.Image:
    """From (H, W, 3) uint8 pixels, or with no copy from (H, W, 4) whose last byte is spare."""
    if colour.shape[2:] != (4,):
        return Image.fromarray(colour)
    return Image.frombuffer("RGBX", colour.shape[1::-1], np.ascontiguousarray(colour))


def decode_image(data: bytes) -> np.ndarray:
    """(H, W, 3) uint8 pixels."""
    return np.array(_open(data))


def contact_sheet(images: Sequence[bytes], columns: int = 8, cell: int = 160) -> bytes:
    """A JPEG with the images in rows, each scaled to fit a square of `cell` pixels."""
    columns = max(1, min(columns, len(images)))
    rows = max(1, -(-len(images) // columns))
    sheet = Image.new("RGB", (columns * cell, rows * cell), _SHEET_COLOUR)
    inner = max(1, cell - 2 * _GUTTER)
    for index, data in enumerate(images):
        row, column = divmod(index, columns)
        picture = ImageOps.pad(_open(data), (inner, inner), color=_SHEET_COLOUR)
        sheet.paste(picture, (column * cell + _GUTTER, row * cell + _GUTTER))
    return encode_image(np.asarray(sheet), "jpeg", quality=90)


def _open(data: bytes) -> Image.Image:
    return Image.open(io.BytesIO(data), formats=["JPEG", "PNG"]).convert("RGB")
