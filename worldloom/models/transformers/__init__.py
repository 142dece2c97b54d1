"""A Hugging Face model in the worker's own process."""

from typing import Annotated, ClassVar

from pydantic import Field

from worldloom.core.settings import Count, operational
from worldloom.models.client import Client
from worldloom.models.local import LocalModel


class Transformers(LocalModel):
    """Runs in each worker, on its CPU or its GPU, and batches the requests that wait."""

    libraries: ClassVar[tuple[str, ...]] = ("torch", "transformers")
    extra: ClassVar[str] = "train"

    device: str = operational("auto")
    """Such as `cpu` or `cuda:1`. By default a GPU, if there is one."""
    batch_size: Count = operational(8)
    """The most sequences in one pass. A batch that runs out of memory is halved."""
    concurrency: Annotated[int, Field(ge=1, le=100_000)] = operational(16)
    """The most requests under way at once, over all of a run's workers."""

    def connect(self) -> Client:
        from worldloom.models.transformers.client import TransformersClient

        return TransformersClient(self)
