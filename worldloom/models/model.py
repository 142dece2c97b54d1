"""The settings that every kind of model has."""

import threading
from abc import abstractmethod
from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import Field, PrivateAttr

from worldloom.core.errors import InputError
from worldloom.core.plugins import Plugin
from worldloom.core.settings import Count, operational
from worldloom.models.client import Ability, Client
from worldloom.storage.records import Checkpoint


class Model(Plugin):
    """A language or vision-language model, and how it is sampled."""

    model: Annotated[str, Field(min_length=1)]
    """Its name, on the Hugging Face Hub or at a server, or a folder."""
    temperature: Annotated[float, Field(ge=0)] = 1.0
    """At 0 the likeliest token is taken."""
    top_p: Annotated[float, Field(gt=0, le=1)] = 1.0
    """Tokens are sampled from the likeliest ones that hold this much of the probability."""
    max_tokens: Count = 512
    """The longest reply."""
    concurrency: Annotated[int, Field(ge=1, le=100_000)] = operational(64)
    """The most requests under way at once, over all of a run's workers."""

    _checkpoint: Checkpoint | None = PrivateAttr(None)

    @property
    def checkpoint(self) -> Checkpoint | None:
        return self._checkpoint

    @property
    def version(self) -> str:
        """Names the weights."""
        return self._checkpoint.version if self._checkpoint else self.model

    def trained(self, checkpoint: Checkpoint) -> Self:
        """This model with a checkpoint's weights, or with its adapter."""
        copy = self.model_copy()
        copy._checkpoint = checkpoint
        return copy

    def client(self) -> Client:
        """Cheap after the first call in a process, which may load weights."""
        with _connecting:
            return self.connect()

    @abstractmethod
    def connect(self) -> Client:
        """Make a client. What is costly in it should be kept for the next."""

    def check_installed(self) -> None:
        """Raise InputError if a library is missing. This loads and asks nothing."""

    def check(self, needs: Mapping[Ability, str]) -> None:
        """Raise InputError unless the model can do all that is needed, each for the reason given.

        This may ask a server, but loads no weights.
        """
        if not needs:
            self.lacks(None)
        for ability, why in needs.items():
            if cause := self.lacks(ability):
                raise InputError(f"{why}, which needs {ability}, but {cause}")

    def lacks(self, ability: Ability | None) -> str | None:
        """Why the model does not have an ability, if it does not. Raises a WorldloomError if the
        model cannot be had at all, which is all that None asks."""
        return None


_connecting = threading.RLock()
