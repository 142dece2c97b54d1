"""The recipe keys of `train: {kind: small}`."""

from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import Field, model_validator

from worldloom.core.errors import suggest
from worldloom.core.settings import Count, Positive, Settings, operational, refusal
from worldloom.models import Model
from worldloom.models.local import require_libraries
from worldloom.supervision import Dataset
from worldloom.supervision.dialogues import Dialogue
from worldloom.supervision.episodes.filtered_bc import FilteredBc
from worldloom.supervision.episodes.rl_groups import RlGroups
from worldloom.supervision.views.action_sequence import ActionSequence
from worldloom.training.job import Job
from worldloom.training.small import features
from worldloom.training.small.agent import SmallAgent
from worldloom.training.trainer import Setting, Trainer, Weight

# Summed over the examples of each update, in this order.
METRICS = (
    *("loss", "action_loss", "policy_loss", "pose_loss", "state_loss", "transition_loss"),
    *("accuracy", "entropy", "logprob_gap"),
)

_LEARNABLE = (ActionSequence, Dialogue, FilteredBc, RlGroups)
_LEARNABLE_KINDS = "view_planning, hindsight, action_sequence, filtered_bc or rl_groups"


class Update(Settings):
    """A round's updates end at `steps` or at `epochs`, whichever comes first."""

    steps: Count = 1000
    """The most in a round."""
    epochs: Count = 20
    """The most passes over the rows in a round."""
    batch_size: Count = 24
    """Rows in one step, over all workers."""
    learning_rate: Positive = 0.003
    """Of AdamW. It warms up, and falls to 0 in the second half of each round."""


class PolicyGradient(Update):
    """A round's updates end at `steps` or at `epochs`, whichever comes first."""

    epochs: Count = 4
    """The most passes over the round's episodes."""
    batch_size: Count = 16
    """Episodes in one step, over all workers."""
    learning_rate: Positive = 0.001
    """Of AdamW, which starts anew in each round."""
    clip: Positive = 0.2
    """The share by which an action's probability may move from its value in the rollout."""
    entropy: Weight = 0.01
    """The weight of a bonus for staying undecided."""


class Auxiliary(Settings):
    """The weights of further losses, in both kinds of update. 0 leaves one out."""

    pose: Weight = 3.0
    """Say where the target lies from here, in scenes that can tell."""
    state: Weight = 0.0
    """On boards: say where each thing is."""
    transition: Weight = 0.0
    """On boards: say where each thing will be after the action."""


class SmallTrainer(Trainer):
    """Trains the `small` agent in CPU minutes: by policy gradient, and then on samples."""

    datasets: Annotated[list[str], Field(min_length=1)] | None = None
    """By default all that it can learn from."""
    supervised: Update = Update()
    """For samples."""
    policy_gradient: PolicyGradient = PolicyGradient()
    """For `rl_groups`."""
    auxiliary: Auxiliary = Auxiliary()
    threads: Count = operational(1)
    """Of each worker. The networks are too small to gain much from more."""
    save_seconds: Weight = operational(30.0)
    """The least time between saves of the state from which a killed round goes on."""

    @model_validator(mode="after")
    def _plain_numbers(self) -> Self:
        if self.fsdp:
            raise refusal("the small policy is too small to share out", "fsdp")
        if self.precision == "bf16":
            raise refusal("the small policy trains in fp32", "precision")
        return self

    @property
    def metric_names(self) -> Sequence[str]:
        return (*METRICS, "examples", "update_seconds")

    def training_datasets(self, datasets: Sequence[Dataset]) -> list[Dataset]:
        """Those of a recipe's datasets that it learns from."""
        chosen = [d for d in datasets if self.datasets is None or d.name in self.datasets]
        return [dataset for dataset in chosen if isinstance(dataset, _LEARNABLE)]

    def obstacle(self, setting: Setting) -> str | None:
        if any(isinstance(agent, Model) for agent in setting.agents):
            return (
                "a language model cannot play with its checkpoints; to learn from one, play it "
                "in a run of its own, and name that in `from`"
            )
        known = {dataset.name: dataset for dataset in setting.datasets}
        for name in self.datasets or ():
            if name not in known:
                return f"there is no dataset '{name}'; {suggest(name, known)}"
            if not isinstance(known[name], _LEARNABLE):
                return f"it cannot learn from '{name}', but from {_LEARNABLE_KINDS}"
        if not (training_datasets := self.training_datasets(setting.datasets)):
            return f"it has nothing to learn from; add a dataset of the kind {_LEARNABLE_KINDS}"
        is_on_policy = any(isinstance(a, SmallAgent) and a.is_on_policy for a in setting.agents)
        if not is_on_policy and any(isinstance(dataset, RlGroups) for dataset in training_datasets):
            return (
                "policy gradients need the episodes of a `small` agent that acts with its "
                "network's own chances: leave `temperature`, `revisits` and `wrong_target` as "
                "they are, and set them in `evaluate.agent`"
            )
        generators = setting.environments
        reasons = {name: features.obstacle(generator) for name, generator in generators.items()}
        if reasons and all(reasons.values()):
            return "it cannot learn '{}': {}".format(*next(iter(reasons.items())))
        playable = [generator for name, generator in generators.items() if not reasons[name]]
        wants_board = self.auxiliary.state or self.auxiliary.transition
        if wants_board and not any(features.board_of(features.sample_scene(e)) for e in playable):
            return "auxiliary `state` and `transition` need an environment with a board"
        return None

    def check_installed(self) -> None:
        require_libraries("train", "torch", "safetensors")

    def train(self, job: Job) -> None:
        from worldloom.training.small.fitting import fit

        fit(self, job)
