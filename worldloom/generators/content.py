"""Other programs' text and images as observations."""

import functools
import json
from typing import Any

import numpy as np
from PIL import Image

from worldloom.core.observations import IMAGE, Drawing, Observation, Picture, joined
from worldloom.core.seeds import content_hash
from worldloom.render.images import encode_image


def as_observation(content: Any) -> Observation:
    """Text, a PIL image, an array of pixels, or a list of those. Anything else is shown as JSON."""
    if content is None or isinstance(content, str):
        return Observation((content or "").replace(IMAGE, "[image]"))
    if _is_image(content):
        image = content if isinstance(content, Image.Image) else Image.fromarray(content)
        pixels = np.array(image.convert("RGB"))  # a copy, since it is encoded later
        key = f"{pixels.shape} {content_hash(pixels.tobytes())}"
        return Observation(IMAGE, (Picture(key, functools.partial(_encoded, pixels)),))
    if isinstance(content, list | tuple) and any(map(_is_image, content)):
        return joined(*map(as_observation, content), separator="\n")
    return as_observation(json.dumps(content, ensure_ascii=False, default=_plain))


def _is_image(content: Any) -> bool:
    is_pixels = isinstance(content, np.ndarray) and content.dtype == np.uint8 and content.ndim == 3
    return is_pixels or isinstance(content, Image.Image)


def _encoded(pixels: np.ndarray) -> Drawing:
    return Drawing(encode_image(pixels, "png"))


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
