"""The contract of a trainer."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from worldloom.agents import Agent
from worldloom.core.environment import Generator
from worldloom.core.plugins import Plugin
from worldloom.core.settings import Count, operational, refusal
from worldloom.supervision import Dataset
from worldloom.training.job import Job


def _rounds(value: Any) -> Any:
    if value in ("new", "all") or (type(value) is int and value >= 1):
        return value
    raise refusal(f"should be `new`, `all` or a number of rounds, not {value!r}")


Rounds = Annotated[Literal["new", "all"] | Count, BeforeValidator(_rounds)]
Weight = Annotated[float, Field(ge=0)]


def rounds_to_read(rounds: Rounds, job: Job) -> range:
    if isinstance(rounds, int):
        return range(max(job.round - rounds, 0) + 1, job.round + 1)
    trained = job.previous.round if job.previous and rounds == "new" else 0
    return range(trained + 1, job.round + 1)


class Setting(NamedTuple):
    """The parts of a recipe that a trainer has to fit."""

    environments: Mapping[str, Generator]
    agents: Sequence[Agent]  # all that explore train scenes, in any round
    datasets: Sequence[Dataset]  # of any round


class Footprint(NamedTuple):
    """The bytes that weights and their optimiser take."""

    memory: float = 0  # of one machine
    gpu_memory: float = 0  # of each GPU
    disk: float = 0  # of one machine


class Trainer(Plugin):
    """Trains the agent between rounds. Subclass it and implement `train`, which gets a `Job`.

    Its fields are its recipe keys. The inherited ones say where and how often it runs.
    """

    every: Count = 1
    """Trains in every n-th round."""
    lag: Annotated[int, Field(ge=0, le=64)] = 0
    """Round r + lag rolls out while round r trains, and so with weights that much older."""
    resident: bool | None = operational(None)
    """Whether it stays up between rounds, beside the servers. By default it does with a `lag`, or
    if this machine has `gpus` to spare for it."""
    state_every: Count = operational(10)
    """A resident trainer stores its optimiser with every n-th checkpoint, and with the last."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`auto` is bf16 on GPUs that have it."""
    fsdp: bool = operational(False)
    """Whether workers share out the weights, where each would otherwise hold a copy."""
    launcher: Literal["local", "ray", "kubernetes"] | None = operational(None)
    """By default `local`; in a submitted job, `kubernetes` if `gpus`, `nodes` or `image` is set."""
    gpus: Annotated[int, Field(ge=0)] | None = operational(None)
    """In all. By default each worker takes one, if the machine has them."""
    workers: Count | None = operational(None)
    """The ranks, in all. By default one for each of `gpus`."""
    nodes: Count = operational(1)
    """The pods of a Kubernetes job, which share the workers evenly."""
    image: str | None = operational(None)
    """That of a Kubernetes job. By default the cluster's."""
    retries: Annotated[int, Field(ge=0)] = operational(2)
    """How often Ray or Kubernetes resumes a training that failed."""
    keep_checkpoints: Annotated[int, Field(ge=2)] | None = operational(None)
    """How many of the newest are kept. By default all."""

    external: ClassVar[bool] = False
    """Whether `train` only calls another program, which has the GPUs and starts its own ranks."""

    @property
    def ranks(self) -> int:
        return 1 if self.external else self.workers or self.gpus or self.nodes

    @property
    def files_needed(self) -> Sequence[str]:
        """Files and folders beside the recipe, which a submitted job has to carry."""
        return ()

    @property
    def metric_names(self) -> Sequence[str]:
        """Patterns for the names that it logs, which are those that a curriculum may read."""
        return ("*loss*",)

    @model_validator(mode="after")
    def _placeable(self) -> Self:
        if self.external:
            for key in ("workers", "nodes", "fsdp", "precision"):
                if getattr(self, key) != Trainer.model_fields[key].default:
                    raise refusal("is up to the command, which runs once, on one machine", key)
        elif self.gpus and self.gpus != self.ranks:
            raise refusal(f"should equal gpus ({self.gpus}), as each takes one", "workers")
        if self.lag and self.resident is False:
            raise refusal(
                "a trainer with a `lag` works beside the rollouts; remove this", "resident"
            )
        if self.ranks % self.nodes:
            raise refusal(f"cannot share {self.ranks} workers evenly", "nodes")
        if self.nodes > 1 and self.launcher in ("local", "ray"):
            raise refusal(
                "applies only to `launcher: kubernetes`; Ray places workers itself", "nodes"
            )
        return self

    @abstractmethod
    def train(self, job: Job) -> None:
        """Runs on every rank. Rank 0 leaves the new weights in `job.output`.

        Leaving nothing there says that the round had nothing to learn from.
        """

    def footprint(self, parameters: float) -> Footprint:
        """What a model of this size takes, by which `submit` sizes the trainer's pods.

        By default there is disk for the bf16 model and three checkpoints with Adam's state.
        """
        return Footprint(disk=(2 + 3 * 14) * parameters)

    def check_installed(self) -> None:
        """Raise InputError if a library is missing, so that planning says so."""

    def obstacle(self, setting: Setting) -> str | None:
        """Why this trainer cannot work in a recipe, if it cannot."""
        return None
