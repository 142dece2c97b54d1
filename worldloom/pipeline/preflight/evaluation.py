"""What the sections that measure a policy must pass before any work is done."""

from collections.abc import Iterable

from worldloom.agents import Agent
from worldloom.core.errors import suggest
from worldloom.core.util.trees import Key
from worldloom.curricula.logic import UNSTAGED
from worldloom.models import Model
from worldloom.pipeline.planning.plan import Plan
from worldloom.pipeline.preflight.leaks import check_held_out
from worldloom.pipeline.recipe.evaluation import Evaluation
from worldloom.pipeline.recipe.stages import EVALUATE, GENERATE
from worldloom.storage.records import Block
from worldloom.storage.splits import scene_splits


def check_measurements(plan: Plan) -> None:
    if plan.changed or not plan.log.recipe:  # new scenes are checked as they are made
        check_held_out(plan, map(scene_splits, [plan.log, *plan.sources]))
    if settings := plan.recipe.evaluate:
        check_evaluation(plan, settings)
        if not plan.recipe.splits.validation and not plan.sources:
            raise plan.error(("evaluate",), "needs a validation split; give it a share in `splits`")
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
        key = ("evaluate", "agent") if settings.agent else ("agent",)
        check_agent(plan, key, settings.agent or plan.agents.untrained(UNSTAGED, name), name)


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
    if plan.recipe.evaluate and plan.schedule.is_pending(EVALUATE):
        blocks = (*plan.log.blocks.values(), *new_blocks)
        held_out_blocks(plan, plan.recipe.evaluate, "validation", blocks)


def held_out_blocks(
    plan: Plan, settings: Evaluation, split: str, blocks: Iterable[Block]
) -> dict[str, list[Block]]:
    """By environment. One that has none is passed over, unless it was asked for by name."""
    by_environment: dict[str, list[Block]] = {}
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
