"""Per-turn advantages for served episodes, from a graph of all those that were asked about."""

import threading
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import get_args

from cachetools import LRUCache

from worldloom.core.abilities import HasExpert
from worldloom.core.environment import is_answer
from worldloom.core.errors import InputError, suggest
from worldloom.core.search import distances_from
from worldloom.curricula import credit
from worldloom.curricula.advantages import grpo
from worldloom.pipeline.serve.episodes import ServedEpisode

_MOST_SCENES = 100_000


class _SceneGraph:
    def __init__(self) -> None:
        self.entries: dict[str, set[str]] = defaultdict(set)
        self.successes: dict[Hashable, set[str]] = defaultdict(set)  # by goal


class ServedCredit:
    def __init__(self) -> None:
        self._graphs: LRUCache[str, _SceneGraph] = LRUCache(_MOST_SCENES)
        self._lock = threading.Lock()

    def advantages(self, group: Sequence[ServedEpisode], kind: str) -> list[list[float]]:
        if kind not in (kinds := get_args(credit.CreditKind)):
            raise InputError(f"there is no credit '{kind}'; {suggest(kind, kinds)}")
        if len({served.labels["instance"] for served in group}) != 1:
            raise InputError("give the episodes of one group, which share their task")
        if not all(served.is_over and served.episode.stop_reason for served in group):
            raise InputError("give only episodes that have ended, and none that had a fault")
        rollouts = [*map(_rollout, group)]
        if kind == "graph":
            credits = credit.progress_credit(rollouts, self._observed_distances(group, rollouts))
        elif kind == "dynamics":
            credits = credit.progress_credit(rollouts, [*map(_expert_distances, group, rollouts)])
        elif kind == "state":
            credits = credit.same_state_credit(rollouts)
        else:
            credits = [[0.0] * len(rollout.rewards) for rollout in rollouts]
        relative = grpo([served.episode.reward for served in group]).tolist()
        return [[own + c for c in turns] for own, turns in zip(relative, credits, strict=True)]

    def _observed_distances(
        self, group: Sequence[ServedEpisode], rollouts: Sequence[credit.Rollout]
    ) -> list[credit.Distances]:
        scene, instance = group[0].episode.scene, group[0].episode.environment.instance
        with self._lock:
            graph = self._graphs.setdefault(scene.id, _SceneGraph())
            ends = graph.successes[scene.goal_key(instance)]
            for episode in (served.episode for served in group if served.episode.start):
                here = scene.key(str(episode.start))
                for turn in episode.turns:
                    for action, state in zip(
                        turn.actions, map(scene.key, turn.states), strict=True
                    ):
                        if not is_answer(action):
                            graph.entries[state].add(here)
                        here = state
                ends |= {here} if episode.success else set()
            known = distances_from(ends, graph.entries.__getitem__)
        return [[known.get(str(state)) for state in rollout.states] for rollout in rollouts]


def _rollout(served: ServedEpisode) -> credit.Rollout:
    episode, turns = served.episode, served.episode.turns
    states: list[Hashable] = [o.text for o in (episode.opening, *(t.observation for t in turns))]
    if episode.start:
        states = [episode.scene.key(episode.start)]
        for turn in turns:
            states.append(episode.scene.key(turn.states[-1]) if turn.states else states[-1])
    actions, rewards = [turn.actions for turn in turns], [turn.reward for turn in turns]
    return credit.Rollout(states, actions, rewards, episode.success)


def _expert_distances(served: ServedEpisode, rollout: credit.Rollout) -> credit.Distances:
    episode = served.episode
    if not isinstance(episode.environment, HasExpert):
        raise InputError("`dynamics` needs an environment with an expert")
    again = episode.scene.start(episode.environment.instance, served.labels["seed"])
    return credit.expert_distances(again, rollout)
