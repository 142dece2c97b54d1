"""The recipe keys of `kind: svg`."""

import random
from collections.abc import Iterable, Sequence
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from worldloom.core.environment import BadActionError, SceneDraft, SceneFiles
from worldloom.core.errors import InputError, import_extra
from worldloom.core.seeds import content_hash
from worldloom.core.settings import Count, Settings, Share
from worldloom.core.util.text import decode_text
from worldloom.generators.graded import GradedGenerator
from worldloom.generators.svg.documents import clean_svg, rasterise
from worldloom.generators.svg.icons import draw_icon
from worldloom.generators.svg.scene import SvgScene
from worldloom.generators.svg.similarity import is_blank
from worldloom.storage.inputs import files_among, suffix_of

_LIKENESS_SIZE = 32  # icons that agree in their ink at this size share a split


class IconImage(Settings):
    size: Annotated[int, Field(ge=16, le=2048)] = 256
    """The side of the square pictures, in pixels."""


class Dino(Settings):
    """A learned score beside the one for structure."""

    weight: Share = 0.0
    """Its part of the score."""
    model: str = "facebook/dinov2-small"
    """A name on the Hugging Face hub, or a folder."""


class Svg(GradedGenerator):
    """Redraw an icon as SVG, over several turns."""

    scene_class = SvgScene
    scenes_per_block: ClassVar[int] = 100
    turns_per_task: ClassVar[int] = 2_000
    presets: ClassVar = {"medium": {"shapes": 5}, "hard": {"shapes": 9}}

    observation: Literal["text", "image", "both"] = "image"
    """How a drawing is shown: as a picture, or as a coarse grid of letters for its colours."""
    image: IconImage = IconImage()
    shapes: Annotated[int, Field(ge=1, le=50)] = 3
    """The shapes in a generated icon."""
    success: Annotated[float, Field(gt=0, le=1)] = 0.95
    """The score that ends an episode."""
    dino: Dino = Dino()
    instances_per_scene: Annotated[Count, Field(le=1)] = 1
    """An icon is one task."""
    actions_per_turn: Annotated[Count, Field(le=1)] = 1
    """A turn is one drawing."""

    def check_installed(self) -> None:
        import_extra("resvg_py", "svg")
        if self.dino.weight:
            import_extra("transformers", "train")

    def draw_scene(self, rng: random.Random) -> SceneDraft:
        return _draft(draw_icon(rng, self.shapes))

    def find_inputs(self, matches: Sequence[str]) -> list[str]:
        if icons := [url for url in files_among(matches, [".svg"]) if suffix_of(url) == ".svg"]:
            return icons
        raise InputError(f"found no .svg file at {matches[0]}")

    def read_scenes(self, files: SceneFiles) -> Iterable[SceneDraft]:
        try:
            return [_draft(decode_text(files.read(files.name), files.name))]
        except BadActionError as error:
            raise InputError(f"{files.name}: {error}") from error


def _draft(text: str) -> SceneDraft:
    svg = clean_svg(text)
    small = rasterise(svg, _LIKENESS_SIZE)
    if is_blank(small):
        raise BadActionError("the SVG shows nothing on a white page")
    return SceneDraft({"svg": svg}, split_key=content_hash((small // 64).tobytes()))
