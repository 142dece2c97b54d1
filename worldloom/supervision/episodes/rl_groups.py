"""Groups of episodes for policy gradients, with the very tokens that were sampled."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from worldloom.core.abilities import HasExpert
from worldloom.core.environment import Generator
from worldloom.core.settings import Json
from worldloom.curricula.advantages import grpo
from worldloom.curricula.credit import (
    CreditKind,
    Rollout,
    expert_distances,
    progress_credit,
    same_state_credit,
)
from worldloom.supervision.episode_dataset import EpisodeDataset
from worldloom.supervision.episode_reader import EpisodeReader, StoredEpisode
from worldloom.supervision.episodes.experience import Experience
from worldloom.supervision.samples import Draft

_COPIED = ("episode", "instance", "group", "policy", "success", "reward")


class RlGroups(EpisodeDataset):
    """The new episodes whose groups pass the curriculum's filter, with masks and advantages."""

    table: ClassVar[str] = "trajectories"
    takes_groups: ClassVar[bool] = True

    normalise: bool = True
    """Whether advantages are divided by the standard deviation of their group's rewards."""
    credit: CreditKind = "graph"
    """What a turn's advantage has beside its episode's: nothing; a comparison with turns in the
    same `state`; or its progress towards success, over the observed edges of the `graph`, or by the
    environment's own `dynamics`, which are privileged information."""

    @property
    def reads_experience(self) -> bool:
        return self.credit == "graph"

    def obstacle(self, generator: Generator) -> str | None:
        if self.credit == "dynamics" and not generator.can(HasExpert):
            return "`credit: dynamics` needs an expert, which it lacks"
        return super().obstacle(generator)

    def add_notes(
        self, chosen: Mapping[str, Json], reader: EpisodeReader, experience: Experience
    ) -> Mapping[str, Json]:
        credits: dict[str, list[float]] = {}
        for id in chosen if self.credit != "episode" else ():
            if id not in credits:
                ids, scene = reader.group_of(id), experience.scene(reader.scene_of(id))
                group = [reader.played(member, scene) for member in ids]
                credits |= zip(ids, self._credits(group, experience), strict=True)
        return {
            id: notes | ({"credit": self.credit, "turns": credits[id]} if credits else {})
            for id, notes in chosen.items()
        }

    def _credits(self, group: Sequence[StoredEpisode], experience: Experience) -> list[list[float]]:
        rollouts, first = [*map(_rollout, group)], group[0].row
        if self.credit == "state":
            return same_state_credit(rollouts)
        if self.credit == "graph":
            known: Mapping[Any, int] = experience.distances(first["scene"], first["instance"])
            return progress_credit(rollouts, [[*map(known.get, r.states)] for r in rollouts])
        scene, spec = experience.scene(first["scene"]), experience.spec(first["instance"])
        environments = (scene.start(spec, episode.row["seed"]) for episode in group)
        return progress_credit(rollouts, [*map(expert_distances, environments, rollouts)])

    def choose(self, episodes: pa.Table, rng: np.random.Generator) -> Mapping[str, Json]:
        rows = episodes.select(["episode", "scale", "turns"]).to_pylist()
        return {row["episode"]: {"scale": row["scale"]} for row in rows if row["turns"]}

    def write(self, episode: StoredEpisode, notes: Json) -> Iterator[Draft]:
        rewards = sorted(episode.group_rewards)  # sums then round alike in any order of episodes
        relative = grpo(rewards, normalise=self.normalise)[rewards.index(episode.row["reward"])]
        advantage = notes["scale"] * float(relative)
        messages, frames = episode.conversation()
        row = {key: episode.row[key] for key in _COPIED} | _join_turns(episode, frames)
        row["advantages"] = [advantage if sampled else 0.0 for sampled in row["mask"]]
        for turn, credit in zip(row["turns"], notes.get("turns", ()), strict=False):
            for token in range(turn["start"], turn["stop"]):
                row["advantages"][token] += notes["scale"] * credit
        row |= {"messages": messages, "advantage": advantage, "scale": notes["scale"]}
        yield Draft(row, frames)


def _rollout(episode: StoredEpisode) -> Rollout:
    """Without states, equal observations stand for one."""
    row, steps = episode.row, episode.steps
    nodes = [row["start"], *(step["target"] for step in steps)]
    shown = [(part["observation"], *(part["frames"] or ())) for part in (row, *steps)]
    actions, rewards = ([step[column] for step in steps] for column in ("actions", "reward"))
    return Rollout(nodes if row["start"] else shown, actions, rewards, row["success"])


def _join_turns(episode: StoredEpisode, frames: Sequence[str]) -> Json:
    """Lay the turns end to end. Nothing is tokenised again, so no token can change.

    A turn whose prompt goes on from the last reply adds only what is new. Any other, as after a
    window has moved or a template has rewritten a reply, begins a new context with all its prompt.
    """
    tokens: list[int] = []
    mask: list[bool] = []
    logprobs: list[float | None] = []
    turns: list[Json] = []
    context, shown = 0, list[str]()
    first_place = {frame: place for place, frame in reversed(list(enumerate(frames)))}
    for turn, (step, sequence) in enumerate(zip(episode.steps, episode.sequences, strict=True)):
        prompt, reply, reply_logprobs = (
            (sequence or {}).get(column) or [] for column in ("prompt_tokens", "tokens", "logprobs")
        )
        before, shown = shown, episode.as_seen(turn).frames
        context_tokens = tokens[context:]
        # Any image has the same tokens, so those alone cannot tell that a context goes on.
        if prompt[: len(context_tokens)] != context_tokens or shown[: len(before)] != before:
            context, context_tokens = len(tokens), []
        added = prompt[len(context_tokens) :]
        tokens += [*added, *reply]
        mask += [False] * len(added) + [True] * len(reply)
        logprobs += [0.0] * len(added) + (reply_logprobs or [None] * len(reply))
        spans = {"context": context, "start": len(tokens) - len(reply), "stop": len(tokens)}
        outcome = {key: step[key] for key in ("actions", "reward", "source", "target")}
        turns.append(spans | outcome | {"images": [first_place[frame] for frame in shown]})
    return {"tokens": tokens, "mask": mask, "logprobs": logprobs, "turns": turns}
