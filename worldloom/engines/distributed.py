"""What the engines that can span machines have in common."""

import os
import sys
from typing import Annotated

from pydantic import Field

from worldloom.core.errors import suggest
from worldloom.core.settings import Positive, Settings
from worldloom.engines.engine import Engine, Workload
from worldloom.engines.runtime_env import RuntimeEnv, forwarded_variables, user_code


class Resources(Settings):
    """What one task reserves."""

    cpus: Positive = 1
    """Cores."""
    gpus: Annotated[float, Field(ge=0)] = 0
    """A fraction lets tasks share a GPU."""
    memory_gb: Annotated[float, Field(ge=0)] = 0
    """In units of 2³⁰ bytes."""

    def __str__(self) -> str:
        return ", ".join(f"{name}: {amount:g}" for name, amount in self if amount)


class Distributed(Engine):
    resources: dict[str, Resources] = {}
    """What each task of a stage reserves, by the stage's name or under `default`."""
    variables: list[str] = []
    """Environment variables to copy to workers on other machines, besides those of storage."""
    send_code: bool = True
    """Whether to copy plug-in modules that are not installed to workers on other machines."""

    def resources_of(self, stage: str) -> Resources:
        """A stage's own values, over those under `default`."""
        own = self.resources.get(stage, Resources()).model_dump(exclude_unset=True)
        return self.resources.get("default", Resources()).model_copy(update=own)

    def obstacle(self, workload: Workload) -> str | None:
        names = ("default", *workload.stages)
        for name in self.resources:
            if name not in names:
                return f"`resources` names no stage '{name}'; {suggest(name, names)}"
        return None

    def kit_for_this_machine(self) -> RuntimeEnv:
        return RuntimeEnv(search_path=tuple(map(os.path.abspath, sys.path)))

    def kit_for_other_machines(self, workload: Workload, *, secrets: bool) -> RuntimeEnv:
        return RuntimeEnv(
            required_paths=workload.local_paths,
            variables=forwarded_variables(self.variables, secrets=secrets),
            code=user_code() if self.send_code else b"",
        )
