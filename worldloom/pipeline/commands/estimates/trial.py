"""A scale model of one environment's round, played in a temporary folder with no model."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from worldloom.agents import AGENTS, Agent
from worldloom.core.errors import InputError
from worldloom.core.seeds import seeded
from worldloom.engines.engine import Call, Engine, Workers, Workload
from worldloom.pipeline.commands.estimates.rates import Rates
from worldloom.pipeline.driver import run
from worldloom.pipeline.planning.plan import Plan
from worldloom.pipeline.recipe.document import Document
from worldloom.pipeline.recipe.loading import LoadedRecipe
from worldloom.pipeline.recipe.model import Recipe
from worldloom.storage.shards import read_table
from worldloom.supervision import GraphDataset

_MAX_HORIZON, _SCENES, _SAMPLES, _SECONDS = 30, 3, 6, 120.0


class NoRatesError(Exception):
    """An environment's cost could not be measured. The recipe is valid all the same."""


class Trial(NamedTuple):
    rates: Rates
    opening: list[str]  # an episode's first messages


class _InProcess(Engine):
    """Worker processes would take longer to start than the trial takes."""

    def start(self, workload: Workload) -> AbstractContextManager[Workers]:
        return nullcontext(self)

    def map(
        self, calls: Sequence[Call], deadline: float, stage: str = "", most: int | None = None
    ) -> Iterator[tuple[int, Any]]:
        return enumerate(call() for call in calls)


def is_scripted(agent: Agent) -> bool:
    return agent.slots is None and type(agent).trained is Agent.trained


def run_trial(plan: Plan, name: str, agent: Agent, horizon: int, folder: Path) -> Trial:
    """Generated scenes stand in for those of files, and a scripted agent for any other."""
    generator, horizon = plan.environments[name], min(horizon, _MAX_HORIZON)
    scenes = generator.scenes.model_copy(update={"procedural": _SCENES, "path": None})
    small = {"scenes": scenes, "instances_per_scene": min(generator.instances_per_scene, 6)}
    unset = dict.fromkeys(("instances", "agent", "horizon"))
    generator = generator.model_copy(update=small | unset)
    try:
        spec = generator.draw_scene(seeded(0)).spec
    except InputError as error:
        raise NoRatesError(f"there was no trial: {error}") from error
    if reason := generator.scene_class(generator, name, spec, None).unreplayable:
        raise NoRatesError(f"there was no trial: {reason}")
    # Rewards may ask a model, and add little to any count.
    rules = agent.rules and agent.rules.model_copy(update={"rewards": []})
    if not is_scripted(agent):
        frontier = AGENTS.parse("frontier")
        agent = AGENTS.parse("random") if frontier.obstacle(generator) else frontier
    # An environment's size of task is the one hint at what its turns cost.
    group = min(plan.recipe.curriculum.group, 4)
    groups = max(_SCENES, min(generator.turns_per_task // (10 * horizon * group), 24))
    sizes = {"samples": _SAMPLES, "per_scene": None, "environments": None, "every": 1}
    datasets = [
        dataset.model_copy(update=sizes)
        for dataset in plan.recipe.datasets
        if isinstance(dataset, GraphDataset) and name in plan.environments_for(dataset)
    ]
    recipe = Recipe.model_validate(
        {
            "seed": plan.recipe.seed,
            "output": str(folder),
            "environments": {name: generator},
            "splits": {"train": 1.0},
            "agent": agent.model_copy(update={"rules": rules}),
            "curriculum": {"episodes": groups * group, "group": group, "horizon": horizon},
            "datasets": datasets,
            "engine": _InProcess(kind="local"),
            "deadlines": {"episode": _SECONDS},
        }
    )
    trial_run = run(LoadedRecipe(recipe, Document("{}", "the trial"), plan.loaded.folder))
    instance = read_table("instances", trial_run.log.shards("instances")[:1]).to_pylist()[0]
    with trial_run.environment(instance, horizon, rules=rules, trust=True) as episode:
        opening = [message.content for message in episode.messages()]
    return Trial(Rates(trial_run.log, name), opening)
