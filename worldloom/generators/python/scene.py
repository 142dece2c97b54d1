"""One task, and what the agent is told about it."""

import inspect
import random
from collections.abc import Iterable, Sequence

from worldloom.core.environment import Scene
from worldloom.core.scene_files import SceneFiles
from worldloom.core.settings import Json
from worldloom.generators.python.settings import ANSWER, PythonSettings, load, tool_of


class TaskScene(Scene):
    settings: PythonSettings
    task = ""

    def __init__(
        self, settings: PythonSettings, id: str, spec: Json, files: SceneFiles | None = None
    ) -> None:
        super().__init__(settings, id, spec, files)
        self.rules = ""
        if settings.tools:
            self.tools = [*map(tool_of, settings.tools), ANSWER]
            self.rules = "\n".join(
                ["You have these tools:", *(tool.summary for tool in self.tools)]
            )
        else:
            self.separator, self.takes_whole_replies = None, True
        if settings.environment:
            self.rules = inspect.cleandoc(load(settings.environment).__doc__ or "")

    @property
    def unreplayable(self) -> str | None:
        return None if self.settings.deterministic else "its code is not `deterministic`"

    @property
    def example_actions(self) -> Sequence[str]:
        return ['answer("YOUR ANSWER")' if self.settings.tools else "YOUR REPLY"]

    def draw_instances(self, rng: random.Random, count: int) -> Iterable[Json]:
        return [{}]

    def task_of(self, instance: Json) -> str:
        return self.task

    def parse_action(self, text: str) -> str:
        return super().parse_action(text) if self.settings.tools else text.strip()

    def parse_message(self, text: str) -> str:
        if not text:
            return super().parse_message(text)
        return ANSWER.action({"answer": text}) if self.settings.tools else text
