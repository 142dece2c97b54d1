"""A policy's score on a held-out split. Episodes and replies are stored apart, to feed nothing."""

import json
import math
import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from worldloom.agents import Agent
from worldloom.agents.rules import Rules
from worldloom.core.seeds import derive_seed, stable_id
from worldloom.core.settings import Json
from worldloom.core.util.shares import apportion
from worldloom.graphs.index import BlockIndex
from worldloom.pipeline.planning.plan import Plan
from worldloom.pipeline.planning.task_sizes import turns_per_task
from worldloom.pipeline.preflight.evaluation import held_out_blocks, scored_model, scored_shards
from worldloom.pipeline.recipe.evaluation import Evaluation, EvaluationCondition, switched
from worldloom.pipeline.recipe.stages import EVALUATE
from worldloom.pipeline.stages.context import StageContext
from worldloom.pipeline.stages.evaluate.accuracy import REPLY_COLUMNS, dataset_metrics
from worldloom.pipeline.stages.evaluate.questions import question_items
from worldloom.pipeline.stages.evaluate.scores import COLUMNS, score_environment, summarise
from worldloom.pipeline.stages.rollouts import PlannedEpisode, roll_out
from worldloom.pipeline.stored.audits import baselines_on
from worldloom.pipeline.stored.malformed import warn_if_nearly_all, with_example
from worldloom.pipeline.stored.scenes import BlockScenes
from worldloom.pipeline.stored.scores import REPLIES, warn_if_unreadable, with_scores
from worldloom.pipeline.work.item import WorkItem, combined
from worldloom.storage.metrics import Metric, write_metrics
from worldloom.storage.records import Block, Checkpoint, Counts, Manifest, Shard, WorkRecord
from worldloom.storage.shards import ShardWriter, read_rows, read_table
from worldloom.storage.tables import EVALUATION_TABLES

_TABLE_NAMES = EVALUATION_TABLES | {"faults": "faults"}


class _EvaluationWriter(ShardWriter):
    """Writes to evaluation's own tables, and drops what would feed a graph or a trainer."""

    def extend(self, table: str, rows: Iterable[Mapping[str, Any]], image_bytes: int = 0) -> None:
        if table in _TABLE_NAMES:
            super().extend(_TABLE_NAMES[table], rows, image_bytes)


@dataclass(frozen=True, kw_only=True)
class Evaluate(WorkItem):
    scenes: BlockScenes
    shards: tuple[Shard, ...]  # the block's instances
    positions: range  # among those, in an order that the seed fixes
    agent: Agent
    condition: EvaluationCondition
    rollouts: int
    round: int
    seed: int
    salt: str  # keeps apart the ids of evaluations of one round
    deadline: float

    def run(self, root: str) -> WorkRecord:
        writer = _EvaluationWriter(root, self.scenes.block, self.round)
        counts = roll_out(
            self.agent,
            self._planned(),
            self.scenes.load(),
            BlockIndex.read(()),  # what others found in these scenes is no help to be given
            writer,
            deadline=self.deadline,
            slots=self.slots,
            stage=EVALUATE.name,
        )
        name, split = self.scenes.block.environment, self.scenes.block.split
        item_counts: Counts = {"evaluation/faults": counts["faults"]}
        for what in ("turns", "malformed"):
            item_counts[f"evaluation/{what}/{name}"] = counts[f"{what}/{name}/{split}"]
        return WorkRecord(shards=writer.close(), counts=item_counts)

    def _planned(self) -> Iterator[PlannedEpisode]:
        rows = read_table("instances", self.shards).to_pylist()
        rows.sort(key=lambda row: derive_seed(self.seed, row["instance"]))
        condition = self.condition.text
        for row in rows[self.positions.start : self.positions.stop]:
            spec = json.loads(row.pop("spec"))
            group = stable_id(self.salt, row["instance"], condition)
            row |= {"round": self.round, "group": group, "horizon": self.condition.horizon}
            row["condition"] = condition
            row["difficulty"] = self.scenes.generator.difficulty_of(spec) or None
            row["solution_length"] = self.scenes.generator.solution_length(spec)
            for member in range(self.rollouts):
                seed = derive_seed(self.seed, row["instance"], member)
                yield PlannedEpisode(
                    spec, row | {"episode": stable_id(group, member), "seed": seed}
                )


