"""Behaviour cloning, filtered by success."""

from collections.abc import Iterator, Mapping
from typing import Literal

import numpy as np
import pyarrow as pa

from worldloom.core.observations import IMAGE
from worldloom.core.settings import Count, Json
from worldloom.curricula.replay import Replay
from worldloom.supervision.episode_dataset import EpisodeDataset
from worldloom.supervision.episode_reader import Conversation, StoredEpisode
from worldloom.supervision.samples import Draft


class FilteredBc(EpisodeDataset):
    """Successful episodes of any agent, drawn anew in each round from all rounds so far.

    Malformed replies and an agent's noise are context, and never targets.
    """

    episodes: Count = 512
    """The most episodes in a round's draw."""
    replay: Replay = Replay()
    per: Literal["turn", "episode"] = "turn"
    """A sample for each turn, with its context as the policy saw it; or one whole conversation."""
    keep_malformed: bool = True
    """With `per: episode`: whether an episode with a malformed reply is kept at all."""

    @property
    def rounds_read(self) -> int | None:
        return self.replay.rounds

    def choose(self, episodes: pa.Table, rng: np.random.Generator) -> Mapping[str, Json]:
        successes = episodes.filter(episodes["success"])
        ids, rounds, sources = (
            successes[name].to_pylist() for name in ("episode", "round", self.replay.balance)
        )
        return {ids[i]: {} for i in self.replay.draw(rounds, sources, self.episodes, rng)}

    def why_empty(self, episodes: pa.Table) -> str | None:
        return "no train episode succeeded; try a stronger agent, a longer horizon or easier tasks"

    def write(self, episode: StoredEpisode, notes: Json) -> Iterator[Draft]:
        steps = episode.steps if episode.row["success"] else ()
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
