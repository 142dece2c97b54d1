"""A Gymnasium observation as a state, as text for the agent, and as pixels."""

import dataclasses
import enum
import json
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from worldloom.core.errors import InputError
from worldloom.core.seeds import content_hash
from worldloom.generators.gym.terminal import plain_text

MOST_LISTED = 4096  # numbers that are still of use to an agent as text
_LARGEST_IN_STATE = 1024  # numbers; a larger array is identified by its hash


def as_state(observation: Any) -> str:
    """Identifies an observation. It is stored, and never shown to the agent."""

    def array(values: np.ndarray) -> Any:
        is_large = values.size > _LARGEST_IN_STATE and values.dtype != object
        return content_hash(values.tobytes()) if is_large else values.tolist()

    return json.dumps({"observation": _to_json(observation, array)})


def as_text(observation: Any, *, beside_image: bool = False) -> str:
    """Every value of an observation. Beside an image, large arrays are left out."""

    def array(values: np.ndarray) -> Any:
        if beside_image and values.size > _LARGEST_IN_STATE:
            return f"({' x '.join(map(str, values.shape))} values, not listed)"
        return values.tolist()

    values = _to_json(observation, array, plain_text)
    text = values if isinstance(values, str) else json.dumps(values, ensure_ascii=False)
    return f"Observation: {text}"


def text_fields(observation: Any) -> list[str]:
    """A line for each text in a Dict observation, such as a mission, which no image shows."""
    fields = observation.items() if isinstance(observation, Mapping) else ()
    return [f"{key}: {plain_text(value)}" for key, value in fields if isinstance(value, str)]


def count_numbers(observation: Any) -> int:
    """How many values the arrays of an observation hold."""
    sizes: list[int] = []
    _to_json(observation, lambda values: sizes.append(values.size))
    return sum(sizes)


def as_pixels(image: Any) -> np.ndarray | None:
    """A uint8 copy of a grey, RGB or RGBA array, or None if it is none of those."""
    if not hasattr(image, "__array_interface__") and not hasattr(image, "__array__"):
        return None
    pixels = np.array(image)
    if pixels.shape[2:] == (1,):
        pixels = pixels[..., 0]
    is_image = pixels.ndim >= 2 and pixels.shape[2:] in ((), (3,), (4,))
    if not (is_image and pixels.size and pixels.dtype.kind in "uif"):
        return None
    if pixels.dtype.kind == "f" and pixels.max() <= 1:
        pixels = (pixels * 255).round()
    return pixels.astype(np.uint8) if 0 <= pixels.min() <= pixels.max() <= 255 else None


def _to_json(
    value: Any, array: Callable[[np.ndarray], Any], text: Callable[[str], str] = str
) -> Any:
    def convert(part: Any) -> Any:
        if isinstance(part, enum.Enum):
            return convert(part.value)
        if isinstance(part, str):
            return text(part)
        if hasattr(part, "__array__"):  # NumPy's arrays and scalars, and other libraries' tensors
            return convert(array(np.asarray(part)))
        if isinstance(part, float):
            return round(part, 6)
        if part is None or isinstance(part, int):
            return part
        if isinstance(part, Mapping):
            return {str(key): convert(item) for key, item in part.items()}
        if isinstance(part, list | tuple | deque | bytes):
            return [convert(item) for item in part]
        if isinstance(part, set | frozenset):
            return sorted(map(convert, part), key=json.dumps)
        if dataclasses.is_dataclass(part) and not isinstance(part, type):
            return convert(dataclasses.asdict(part))
        raise InputError(
            f"its observation holds a value of type {type(part).__name__}, which is not JSON; "
            "register it with a wrapper that returns numbers, text, arrays, lists or dicts"
        )

    return convert(value)
