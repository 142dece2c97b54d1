"""Whether a round's reasoning depends on its input, for each environment and field."""

import json
import logging
import random
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from worldloom.core.errors import WorldloomError
from worldloom.core.observations import IMAGE, Drawing, Message, Picture
from worldloom.core.seeds import seeded
from worldloom.core.settings import Json
from worldloom.core.util.shares import apportion
from worldloom.models import Model
from worldloom.models.client import Ability, RequestError
from worldloom.pipeline.recipe.stages import DIAGNOSE
from worldloom.pipeline.stages.context import StageContext
from worldloom.pipeline.stored.scenes import BlockScenes
from worldloom.pipeline.work.item import WorkItem, combined
from worldloom.storage.frames import read_frames
from worldloom.storage.log import Log
from worldloom.storage.metrics import Metric, write_metrics
from worldloom.storage.records import Block, Manifest, Shard, WorkRecord
from worldloom.storage.shards import read_table
from worldloom.supervision.collapse.diagnostics import HEADLINE, Diagnostics, Exchange, metric_name
from worldloom.supervision.collapse.fields import ReplyField, passage_of
from worldloom.supervision.collapse.regimes import COLLAPSES, MEANINGS, Regime
from worldloom.supervision.episode_reader import EPISODE_TABLES, EpisodeReader

SCORING: Mapping[Ability, str] = {"prompt log-probabilities": "the diagnostic scores stored text"}

_log = logging.getLogger("worldloom")


class BlockEpisodes(NamedTuple):
    scenes: BlockScenes | None  # for the system message of an episode that did not store one
    shards: tuple[Shard, ...]  # its instances and frames, and one round's episodes
    round: int | None = None  # which a copy's shards hold among others


def sample_exchanges(
    blocks: Sequence[BlockEpisodes],
    count: int,
    is_eligible: Callable[[int, str], bool],
    rng: random.Random,
) -> tuple[list[Exchange], float]:
    """One fit turn from each of up to `count` episodes, and the share of episodes that have one.

    Blocks are read only as far as their parts of the count need.
    """
    blocks = rng.sample(blocks, len(blocks))
    sizes = [sum(s.rows for s in block.shards if s.table == "episodes") for block in blocks]
    exchanges, wanted, episodes = list[Exchange](), 0, Counter[str]()
    for block, part in zip(blocks, apportion(count, sizes), strict=True):
        wanted += part
        if wanted > len(exchanges):
            turns: dict[str, list[int]] = defaultdict(list)
            steps = read_table("steps", block.shards, ["episode", "turn", "reply"]).to_pydict()
            rows = read_table("episodes", block.shards, ["episode", "round"]).to_pylist()
            own = {row["episode"] for row in rows if block.round in (None, row["round"])}
            for episode, turn, reply in zip(*steps.values(), strict=True):
                if episode in own and is_eligible(turn, reply or ""):
                    turns[episode].append(turn)
            episodes.update(eligible=len(turns), read=len(own))
            sampled = rng.sample(sorted(turns), min(wanted - len(exchanges), len(turns)))
            exchanges += _exchanges(
                block, [(episode, rng.choice(turns[episode])) for episode in sampled]
            )
    return exchanges, episodes["eligible"] / max(episodes["read"], 1)


def _exchanges(block: BlockEpisodes, sampled: Sequence[tuple[str, int]]) -> Iterator[Exchange]:
    reader, scenes = EpisodeReader(block.shards), block.scenes and block.scenes.load()
    conversations = [
        reader.played(episode, scenes and scenes(reader.scene_of(episode))).as_seen(turn - 1)
        for episode, turn in sampled
    ]
    frames = dict(read_frames(block.shards, {f for seen in conversations for f in seen.frames}))
    for (*messages, reply), shown in conversations:
        pictures = (Picture(frame, partial(Drawing, frames[frame])) for frame in shown)
        context = [
            Message(role, text, tuple(next(pictures) for _ in range(text.count(IMAGE))))
            for role, text in ((message["role"], message["content"]) for message in messages)
            if text
        ]
        yield Exchange(context, reply["content"])


