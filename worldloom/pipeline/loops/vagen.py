"""VAGEN's interface for third-party environments."""

import asyncio
import functools
from collections.abc import Mapping
from typing import Any

from worldloom.core.observations import IMAGE
from worldloom.core.parsing import parse_settings
from worldloom.core.settings import Json
from worldloom.pipeline.loops.episodes import AsyncEpisode, Play, Prompt
from worldloom.pipeline.stored.run import Run
from worldloom.storage.records import Split


class _Config(Play):
    environment: str | None = None
    """By default all of the run's."""
    split: Split = "train"

    def instances(self) -> list[Json]:
        return _instances(self.opened, self.environment, self.split)


class VagenEnvironment:
    """One of a run's instances, chosen by the seed. Its methods are called in the order below."""

    def __init__(self, env_config: Mapping[str, Any]) -> None:
        self._config = parse_settings(_Config, env_config, "env_config")
        self._rollout: AsyncEpisode | None = None

    async def reset(self, seed: int) -> tuple[Json, Json]:
        await self.close()
        instances = await asyncio.to_thread(self._config.instances)
        instance = instances[int(seed) % len(instances)]
        self._rollout = await AsyncEpisode.start(self._config, instance, int(seed))
        info = {key: instance[key] for key in ("environment", "scene", "instance")}
        return _observation(await self._rollout.prompt()), info

    async def system_prompt(self) -> Json:
        return {"obs_str": self._started.system}

    async def step(self, action_str: str) -> tuple[Json, float, bool, Json]:
        rollout = self._started
        turn, episode = await rollout.respond(action_str), rollout.episode
        done = episode.stop_reason is not None
        info = {
            "success": done and episode.success,  # VAGEN would end the episode on seeing it
            "stop_reason": episode.stop_reason,
            "error": turn.error,
            "rewards": dict(turn.rewards),
            "scores": dict(turn.scores or {}),
        }
        return _observation(await rollout.prompt()), float(turn.reward), done, info

    async def close(self) -> None:
        rollout, self._rollout = self._rollout, None
        if rollout:
            await rollout.close()

    @property
    def _started(self) -> AsyncEpisode:
        if self._rollout is None:
            raise RuntimeError("there is no episode; call reset first")
        return self._rollout


@functools.lru_cache(maxsize=32)
def _instances(run: Run, environment: str | None, split: str) -> list[Json]:
    return run.instances(environment, split)


def _observation(prompt: Prompt) -> Json:
    images = {"multi_modal_input": {IMAGE: prompt.images}} if prompt.images else {}
    return {"obs_str": prompt.text, **images}
