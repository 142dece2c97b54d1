"""What agents said in earlier rounds, for rewards that depend on it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from worldloom.agents import Agent
from worldloom.agents.formats import Reply
from worldloom.agents.replies import ReplyStyle, reply_fields
from worldloom.core.environment import BadActionError
from worldloom.storage.log import Log
from worldloom.storage.records import Shard
from worldloom.storage.shards import read_rows


@dataclass(frozen=True)
class _Replies:
    """Reads nothing unless a reward asks, and then a row group at a time."""

    shards: tuple[Shard, ...]
    style: ReplyStyle | None

    def __iter__(self) -> Iterator[Reply]:
        for shard in self.shards:
            for group in read_rows(shard, ["reply"]):
                for reply in group["reply"].to_pylist():
                    with suppress(BadActionError):
                        yield reply_fields(reply, self.style)


class EarlierReplies:
    """Tells rewards the train replies of this run. A driver reads each round's only once."""

    def __init__(self, log: Log) -> None:
        self._log = log
        # By environment and rules: the first round that they have not been told, and their notes.
        self._told: dict[tuple[str, str], tuple[int, list[dict[str, Any]]]] = {}

    def tell(self, agent: Agent, environment: str, round: int) -> Agent:
        """An agent whose rewards know the rounds before this one."""
        log, rules = self._log, agent.rules
        if not (rules and rules.rewards):
            return agent
        key = environment, rules.stored()
        first, notes = self._told.get(key) or (0, [{} for _ in rules.rewards])
        shards = (
            shard
            for shard in log.shards("steps")
            if first <= shard.round < round
            and (shard.root, shard.environment, shard.split) == (log.url, environment, "train")
        )
        news = _Replies(tuple(sorted(shards, key=lambda s: (s.round, s.path))), rules.replies)
        rewards = [r.remembering(news, own) for r, own in zip(rules.rewards, notes, strict=True)]
        self._told[key] = round, notes
        return agent.model_copy(update={"rules": rules.model_copy(update={"rewards": rewards})})
