"""An icon to copy, and one episode of copying it."""

import functools
import random
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from worldloom.core.abilities import HasExpert
from worldloom.core.environment import Outcome, Scene
from worldloom.core.observations import Drawing, Observation, joined
from worldloom.core.seeds import stable_id
from worldloom.core.settings import Json
from worldloom.generators.svg import similarity
from worldloom.generators.svg.documents import clean_svg, rasterise
from worldloom.generators.svg.icons import CANVAS, PALETTE, draw_icon
from worldloom.render.images import encode_image

if TYPE_CHECKING:
    from worldloom.generators.svg.generator import Svg

_GRID = 32  # characters along each side of a drawing that is shown as text
_SYMBOLS = {".": "white", "#": "black"} | {name[0]: name for name in PALETTE if name != "black"}
_COLOURS = np.array([PALETTE.get(name, (255, 255, 255)) for name in _SYMBOLS.values()])


class SvgEnvironment(HasExpert):
    scene: "SvgScene"

    def __init__(self, scene: "SvgScene", instance: Json, seed: int) -> None:
        super().__init__(scene, instance, seed)
        self._latest: tuple[str, float] | None = None
        self._best = 0.0

    def observe(self) -> Observation:
        if self._latest is None:
            return joined("The icon:\n", self.scene.shown(self.scene.spec["svg"]))
        svg, score = self._latest
        return joined("Your drawing:\n", self.scene.shown(svg), f"\nIts score: {score:.3f}")

    def step(self, action: str) -> Outcome:
        """Only a gain on the best so far is paid, so stalling earns nothing."""
        score = self.scene.score(action)
        gain, self._best = max(0.0, score - self._best), max(score, self._best)
        self._latest, success = (action, score), score >= self.scene.settings.success
        return Outcome(gain, ended=success, success=success, measures={"score": self._best})

    def random_actions(self, rng: random.Random, count: int) -> list[str]:
        return [clean_svg(draw_icon(rng, self.scene.settings.shapes)) for _ in range(count)]

    def expert_actions(self) -> list[str]:
        return [self.scene.spec["svg"]]


class SvgScene(Scene):
    environment_class = SvgEnvironment
    settings: "Svg"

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
