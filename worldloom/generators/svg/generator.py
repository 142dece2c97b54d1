"""The generator of `kind: svg`, which makes its scenes."""

import random
from collections.abc import Iterable, Sequence
from typing import ClassVar

from worldloom.core.environment import BadActionError, SceneDraft
from worldloom.core.errors import InputError, import_extra
from worldloom.core.scene_files import SceneFiles
from worldloom.core.seeds import content_hash
from worldloom.core.util.text import decode_text
from worldloom.generators.svg.documents import clean_svg, rasterise
from worldloom.generators.svg.environment import SvgEnvironment
from worldloom.generators.svg.icons import draw_icon
from worldloom.generators.svg.scene import SvgScene
from worldloom.generators.svg.settings import SvgSettings
from worldloom.generators.svg.similarity import is_blank
from worldloom.storage.inputs import files_among, suffix_of

_LIKENESS_SIZE = 32  # icons that agree in their ink at this size share a split


class Svg(SvgSettings):
    """Redraw an icon as SVG, over several turns."""

    scene_class = SvgScene
    environment_class = SvgEnvironment
    scenes_per_block: ClassVar[int] = 100
    turns_per_task: ClassVar[int] = 2_000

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
