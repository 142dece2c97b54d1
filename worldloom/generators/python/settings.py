"""The recipe keys of `kind: python`, and the code that they name."""

import functools
import inspect
import pkgutil
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Self

from pydantic import Field, PydanticUserError, TypeAdapter, model_validator

from worldloom.core.environment import Generator, SceneSource
from worldloom.core.errors import InputError
from worldloom.core.settings import Count, Json, refusal
from worldloom.core.tools import Tool

ANSWER = Tool(
    "answer", "Gives the final answer.", {"properties": {"answer": {}}, "required": ["answer"]}
)


class PythonSettings(Generator):
    """The recipe keys of `python`, as its scenes read them."""

    scenes: SceneSource
    """`path` names the tasks: JSON Lines or Parquet files with one task in each row."""
    instances_per_scene: Annotated[int, Field(ge=1, le=1)] = 1
    """Each task is a scene with one instance."""
    environment: str | None = None
    """A class with `reset(task)` and `step(reply)`, as `my_module:Name`."""
    arguments: Json = {}
    """Passed to that class."""
    tools: list[str] = []
    """In place of a class: typed functions that the agent may call, as `my_module:name`."""
    checker: str | None = None
    """A function of the task and the final answer that gives the reward. Without it and without a
    class, the answer must equal the task's `answer`."""
    prompt: str = "{prompt}"
    """Without a class: what the agent is asked, with the task's fields in braces."""
    deterministic: bool = True
    """False if the code may answer differently next time, so that `verify` cannot replay it."""
    actions_per_turn: Count | None = None
    """The most tool calls in one reply; null is no limit."""

    @model_validator(mode="after")
    def _check_parts(self) -> Self:
        if self.scenes.path is None:
            raise refusal("tasks come from files; give `path: tasks.jsonl`", "scenes")
        if self.environment and self.tools:
            raise refusal("give `environment` or `tools`, not both", "tools")
        if self.arguments and not self.environment:
            raise refusal("are for the class that `environment` names", "arguments")
        named: Json = {"environment": [self.environment], "checker": [self.checker]}
        named["tools"] = self.tools
        for key in (key for key in named if any(n and ":" not in n for n in named[key])):
            raise refusal("should name a module and something in it, as in my_module:name", key)
        return self

    @property
    def modules(self) -> Sequence[str]:
        names = filter(None, (self.environment, self.checker, *self.tools))
        return [*dict.fromkeys(name.partition(":")[0] for name in names)]

    @property
    def has_random_actions(self) -> bool:
        return False


@functools.cache
def load(name: str) -> Callable[..., Any]:
    """The class or function that `module:name` stands for."""
    try:
        found = pkgutil.resolve_name(name)
    except Exception as error:
        raise InputError(f"cannot load '{name}': {type(error).__name__}: {error}") from error
    if not callable(found):
        raise InputError(f"'{name}' is no class or function")
    return found


def takes_seed(reset: Callable[..., Any]) -> bool:
    return "seed" in inspect.signature(reset).parameters


@functools.cache
def tool_of(name: str) -> Tool:
    """A function as a tool: its docstring describes it, and its annotations give the schema."""
    function: Any = load(name)
    try:
        schema = TypeAdapter(function).json_schema()
    except PydanticUserError as error:
        raise InputError(
            f"the arguments of '{name}' must be JSON values: {error.message}"
        ) from error
    if schema.get("type") != "object" or function.__name__ == ANSWER.name:
        raise InputError(
            f"'{name}' cannot be a tool; it needs named arguments, and another name than 'answer'"
        )
    return Tool(function.__name__, inspect.getdoc(function) or "", schema)
