"""One task of a server, and how actions are written for it."""

import random
from collections.abc import Iterable, Sequence

from worldloom.core.environment import Scene
from worldloom.core.scene_files import SceneFiles
from worldloom.core.settings import Json
from worldloom.core.tools import Tool
from worldloom.generators.openenv.settings import OpenEnvSettings


class OpenEnvScene(Scene):
    """Its spec has the `reset`, and either the `field` that takes text or the `tools`."""

    settings: OpenEnvSettings

    def __init__(
        self, settings: OpenEnvSettings, id: str, spec: Json, files: SceneFiles | None = None
    ) -> None:
        super().__init__(settings, id, spec, files)
        self.task, self.rules = settings.task, ""
        if "field" in spec:
            self.separator, self.takes_whole_replies = None, True
        else:
            self.tools = [Tool(**tool) for tool in spec["tools"]]
            self.rules = "\n".join(["These are your actions:", *(t.summary for t in self.tools)])

    @property
    def unreplayable(self) -> str | None:
        return None if self.settings.deterministic else "its server is not `deterministic`"

    @property
    def example_actions(self) -> Sequence[str]:
        return ["YOUR REPLY" if "field" in self.spec else f"{self.tools[0].name}(...)"]

    def draw_instances(self, rng: random.Random, count: int) -> Iterable[Json]:
        return [{}]

    def task_of(self, instance: Json) -> str:
        return self.task

    def parse_action(self, text: str) -> str:
        return text.strip() if "field" in self.spec else super().parse_action(text)

    def parse_message(self, text: str) -> str:
        return text if text and "field" in self.spec else super().parse_message(text)

    def payload(self, action: str) -> Json:
        """The `data` of the `step` that takes an action."""
        if "field" in self.spec:
            return {self.spec["field"]: action}
        tool = next(tool for tool in self.tools if tool.arguments(action) is not None)
        arguments = tool.arguments(action) or {}
        call = {"type": "call_tool", "tool_name": tool.name, "arguments": arguments}
        return call if self.spec.get("calls_tools") else arguments
