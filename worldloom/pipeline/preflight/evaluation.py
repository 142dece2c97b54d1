"""What the sections that measure a policy must pass before any work is done."""

from collections.abc import Iterable, Mapping

from worldloom.agents import Agent
from worldloom.core.errors import InputError, suggest
from worldloom.core.util.trees import Key
from worldloom.curricula.logic import UNSTAGED
from worldloom.models import Model
from worldloom.pipeline.planning.plan import Plan
from worldloom.pipeline.preflight.leaks import check_held_out
from worldloom.pipeline.recipe.evaluation import Evaluation
from worldloom.pipeline.recipe.stages import EVALUATE, GENERATE
from worldloom.storage.records import Block, Shard
from worldloom.storage.splits import scene_splits
from worldloom.supervision import Dataset, EpisodeDataset


def check_measurements(plan: Plan) -> None:
    if plan.changed or not plan.log.recipe:  # new scenes are checked as they are made
        check_held_out(plan, map(scene_splits, [plan.log, *plan.sources]))
    if settings := plan.recipe.evaluate:
        check_evaluation(plan, settings)
        if not plan.recipe.splits.validation and not plan.sources:
            raise plan.error(("evaluate",), "needs a validation split; give it a share in `splits`")
        _check_scored_in_rounds(plan, settings)
        if not plan.schedule.is_pending(GENERATE):
            check_validation_scenes(plan, (b for run in plan.sources for b in run.blocks.values()))
    if diagnostics := plan.recipe.diagnostics:
        agents = (agent for _, agent, _ in plan.agents.pairings())
        if diagnostics.scorer is None and not any(isinstance(agent, Model) for agent in agents):
            raise plan.error(("diagnostics",), "needs a `scorer`, since no agent is a model")
        if diagnostics.scorer:
            with plan.blaming(("diagnostics", "scorer")):
                diagnostics.scorer.check_installed()


def check_evaluation(plan: Plan, settings: Evaluation) -> None:
    for name in settings.environments or plan.environments:
        if name not in plan.environments:
            problem = f"there is no '{name}'; {suggest(name, plan.environments)}"
            raise plan.error(("evaluate", "environments"), problem)
        agent = settings.agent or plan.agents.untrained(UNSTAGED, name)
        if settings.rolls_out:
            check_agent(plan, _agent_key(settings), agent, name)
        else:
            with plan.blaming(_agent_key(settings)):
                agent.check_installed()


def _agent_key(settings: Evaluation) -> Key:
    return ("evaluate", "agent") if settings.agent else ("agent",)


def _check_scored_in_rounds(plan: Plan, settings: Evaluation) -> None:
    """Each of `evaluate.datasets` will have validation samples, and a model to answer them."""
    datasets, key = {d.name: d for d in plan.recipe.datasets}, ("evaluate", "datasets")
    rounds = (run.round for run in plan.schedule.pending() if run.spec is EVALUATE)
    one_of_each_stage = {plan.schedule.curriculum_stage(round).name: round for round in rounds}
    for name in settings.datasets:
        if name not in datasets:
            problem = f"the recipe's `datasets` has no '{name}'; {suggest(name, datasets)}"
            raise plan.error(key, problem)
        if cause := _why_none_held_out(plan, datasets[name]):
            raise plan.error(key, f"'{name}' will have no validation samples: {cause}")
        for environment in _scored_environments(plan, settings, datasets[name]):
            for round in one_of_each_stage.values():
                agent = settings.agent or plan.agents.learner(environment, round)
                scored_model(plan, settings, agent)


def _scored_environments(plan: Plan, settings: Evaluation, dataset: Dataset) -> list[str]:
    chosen = settings.environments or plan.environments
    return [name for name in plan.environments_for(dataset) if name in chosen]


def _why_none_held_out(plan: Plan, dataset: Dataset) -> str | None:
    if isinstance(dataset, EpisodeDataset) and not (
        dataset.has_validation
        and any(map(plan.agents.has_held_out_demonstrations, plan.environments_for(dataset)))
    ):
        return "it is made from train episodes alone; evaluate episodes instead"
    return None if plan.recipe.held_out.share else "`held_out.share` is 0; raise it"


