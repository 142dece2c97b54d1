"""`worldloom evaluate`: scoring a policy outside the rounds, on any split."""

import json
import os
from collections.abc import Iterable
from dataclasses import replace

from worldloom.agents import Agent
from worldloom.core.errors import InputError, suggest
from worldloom.core.references import variables_in
from worldloom.core.seeds import stable_id
from worldloom.core.settings import Json, data_settings
from worldloom.core.util.trees import settings_within
from worldloom.models import Model
from worldloom.pipeline.cluster.serving.fleets import fleets_of
from worldloom.pipeline.cluster.serving.servers import check_fleets, managed_servers
from worldloom.pipeline.driver import run
from worldloom.pipeline.planning.plan import Plan
from worldloom.pipeline.planning.schedule import StageRun
from worldloom.pipeline.preflight.evaluation import (
    check_evaluation,
    check_has_samples,
    scored_model,
    scored_shards,
)
from worldloom.pipeline.preflight.leaks import check_named_runs, check_trained_on, locate_weights
from worldloom.pipeline.preflight.limits import check_limits
from worldloom.pipeline.preflight.models import probe_evaluated
from worldloom.pipeline.preflight.plan import checked_plan
from worldloom.pipeline.recipe.evaluation import Evaluation
from worldloom.pipeline.recipe.loading import LoadedRecipe
from worldloom.pipeline.recipe.stages import EVALUATE, NOTE_MANIFEST
from worldloom.pipeline.stages.context import StageContext
from worldloom.pipeline.stages.evaluate.stage import evaluated_agents, score_policy
from worldloom.pipeline.stored.notes import commit_note, played_round
from worldloom.pipeline.work.runner import Progress
from worldloom.storage.log import Log
from worldloom.storage.metrics import write_metrics
from worldloom.storage.presence import writing
from worldloom.storage.records import SPLITS
from worldloom.storage.splits import scene_splits, scenes_where


