"""A generated site as a scene, and its task instances."""

import functools
import itertools
import random
from collections.abc import Iterable

from worldloom.core.settings import Json
from worldloom.generators.web.browser.hosts import Reach
from worldloom.generators.web.browser.window import Visit
from worldloom.generators.web.browsing import BrowserScene
from worldloom.generators.web.sites.council import Council
from worldloom.generators.web.sites.settings import SiteSettings
from worldloom.generators.web.sites.shop import Shop
from worldloom.generators.web.sites.site import Site
from worldloom.generators.web.sites.wiki import Wiki

SITES: dict[str, type[Site]] = {"shop": Shop, "wiki": Wiki, "form": Council}
WINDOW = (1024, 768)


class SiteScene(BrowserScene):
    settings: SiteSettings

    @functools.cached_property
    def site(self) -> Site:
        return SITES[self.spec["site"]](self.spec)

    @property
    def search(self) -> str:  # type: ignore[override]
        return f"http://{self.spec['host']}/search?q={{query}}"

    def visit(self, instance: Json) -> Visit:
        settings, host = self.settings, self.spec["host"]
        reach = Reach(local={host: self.site.serve})
        return Visit(f"http://{host}/", reach, settings.launch(), WINDOW, settings.timeout)

    def draw_instances(self, rng: random.Random, count: int) -> Iterable[Json]:
        depths, by_depth = self.settings.depth.all, []
        for depth in rng.sample(depths, len(depths)):
            tasks = {task["task"]: {**task, "depth": depth} for task in self.site.tasks(depth, rng)}
            by_depth.append(rng.sample(list(tasks.values()), len(tasks)))
        in_turn = itertools.chain.from_iterable(itertools.zip_longest(*by_depth))
        return list(filter(None, in_turn))[:count]
