"""Which servers a recipe asks for, and the command that starts one."""

import json
from typing import NamedTuple

from pydantic import BaseModel

from worldloom.agents import Agent
from worldloom.core.errors import WorldloomError
from worldloom.core.util.trees import settings_within
from worldloom.models.local import adapter_rank_limit
from worldloom.models.openai import OpenAI
from worldloom.models.serving import Serve
from worldloom.storage.files import Store
from worldloom.storage.records import Checkpoint

_ADAPTER = "adapter_config.json"


class Fleet(NamedTuple):
    """The replicas of one model."""

    model: OpenAI
    serve: Serve
    section: tuple[str, ...]  # the first recipe section that serves this model
    learns: bool  # whether the model is an agent's, and so loads each new checkpoint

    @property
    def key(self) -> str:
        return self.serve.key(self.model.model)

    @property
    def api_key(self) -> str | None:
        return self.model.api_key.get_secret_value() if self.model.api_key else None

    def command(
        self, host: str, port: int, checkpoint: Checkpoint | None = None, folder: str = ""
    ) -> list[str]:
        """A server names its weights by version, so a request for stale weights fails."""
        base = self.model.model
        if checkpoint is None:
            weights = [base, "--served-model-name", base]
        elif rank := adapter_rank(checkpoint):
            weights = [base, "--served-model-name", base, "--enable-lora"]
            weights += ["--max-lora-rank", str(rank)]
            weights += ["--lora-modules", f"{checkpoint.version}={folder}"]
        else:
            weights = [folder, "--served-model-name", checkpoint.version]
        address = ["--host", host, "--port", str(port)]
        address += ["--tensor-parallel-size", str(self.serve.gpus)] if self.serve.gpus > 1 else []
        # Otherwise the model's generation config would change the recipe's sampling.
        sampling = ["--generation-config", "vllm"]
        return [*self.serve.command, *weights, *address, *sampling, *self.serve.arguments]


def fleets_of(settings: BaseModel) -> list[Fleet]:
    fleets: dict[str, Fleet] = {}
    for section, model in settings_within(settings, OpenAI):
        if model.serve:
            fleet = Fleet(model, model.serve, (*section, "serve"), isinstance(model, Agent))
            if fleet.key not in fleets or fleet.learns > fleets[fleet.key].learns:
                fleets[fleet.key] = fleet
    return list(fleets.values())


def adapter_rank(checkpoint: Checkpoint | None) -> int | None:
    """The `--max-lora-rank` that a checkpoint needs, or None if it is no adapter."""
    if checkpoint is None or _ADAPTER not in checkpoint.files:
        return None
    try:
        return adapter_rank_limit(json.loads(Store(checkpoint.url).read(_ADAPTER)))
    except (FileNotFoundError, LookupError, TypeError, ValueError) as error:
        raise WorldloomError(f"{checkpoint.url}/{_ADAPTER} gives no rank `r`") from error
