"""Sampling several paths of which any could be a question's answer, before one is picked.

If every option is prepared alike, and the answer is then picked at random, no rule that ignores the
question does better than guessing. Rivals also share one view, so that this view tells nothing.
"""

import functools
import itertools
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import ClassVar

from worldloom.core.abilities import ORDINARY
from worldloom.supervision.evidence import Path
from worldloom.supervision.sampling import PathSampler
from worldloom.supervision.scene_data import SceneData

_CANDIDATES = 8  # paths in a pool for each that a set needs
# An answer's rivals stay for further questions, which divides the cost of rendering them.
_QUESTIONS_PER_POOL = 4
_MOST_FAILED_STARTS, _MOST_FAILED_GRAPH_POOLS = 200, 3  # in a row
_CACHED_STEPS = 1024


def miss(path: Path, actions: Sequence[str], scene_data: SceneData) -> float:
    """How near to a path's target other actions can come from its start, in tolerances."""
    target = scene_data.state(path.target)
    ends = scene_data.ends(path.source, actions)
    return min(scene_data.scene.separation(end, target) for end in ends)


class Rivals:
    """Samples sets of fair paths from one scene. Subclasses say which paths may be rivals.

    A set's paths have one start, and their views are rendered if the graph lacks them. Two cases
    allow no such sets, and get paths from anywhere in the graph: a scene without a mesh whose graph
    has no more, and a stochastic environment, in which the outcomes of four action lists overlap.
    """

    # Whether half the sets have one target instead. The view that differs among rivals tells a
    # little by itself, as a near wall does of a step forward. This splits that between both views.
    may_share_target: ClassVar[bool] = True

    def __init__(self, sampler: PathSampler, hard: bool = False) -> None:
        """With `hard`, the rivals are those that end closest to each other."""
        self.scene_data = sampler.scene_data
        self._sampler = sampler
        self._hard = hard
        self._is_stochastic = bool(self.scene_data.scene.settings.stochastic)
        self._step = functools.lru_cache(_CACHED_STEPS)(self._ordinary_outcome)
        self._opposites: dict[str, str] = {}  # the action that last undid each

    def rules_out(self, answer: Path, other: Path) -> bool:
        """Whether the other path makes a wrong option, if this one is the answer."""
        return True

    def option(self, path: Path) -> Hashable:
        """What a question shows of a path. No two rivals have the same."""
        return path

    def can_be_told_apart(self, rivals: Sequence[Path]) -> bool:
        """The last check of a set, made once its views are rendered."""
        return True

    def gap(self, answer: Path, other: Path) -> float:
        """How far from right the other path's option is."""
        ends = (self.scene_data.state(path.target) for path in (answer, other))
        return self.scene_data.scene.separation(*ends)

    def questions(self, lengths: Sequence[int]) -> Iterator[tuple[Path, list[Path]]]:
        """Answers, each with its rivals. Together they have these lengths."""
        for rivals in self._sets(Counter(lengths)):
            # In a stochastic environment only the first path is known to rule out the others.
            position = 0 if self._is_stochastic else self._sampler.rng.randrange(len(rivals))
            yield rivals.pop(position), rivals

    def _sets(self, lengths: Counter[int]) -> Iterator[list[Path]]:
        if not self._is_stochastic:
            pools = self._pools_around_starts(lengths)
            yield from self._sets_from(pools, lengths, self._hard, _MOST_FAILED_STARTS)
        if self._is_stochastic or self.scene_data.on_demand.lacks_mesh:
            # These are always hard, or the start would point to the one option that is near it.
            pools = iter(functools.partial(self._graph_pool, lengths), [])
            yield from self._sets_from(pools, lengths, True, _MOST_FAILED_GRAPH_POOLS)

    def _sets_from(
        self, pools: Iterable[list[Path]], lengths: Counter[int], hard: bool, most_failures: int
    ) -> Iterator[list[Path]]:
        failures = 0
        for pool in pools:
            if hard and pool:
                pool.sort(key=functools.partial(self.gap, pool[0]))
            failures += 1
            for rivals in itertools.islice(self._sets_in(pool, lengths), _QUESTIONS_PER_POOL):
                failures = 0
                yield rivals
            if failures == most_failures:
                return

    def _sets_in(self, pool: list[Path], lengths: Counter[int]) -> Iterator[list[Path]]:
        """Only the paths of a set that is otherwise complete are rendered."""

        @functools.cache
        def fit(first: Path, second: Path) -> bool:
            is_mutual = self._is_stochastic or self.rules_out(second, first)
            return is_mutual and self.rules_out(first, second)

        while Counter(len(path.actions) for path in pool) >= lengths:
            rivals, wanted = list[Path](), dict(lengths)
            for path in pool:
                answers = rivals[:1] if self._is_stochastic else rivals
                is_new = self.option(path) not in map(self.option, rivals)
                if (
                    wanted[len(path.actions)]
                    and is_new
                    and all(fit(answer, path) for answer in answers)
                ):
                    rivals.append(path)
                    wanted[len(path.actions)] -= 1
            if any(wanted.values()):
                pool.pop(0)
            elif unfair := next(itertools.filterfalse(self._sampler.is_fair, rivals), None):
                pool.remove(unfair)
            elif self.can_be_told_apart(rivals):
                yield rivals
            else:
                pool.pop(0)

    def _graph_pool(self, lengths: Counter[int]) -> list[Path]:
        pool: list[Path] = []
        for length, count in lengths.items():
            paths = iter(functools.partial(self._sampler.path, length), None)
            pool += itertools.islice(paths, _CANDIDATES * count)
        return list(dict.fromkeys(pool))

    def _pools_around_starts(self, lengths: Counter[int]) -> Iterator[list[Path]]:
        """Each start takes its turn, for as long as a round of them adds any sample."""
        sampler, made = self._sampler, None
        starts = sampler.starts()
        while made != (made := sampler.samples_made):
            for start in sampler.rng.sample(starts, len(starts)):
                if not self.scene_data.is_clear(start):
                    continue
                is_target = self.may_share_target and sampler.rng.random() < 0.5
                walk = self._walk_to if is_target else self._walk_from
                wanted = sorted([*lengths.elements()] * _CANDIDATES)
                paths = filter(None, (walk(start, length) for length in wanted))
                # Of the paths between two nodes, the shortest is the last to be entered.
                by_ends = {path[:2]: path for path in reversed([*paths])}
                yield [*by_ends.values()]

    def _walk_from(self, start: str, length: int) -> Path | None:
        actions, states = self._walk(start, length)
        return Path(start, self.scene_data.node_for(states[-1]), actions) if actions else None

    def _walk_to(self, target: str, length: int) -> Path | None:
        """A walk from the target, taken backwards, if the environment can undo each action."""
        actions, states = self._walk(target, length)
        if not actions or self.scene_data.scene.appeal(states[-1]) < 1:
            return None
        undone = [*filter(None, map(self._undo, actions, states, states[1:]))]
        start = self.scene_data.node_for(states[-1])
        return Path(start, target, tuple(reversed(undone))) if len(undone) == length else None

    def _walk(self, node: str, length: int) -> tuple[tuple[str, ...], list[str]]:
        """Random actions that pass only ordinary states, and those states. None at a dead end."""
        sampler, taken, states = self._sampler, list[str](), [self.scene_data.state(node)]
        while len(taken) < length:
            actions = self.scene_data.scene.actions_at(states[-1])
            delays = map(sampler.rng.expovariate, sampler.action_weights(actions, taken))
            for _, action in sorted(zip(delays, actions, strict=True)):
                if after := self._step(states[-1], action):
                    taken.append(action)
                    states.append(after)
                    break
            else:
                return (), states
        return tuple(taken), states

    def _ordinary_outcome(self, state: str, action: str) -> str | None:
        scene = self.scene_data.scene
        outcomes = (after for after, _ in scene.outcomes(state, action) if after != state)
        return next((after for after in outcomes if scene.appeal(after) >= ORDINARY), None)

    def _undo(self, action: str, before: str, after: str) -> str | None:
        scene, known = self.scene_data.scene, self._opposites.get(action)
        for opposite in sorted(scene.actions_at(after), key=lambda other: other != known):
            if any(
                scene.key(end) == scene.key(before) for end, _ in scene.outcomes(after, opposite)
            ):
                self._opposites[action] = opposite
                return opposite
        return None
