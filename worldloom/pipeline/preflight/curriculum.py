"""A curriculum against the rest of its recipe: all that it names exists, and has an effect."""

from collections.abc import Iterator
from itertools import product
from operator import attrgetter

from worldloom.core.abilities import HasState
from worldloom.core.environment import Generator
from worldloom.core.errors import suggest
from worldloom.curricula.filters import FILTER_METRICS
from worldloom.curricula.horizons import ByDistance
from worldloom.curricula.logic import UNSTAGED
from worldloom.curricula.problems import Problem, conditions_in, stage_problems, unknown_metric
from worldloom.pipeline.planning.plan import Plan
from worldloom.pipeline.recipe.stages import SECTIONS
from worldloom.pipeline.stored.status import GRAPH_METRICS

# By the start of their names, so that a refusal can say what is missing.
_MEASURED_WITH = {key: spec.metrics for key, spec in SECTIONS.items()}
_MEASURED_WITH["evaluate.datasets"] = ("validation_accuracy",)
_MEASURED_WITH["curriculum.filter"] = FILTER_METRICS


def check_curriculum(plan: Plan) -> None:
    for check in (_stages, _stage_effects, _lengths, _metrics, _filter):
        for key, problem in check(plan):
            raise plan.error(("curriculum", *map(str, key)), problem)
    sections = {(key,): getattr(plan.recipe, key, None) for key in SECTIONS}
    datasets = {("datasets", str(n)): section for n, section in enumerate(plan.recipe.datasets)}
    rounds = plan.recipe.curriculum.rounds
    for where, section in (*sections.items(), *datasets.items()):
        if section and section.every > rounds:
            raise plan.error(
                (*where, "every"),
                f"round {section.every} never comes, since curriculum.rounds is {rounds}; "
                "lower this, or raise that",
            )


def rewritten_rounds(plan: Plan) -> Iterator[tuple[tuple[str, ...], str]]:
    """A schedule that spells out each round must agree with those that were played."""
    curriculum, names = plan.curriculum, [stage.name for stage in plan.recipe.curriculum.stages]
    for manifest in (m for m in plan.log.manifests if m.round <= plan.schedule.rounds.begun):
        for name in manifest.horizons.keys() & plan.environments.keys():
            state, turns = plan.schedule.rounds.state(manifest.round), manifest.horizons[name]
            stage = curriculum.stage(state)
            schedule = curriculum.schedule(stage, name)
            if schedule.names_rounds and turns not in curriculum.horizons(state, name).values():
                key: tuple[str, ...] = ("curriculum",)
                if plan.environments[name].horizon:
                    key = ("environments", name)
                elif stage.horizon:
                    key += ("stages", str(names.index(stage.name)))
                problem = f"round {manifest.round} had {turns} turns; keep that in the list"
                yield (*key, "horizon"), problem


def _stages(plan: Plan) -> Iterator[Problem]:
    curriculum = plan.recipe.curriculum
    if curriculum.stages and not plan.explored:
        yield ("stages",), "with `from`, nothing is played unless there is an `agent`"
    if curriculum.stages and "rounds" not in curriculum.model_fields_set:
        yield ("stages",), "a stage has no `rounds`, so give curriculum.rounds, the most of all"
    specs = {name: plan.curriculum.environments[name] for name in plan.explored}
    yield from stage_problems(curriculum, specs)


def _stage_effects(plan: Plan) -> Iterator[Problem]:
    stages, names = (
        plan.recipe.curriculum.stages,
        [dataset.name for dataset in plan.recipe.datasets],
    )
    for number, stage in enumerate(stages):
        weights = plan.curriculum.weights(stage)
        active = [plan.environments[name] for name in plan.explored if weights[name]]
        for key in ("agent", "horizon"):
            if getattr(stage, key) and all(getattr(generator, key) for generator in active):
                problem = f"would do nothing, since each environment has its own `{key}`"
                yield ("stages", number, key), problem
        for name in set(stage.datasets or ()) - set(names):
            problem = f"the recipe's `datasets` has no '{name}'; {suggest(name, names)}"
            yield ("stages", number, "datasets"), problem
    for name in names if stages else ():
        if all(stage.datasets is not None and name not in stage.datasets for stage in stages):
            yield ("stages",), f"no stage makes the dataset '{name}'; add it to one, or remove it"


def _lengths(plan: Plan) -> Iterator[Problem]:
    for stage, name in product(plan.recipe.curriculum.stages or [UNSTAGED], plan.explored):
        is_graded = type(plan.environments[name]).solution_length is not Generator.solution_length
        is_played = plan.curriculum.weights(stage)[name]
        if (
            is_played
            and not is_graded
            and isinstance(plan.curriculum.schedule(stage, name), ByDistance)
        ):
            yield (), f"the horizon `distance` needs solution lengths, which '{name}' lacks"


def _metrics(plan: Plan) -> Iterator[Problem]:
    recipe = plan.recipe
    known = {"samples", *plan.curriculum.metric_names(plan.explored)}
    if any(plan.environments[name].can(HasState) for name in plan.explored):
        known |= set(GRAPH_METRICS)
    difficulties = {name: generator.difficulties for name, generator in plan.environments.items()}
    parts = [
        *difficulties,
        *(f"{name}/{difficulty}" for name in difficulties for difficulty in difficulties[name]),
    ]
    for key in SECTIONS:
        for name in getattr(getattr(recipe, key, None), "metric_names", ()):
            known |= {name[:-1] + part for part in parts} if name.endswith("/*") else {name}
    for where, condition in conditions_in(recipe.curriculum):
        for key, prefixes in _MEASURED_WITH.items():
            if condition.metric.startswith(prefixes) and not attrgetter(key)(recipe):
                yield where, f"'{condition.metric}' is measured only if the recipe has `{key}`"
        if problem := unknown_metric(condition.metric, known):
            yield where, problem


def _filter(plan: Plan) -> Iterator[Problem]:
    curriculum = plan.recipe.curriculum
    if curriculum.filter is None:
        return
    if not any(dataset.takes_groups for dataset in plan.recipe.datasets):
        yield ("filter",), "would do nothing, since no dataset takes groups, as `rl_groups` does"
    components = {"task", "format"}
    for _, agent, name in plan.agents.pairings():
        for reward in agent.rules.rewards_in(plan.environments[name]) if agent.rules else ():
            components.update(reward.components)
    for name in curriculum.filter.components or () if plan.explored else ():
        if name not in components:
            yield (
                ("filter", "components"),
                f"no reward is called '{name}'; {suggest(name, components)}",
            )
    statistic = curriculum.filter.statistic
    if plan.explored and curriculum.group == 1 and statistic in ("std", "variance"):
        yield ("filter",), f"one rollout has no {statistic}; raise curriculum.group"