def evaluate(
    loaded: LoadedRecipe,
    *,
    split: str = "validation",
    dataset: str | Iterable[str] | None = None,
    round: int | None = None,
    weights: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> list[Json]:
    """Score a recipe's agent as its `evaluate` section says. Returns the new rows of `metrics`.

    It plays with the checkpoint that `round` left, by default the last, of the run at `weights`,
    by default its own. A model that the run did not train gets one only if either is given. Scenes
    are made first if there are none, and no round is played. `weights` may also be a checkpoint's
    folder in a run. Weights that were trained on a scene of a held-out `split` are refused.

    With `dataset`, the agent's model is scored on those datasets' samples, and on no episode.
    """
    if split not in SPLITS:
        raise InputError(f"--split: there is no split '{split}'; {suggest(split, SPLITS)}")
    source, round = _open_weights(weights, round) if weights else (Log(loaded.recipe.output), round)
    source.load()
    is_named = round is not None or weights is not None
    round = played_round(source, round, max((m.round for m in source.manifests), default=0))
    checkpoint = source.checkpoint(before=round + 1)
    if weights and round and checkpoint is None:
        raise InputError(f"--weights: {source.url} has no checkpoint by round {round}")
    # Agents and curricula may differ from the run's, since no round is played. Worlds may not.
    plan = Plan(loaded)
    check_limits(plan)
    settings = _on_datasets(plan, dataset, split) if dataset else _settings(plan)
    check_evaluation(plan, settings)
    samples = scored_shards(plan, settings, split)
    check_has_samples(plan, samples, split)
    untrained = evaluated_agents(plan, settings, round, None).values()
    if not is_named and any(_is_another_model(agent, source) for agent in untrained):
        checkpoint = None
    agents = evaluated_agents(plan, settings, round, checkpoint)
    for name in {shard.environment for shards in samples.values() for shard in shards}:
        scored_model(plan, settings, agents[name])
    fleet_keys = {fleet.key for agent in agents.values() for fleet in fleets_of(agent)}
    fleets = [fleet for fleet in fleets_of(plan.recipe) if fleet.key in fleet_keys]
    check_fleets(plan, fleets)
    probe_evaluated(plan, agents.values())
    plan = _with_scenes(plan, progress)
    log = plan.log
    if split != "train":
        _check_unseen(plan, agents, split, source if checkpoint else None)
    # Asking again plays again, since a server's weights may have changed. A kill resumes.
    request_settings = [
        data_settings(settings),
        *([data_settings(agent), agent.version] for agent in agents.values()),
    ]
    request = f"asked/{stable_id(split, round, plan.recipe.seed, json.dumps(request_settings))}"
    salt = stable_id(request, sum(request in manifest.counts for manifest in log.manifests))
    folder = f"tasks/0000-{NOTE_MANIFEST}-{salt}"
    with writing(log.store), managed_servers(plan, fleets) as servers:
        servers.serve(checkpoint)
        with plan.recipe.engine.start(plan.workload) as workers:
            stage_run = StageRun(EVALUATE.name, round)
            context = StageContext(plan, stage_run, workers, progress or Progress(), folder)
            record, metrics = score_policy(context, settings, agents, split, salt)
        shards = record.shards + write_metrics(log.url, EVALUATE.name, round, metrics)
        rows = commit_note(log, shards, {request: 1, **record.counts})
        for name in log.store.names(folder):
            log.store.delete(name)
    return rows


def _open_weights(weights: str | os.PathLike[str], round: int | None) -> tuple[Log, int | None]:
    """The run that `--weights` names, and the round, which a checkpoint's folder sets."""
    url, version = locate_weights(os.fspath(weights))
    source = Log(url)
    if not source.load():
        raise InputError(f"--weights: there is no run at {source.url}")
    if version is None:
        return source, round
    rounds = {m.checkpoint.version: m.round for m in source.manifests if m.checkpoint}
    if version not in rounds:
        raise InputError(
            f"--weights: {url} has no checkpoint {version}; {suggest(version, rounds)}"
        )
    if round not in (None, rounds[version]):
        raise InputError(f"--round: {version} is of round {rounds[version]}; leave --round out")
    return source, rounds[version]


def _check_unseen(plan: Plan, agents: dict[str, Agent], split: str, source: Log | None) -> None:
    """`trained` is the run whose checkpoint plays."""
    blocks = (b for b in plan.log.blocks.values() if b.split == split and b.environment in agents)
    scored = scenes_where(scene_splits(plan.log), "block", [block.id for block in blocks])
    if source:
        check_trained_on(source, scored, plan.loaded.folder)
    for agent in agents.values():
        check_named_runs(plan, {"agent": agent}, scored)


def _is_another_model(agent: Agent, run: Log) -> bool:
    sections = settings_within(run.recipe, dict)
    names = [s.get("model") for key, s in sections if key[-1:] in (("agent",), ("train",))]
    is_hidden = any(variables_in(str(name)) for name in names)
    return isinstance(agent, Model) and agent.model not in names and not is_hidden


def _with_scenes(plan: Plan, progress: Progress | None) -> Plan:
    if not plan.log.blocks or not plan.log.manifests:
        loaded = plan.loaded
        if loaded.document.was_set(("evaluate",)):  # by flags, which are no part of the run
            loaded = replace(loaded, recipe=loaded.recipe.model_copy(update={"evaluate": None}))
        stages = [pending.stage for pending in plan.schedule.pending() if not pending.round]
        run(loaded, until=stages[-1], progress=progress)
        return Plan(plan.loaded)
    for pin in plan.changed_pins:
        if any(key[0] == "environments" for key in pin.keys):
            raise InputError(
                f"the {pin} has changed since {plan.log.url} was made; undo the change, or accept "
                "it with `worldloom run --accept-changes`"
            )
    if any(key[0] == "environments" and key[2:3] != ("agent",) for key in plan.changed):
        checked_plan(plan.loaded)
    plan.check_writable()
    return plan


def _on_datasets(plan: Plan, names: str | Iterable[str], split: str) -> Evaluation:
    """The settings that score these datasets alone, and so concern only their environments."""
    datasets = [names] if isinstance(names, str) else list(names)
    keys: Json = {"datasets": datasets, "instances": 0}
    settings = (plan.recipe.evaluate or Evaluation()).model_copy(update=keys)
    shards = scored_shards(plan, settings, split).values()
    environments = sorted({shard.environment for of_dataset in shards for shard in of_dataset})
    return settings.model_copy(update={"environments": environments or settings.environments})


def _settings(plan: Plan) -> Evaluation:
    """With no horizon given, it is that of the run's own evaluations or else of its last round."""
    settings, stored = plan.recipe.evaluate or Evaluation(), plan.log.recipe.get("evaluate")
    is_in_recipe = plan.recipe.evaluate and not plan.loaded.document.was_set(("evaluate",))
    if "horizon" in settings.model_fields_set or (is_in_recipe and not plan.log.recipe):
        return settings
    schedule = plan.schedule
    horizon = stored["horizon"] if stored else max(schedule.horizons(schedule.rounds.last).values())
    return settings.model_copy(update={"horizon": horizon})
