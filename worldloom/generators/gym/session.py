"""Driving one Gymnasium environment, whatever types it returns."""

import io
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from worldloom.core.errors import InputError
from worldloom.generators.gym.actions import value_of
from worldloom.generators.gym.observations import as_pixels


class Step(NamedTuple):
    """What `gymnasium.Env.step` returned, apart from the observation."""

    reward: float
    terminated: bool
    truncated: bool
    is_success: bool | None  # None if the info does not say


class Session:
    """One episode in `env`, which is reset with `reset_seed`."""

    def __init__(self, env: Any, reset_seed: int, seed: int) -> None:
        self.env = env
        self.observation, _ = env.reset(seed=reset_seed)
        # The rollouts of a group start alike, and then each has its own randomness.
        env.unwrapped.np_random = np.random.default_rng(seed)

    def step(self, given: int | str) -> Step:
        """Take a choice, counted from the first of a Discrete space, or another space's action."""
        space = self.env.action_space
        action = int(space.start) + given if isinstance(given, int) else value_of(space, given)
        self.observation, reward, terminated, truncated, info = self.env.step(action)
        if np.size(reward) != 1 or not np.isfinite(np.asarray(reward, float)):
            raise InputError(
                f"it returned the reward {reward}; register it with a wrapper that makes each "
                "reward one finite number"
            )
        info = info if isinstance(info, Mapping) else {}
        reported = info.get("is_success", info.get("success"))
        return Step(
            np.asarray(reward, float).item(),
            bool(terminated),
            bool(truncated),
            None if reported is None else bool(reported),
        )

    def terminal_output(self) -> str | None:
        """The `ansi` rendering, if the environment has one."""
        output = self.env.render() if self.env.render_mode == "ansi" else None
        if isinstance(output, io.StringIO):
            return output.getvalue()
        return output if isinstance(output, str) else None

    def pixels(self) -> np.ndarray:
        """The `rgb_array` rendering, or else an observation that is an image."""
        renders = "rgb_array" in render_modes(self.env)
        pixels = as_pixels(self.env.render() if renders else self.observation)
        if pixels is None:
            raise InputError(
                "it renders no `rgb_array` image, and its observation is not one; "
                "use `observation: text`"
            )
        return pixels


def render_modes(env: Any) -> list[str]:
    """The modes that an environment declares."""
    return list(env.metadata.get("render_modes") or ())
