"""Which servers a recipe asks for, and the command that starts one."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic import BaseModel

from worldloom.agents import Agent
from worldloom.core.errors import WorldloomError
from worldloom.models.openai import OpenAI
from worldloom.models.serving import Serve
from worldloom.storage.files import Store
from worldloom.storage.records import Checkpoint

_ADAPTER = "adapter_config.json"
_ADAPTER_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)  # the limits that vLLM takes


class Fleet(NamedTuple):
    """The replicas of one model."""

    model: OpenAI
    serve: Serve
    section: tuple[str, ...]  # the first in the recipe that asks for it
    learns: bool  # whether it is an agent's, and so takes each new checkpoint

    @property
    def key(self) -> str:
        return self.serve.key(self.model.model)

    def command(
        self, host: str, port: int, checkpoint: Checkpoint | None = None, folder: str = ""
    ) -> list[str]:
        """A server names its weights by their version, so asking for others is an error."""
        base = self.model.model
        if checkpoint is None:
            weights = [base, "--served-model-name", base]
        elif _ADAPTER in checkpoint.files:
            weights = [base, "--served-model-name", base, "--enable-lora"]
            weights += ["--max-lora-rank", str(_rank_limit(checkpoint))]
            weights += ["--lora-modules", f"{checkpoint.version}={folder}"]
        else:
            weights = [folder, "--served-model-name", checkpoint.version]
        place = ["--host", host, "--port", str(port)]
        place += ["--tensor-parallel-size", str(self.serve.gpus)] if self.serve.gpus > 1 else []
        # Or else a model's own file would change the sampling that the recipe asks for.
        sampling = ["--generation-config", "vllm"]
        return [*self.serve.command, *weights, *place, *sampling, *self.serve.arguments]


def fleets_of(settings: BaseModel) -> list[Fleet]:
    fleets: dict[str, Fleet] = {}
    for fleet in _asked_for(settings, ()):
        if fleet.key not in fleets or fleet.learns > fleets[fleet.key].learns:
            fleets[fleet.key] = fleet
    return list(fleets.values())


def _asked_for(value: Any, section: tuple[str, ...]) -> Iterator[Fleet]:
    if isinstance(value, OpenAI) and value.serve:
        yield Fleet(value, value.serve, (*section, "serve"), isinstance(value, Agent))
    if isinstance(value, BaseModel | dict | list):
        for key, child in enumerate(value) if isinstance(value, list) else dict(value).items():
            yield from _asked_for(child, (*section, str(key)))


def _rank_limit(checkpoint: Checkpoint) -> int:
    try:
        config = json.loads(Store(checkpoint.url).read(_ADAPTER))
        rank = max([config["r"], *(config.get("rank_pattern") or {}).values()])
        return min(limit for limit in _ADAPTER_RANKS if limit >= rank)
    except (FileNotFoundError, LookupError, TypeError, ValueError) as error:
        raise WorldloomError(
            f"{checkpoint.url}/{_ADAPTER} must give a rank `r` of at most {_ADAPTER_RANKS[-1]}"
        ) from error
