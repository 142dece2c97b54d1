"""Asking models, before any work starts, whether they can do what the recipe needs of them."""

import logging
from collections.abc import Iterable, Iterator, Mapping

from worldloom.agents import Agent
from worldloom.core.errors import InputError
from worldloom.core.util.trees import Key, settings_within
from worldloom.engines.local import Local
from worldloom.models import Model
from worldloom.models.client import Ability
from worldloom.models.openai import OpenAI
from worldloom.models.vllm import Vllm
from worldloom.pipeline.planning.plan import Plan
from worldloom.pipeline.recipe.stages import EXPLORE
from worldloom.render.gl.probe import probe_gl


def probe_at_start(plan: Plan) -> None:
    """Every model of a run that has played nothing yet, unless its servers are still to come."""
    if plan.log.checkpoint() or any(m.stage == EXPLORE.name for m in plan.log.manifests):
        return
    for key, model in _models(plan):
        if not (isinstance(model, OpenAI) and model.serve):
            _probe(plan, key, model, _needs(plan, key, model))


def probe_explorers(plan: Plan, round: int) -> None:
    """A round's agents with their weights, which has any adapter loaded into each replica."""
    keys = {id(model): key for key, model in _models(plan)}
    explorers: dict[Key, Model] = {}
    for name in plan.explored:
        untrained = plan.agents.untrained(plan.schedule.curriculum_stage(round), name)
        agent = plan.agents.explorer(name, "train", round)
        if isinstance(agent, Model) and plan.schedule.weights(round)[name]:
            explorers[keys.get(id(untrained), ("agent",))] = agent
    for key, model in explorers.items():
        _probe(plan, key, model, _needs(plan, key, model))


def probe_evaluated(plan: Plan, agents: Iterable[Agent]) -> None:
    """The agents of an evaluation, with their weights and their judges."""
    keys = {id(model): key for key, model in _models(plan)}
    own = ("evaluate", "agent") if plan.recipe.evaluate and plan.recipe.evaluate.agent else None
    models = settings_within(list(agents), Model)  # type: ignore[type-abstract]
    for model in {repr(model): model for _, model in models}.values():
        if not (isinstance(model, OpenAI) and model.serve):
            _probe(plan, keys.get(id(model), own or ("agent",)), model, {})


def _models(plan: Plan) -> Iterator[tuple[Key, Model]]:
    return settings_within(plan.recipe, Model)  # type: ignore[type-abstract]


def _probe(plan: Plan, key: Key, model: Model, needs: Mapping[Ability, str]) -> None:
    engine = plan.recipe.engine
    shares_gpu = isinstance(engine, Local) and engine.size > 1
    if shares_gpu and isinstance(model, Vllm) and "gpu_memory_utilization" not in model.arguments:
        raise plan.error(
            key,
            f"each of {engine.size} workers would start vLLM and take nearly all of the same GPU; "
            "run with --workers 1, or share it with `arguments: {gpu_memory_utilization: ...}`",
        )
    with plan.blaming(key):
        model.check(needs)


def _needs(plan: Plan, key: Key, model: Model) -> dict[Ability, str]:
    recipe, needs = plan.recipe, dict[Ability, str]()
    explores = isinstance(model, Agent) and key[0] not in ("held_out", "evaluate")
    for dataset in recipe.datasets if explores else ():
        if dataset.table == "trajectories":
            why = f"the dataset '{dataset.name}' holds the policy's own tokens"
            needs |= {"token ids": why, "log-probabilities": why}
    if key[0] == "environments" and len(key) == 3 and not isinstance(model, Agent):
        needs |= plan.environments[key[1]].model_needs
    scorer = recipe.diagnostics and recipe.diagnostics.scorer
    if recipe.diagnostics and (model is scorer if scorer else explores):
        needs["prompt log-probabilities"] = "`diagnostics` scores reasoning with this model"
    return needs


def probe_renderer(plan: Plan) -> None:
    """Only local workers share the driver's cards. Every worker probes for itself as well."""
    if plan.recipe.render.backend == "gl" and isinstance(plan.recipe.engine, Local):
        try:
            device = probe_gl()
        except InputError as error:
            raise plan.error(("render", "backend"), f"{error}; or use `cpu`") from error
        if device.is_software:
            logging.getLogger("worldloom").warning(
                "render.backend: there is no GPU, so %s will draw; `cpu` is faster", device.name
            )