def scored_model(plan: Plan, settings: Evaluation, agent: Agent) -> Model:
    """The agent, which must be a model to answer a dataset's questions."""
    if not isinstance(agent, Model):
        raise plan.error(
            _agent_key(settings),
            f"'{agent.kind}' only acts in episodes, and cannot answer a dataset's questions; give "
            "a model as `evaluate.agent` or --agent, such as '{kind: transformers, model: NAME}'",
        )
    return agent


def scored_shards(plan: Plan, settings: Evaluation, split: str) -> dict[str, list[Shard]]:
    """The samples that the run holds so far of each dataset to score. There may be none."""
    chosen = settings.environments or plan.environments
    shards = [s for s in plan.log.shards("samples") if s.split == split and s.environment in chosen]
    return {name: [s for s in shards if s.dataset == name] for name in settings.datasets}


def check_has_samples(plan: Plan, shards: Mapping[str, list[Shard]], split: str) -> None:
    """For the command, which makes no samples."""
    stored, datasets = plan.log.shards("samples"), {d.name: d for d in plan.recipe.all_datasets}
    for name in (name for name in shards if not shards[name]):
        splits = sorted({shard.split for shard in stored if shard.dataset == name})
        if name not in datasets and not splits:
            known = {*datasets, *(str(shard.dataset) for shard in stored)}
            raise InputError(f"there is no dataset '{name}'; {suggest(name, known)}")
        cause = name in datasets and _why_none_held_out(plan, datasets[name])
        remedy = (
            f"it has some in {' and '.join(splits)}; choose another --split, or make a run with "
            f"more scenes in the {split} split"
            if splits
            else "make them with `worldloom run`"
        )
        raise InputError(f"{plan.log.url} has no {split} samples of '{name}': {cause or remedy}")


def check_agent(plan: Plan, key: Key, agent: Agent, environment: str) -> None:
    generator = plan.environments[environment]
    if reason := agent.obstacle(generator) or (agent.rules and agent.rules.obstacle(generator)):
        raise plan.error(key, f"'{agent.kind}' cannot play '{environment}': {reason}")
    with plan.blaming(key):
        agent.check_installed()
        if agent.rules:
            agent.rules.check_installed()


def check_validation_scenes(plan: Plan, new_blocks: Iterable[Block]) -> None:
    """As soon as the scenes are known, and so before a round has run."""
    settings = plan.recipe.evaluate
    if not (settings and plan.schedule.is_pending(EVALUATE)):
        return
    blocks = (*plan.log.blocks.values(), *new_blocks)
    held_out_blocks(plan, settings, "validation", blocks)
    held_out = {block.environment for block in blocks if block.split == "validation"}
    for dataset in plan.recipe.datasets:
        environments = _scored_environments(plan, settings, dataset)
        if dataset.name in settings.datasets and held_out.isdisjoint(environments):
            raise plan.error(
                ("evaluate", "datasets"),
                f"no evaluated environment of '{dataset.name}' has a validation scene; add "
                "scenes, or give that split a larger share in `splits`",
            )


def held_out_blocks(
    plan: Plan, settings: Evaluation, split: str, blocks: Iterable[Block]
) -> dict[str, list[Block]]:
    """By environment. One that has none is passed over, unless it was asked for by name."""
    by_environment: dict[str, list[Block]] = {}
    if not settings.rolls_out:
        return by_environment
    for block in blocks:
        is_chosen = block.environment in (settings.environments or plan.environments)
        if block.split == split and block.instances and is_chosen:
            by_environment.setdefault(block.environment, []).append(block)
    lacking = [
        name for name in settings.environments or plan.environments if name not in by_environment
    ]
    if lacking and (settings.environments or not by_environment):
        raise plan.error(
            ("evaluate",) if plan.recipe.evaluate else (),
            f"there is nothing to evaluate, since no scene of '{lacking[0]}' is in the {split} "
            "split with an instance; add scenes, or give it a larger share in `splits`",
        )
    return by_environment