@dataclass(frozen=True, kw_only=True)
class Diagnose(WorkItem):
    settings: Diagnostics
    scorer: Model
    environment: str
    field: ReplyField
    blocks: tuple[BlockEpisodes, ...]
    round: int
    before: Mapping[str, float]

    def run(self, root: str) -> WorkRecord:
        rng = seeded("diagnose", self.environment, self.round)
        exchanges, share = sample_exchanges(
            self.blocks, self.settings.samples, self._is_eligible, rng
        )
        metrics = [Metric("share_with_field", share, condition={"field": self.field})]
        if len(exchanges) > 1:
            client = self.scorer.client()
            threads = 1 if client.scores_in_turn else self.slots or 1
            try:
                metrics += self.settings.measure(
                    exchanges, self.field, client, self.before, threads
                )
            except RequestError as error:
                raise WorldloomError(
                    f"{self.scorer.version} cannot score the {self.field} of "
                    f"'{self.environment}': {error}; if it is too long, give a `scorer` with a "
                    "longer context, or set `turns` to first"
                ) from error
        labels = {"environment": self.environment, "split": "train", "policy": self.scorer.version}
        metrics = [metric._replace(**labels) for metric in metrics]  # type: ignore[arg-type]
        return WorkRecord(shards=write_metrics(root, DIAGNOSE.name, self.round, metrics))

    def _is_eligible(self, turn: int, reply: str) -> bool:
        return (turn == 1 or self.settings.turns == "any") and bool(passage_of(reply, self.field))


def diagnose(context: StageContext) -> Manifest:
    settings, plan, round = context.recipe.diagnostics, context.plan, context.round
    assert settings is not None

    def scorer(environment: str) -> Model | None:
        model = settings.scorer or plan.agents.explorer(environment, "train", round)
        return model if isinstance(model, Model) else None

    items = list(diagnosis_items(context.log, settings, round, scorer, context.scenes))
    shards = combined(context.runner.run(items, "fields"))["shards"]
    rows = read_table("metrics", shards).to_pylist()
    for warning in collapse_warnings(rows):
        _log.warning(warning)
    counts = {f"collapse/{'/'.join(collapse)}": 1.0 for collapse in _collapses(rows)}
    return context.manifest(shards=shards, metrics=_headline(rows), counts=counts)


def measured_episodes(log: Log) -> list[Shard]:
    """A run's own train episodes or, if it has played none, those that it inherits.

    Its sources' rounds have the same numbers as its own, and other policies played them.
    """
    shards = [shard for shard in log.shards("episodes") if shard.split == "train"]
    return [shard for shard in shards if shard.root == log.url] or shards


def diagnosis_items(
    log: Log,
    settings: Diagnostics,
    round: int,
    scorer: Callable[[str], Model | None],
    scenes: Callable[[Block], BlockScenes | None],
) -> Iterator[Diagnose]:
    """Environments are measured apart, since telling those apart would pass for reasoning."""
    blocks: dict[str, list[BlockEpisodes]] = defaultdict(list)
    roots = {shard.root for shard in measured_episodes(log)}
    for block in log.blocks.values():
        stored = log.block_shards(block.id, *EPISODE_TABLES)
        of_round = [
            s for s in stored if round in s.rounds and s.root in roots and s.table != "instances"
        ]
        if of_round and block.split == "train":
            shared = log.block_shards(block.id, "instances", "frame_index", "frames")
            blocks[block.environment].append(
                BlockEpisodes(scenes(block), (*of_round, *shared), round)
            )
    earlier = _previous_metrics(log, round)
    for name, episodes in blocks.items():
        for field in dict.fromkeys(settings.fields) if (model := scorer(name)) else ():
            assert model is not None
            yield Diagnose(
                label=f"{name}-{field}",
                slots=model.concurrency,
                settings=settings,
                scorer=model,
                environment=name,
                field=field,
                blocks=tuple(episodes),
                round=round,
                before=earlier[name, field],
            )


def collapse_warnings(rows: Sequence[Json]) -> Iterator[str]:
    """Given one round's rows of `metrics`."""
    for name, field, regime in _collapses(rows):
        where = f"the {field} of '{name}' in round {rows[0]['round']}"
        yield f"warning: {regime} in {where}: {MEANINGS[regime]}"


def _collapses(rows: Sequence[Json]) -> Iterator[tuple[str, str, Regime]]:
    for row in rows:
        condition = json.loads(row["condition"])
        if row["name"] == HEADLINE[0] and condition["regime"] in COLLAPSES:
            yield row["environment"], condition["field"], condition["regime"]


def _previous_metrics(log: Log, round: int) -> dict[tuple[str, str], dict[str, float]]:
    """By environment and field, as the last round before this one measured them."""
    metrics: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    measured = [m for m in log.manifests if m.stage == DIAGNOSE.name and m.round < round]
    for row in read_table("metrics", measured[-1].shards if measured else ()).to_pylist():
        field = json.loads(row["condition"])["field"]
        metrics[row["environment"], field][row["name"]] = row["value"]
    return metrics


def _headline(rows: Sequence[Json]) -> dict[str, float]:
    """Means over the environments."""
    values = defaultdict(list)
    for row in rows:
        if row["name"] in HEADLINE:
            name = metric_name(row["name"], json.loads(row["condition"])["field"])
            values[name].append(row["value"])
    return {name: statistics.fmean(numbers) for name, numbers in values.items()}
