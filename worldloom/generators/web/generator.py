"""The recipe keys of `kind: web`."""

import random
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from worldloom.core.environment import SceneDraft
from worldloom.core.errors import InputError
from worldloom.core.ranges import Range
from worldloom.core.settings import Json
from worldloom.generators.web.browsing import BrowserGenerator
from worldloom.generators.web.sites.scene import SITES, SiteScene
from worldloom.generators.web.sites.site import DEEPEST

Depth = Annotated[int, Field(ge=1, le=DEEPEST)]
SiteKind = Literal["shop", "wiki", "form"]


class Depths(Range):
    """Each depth gets an equal share of the tasks."""

    min: Depth = 1
    max: Depth = DEEPEST


class Web(BrowserGenerator):
    """Generated shops, wikis and forms in a real browser, with tasks that a program checks."""

    scene_class = SiteScene

    sites: Annotated[list[SiteKind], Field(min_length=1)] = ["shop", "wiki", "form"]
    """The kinds of site to draw."""
    depth: Depths = Depths()
    """How many pages a task makes an agent compare, follow or fill in."""

    @property
    def difficulties(self) -> Sequence[str]:
        return [f"depth-{depth}" for depth in self.depth.all]

    def difficulty_of(self, instance: Json) -> str:
        return f"depth-{instance['depth']}"

    def draw_scene(self, rng: random.Random) -> SceneDraft:
        kind = rng.choice(self.sites)
        spec = {"site": kind, **SITES[kind].draw(rng)}
        return SceneDraft(spec, split_key=spec["host"])

    def find_inputs(self, matches: Sequence[str]) -> list[str]:
        raise InputError("the kind 'web' generates its sites; for task files use `kind: web_tasks`")
