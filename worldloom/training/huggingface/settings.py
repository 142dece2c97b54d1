"""The keys of the `huggingface` trainer, and the recipes that it fits."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from worldloom.core.errors import suggest
from worldloom.core.settings import Count, Positive, Settings, Share, operational, refusal
from worldloom.models import Model
from worldloom.models.local import LocalModel, require_libraries
from worldloom.training.job import Job
from worldloom.training.trainer import Footprint, Rounds, Setting, Trainer, Weight

_PPO_KEYS = ("advantages", "gamma_turn", "gamma_token", "lam", "critic_learning_rate")
_UNREAD = {
    "supervised": ("clip", "clip_high", "kl", "entropy", *_PPO_KEYS),
    "grpo": ("rounds", *_PPO_KEYS),
    "ppo": ("rounds",),
}


class Lora(Settings):
    rank: Count = 16
    """Of the adapter's matrices."""
    alpha: Positive | None = None
    """By default twice the rank."""
    modules: Annotated[list[str], Field(min_length=1)] | None = None
    """The last names of the linear layers to adapt, such as `q_proj`. By default all."""


class HuggingFace(Trainer):
    """Trains a Hugging Face model, or a LoRA adapter for it, by cloning or by policy gradients."""

    update: Literal["supervised", "grpo", "ppo"] = "supervised"
    """Cloning of samples, or a policy gradient on `rl_groups`."""
    model: Annotated[str, Field(min_length=1)] | None = None
    """A name on the Hugging Face Hub, or a folder. By default the agent's."""
    processor: dict[str, Any] | None = None
    """Arguments for the image processor. By default the agent's."""
    lora: Lora | None = Lora()
    """With `null`, all weights are trained."""
    train_vision: bool = False
    """Whether the vision encoder and its projection learn too."""

    datasets: Annotated[list[str] | dict[str, Positive], Field(min_length=1)] | None = None
    """Names, or names and their weights. By default all that the update can read."""
    rounds: Rounds = "new"
    """Whose samples are read: those since the last checkpoint, all, or so many of the last."""
    epochs: Count = 1
    """In each round."""
    max_steps: Count | None = None
    """In each round."""
    batch_size: Count = 32
    """Samples or episodes in one step, over all workers."""
    max_length: Count | None = None
    """A row with a longer context, in tokens, is left out. By default the model's limit."""
    average: Literal["token", "row"] = "token"
    """Whether all tokens of a step weigh the same, or all its rows."""

    learning_rate: Positive = 1e-5
    """Of AdamW."""
    warmup: Share = 0.0
    """The part of each round's steps over which the rate rises."""
    decay: Literal["none", "cosine"] = "none"
    """`cosine` takes the rate down to 0 within each round."""
    weight_decay: Weight = 0.0
    """Of AdamW."""
    max_grad_norm: Positive = 1.0
    """A longer gradient is scaled down to this."""
    keep_optimiser: bool = True
    """Whether checkpoints hold Adam's moments for the next round, which triples their size."""

    clip: Annotated[float, Field(gt=0, lt=1)] = 0.2
    """How far a token's probability may move from the round's start, as a part of it."""
    clip_high: Positive | None = None
    """The same upwards, if it is to differ."""
    kl: Weight = 0.0
    """The weight of the distance from the untrained model: a loss in GRPO, and a cost in PPO."""
    entropy: Weight = 0.0
    """The weight of a bonus for entropy."""
    advantages: Literal["token", "turn", "bilevel"] = "bilevel"
    """The level of PPO's GAE."""
    gamma_turn: Share = 0.95
    """PPO's discount from turn to turn."""
    gamma_token: Share = 1.0
    """PPO's discount from token to token."""
    lam: Share = 1.0
    """GAE's lambda, at both levels."""
    critic_learning_rate: Positive = 1e-5
    """That of PPO's critic."""

    micro_batch_size: Count = operational(1)
    """The most contexts in one pass through the model."""
    gradient_checkpointing: bool = operational(False)
    """Saves memory, and takes about a third longer."""
    save_seconds: Weight = operational(600.0)
    """How much training a kill may lose."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for key in _UNREAD[self.update]:
            if getattr(self, key) != HuggingFace.model_fields[key].default:
                raise refusal(f"has no effect with `update: {self.update}`; remove it", key)
        if self.batch_size < self.ranks:
            raise refusal(f"is too small to be shared by {self.ranks} workers", "batch_size")
        return self

    @property
    def table(self) -> str:
        return "samples" if self.update == "supervised" else "trajectories"

    @property
    def metric_names(self) -> Sequence[str]:
        names = ["loss", "entropy", "grad_norm", "learning_rate", "rows_*", "update_seconds"]
        if self.update != "supervised":
            names += ["clipped", "logprob_gap", *["kl"] * bool(self.kl)]
            names += ["importance_capped"] * bool(self.lag)
        return names + ["value_loss"] * (self.update == "ppo")

    def train(self, job: Job) -> None:
        from worldloom.training.huggingface.loop import train_round

        train_round(self, job)

    def footprint(self, parameters: float) -> Footprint:
        networks, shards = 1 + (self.update == "ppo"), self.ranks if self.fsdp else 1
        downloaded = 2 * parameters
        if self.lora:
            frozen = parameters * (4 if self.precision == "fp32" or not self.gpus else 2)
            held, gathered, checkpoint = networks * frozen, frozen, 0.0
        else:  # in fp32: weights, gradients and two moments
            held, gathered = networks * 16 * parameters, 8 * parameters
            checkpoint = networks * 12 * parameters
        if self.kl and (self.lag or self.resident):  # the untrained model, beside all that stays
            held += frozen if self.lora else 4 * parameters
        on_cpu = 0 if self.gpus else held * self.ranks / shards / self.nodes
        # After a resume there are the last round's checkpoint, the saved state and the new one.
        return Footprint(gathered + on_cpu, held / shards, downloaded + 3 * checkpoint)

    def check_installed(self) -> None:
        require_libraries("train", "torch", "transformers", *(["peft"] if self.lora else []))

    def obstacle(self, setting: Setting) -> str | None:
        readable = [dataset.name for dataset in setting.datasets if dataset.table == self.table]
        for name in self.datasets or ():
            if name not in readable:
                return f"'{name}' is no dataset of {self.table}; {suggest(name, readable)}"
        if not readable:
            example = "filtered_bc" if self.update == "supervised" else "rl_groups"
            return f"`update: {self.update}` has no dataset to read; add one such as {example}"
        return self._agent_obstacle(setting.agents)

    def _agent_obstacle(self, agents: Sequence[object]) -> str | None:
        models = [agent for agent in agents if isinstance(agent, Model)]
        if self.update != "supervised":
            if not models:
                return (
                    f"`update: {self.update}` learns from a model's own tokens, and no agent is one"
                )
            if any(model.temperature == 0 for model in models):
                return "at temperature 0 the agent tries nothing new; raise its `temperature`"
        names = {model.model for model in models}
        if self.model is None and (len(names) != 1 or len(models) < len(agents)):
            return "the agents are not all one model, so give the `model` to train"
        for local in (model for model in models if isinstance(model, LocalModel)):
            if self.model not in (None, local.model):
                return f"the agent would load weights of {self.model} into {local.model}"
            if self.processor is None and local.processor and len(models) < len(agents):
                return "some agents are no model, so give it the model's `processor` settings too"
            if self.processor not in (None, local.processor):
                return "its `processor` differs from the agent's, and would give other tokens"
        return None