def evaluation_items(
    context: StageContext, settings: Evaluation, agent: Agent, blocks: Sequence[Block], salt: str
) -> Iterator[Evaluate]:
    """For the blocks of one environment and split."""
    recipe, generator = context.recipe, context.plan.environments[blocks[0].environment]
    sizes = [block.instances for block in blocks]
    counts = apportion(min(settings.instances or sum(sizes), sum(sizes)), sizes)
    episodes = sum(counts) * settings.rollouts
    for block, count in zip(blocks, counts, strict=True):
        for number, condition in enumerate(settings.conditions(generator, agent)):
            variant = switched(generator, dict(condition.switches))
            turns = episodes * condition.horizon
            most_turns = turns_per_task(recipe, generator, agent, episodes, turns)
            parts = min(
                count, math.ceil(count * settings.rollouts * condition.horizon / most_turns)
            )
            for part in range(parts):
                positions = range(count * part // parts, count * (part + 1) // parts)
                yield Evaluate(
                    label=f"{block.id}-{number}-{positions.start}-{positions.stop}",
                    work=len(positions) * settings.rollouts,
                    slots=agent.slots,
                    scenes=replace(context.scenes(block), generator=variant),
                    shards=context.log.block_shards(block.id, "instances"),
                    positions=positions,
                    agent=_with_answers(agent, condition.answers),
                    condition=condition,
                    rollouts=settings.rollouts,
                    round=context.round,
                    seed=derive_seed(context.plan.scene_seed(block.environment), "evaluate"),
                    salt=salt,
                    deadline=recipe.deadlines.episode,
                )


def _with_answers(agent: Agent, answers: int) -> Agent:
    rules = agent.rules or Rules()
    if rules.answers == answers:
        return agent
    return agent.model_copy(update={"rules": rules.model_copy(update={"answers": answers})})


def evaluate(context: StageContext) -> Manifest:
    settings = context.recipe.evaluate
    assert settings is not None
    agents = evaluated_agents(context.plan, settings, context.round, context.log.checkpoint())
    record, metrics = score_policy(context, settings, agents, "validation", str(context.round))
    manifest = context.manifest(
        shards=record.shards
        + write_metrics(context.log.url, EVALUATE.name, context.round, metrics),
        counts=record.counts,
        metrics=_headline(metrics),
    )
    manifest = with_scores(with_example(manifest))
    warn_if_unreadable(manifest)
    warn_if_nearly_all(manifest)
    return manifest


def score_policy(
    context: StageContext, settings: Evaluation, agents: Mapping[str, Agent], split: str, salt: str
) -> tuple[WorkRecord, list[Metric]]:
    """What each environment's agent did and replied, and its metrics."""
    record, metrics = _score_episodes(context, settings, agents, split, salt)
    shards = record.shards
    for name, samples in scored_shards(context.plan, settings, split).items():
        if samples:  # an early round may have none yet
            replies = _ask(context, settings, agents, samples, salt)
            if rows := read_table(REPLIES, replies, REPLY_COLUMNS).to_pylist():
                baselines = baselines_on(context.log, name, split)
                metrics += dataset_metrics(name, split, rows, baselines)
            shards = shards + replies
    return WorkRecord(shards=shards, counts=record.counts), metrics


def _ask(
    context: StageContext,
    settings: Evaluation,
    agents: Mapping[str, Agent],
    samples: Sequence[Shard],
    salt: str,
) -> list[Shard]:
    """The graded replies to one dataset's samples."""
    models = {}
    for name, shard in {shard.environment: shard for shard in samples}.items():
        models[name] = scored_model(context.plan, settings, agents[name])
        if next(read_rows(shard, ["images"], [0]))["images"][0].as_py():
            models[name].check({"images": f"the samples of '{shard.dataset}' show images"})
    items = list(question_items(context, samples, settings.samples, models, salt))
    records = context.runner.run(items, "samples")
    _check_faults(context, items, records, "samples")
    return combined(records)["shards"]


def _score_episodes(
    context: StageContext, settings: Evaluation, agents: Mapping[str, Agent], split: str, salt: str
) -> tuple[WorkRecord, list[Metric]]:
    plan = context.plan
    blocks = held_out_blocks(plan, settings, split, plan.log.blocks.values())
    items = [
        item
        for name, environment_blocks in blocks.items()
        for item in evaluation_items(context, settings, agents[name], environment_blocks, salt)
    ]
    records = context.runner.run(items, "episodes")
    _check_faults(context, items, records, "episodes")
    fields = combined(records)
    shards = fields["shards"]
    prefixes = ("renderer", "evaluation/turns/", "evaluation/malformed/")
    counts = {name: n for name, n in fields["counts"].items() if name.startswith(prefixes)}
    metrics, main_episodes = list[Metric](), list[Json]()
    for name in blocks:
        environment_shards = [shard for shard in shards if shard.environment == name]
        rows = read_table("evaluation_episodes", environment_shards, COLUMNS).to_pylist()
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
    values, accuracies = {}, []
    for metric in metrics:
        difficulty, dataset = map((metric.condition or {}).get, ("difficulty", "dataset"))
        if metric.name == "accuracy":
            accuracies.append(metric.value)
            values[f"validation_accuracy/{dataset}"] = metric.value
        elif metric.environment is None and dataset is None:
            values[f"validation_{metric.name}"] = metric.value
        elif metric.name == "success" or difficulty:
            parts = filter(None, ["validation_success", metric.environment, difficulty])
            values["/".join(parts)] = metric.value
    return values | ({"validation_accuracy": statistics.fmean(accuracies)} if accuracies else {})


def _check_faults(
    context: StageContext, items: Sequence[WorkItem], records: list[WorkRecord], unit: str
) -> None:
    faults = [record.counts["evaluation/faults"] for record in records]
    if sum(faults) <= context.recipe.failure_budget * sum(item.work for item in items):
        return
    for item, count in zip(items, faults, strict=True):
        if count:
            context.runner.discard(item)  # so that they are played again once the cause is mended
    raise context.failure_budget_error(sum(faults), [records[faults.index(max(faults))]], unit)
