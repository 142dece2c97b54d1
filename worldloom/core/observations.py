"""Observations, their images, and the chat messages made of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

IMAGE = "<image>"


class Drawing(NamedTuple):
    """A rendered and encoded image: what `Picture.draw` returns."""

    data: bytes  # a JPEG or PNG file
    flaw: str | None = None  # why samples must not use it, such as "void"


@dataclass(frozen=True, slots=True)
class Batchable:
    """A `Picture.draw` that can be rendered in a batch with others of the same `render_many`."""

    render_many: Callable[[Sequence[Any]], Sequence[Drawing]]
    subject: Any  # such as a pose

    def __call__(self) -> Drawing:
        return self.render_many([self.subject])[0]


class Picture(NamedTuple):
    """An image in an observation, which is rendered only if the run does not hold it yet.

    Within a scene, equal keys must mean equal pixels. A state's own image has that state's key.
    `draw` renders the image. It may be called after the episode has moved on, so it must not read
    state that changes.
    """

    key: str
    draw: Callable[[], Drawing]


class Observation(NamedTuple):
    """What an agent is shown: text, and one `Picture` for each `<image>` mark in the text."""

    text: str  # with one IMAGE mark for each image
    pictures: tuple[Picture, ...] = ()


class Message(NamedTuple):
    """One chat message, with one `Picture` for each `<image>` mark in its content."""

    role: str
    content: str
    pictures: tuple[Picture, ...] = ()


def joined(*parts: Observation | str, separator: str = "") -> Observation:
    """Concatenate parts, with their images in the same order. Empty parts are skipped."""
    shown = [Observation(part) if isinstance(part, str) else part for part in parts]
    return Observation(
        separator.join(part.text for part in shown if part.text),
        tuple(picture for part in shown for picture in part.pictures),
    )
