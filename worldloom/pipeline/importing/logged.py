"""Episodes as a log tells them, before any of it is believed. Every format is read into these."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from worldloom.core.errors import InputError
from worldloom.core.settings import Json, explain

M = TypeVar("M", bound=BaseModel)


class Place(NamedTuple):
    file: str
    line: int | None = None  # from 1; None where the whole file is one episode

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}" if self.line else self.file

    def error(self, problem: str) -> InputError:
        return InputError(f"{self}: {problem}")

    def validated(self, model: type[M], value: object) -> M:
        try:
            return model.model_validate(value)
        except ValidationError as error:
            raise self.error(first_problem(error)) from error


class LoggedObservation(NamedTuple):
    """What the agent was shown at one moment."""

    state: Json | None = None
    text: str | None = None  # with one mark for each image
    images: Sequence[str | None] = ()  # URLs, or None for those that were not saved
    own: int | None = None  # which of the images shows the state


class LoggedTurn(NamedTuple):
    reply: str
    actions: Sequence[str] | None = None  # if None, they are in the reply, and may have failed
    observation: LoggedObservation = LoggedObservation()
    reward: float | None = None


class LoggedEpisode(NamedTuple):
    place: Place
    scene: str
    opening: LoggedObservation
    turns: Sequence[LoggedTurn]
    spec: Json | None = None  # of the scene
    overview: str | None = None  # the URL of the image that `spec` speaks of
    instance: Json | None = None
    seed: int | None = None
    horizon: int | None = None
    success: bool | None = None
    reward: float | None = None
    stop_reason: str | None = None
    policy: str = "imported"


class Skipped(NamedTuple):
    """A well-formed entry that is not imported."""

    place: Place
    reason: str
    detail: str


Entry = LoggedEpisode | Skipped


def first_problem(error: Exception) -> str:
    """An error about a value from a log, in one line."""
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        return f"{key}: {explain(first)}" if key else explain(first)
    return str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
