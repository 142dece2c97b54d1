"""Behaviour cloning, filtered by success or by reward."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, Literal

import numpy as np
import pyarrow as pa

from worldloom.core.observations import IMAGE
from worldloom.core.settings import Count, Json
from worldloom.curricula.replay import Replay
from worldloom.supervision.episode_dataset import EpisodeDataset
from worldloom.supervision.episode_reader import Conversation, StoredEpisode
from worldloom.supervision.samples import Draft


class FilteredBc(EpisodeDataset):
    """The good episodes of any agent: each once, or with `replay` sampled anew in every round.

    Malformed replies and an agent's noise are context, and never targets.
    """

    has_validation: ClassVar[bool] = True

    min_reward: float | None = None
    """Takes the episodes with at least this reward, in place of the successful ones."""
    best_of_group: bool = False
    """Takes only each group's best episode. Without `min_reward`, it must succeed or beat
    another."""
    episodes: Count = 512
    """The most episodes that a round samples."""
    replay: Replay | None = None
    """Draws from earlier rounds too, as TTI does, so that rounds repeat each other's rows."""
    per: Literal["turn", "episode"] = "turn"
    """A sample for each turn, with its context as the policy saw it; or one whole conversation."""
    keep_malformed: bool = True
    """With `per: episode`: whether an episode with a malformed reply is kept at all."""

    @property
    def rounds_read(self) -> int | Literal["new"] | None:
        return self.replay.rounds if self.replay else "new"

    def choose(self, episodes: pa.Table, rng: np.random.Generator) -> Mapping[str, Json]:
        good = episodes.take(pa.array(self._good(episodes), pa.int64()))
        replay = self.replay or Replay()
        ids, rounds, sources = (
            good[name].to_pylist() for name in ("episode", "round", replay.balance)
        )
        return {ids[i]: {} for i in replay.draw(rounds, sources, self.episodes, rng)}

    def why_empty(self, episodes: pa.Table) -> str | None:
        what = "succeeded" if self.min_reward is None else f"has a reward of {self.min_reward:g}"
        return f"no train episode {what}; try a stronger agent, a longer horizon or easier tasks"

    def write(self, episode: StoredEpisode, notes: Json) -> Iterator[Draft]:
        row = episode.row
        steps = (
            episode.steps
            if self._is_good(row["success"], row["reward"], episode.group_rewards)
            else ()
        )
        if self.per == "episode":
            if steps and all(map(self._is_cloned, steps)):
                nodes = [steps[0]["source"], *(step["target"] for step in steps)]
                details = {"turns": [step["actions"] for step in steps], "nodes": nodes}
                row, frames = _sample(episode, episode.conversation(), slice(None), details)
                mask = [*map(_is_target, steps)]
                yield Draft(row | {"loss_mask": None if all(mask) else mask}, frames)
            return
        for turn, step in enumerate(steps):
            if self._is_cloned(step):
                context = episode.as_seen(turn)
                row, frames = _sample(episode, context, slice(turn, turn + 1), {"turn": turn + 1})
                row["loss_from"] = len(context.messages) - 1
                if not _is_target(step):  # then the row has none, and is not stored
                    row["loss_mask"] = [False for m in row["messages"] if m["role"] == "assistant"]
                yield Draft(row, frames)

    def _good(self, episodes: pa.Table) -> list[int]:
        """Their positions. Of a group's equally good episodes, the shortest is the best."""
        rows = episodes.select(["group", "success", "reward", "turns"]).to_pylist()
        rewards = defaultdict(list)
        for row in rows:
            rewards[row["group"]].append(row["reward"])
        good = [
            position
            for position, row in enumerate(rows)
            if self._is_good(row["success"], row["reward"], rewards[row["group"]])
        ]
        if not self.best_of_group:
            return good
        longest_first = sorted(good, key=lambda position: -rows[position]["turns"])
        return sorted({rows[position]["group"]: position for position in longest_first}.values())

    def _is_good(self, success: bool, reward: float, group_rewards: Sequence[float]) -> bool:
        passes = success if self.min_reward is None else reward >= self.min_reward
        if not self.best_of_group:
            return passes
        beats_another = self.min_reward is None and reward > min(group_rewards)
        return reward >= max(group_rewards) and (passes or beats_another)

    def _is_cloned(self, step: Json) -> bool:
        # A reply with an image mark cannot stand in a sample as it was given.
        return IMAGE not in step["reply"] and (self.keep_malformed or not step["error"])


def _is_target(step: Json) -> bool:
    return not (step["error"] or step["noise"])


def _sample(
    episode: StoredEpisode, conversation: Conversation, turns: slice, details: Json
) -> Draft:
    steps = episode.steps[turns]
    row = {
        "messages": conversation.messages,
        "answer": steps[-1]["reply"],
        "labelled_by": "agent",
        "source": steps[0]["source"],
        "target": steps[-1]["target"],
        "actions": [action for step in steps for action in step["actions"]],
        "details": {key: episode.row[key] for key in ("instance", "policy")} | details,
    }
    return Draft(row, conversation.frames)
