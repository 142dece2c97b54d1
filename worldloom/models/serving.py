"""The `serve` key: vLLM servers that the driver starts for a model, and where they are found."""

import json
import os
from typing import Annotated

from pydantic import Field

from worldloom.core.errors import InputError
from worldloom.core.seeds import stable_id
from worldloom.core.settings import Count, Positive, Settings

# Set by the driver. Engines pass it on to their workers, as they do all that start like this.
ADDRESSES = "WORLDLOOM_SERVERS"


class Serve(Settings):
    """vLLM servers that last as long as the run, on this machine or beside a submitted job."""

    replicas: Annotated[int, Field(ge=1, le=1000)] = 1
    """How many servers are started."""
    gpus: Annotated[int, Field(ge=0)] = 1
    """For each replica. Several share the model by tensor parallelism."""
    arguments: list[str] = []
    """Further ones for vLLM, such as `--max-model-len=16384`."""
    command: Annotated[list[str], Field(min_length=1)] = ["vllm", "serve"]
    """What starts a server. The weights' name or folder follows it."""
    image: str = "vllm/vllm-openai:v0.32.0"
    """The pods' image in a submitted job. It need not hold Worldloom."""
    start_minutes: Positive = 60.0
    """How long the servers may take to answer, any wait for GPUs included."""
    restarts: Count = 3
    """How often a server may fail before it first answers."""

    def key(self, model: str) -> str:
        """Sections that serve one model in the same way share their servers."""
        return stable_id(model, self.model_dump_json())[:6]

    def endpoints(self, model: str) -> list[str]:
        urls = json.loads(os.environ.get(ADDRESSES, "{}")).get(self.key(model))
        if not urls:
            raise InputError(
                f"no servers were started for {model}: only the commands that run a recipe follow "
                "`serve`; give `endpoints` in its place"
            )
        return urls
