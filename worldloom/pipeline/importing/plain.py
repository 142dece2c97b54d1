"""Episodes in plain JSON Lines, for any environment. `docs/guides/import.md` has the keys."""

from collections.abc import Iterator
from typing import Annotated, Self

from pydantic import Field, model_validator

from worldloom.agents.replies import format_reply
from worldloom.core.observations import IMAGE
from worldloom.core.settings import Json, Settings, refusal
from worldloom.pipeline.importing.logged import (
    Entry,
    LoggedEpisode,
    LoggedObservation,
    LoggedTurn,
    Place,
)
from worldloom.storage.files import Store, absolute
from worldloom.storage.lines import json_lines


class _Observation(Settings):
    state: Json | None = None
    image: str | None = None
    observation: str | None = None

    def logged(self, folder: str) -> LoggedObservation:
        """The image is the observation's first. One with no mark gets it at its end."""
        text = IMAGE if self.image and self.observation is None else self.observation
        if self.image and text is not None and IMAGE not in text:
            text = f"{text}\n{IMAGE}"
        images: list[str | None] = [None] * (text or "").count(IMAGE)
        if self.image:
            images[0] = absolute(self.image, folder)
        return LoggedObservation(self.state, text, images, 0 if images else None)


class _Turn(_Observation):
    actions: list[str] | None = None
    reply: str | None = None
    reward: float | None = None

    @model_validator(mode="after")
    def _did_something(self) -> Self:
        if self.actions is None and self.reply is None:
            raise refusal("needs `actions` or a `reply`")
        return self


class _Episode(Settings):
    scene: Annotated[str, Field(min_length=1, max_length=300)]
    spec: Json | None = None
    overview: str | None = None
    instance: Json | None = None
    seed: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    start: _Observation = _Observation()
    turns: list[_Turn]
    horizon: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    success: bool | None = None
    reward: float | None = None
    policy: str = "imported"

    @model_validator(mode="after")
    def _begins_somewhere(self) -> Self:
        if self.instance is None and self.start.state is None:
            raise refusal("needs an `instance`, or a `start` with a `state`")
        return self


def read_plain_log(url: str) -> Iterator[Entry]:
    folder = Store.around(url)[0].url
    for number, value in json_lines(url):
        place = Place(url, number)
        line = place.validated(_Episode, value)
        turns = [
            LoggedTurn(
                format_reply(turn.actions or ()) if turn.reply is None else turn.reply,
                turn.actions,
                turn.logged(folder),
                turn.reward,
            )
            for turn in line.turns
        ]
        yield LoggedEpisode(
            place,
            opening=line.start.logged(folder),
            turns=turns,
            overview=line.overview and absolute(line.overview, folder),
            **line.model_dump(exclude={"start", "turns", "overview"}),
        )
