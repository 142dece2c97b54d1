"""Images for imported episodes: the scene's own where it can render, and else the log's."""

import functools
import io
import warnings
from collections import Counter

import numpy as np
from PIL import Image

from worldloom.core.errors import AbsentSceneError, WorldloomError
from worldloom.core.observations import IMAGE, Drawing, Observation, Picture
from worldloom.core.seeds import content_hash
from worldloom.graphs.explored import ExploredScene
from worldloom.pipeline.importing.logged import LoggedObservation
from worldloom.render.images import decode_image
from worldloom.render.rasteriser import View
from worldloom.render.usability import flaw_of
from worldloom.storage.files import Store

_WHITE = 250  # in every channel: the background, give or take what JPEG does to it
_MOST_PIXELS = 8192 * 8192  # four times the largest frame that a recipe can ask for
_FAR = 100.0  # metres: a depth at which no view is too close
_NO_IMAGE = "(no picture)"


class LostImageError(Exception):
    """The argument says how: "missing", "unreadable" or "too_large"."""


def read_image(url: str | None) -> bytes:
    """A whole JPEG or PNG file."""
    if url is None:
        raise LostImageError("missing")
    store, name = Store.around(url)
    try:
        data = store.read(name)
    except FileNotFoundError as error:
        raise LostImageError("missing") from error
    except WorldloomError:
        if store.is_folder(name):
            raise LostImageError("unreadable") from None
        raise
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(data), formats=["JPEG", "PNG"])
        if image.width * image.height > _MOST_PIXELS:
            raise LostImageError("too_large")
        image.load()
    except Image.DecompressionBombError as error:
        raise LostImageError("too_large") from error
    except (OSError, SyntaxError, ValueError) as error:
        raise LostImageError("unreadable") from error
    return data


def with_flaw(data: bytes) -> Drawing:
    """With no depth, white stands for the void, and a close-up or a view from inside a wall goes
    unnoticed unless it is featureless too."""
    colour = decode_image(data)
    depth = np.where(colour.min(axis=2) >= _WHITE, 0, _FAR).astype(np.float32)
    pixels = np.pad(colour, ((0, 0), (0, 0), (0, 1)))
    return Drawing(data, flaw_of(View(pixels, depth, np.zeros(depth.shape, np.int32), 0.0)))


class ImageImporter:
    """Stores one scene's images, and counts the logged ones that are lost."""

    def __init__(self, explored: ExploredScene) -> None:
        self.lost: Counter[str] = Counter()
        self._explored = explored

    def store(self, picture: Picture, url: str | None, check_flaw: bool = True) -> str | None:
        """The frame of a scene's image. The log's image stands in if the scene cannot render."""

        def render() -> Drawing:
            try:
                return picture.draw()
            except AbsentSceneError:
                return (with_flaw if check_flaw else Drawing)(read_image(url))

        try:
            return self._explored.see(Picture(picture.key, render))
        except LostImageError as error:
            self.lost[str(error)] += 1
            return None

    def shown(self, logged: LoggedObservation, own: Observation | None) -> tuple[str, list[str]]:
        """The text and frames of an observation. `own` is how the scene shows its state."""
        pictures = own.pictures if own else ()
        if logged.text is None:
            text = own.text if own and logged.state is not None else ""
            frames = [self.store(picture, None) for picture in pictures] if text else []
        else:
            text = logged.text
            frames = [
                self.store(pictures[0], url) if pictures and k == logged.own else self._other(url)
                for k, url in enumerate(logged.images)
            ]
        first, *rest = text.split(IMAGE)
        marks = (IMAGE if frame else _NO_IMAGE for frame in frames)
        text = first + "".join(mark + part for mark, part in zip(marks, rest, strict=True))
        return text, [frame for frame in frames if frame]

    def _other(self, url: str | None) -> str | None:
        """An image that belongs to no known state, such as a target's."""
        try:
            data = read_image(url)
        except LostImageError as error:
            self.lost[str(error)] += 1
            return None
        return self._explored.see(Picture(content_hash(data), functools.partial(Drawing, data)))
