"""Episodes for a trainer's event loop, which must never wait for a simulator or a judge."""

import asyncio
import functools
import threading
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Self

from PIL import Image

from worldloom.agents.episode import Episode, Turn
from worldloom.agents.rules import Rules
from worldloom.core.observations import Message, Picture
from worldloom.core.settings import Count, Settings
from worldloom.models import Completion
from worldloom.models.chat import with_tools_as_text
from worldloom.pipeline.stored.run import Run, open_run
from worldloom.render.images import decode_image

_open_lock = threading.Lock()
_render_thread = ThreadPoolExecutor(1)  # renderers belong to one thread


class Play(Settings):
    """What a trainer's configuration says of the episodes to play."""

    run: str
    horizon: Count = 10
    rules: Rules | None = None
    trust: bool = False
    """Allows importing the modules, and reaching the live sites, that the run names."""

    @property
    def opened(self) -> Run:
        with _open_lock:
            return _opened(self.run)


class Prompt(NamedTuple):
    text: str  # with one mark for each image
    images: list[Image.Image]


class AsyncEpisode:
    def __init__(self, episode: Episode) -> None:
        self.episode = episode

    @classmethod
    async def start(cls, settings: Play, instance: Mapping[str, Any], seed: int) -> Self:
        def start() -> Episode:
            return settings.opened.environment(
                instance, settings.horizon, seed=seed, rules=settings.rules, trust=settings.trust
            )

        return cls(await asyncio.to_thread(start))

    @property
    def system(self) -> str:
        """These trainers have no tools, so any are described here, and called in text."""
        episode = self.episode
        return with_tools_as_text([Message("system", episode.system)], episode.tools)[0].content

    async def prompt(self) -> Prompt:
        """What the agent is to answer next or, once the episode is over, what it led to."""
        [(_, text, pictures)] = with_tools_as_text(self.episode.latest_messages(), None)
        loop = asyncio.get_running_loop()
        return Prompt(text, await loop.run_in_executor(_render_thread, _render, pictures))

    async def respond(self, reply: str | Completion) -> Turn:
        return await asyncio.to_thread(self.episode.respond, reply)

    async def close(self) -> None:
        await asyncio.to_thread(self.episode.close)


def _render(pictures: Iterable[Picture]) -> list[Image.Image]:
    return [Image.fromarray(decode_image(picture.draw().data)) for picture in pictures]


@functools.lru_cache(maxsize=8)
def _opened(url: str) -> Run:
    """Trainers make an environment for each episode, and these share their scenes."""
    return open_run(url)
