"""The generator of `kind: web`, which makes its scenes."""

import random
from collections.abc import Sequence

from worldloom.core.environment import SceneDraft
from worldloom.core.errors import InputError, import_extra
from worldloom.core.settings import Json
from worldloom.generators.web.sites.environment import SiteEnvironment
from worldloom.generators.web.sites.scene import SITES, SiteScene
from worldloom.generators.web.sites.settings import SiteSettings


class Web(SiteSettings):
    """Generated shops, wikis and forms in a real browser, with tasks that a program checks."""

    scene_class = SiteScene
    environment_class = SiteEnvironment

    @property
    def difficulties(self) -> Sequence[str]:
        return [f"depth-{depth}" for depth in self.depth.all]

    def difficulty_of(self, instance: Json) -> str:
        return f"depth-{instance['depth']}"

    def check_installed(self) -> None:
        super().check_installed()
        import_extra("jinja2", "web")

    def draw_scene(self, rng: random.Random) -> SceneDraft:
        kind = rng.choice(self.sites)
        spec = {"site": kind, **SITES[kind].draw(rng)}
        return SceneDraft(spec, split_key=spec["host"])

    def find_inputs(self, matches: Sequence[str]) -> list[str]:
        raise InputError("the kind 'web' generates its sites; for task files use `kind: web_tasks`")
