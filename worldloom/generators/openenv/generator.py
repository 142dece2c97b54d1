"""The generator of `kind: openenv`, which asks the server what its actions and tasks are."""

import functools
import json
import random
from contextlib import closing
from typing import ClassVar
from urllib.parse import quote

from websockets.exceptions import WebSocketException

from worldloom.core.environment import SceneDraft
from worldloom.core.errors import InputError
from worldloom.core.seeds import stable_id
from worldloom.core.settings import Json
from worldloom.generators.openenv.client import Connection, ServerError, request
from worldloom.generators.openenv.environment import OpenEnvEnvironment
from worldloom.generators.openenv.scene import OpenEnvScene
from worldloom.generators.openenv.settings import OpenEnvSettings


class OpenEnv(OpenEnvSettings):
    """An environment behind an OpenEnv server."""

    scene_class = OpenEnvScene
    environment_class = OpenEnvEnvironment
    turns_per_task: ClassVar[int] = 2_000

    def self_check(self) -> str:
        return f"its actions are {'text' if 'field' in self._interface else 'calls'}"

    def draw_scene(self, rng: random.Random) -> SceneDraft:
        task: Json = {"seed": rng.randrange(2**31)}
        if self.split is not None:
            task = {"split": self.split, "index": rng.randrange(self._task_count)}
        key = stable_id(json.dumps([self._interface, task], sort_keys=True))
        return SceneDraft(self._interface | {"reset": self.reset | task}, split_key=key)

    @functools.cached_property
    def _interface(self) -> Json:
        schema = request(self, "/schema")["action"]
        fields = {k: v for k, v in schema.get("properties", {}).items() if k != "metadata"}
        if "tool_name" in fields:
            return {"tools": self._tools(), "calls_tools": True}
        required = schema.get("required") or [*fields]
        if len(required) == 1 and _is_free_text(fields[required[0]]):
            return {"field": required[0]}
        parameters = {k: v for k, v in schema.items() if k not in ("title", "description")}
        description = schema.get("description", "").partition("\n\n")[0]
        tool = {"name": "step", "description": description}
        return {"tools": [tool | {"parameters": parameters | {"properties": fields}}]}

    @functools.cached_property
    def _task_count(self) -> int:
        names = request(self, "/list_environments")
        name = self.reset.get("environment") or ("worldloom" if "worldloom" in names else names[0])
        count = request(self, f"/{quote(name, safe='')}/num_tasks", {"split": self.split})[
            "num_tasks"
        ]
        if not count:
            raise InputError(f"the server lists no task in the split '{self.split}'")
        return count

    def _tools(self) -> list[Json]:
        try:
            with closing(Connection(self, self.reset)) as connection:
                listed = connection.ask("step", {"type": "list_tools"})["observation"]["tools"]
        except (ServerError, WebSocketException, OSError) as error:
            raise InputError(
                f"the server at {self.url} does not list its tools: {error}"
            ) from error
        return [
            {
                "name": t["name"],
                "description": t.get("description") or "",
                "parameters": t["input_schema"],
            }
            for t in listed
        ]


def _is_free_text(field: Json) -> bool:
    return any(f.get("type") == "string" and "enum" not in f for f in field.get("anyOf", [field]))
