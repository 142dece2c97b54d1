"""A policy's score on a held-out split. Its episodes are stored apart, and feed nothing."""

from collections.abc import Mapping, Sequence

from worldloom.agents import Agent
from worldloom.core.errors import WorldloomError
from worldloom.core.settings import Json
from worldloom.pipeline.planning.plan import Plan
from worldloom.pipeline.preflight.evaluation import held_out_blocks
from worldloom.pipeline.recipe.evaluation import Evaluation
from worldloom.pipeline.recipe.stages import EVALUATE
from worldloom.pipeline.stages.context import StageContext
from worldloom.pipeline.stages.evaluate.scores import COLUMNS, score_environment, summarise
from worldloom.pipeline.stages.evaluate.work_items import Evaluate, evaluation_items
from worldloom.pipeline.stored.malformed import warn_if_nearly_all, with_example
from worldloom.pipeline.work.item import combined
from worldloom.storage.metrics import Metric, write_metrics
from worldloom.storage.records import Checkpoint, Manifest, WorkRecord
from worldloom.storage.shards import read_table


def evaluate(context: StageContext) -> Manifest:
    settings = context.recipe.evaluate
    assert settings is not None
    agents = evaluated_agents(context.plan, settings, context.round, context.log.checkpoint())
    made, metrics = score_policy(context, settings, agents, "validation", str(context.round))
    manifest = context.manifest(
        shards=made.shards + write_metrics(context.log.url, EVALUATE.name, context.round, metrics),
        counts=made.counts,
        metrics=_headline(metrics),
    )
    manifest = with_example(manifest)
    warn_if_nearly_all(manifest)
    return manifest


def score_policy(
    context: StageContext, settings: Evaluation, agents: Mapping[str, Agent], split: str, salt: str
) -> tuple[WorkRecord, list[Metric]]:
    """The episodes and the figures of each environment's agent."""
    plan = context.plan
    blocks = held_out_blocks(plan, settings, split, plan.log.blocks.values())
    tasks = [
        task
        for name, found in blocks.items()
        for task in evaluation_items(context, settings, agents[name], found, salt)
    ]
    records = context.runner.run(tasks, "episodes")
    _check_faults(context, tasks, records)
    made = combined(records)
    shards = made["shards"]
    kept = ("renderer", "evaluation/turns/", "evaluation/malformed/")
    counts = {name: n for name, n in made["counts"].items() if name.startswith(kept)}
    metrics, main_episodes = list[Metric](), list[Json]()
    for name in blocks:
        own = [shard for shard in shards if shard.environment == name]
        rows = read_table("evaluation_episodes", own, COLUMNS).to_pylist()
        if rows := [row for row in rows if row["success"] is not None]:
            main = settings.conditions(plan.environments[name], agents[name])[0]
            metrics += score_environment(rows, main.stored())
            main_episodes += [row for row in rows if row["condition"] == main.text]
            if turns := int(counts.get(f"evaluation/turns/{name}", 0)):
                share = counts[f"evaluation/malformed/{name}"] / turns
                labels = {"environment": name, "split": split, "policy": rows[0]["policy"]}
                metrics.append(Metric("malformed_turns", share, count=turns, **labels))
    if main_episodes:
        policy = ", ".join(dict.fromkeys(row["policy"] for row in main_episodes))
        metrics += [m._replace(split=split, policy=policy) for m in summarise(main_episodes)]
    return WorkRecord(shards=shards, counts=counts), metrics


def evaluated_agents(
    plan: Plan, settings: Evaluation, round: int, checkpoint: Checkpoint | None
) -> dict[str, Agent]:
    agents = {}
    for name in settings.environments or plan.environments:
        agent = settings.agent or plan.agents.learner(name, max(round, 1))
        agents[name] = agent.trained(checkpoint) if checkpoint else agent
    return agents


def _headline(metrics: Sequence[Metric]) -> dict[str, float]:
    figures = {}
    for metric in metrics:
        grade = (metric.condition or {}).get("difficulty")
        if metric.environment is None:
            figures[f"validation_{metric.name}"] = metric.value
        elif metric.name == "success" or grade:
            figures["/".join(filter(None, ["validation_success", metric.environment, grade]))] = (
                metric.value
            )
    return figures


def _check_faults(
    context: StageContext, tasks: Sequence[Evaluate], records: list[WorkRecord]
) -> None:
    faults = [record.counts["evaluation/faults"] for record in records]
    if sum(faults) <= context.recipe.failure_budget * sum(task.work for task in tasks):
        return
    example = read_table("faults", records[faults.index(max(faults))].shards).to_pylist()[0]
    for task, count in zip(tasks, faults, strict=True):
        if count:
            context.runner.discard(task)  # so that they are played again once the cause is mended
    raise WorldloomError(
        f"{context.runner.title}: {sum(faults):,.0f} episodes ended in a fault, more than the "
        f"failure_budget of {context.recipe.failure_budget:.0%} allows. One fault, in "
        f"'{example['environment']}':\n{example['traceback'].strip() or example['error']}"
    )
