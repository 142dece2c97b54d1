"""An icon to copy, and how a copy is scored and shown."""

import functools
import random
from collections.abc import Iterable, Sequence

import numpy as np

from worldloom.core.environment import Scene
from worldloom.core.observations import Drawing, Observation
from worldloom.core.seeds import stable_id
from worldloom.core.settings import Json
from worldloom.core.tools import TextTool
from worldloom.generators.svg import similarity
from worldloom.generators.svg.documents import clean_svg, rasterise
from worldloom.generators.svg.icons import CANVAS, PALETTE
from worldloom.generators.svg.settings import SvgSettings
from worldloom.render.images import encode_image

_GRID = 32  # characters along each side of a drawing that is shown as text
_SYMBOLS = {".": "white", "#": "black"} | {name[0]: name for name in PALETTE if name != "black"}
_COLOURS = np.array([PALETTE.get(name, (255, 255, 255)) for name in _SYMBOLS.values()])


class SvgScene(Scene):
    settings: SvgSettings
    tools = (TextTool("draw", "Shows and scores a whole SVG document.", "svg"),)

    @property
    def task(self) -> str:  # type: ignore[override]
        return f"Copy the icon. You succeed with a score of {self.settings.success:g} or more."

    @property
    def rules(self) -> str:  # type: ignore[override]
        legend = ", ".join(f"{symbol} {name}" for symbol, name in _SYMBOLS.items())
        as_text = f" As text, a drawing is a grid of its colours: {legend}."
        return (
            "An action is one whole SVG document of shapes, paths and gradients, with no text, "
            "pictures or filters. You are shown how it looks and its score, from 0 to 1."
        ) + (as_text if self.settings.observation != "image" else "")

    @property
    def example_actions(self) -> Sequence[str]:
        return [f'<svg viewBox="0 0 {CANVAS} {CANVAS}"><circle cx="32" cy="32" r="9"/></svg>']

    def draw_instances(self, rng: random.Random, count: int) -> Iterable[Json]:
        return [{}]

    def parse_action(self, text: str) -> str:
        svg = clean_svg(text)
        _scored_pixels(svg)  # a document that cannot be drawn is a malformed turn, not a fault
        return svg

    def score(self, svg: str) -> float:
        """Rounded, so that another platform's last digits do not change a reward."""
        target, drawing, dino = (
            _scored_pixels(self.spec["svg"]),
            _scored_pixels(svg),
            self.settings.dino,
        )
        score = similarity.structure(target, drawing)
        if dino.weight:
            score += dino.weight * (similarity.dino(dino.model, target, drawing) - score)
        return round(score, 3)

    def shown(self, svg: str) -> Observation:
        def draw() -> Drawing:
            return Drawing(encode_image(rasterise(svg, self.settings.image.size), "png"))

        text = "" if self.settings.observation == "image" else _as_text(_scored_pixels(svg))
        return self.settings.shown(text, stable_id(svg), draw)


@functools.lru_cache(maxsize=16)
def _scored_pixels(svg: str) -> np.ndarray:
    return rasterise(svg, similarity.SCORED_SIZE)


def _as_text(image: np.ndarray) -> str:
    step = len(image) // _GRID
    centres = image[step // 2 :: step, step // 2 :: step, None].astype(int)
    nearest = np.square(centres - _COLOURS).sum(axis=-1).argmin(axis=-1)
    return "\n".join(map("".join, np.array(list(_SYMBOLS))[nearest]))
