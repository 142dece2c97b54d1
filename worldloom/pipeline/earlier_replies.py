"""What agents said in earlier rounds, for rewards that depend on it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from worldloom.agents import Agent, ReplyStyle
from worldloom.agents.formats import Reply
from worldloom.agents.replies import reply_fields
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


def remembering(agent: Agent, log: Log, environment: str, round: int) -> Agent:
    """An agent whose rewards know the train replies of this run's earlier rounds."""
    if not (agent.rules and agent.rules.rewards):
        return agent
    shards = (
        shard
        for shard in log.shards("steps")
        if (shard.root, shard.environment, shard.split) == (log.url, environment, "train")
        and shard.round < round
    )
    replies = _Replies(tuple(sorted(shards, key=lambda s: (s.round, s.path))), agent.rules.replies)
    return agent.model_copy(update={"rules": agent.rules.remembering(replies)})
