"""The agent that plays with the small trainer's weights."""

from typing import Annotated, Self

from pydantic import Field, PrivateAttr

from worldloom.agents import Agent
from worldloom.agents.agent import Policy
from worldloom.core.abilities import Dynamics, Goals
from worldloom.core.environment import Generator
from worldloom.graphs.explored import ExploredScene
from worldloom.models.local import require_libraries
from worldloom.storage.records import Checkpoint
from worldloom.training.small import features

SETTINGS_FILE, WEIGHTS_FILE = "policy.json", "policy.safetensors"


class SmallAgent(Agent):
    """A compact network that takes one action a turn. Untrained, it acts at random."""

    temperature: Annotated[float, Field(ge=0)] = 1.0
    """0 takes the likeliest action."""
    revisits: bool = True
    """Whether it may take an action that leads back to a state of the same episode."""
    wrong_target: bool = False
    """A control: it is shown the target of another task in the same scene."""

    _checkpoint: Checkpoint | None = PrivateAttr(None)

    @property
    def version(self) -> str:
        weights = self._checkpoint.version if self._checkpoint else self.kind
        return f"{weights}, wrong target" if self.wrong_target else weights

    @property
    def is_on_policy(self) -> bool:
        """Whether it acts with the chances that it records, on what the trainer will be shown."""
        return self.temperature == 1 and self.revisits and not self.wrong_target

    def trained(self, checkpoint: Checkpoint) -> Self:
        if SETTINGS_FILE not in checkpoint.files:  # it may explore for another kind of trainer
            return self
        copy = self.model_copy()
        copy._checkpoint = checkpoint
        return copy

    def obstacle(self, generator: Generator) -> str | None:
        if not (self.revisits or generator.can(Dynamics)):
            return "`revisits: false` needs to know where an action leads, and it cannot tell"
        if self.wrong_target and not generator.can(Goals):
            return "its tasks have no target for `wrong_target` to change"
        return features.obstacle(generator)

    def check_installed(self) -> None:
        require_libraries("train", "torch", "safetensors")

    def policy(self, explored: ExploredScene) -> Policy:
        from worldloom.training.small.policy import SmallPolicy

        return SmallPolicy(self, self._checkpoint, explored)
