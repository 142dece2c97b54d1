"""One site of a task file, as a scene."""

import random
from collections.abc import Iterable

from worldloom.core.settings import Json
from worldloom.generators.web.browser.hosts import Reach
from worldloom.generators.web.browser.window import Visit
from worldloom.generators.web.browsing import BrowserScene
from worldloom.generators.web.tasks.checks import IMPOSSIBLE
from worldloom.generators.web.tasks.settings import TaskSettings


class TaskScene(BrowserScene):
    settings: TaskSettings

    @property
    def search(self) -> str:  # type: ignore[override]
        return self.settings.search or ""

    @property
    def rules(self) -> str:  # type: ignore[override]
        return (
            f'{super().rules}\nEnd every task with an answer: "{IMPOSSIBLE}" if it cannot be done.'
        )

    @property
    def unreplayable(self) -> str | None:
        return "live sites change, and a judge may change its mind"

    @property
    def instances_wanted(self) -> int:
        return min(super().instances_wanted, len(self.spec["tasks"]))

    def draw_instances(self, rng: random.Random, count: int) -> Iterable[Json]:
        tasks = self.spec["tasks"]
        return [tasks[number] for number in sorted(rng.sample(range(len(tasks)), count))]

    def visit(self, instance: Json) -> Visit:
        settings = self.settings
        return Visit(
            instance["url"],
            Reach(settings.hosts),
            settings.launch(),
            (settings.window.width, settings.window.height),
            settings.timeout,
            settings.pause,
            settings.storage_state(),
        )
