"""Refusing counts that no run could reach, before any memory or time is spent on them.

The limits are a check of the plan and not of the settings' types, so stored recipes still load.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from pydantic import BaseModel

from worldloom.core.util.trees import Key, settings_within
from worldloom.pipeline.planning.plan import Plan
from worldloom.supervision import GraphDataset

# The driver holds a round's draws and tasks, and the names of all scenes, in memory.
MOST_SCENES = 10**7
MOST_IN_A_SCENE = 10**7  # instances, all of which one task draws
MOST_INSTANCES = 10**9
MOST_EPISODES = 10**8  # in a round
MOST_GROUP = 10**5  # one task holds a whole group
MOST_WORK_ITEMS = 10**7  # in a round
MOST_TURNS = 10**10  # in a round
MOST_SAMPLES = 10**8  # of one dataset in a round
MOST_IN_A_RUN = 10**10  # episodes, turns of a `steps` budget, or one dataset's samples
MOST_OF_ANY_COUNT = 10**9
# No horizon takes so few past a limit, which spares foreseeing the horizons of many rounds.
_FEW_EPISODES = 10**5

_Factors = dict[Key, int]


class _Limit(NamedTuple):
    what: str
    most: int
    factors: _Factors  # the keys whose product it bounds


def check_limits(plan: Plan) -> None:
    """Raise InputError, naming the key, for a count or a product of counts that is too large."""
    for limits in (_scenes, _rounds, _samples, _evaluation, _other_counts):
        for what, most, factors in limits(plan):
            if (total := math.prod(factors.values())) > most and not _is_under_way(plan, factors):
                key = max(factors, key=factors.__getitem__)
                terms = [f"{'.'.join(k)} is {n:,}" for k, n in factors.items() if n != 1]
                product = f" ({', '.join(terms)})" if len(terms) > 1 else ""
                raise plan.error(
                    key,
                    f"asks for {total:,} {what}{product}, and the limit is {most:,}; "
                    "lower it, or divide the work among several runs",
                )


def _is_under_way(plan: Plan, factors: _Factors) -> bool:
    """A run that has finished a step of a round with these very counts may go on."""
    is_changed = any(key[: len(new)] == new for key in factors for new in plan.changed)
    return not is_changed and any(manifest.round for manifest in plan.log.manifests)


def _scenes(plan: Plan) -> Iterator[_Limit]:
    for name, generator in plan.recipe.environments.items():
        scenes = _scene_count(plan, name)
        yield _Limit("scenes", MOST_SCENES, scenes)
        each: _Factors = {
            ("environments", name, "instances_per_scene"): generator.instances_per_scene
        }
        yield _Limit("instances in a scene", MOST_IN_A_SCENE, each)
        yield _Limit("instances", MOST_INSTANCES, scenes | each)


def _scene_count(plan: Plan, name: str) -> _Factors:
    count = plan.environments[name].scenes.procedural or 1
    return {("environments", name, "scenes", "procedural"): count}


def _rounds(plan: Plan) -> Iterator[_Limit]:
    if not plan.explored:
        return
    curriculum = plan.recipe.curriculum
    rounds: _Factors = {("curriculum", "rounds"): curriculum.rounds}
    turns: _Factors
    yield _Limit(
        "rollouts of one instance", MOST_GROUP, {("curriculum", "group"): curriculum.group}
    )
    if curriculum.steps:  # each turn may be an episode of its own, and is drawn as one
        turns = {("curriculum", "steps"): curriculum.steps}
        yield _Limit("turns in a round", MOST_EPISODES, turns)
        yield _Limit("turns in all", MOST_IN_A_RUN, turns | rounds)
    else:
        episodes: _Factors = {("curriculum", "episodes"): curriculum.episodes or 0}
        yield _Limit("episodes in a round", MOST_EPISODES, episodes)
        yield _Limit("episodes in all", MOST_IN_A_RUN, episodes | rounds)
        if (curriculum.episodes or 0) <= _FEW_EPISODES:
            return
        ends = (plan.schedule.horizons(round) for round in (1, plan.schedule.rounds.last))
        longest = max((n for horizons in ends for n in horizons.values()), default=1)
        turns = episodes | {("curriculum", "horizon"): longest}
        yield _Limit("turns in a round", MOST_TURNS, turns)
    if size := curriculum.turns_per_task:
        groups = (curriculum.steps or curriculum.episodes or 0) // curriculum.group
        items = min(groups, math.prod(turns.values()) // size)
        key = ("curriculum", "turns_per_task")
        if items > MOST_WORK_ITEMS and not _is_under_way(plan, turns | {key: size}):
            problem = f"cuts a round into {items:,} tasks, and the limit is {MOST_WORK_ITEMS:,}"
            raise plan.error(key, f"{problem}; raise it")


def _samples(plan: Plan) -> Iterator[_Limit]:
    rounds: _Factors = {("curriculum", "rounds"): plan.recipe.curriculum.rounds}
    for number, dataset in enumerate(plan.recipe.datasets):
        if not isinstance(dataset, GraphDataset):
            continue
        key = ("datasets", str(number))
        sizes: list[_Factors] = [{(*key, "samples"): dataset.samples or 0}]
        if dataset.per_scene:
            names = (name for name in plan.environments_for(dataset) if name in plan.environments)
            sizes = [
                {(*key, "per_scene"): dataset.per_scene} | _scene_count(plan, n) for n in names
            ]
        for samples in sizes:
            yield _Limit("samples in a round", MOST_SAMPLES, samples)
            if dataset.every == 1:
                yield _Limit("samples in all", MOST_IN_A_RUN, samples | rounds)


def _evaluation(plan: Plan) -> Iterator[_Limit]:
    if settings := plan.recipe.evaluate:
        rollouts: _Factors = {("evaluate", "rollouts"): settings.rollouts}
        episodes = rollouts | {("evaluate", "instances"): settings.instances or 1}
        longest = max([settings.horizon, *settings.horizons])
        yield _Limit("rollouts of one instance", MOST_GROUP, rollouts)
        yield _Limit("episodes in an evaluation", MOST_EPISODES, episodes)
        yield _Limit(
            "turns in an evaluation", MOST_TURNS, episodes | {("evaluate", "horizon"): longest}
        )


def _other_counts(plan: Plan) -> Iterator[_Limit]:
    """The whole numbers of Worldloom's own sections. A plug-in's may be sizes in bytes."""
    for where, section in settings_within(plan.recipe, BaseModel):
        if not type(section).__module__.startswith("worldloom."):
            continue
        for name, value in section:
            numbers = [n for n in (value if isinstance(value, list) else [value]) if type(n) is int]
            if numbers and name not in ("seed", "user") and not name.endswith("_bytes"):
                yield _Limit("of them", MOST_OF_ANY_COUNT, {(*where, name): max(numbers)})
