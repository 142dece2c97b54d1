"""vLLM's engine in the worker's own process."""

from typing import Annotated, Any, ClassVar

from pydantic import Field

from worldloom.core.settings import operational
from worldloom.models.client import Client
from worldloom.models.local import LocalModel


class Vllm(LocalModel):
    """Each worker keeps an engine on its GPU, from its first task to the end of the run."""

    libraries: ClassVar[tuple[str, ...]] = ("vllm",)
    extra: ClassVar[str] = "vllm"

    arguments: dict[str, Any] = operational({})
    """Arguments for vLLM's engine, such as `max_model_len` or `gpu_memory_utilization`."""
    concurrency: Annotated[int, Field(ge=1, le=100_000)] = operational(256)
    """The most requests under way at once, over all of a run's workers."""

    def connect(self) -> Client:
        from worldloom.models.vllm.client import VllmClient

        return VllmClient(self)
