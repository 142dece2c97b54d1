"""The report's size limit: everything is measured before it is added."""

import base64
import io
from collections.abc import Iterable
from typing import Any

from PIL import Image
from pydantic_core import to_json

IMAGE_PIXELS = 384  # on the longer side
_LONGEST_TEXT = 12_000
_SMALL_IMAGE_BYTES = 4000  # not recompressed, so that images of grids stay sharp


class SizeBudget:
    """Counts the bytes of the page's data, and holds each image once."""

    def __init__(self) -> None:
        self.used = 0
        self.images: dict[str, str] = {}  # data URLs, by frame

    def admit(
        self,
        item: Any,
        images: Iterable[tuple[str, bytes]] = (),
        *,
        ceiling: int,
        pixels: int = IMAGE_PIXELS,
    ) -> bool:
        """Add an item with its images, unless that would exceed the ceiling."""
        new = {name: data_url(data, pixels) for name, data in images if name not in self.images}
        cost = len(script_json(item)) + len(script_json(new))
        if self.used + cost > ceiling:
            return False
        self.used += cost
        self.images |= new
        return True


def script_json(value: Any) -> bytes:
    """JSON in which no text can end the script element that holds it."""
    return to_json(value, inf_nan_mode="null").replace(b"<", b"\\u003c")


def clipped(text: str | None, most: int = _LONGEST_TEXT) -> str:
    """Both ends are kept, since a reply's action and a traceback's cause come last."""
    if text is None or len(text) <= most:
        return text or ""
    half = most // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half:,} characters left out …]\n{text[-half:]}"


def data_url(data: bytes, pixels: int) -> str:
    """A small copy of an image. Empty if the bytes are no JPEG or PNG."""
    try:
        image = Image.open(io.BytesIO(data), formats=["JPEG", "PNG"])
        media_type = image.get_format_mimetype()
        if len(data) > _SMALL_IMAGE_BYTES:
            image.thumbnail((pixels, pixels))
            smaller = io.BytesIO()
            image.save(smaller, "webp", quality=70, method=2)
            data, media_type = smaller.getvalue(), "image/webp"
    except (OSError, ValueError, Image.DecompressionBombError):
        return ""
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
