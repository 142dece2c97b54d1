"""Short random rollouts that show, before any work, whether and how an environment can be used."""

import contextlib
import random
import sys
from typing import Any, NamedTuple

from worldloom.core.errors import InputError
from worldloom.core.settings import Json
from worldloom.generators.gym import actions
from worldloom.generators.gym.observations import MOST_LISTED, as_state, count_numbers
from worldloom.generators.gym.session import Session, Step
from worldloom.generators.gym.settings import GymSettings
from worldloom.generators.gym.terminal import moves_cursor

_EPISODES, _STEPS = 12, 25
# The documented goals of those of Gymnasium's own environments that give no reward for one.
_GOALS = {
    "Acrobot": "ending",
    "CartPole": "lasting",
    "CliffWalking": "ending",
    "CliffWalkingSlippery": "ending",
    "MountainCar": "ending",
}


class _Rollout(NamedTuple):
    states: list[str]
    steps: list[Step]
    error: str | None


def try_out(settings: GymSettings) -> Json:
    """What a scene's spec records about the environment. Raises InputError if it is unusable."""
    # Environments print, and a command's standard output may be JSON.
    with contextlib.redirect_stdout(sys.stderr):
        with settings.make() as env:
            space, registration = actions.describe_space(env.action_space), env.spec
            rollouts = _roll_out(env, settings, space)
        with settings.make() as env:
            is_repeatable = _roll_out(env, settings, space) == rollouts
    errors = [rollout.error for rollout in rollouts if rollout.error]
    if 2 * len(errors) > len(rollouts):
        raise InputError(
            f"it failed in {len(errors)} of {len(rollouts)} random episodes, with {errors[0]}. "
            "It must reset, render and accept every action in its space; fix it or its `arguments`"
        )
    return {
        **space,
        "deterministic": is_repeatable and not getattr(registration, "nondeterministic", False),
        **_goal(registration, [step for rollout in rollouts for step in rollout.steps]),
    }


def _roll_out(env: Any, settings: GymSettings, space: Json) -> list[_Rollout]:
    rollouts = []
    for seed in range(_EPISODES):
        rng, states, steps, error = random.Random(seed), [], list[Step](), None
        try:
            session = Session(env, seed, seed)
            states += [as_state(session.observation), _shown(session, settings)]
            for _ in range(_STEPS):
                count = space["actions"]
                action = rng.randrange(count) if count else actions.sample(space, rng)
                steps.append(step := session.step(action))
                states.append(as_state(session.observation))
                if step.terminated or step.truncated:
                    break
            states.append(_shown(session, settings))
        except InputError:
            raise
        except Exception as failure:  # an occasional one is left to the run's failure budget
            error = f"{type(failure).__name__}: {failure}".rstrip(":. ")
        rollouts.append(_Rollout(states, steps, error))
    return rollouts


def _shown(session: Session, settings: GymSettings) -> str:
    """Identifies the rendering that the agent would see, once that is known to be usable."""
    if settings.observation != "text":
        return as_state(session.pixels())
    output = session.terminal_output()
    if output is not None and not moves_cursor(output):
        return output
    if (count := count_numbers(session.observation)) > MOST_LISTED:
        raise InputError(
            f"its observation has {count:,} numbers, and text may list {MOST_LISTED:,}; use "
            "`observation: image`, or register it with a wrapper that makes the observation smaller"
        )
    return ""


def _goal(registration: Any, steps: list[Step]) -> Json:
    """How to recognise success when a step's info does not report it."""
    if any(step.is_success is not None for step in steps):
        return {}
    is_builtin = str(getattr(registration, "entry_point", "")).startswith("gymnasium.envs.")
    if is_builtin and registration.name in _GOALS:
        return {"goal": _GOALS[registration.name]}
    # Where most steps are rewarded for surviving, the last one's reward marks no goal.
    rewards = [step.reward for step in steps if not step.terminated]
    rewards_survival = 2 * sum(reward > 0 for reward in rewards) > len(rewards)
    return {"goal": "reward", "step_reward": max(rewards) if rewards_survival else 0.0}
