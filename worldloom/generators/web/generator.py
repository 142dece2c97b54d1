"""The recipe keys of `kind: web`."""

import random
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from worldloom.core.environment import SceneDraft
from worldloom.core.errors import InputError
from worldloom.core.settings import Json, Settings, refusal
from worldloom.generators.web.browsing import BrowserGenerator
from worldloom.generators.web.sites.scene import SITES, SiteScene
from worldloom.generators.web.sites.site import DEEPEST

Depth = Annotated[int, Field(ge=1, le=DEEPEST)]
SiteKind = Literal["shop", "wiki", "form"]


class Depths(Settings):
    """Each depth gets an equal share of the tasks. A bare number stands for that depth alone."""

    min: Depth = 1
    max: Depth = DEEPEST

    @model_validator(mode="before")
    @classmethod
    def _from_number(cls, given: Any) -> Any:
        return {"min": given, "max": given} if isinstance(given, int) else given

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.max < self.min:
            raise refusal(f"max ({self.max}) is below min ({self.min})")
        return self

    @property
    def all(self) -> range:
        return range(self.min, self.max + 1)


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
