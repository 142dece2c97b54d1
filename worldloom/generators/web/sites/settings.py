"""The recipe keys of `kind: web`."""

from typing import Annotated, Literal

from pydantic import Field

from worldloom.core.ranges import Range
from worldloom.generators.web.browsing import BrowserGenerator
from worldloom.generators.web.sites.site import DEEPEST

Depth = Annotated[int, Field(ge=1, le=DEEPEST)]
SiteKind = Literal["shop", "wiki", "form"]


class Depths(Range):
    """Each depth gets an equal share of the tasks."""

    min: Depth = 1
    max: Depth = DEEPEST


class SiteSettings(BrowserGenerator):
    sites: Annotated[list[SiteKind], Field(min_length=1)] = ["shop", "wiki", "form"]
    """The kinds of site to generate."""
    depth: Depths = Depths()
    """How many pages a task makes an agent compare, follow or fill in."""
