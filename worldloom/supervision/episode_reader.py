"""A block's stored episodes, read back as the conversations that they were."""

import functools
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import pyarrow as pa

from worldloom.agents.episode import build_conversation, system_prompt
from worldloom.agents.parser import DEFAULT_RULES
from worldloom.agents.rules import Rules, rules_without_rewards
from worldloom.core.environment import Scene
from worldloom.core.observations import Observation
from worldloom.core.settings import Json
from worldloom.core.tools import tools_cell
from worldloom.storage.records import Shard
from worldloom.storage.shards import read_shard, read_table
from worldloom.supervision.samples import Draft, message_rows

EPISODE_TABLES = ("instances", "episodes", "steps", "sequences")


class Conversation(NamedTuple):
    messages: list[Json]
    frames: list[str]  # one for each image mark


@dataclass(frozen=True)
class StoredEpisode:
    """One episode. Turns count from 0 here."""

    row: Json  # of `episodes`
    steps: Sequence[Json]
    sequences: Sequence[Json | None]  # for each turn, its row of `sequences`, if it has one
    group_rewards: Sequence[float]  # of its group's episodes that have one, its own included
    system: str
    tools: str | None = None  # as the column `tools` holds them

    def conversation(self, turns: int | None = None) -> Conversation:
        """The first `turns` turns, or all, up to the last one's reply."""
        (messages, frames), ends = self._whole
        length, shown = ends[len(range(len(self.steps))[:turns])]
        return Conversation([*map(dict.copy, messages[:length])], frames[:shown])

    @functools.cached_property
    def _whole(self) -> tuple[Conversation, list[tuple[int, int]]]:
        """The conversation, and how many messages and frames its first 0, 1, 2… turns have."""
        rows = [self.row, *self.steps][:-1]  # each holds the observation that opens the next turn
        observations = [Observation(row["observation"]) for row in rows]
        replies = [step["reply"] for step in self.steps]
        # An imported log with no seed stores each user message whole, with any turn number.
        horizon = None if self.row["seed"] is None else self.row["horizon"]
        rules, results = _rules(self.row["rules"]), [step["results"] or () for step in self.steps]
        messages = build_conversation(self.system, observations, replies, horizon, rules, results)
        frames = [frame for row in rows for frame in row["frames"]]
        lengths = (at for at, message in enumerate(messages, 1) if message.role == "assistant")
        shown = accumulate(len(row["frames"]) for row in rows)
        ends = [(1, 0), *zip(lengths, shown, strict=True)]
        return Conversation(message_rows(messages), frames), ends

    def as_seen(self, turn: int) -> Conversation:
        """What the policy was shown in a turn, which a window may have cut, and its reply."""
        sequence = self.sequences[turn]
        if sequence is None or sequence["messages"] is None:
            return self.conversation(turn + 1)
        whole, ends = self._whole
        reply = dict(whole.messages[ends[turn + 1][0] - 1])
        return Conversation([*sequence["messages"], reply], sequence["frames"] or [])


class EpisodeReader:
    """Turns are read a shard at a time, so ask for episodes in their stored order."""

    def __init__(self, shards: Sequence[Shard]) -> None:
        self._shards = shards
        self._turn_shards = functools.lru_cache(4)(self._find_shards)
        self._turns = functools.lru_cache(4)(_ByEpisode)
        self._system = functools.lru_cache(4096)(self._write_system)
        self.played = functools.lru_cache(1)(self._read_episode)  # a check asks once for each turn
        # Where the last check left off in an episode's rows, by what they were drafted from.
        self.cursor: tuple[object, Iterator[Draft]] = (None, iter(()))

    def scene_of(self, episode: str) -> str:
        return self._row(episode)[1]["scene"]

    def group_of(self, episode: str) -> list[str]:
        """The episodes of its group that have a reward, in their stored order."""
        return [*self._groups[self._row(episode)[1]["group"]]]

    def __contains__(self, episode: str) -> bool:
        return episode in self._locations

    def _read_episode(self, episode: str, scene: Scene | None) -> StoredEpisode:
        shard, row = self._row(episode)
        steps, sequences = (
            {
                turn["turn"]: turn
                for part in self._turn_shards(table, shard.root, shard.round).get(episode, ())
                for turn in self._turns(part)[episode]
            }
            for table in ("steps", "sequences")
        )
        numbers = range(1, row["turns"] + 1)
        first = (sequences.get(1, {}).get("messages") or [{"role": None}])[0]
        return StoredEpisode(
            row=row,
            steps=[steps[number] for number in numbers],
            sequences=[sequences.get(number) for number in numbers],
            group_rewards=[*self._groups[row["group"]].values()],
            system=first["content"]
            if first["role"] == "system"
            else self._system(scene, row["instance"], row["rules"], row["task"]),
            tools=tools_cell(scene.tools) if scene and _rules(row["rules"]).calls_tools else None,
        )

    def _write_system(
        self, scene: Scene | None, instance: str | None, rules: str | None, task: str | None
    ) -> str:
        if scene is None or instance is None:  # as in an imported log
            return ""
        task = task or scene.task_of(json.loads(self._specs[instance]))
        return system_prompt(scene, task, _rules(rules))

    def _row(self, episode: str) -> tuple[Shard, Json]:
        shard, rows, position = self._locations[episode]
        return shard, rows.slice(position, 1).to_pylist()[0]

    def _find_shards(self, table: str, root: str, round: int) -> dict[str, list[Shard]]:
        """The shards that hold each episode's turns. A round's may not fit in memory together."""
        shards = defaultdict(list)
        for shard in self._shards:
            # A run that starts from others may hold several rounds with the same number.
            if (shard.table, shard.root, shard.round) == (table, root, round):
                for episode in read_shard(shard, ["episode"])["episode"].unique().to_pylist():
                    shards[episode].append(shard)
        return shards

    @functools.cached_property
    def _episodes(self) -> list[tuple[Shard, pa.Table]]:
        return [(s, read_table("episodes", [s])) for s in self._shards if s.table == "episodes"]

    @functools.cached_property
    def _locations(self) -> dict[str, tuple[Shard, pa.Table, int]]:
        return {
            episode: (shard, rows, position)
            for shard, rows in self._episodes
            for position, episode in enumerate(rows["episode"].to_pylist())
        }

    @functools.cached_property
    def _groups(self) -> dict[str, dict[str, float]]:
        """The rewards, by group and episode."""
        rewards: dict[str, dict[str, float]] = defaultdict(dict)
        for _, rows in self._episodes:
            scored = rows.select(["group", "episode", "reward"]).drop_null().to_pydict()
            for group, episode, reward in zip(*scored.values(), strict=True):
                rewards[group][episode] = reward
        return rewards

    @functools.cached_property
    def _specs(self) -> dict[str, str]:
        rows = read_table("instances", self._shards, ["instance", "spec"])
        return dict(zip(*rows.to_pydict().values(), strict=True))


@functools.lru_cache(64)
def _rules(stored: str | None) -> Rules:
    return rules_without_rewards(stored) or DEFAULT_RULES


class _ByEpisode:
    def __init__(self, shard: Shard) -> None:
        self._rows = rows = read_table(shard.table, [shard])
        self._positions = defaultdict(list)
        for position, episode in enumerate(rows["episode"].to_pylist()):
            self._positions[episode].append(position)

    def __getitem__(self, episode: str) -> list[Json]:
        if not (positions := self._positions.get(episode)):
            return []
        first, last = positions[0], positions[-1]
        # Taking from the whole table would join all of its chunks each time.
        span = self._rows.slice(first, last + 1 - first)
        return span.take([position - first for position in positions]).to_pylist()
