"""Numbered boxes around the controls in a screenshot."""

import functools
import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from worldloom.render.images import encode_image

_COLOURS = ("#d7191c", "#1f5fd0", "#12803b", "#9424b5", "#c25a00", "#00798a")
_MARGINS = (-3, -2, 2, 1)  # pixels by which a box stands off each side of its control


def draw_marks(screenshot: bytes, boxes: Sequence[Sequence[float]], width: int | None) -> bytes:
    """A JPEG. The marks are drawn after any scaling, so that they stay legible."""
    image = Image.open(io.BytesIO(screenshot), formats=["JPEG", "PNG"]).convert("RGB")
    scale = (width or image.width) / image.width
    size = (round(image.width * scale), max(1, round(image.height * scale)))
    image = image.resize(size, Image.Resampling.LANCZOS)
    pen, height = ImageDraw.Draw(image), 15 if image.width >= 640 else 11
    marks = [
        (str(number), np.array(box) * scale + _MARGINS, _COLOURS[number % len(_COLOURS)])
        for number, box in enumerate(boxes, start=1)
    ]
    for _, (left, top, right, bottom), colour in marks:
        pen.rectangle((left, top, right, bottom), outline=colour)
    for label, (left, top, right, _), colour in marks:
        # Beside the corner, where it hides none of the control's words; or else at their far end.
        length = pen.textlength(label, _font(height - 2)) + 4
        is_cramped = left < length and right - left > 4 * length
        x, y = max(0, (right if is_cramped else left) - length), max(0, top)
        pen.rectangle((x, y, x + length - 1, y + height - 1), fill=colour)
        pen.text((x + length / 2, y + height / 2), label, "white", _font(height - 2), anchor="mm")
    return encode_image(np.asarray(image), "jpeg")


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
