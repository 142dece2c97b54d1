"""What an environment shows, and the chat messages made of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

IMAGE = "<image>"


class Drawing(NamedTuple):
    data: bytes  # a JPEG or PNG file
    flaw: str | None = None  # why it is unfit for samples, such as "void"


@dataclass(frozen=True, slots=True)
class Batchable:
    """A way to draw a picture that may be drawn with others that have the same `draw_many`."""

    render_many: Callable[[Sequence[Any]], Sequence[Drawing]]
    subject: Any  # such as a pose

    def __call__(self) -> Drawing:
        return self.render_many([self.subject])[0]


class Picture(NamedTuple):
    """A picture that is drawn only if the run does not hold it yet.

    Within a scene, equal keys mean equal pixels. A state's own picture has that state's key.
    """

    key: str
    draw: Callable[[], Drawing]


class Observation(NamedTuple):
    text: str  # with one IMAGE mark for each picture
    pictures: tuple[Picture, ...] = ()


class Message(NamedTuple):
    role: str
    content: str
    pictures: tuple[Picture, ...] = ()


def joined(*parts: Observation | str, separator: str = "") -> Observation:
    """Parts one after another, with their pictures in the same order. Empty parts are skipped."""
    shown = [Observation(part) if isinstance(part, str) else part for part in parts]
    return Observation(
        separator.join(part.text for part in shown if part.text),
        tuple(picture for part in shown for picture in part.pictures),
    )
