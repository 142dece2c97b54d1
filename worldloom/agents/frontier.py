"""An explorer that heads for what the graph still lacks.

It never peeks. It knows where an action leads, and guesses whether a view there will be usable
from the views that were already drawn nearby.
"""

import functools
import random
from collections import Counter
from collections.abc import Hashable

from worldloom.agents.agent import Policy
from worldloom.agents.episode import Episode
from worldloom.agents.scripted import Explorer, answer_now
from worldloom.core.abilities import Dynamics
from worldloom.core.environment import Generator
from worldloom.graphs.explored import ExploredScene

_EARLIER_NODES = 20_000  # earlier nodes that inform the guesses; more would only slow the start
_SEARCHED = 200  # known nodes to look through for one that still has an untried action
_NEW_EDGE = 0.55  # the worth of a first step to a known view, where a fine new view is worth 1
_RARE_BONUS = 1.4  # favours an action taken under half as often as the others, as datasets need all
_JITTER = 0.35  # keeps the rollouts of a group, and the actions taken, varied
_EVERYWHERE = None  # the widest region


class Frontier(Explorer):
    """Seeks unseen, usable and typical states and untried actions, and avoids the void."""

    def obstacle(self, generator: Generator) -> str | None:
        return None if generator.can(Dynamics) else "it cannot tell where an action leads"

    def policy(self, explored: ExploredScene) -> Policy:
        planner = _Planner(explored)

        def reply(episode: Episode, rng: random.Random) -> str:
            if episode.turns_left <= episode.answers_left and (answer := answer_now(episode)):
                return answer
            assert episode.state is not None
            route = planner.route(episode.state, self.turn_length(episode, rng), rng)
            return episode.reply_for(route)

        return reply


class _Planner:
    def __init__(self, explored: ExploredScene) -> None:
        assert isinstance(explored.scene, Dynamics)
        self._explored = explored
        self._scene: Dynamics = explored.scene
        self._views: Counter[Hashable] = Counter()  # by region
        self._usable: Counter[Hashable] = Counter()
        self._counted_nodes = 0
        self._action_counts: Counter[str] = Counter()
        self._exhausted: set[str] = set()  # nodes from which a search is known to find nothing
        self._exits = functools.lru_cache(maxsize=1024)(self._find_exits)
        for node, state in explored.earlier(_EARLIER_NODES):
            self._count_view(node, state)

    def route(self, state: str, length: int, rng: random.Random) -> list[str]:
        for node, new_state in self._explored.new_nodes[self._counted_nodes :]:
            self._count_view(node, new_state)
        self._counted_nodes = len(self._explored.new_nodes)
        actions: list[str] = []
        visited = set()
        while len(actions) < length and (exits := self._exits(state)):
            visited.add(self._explored.node(state))
            actions.append(self._choose(state, visited, rng))
            self._action_counts[actions[-1]] += 1
            state = exits[actions[-1]][1]
        return actions

    def _choose(self, state: str, visited: set[str], rng: random.Random) -> str:
        taken = self._explored.times_taken(self._explored.node(state))
        exits = self._exits(state)
        if all(taken[action] for action in exits):
            return self._towards_untried(state) or rng.choice(list(exits))

        mean_count = sum(self._action_counts[action] for action in exits) / len(exits)

        def score(action: str) -> float:
            node, after = exits[action]
            if node not in self._explored:
                gain = self._expected_gain(after)
            elif self._is_flawed(node):
                gain = 0.0
            else:
                # Even a step that teaches nothing beats one into the void.
                gain = 0.1 if taken[action] else _NEW_EDGE
            gain *= self._scene.appeal(after)
            gain *= _RARE_BONUS if self._action_counts[action] < mean_count / 2 else 1
            return gain * (0.5 if node in visited else 1) * (1 - _JITTER * rng.random())

        return max(exits, key=score)

    def _expected_gain(self, state: str) -> float:
        """The probability that an unseen state is usable, lowered for well-known regions."""
        regions = self._scene.regions(state)
        probability = 0.8
        for region in (_EVERYWHERE, *reversed(regions)):  # each is the prior of the next
            probability = (self._usable[region] + probability) / (self._views[region] + 1)
        views_nearby = self._views[regions[0]] if regions else 0
        return probability**2 * (0.6 + 0.4 / (1 + views_nearby))

    def _towards_untried(self, state: str) -> str | None:
        """The first action on a shortest path to a usable node that has an untried action."""
        start = self._explored.node(state)
        if start in self._exhausted:
            return None
        queue: list[tuple[str, str | None]] = [(state, None)]
        reached = {start}
        for current, first in queue:
            taken = self._explored.times_taken(self._explored.node(current))
            for action, (node, after) in self._exits(current).items():
                if not taken[action]:
                    return first
                if node not in reached and not self._is_flawed(node) and len(queue) < _SEARCHED:
                    reached.add(node)
                    queue.append((after, first or action))
        # A search that was cut short says nothing of what lies beyond the nodes that it passed.
        self._exhausted |= reached if len(queue) < _SEARCHED else {start}
        return None

    def _find_exits(self, state: str) -> dict[str, tuple[str, str]]:
        """Each action's likeliest node and state."""
        scene = self._scene
        outcomes = {action: scene.outcomes(state, action) for action in scene.actions_at(state)}
        likeliest = {action: ends[0][0] for action, ends in outcomes.items() if ends}
        return {action: (self._explored.node(after), after) for action, after in likeliest.items()}

    def _is_flawed(self, node: str) -> bool:
        frame_ref = self._explored.frame_ref(node)
        return frame_ref is not None and frame_ref.flaw is not None

    def _count_view(self, node: str, state: str) -> None:
        if frame_ref := self._explored.frame_ref(node):
            for region in (_EVERYWHERE, *self._scene.regions(state)):
                self._views[region] += 1
                self._usable[region] += frame_ref.flaw is None
