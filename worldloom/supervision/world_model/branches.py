"""Rival questions: action lists of one length from one start, each with a result of its own.

The question is picked from them last, so neither the start nor the results point to its answer.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from worldloom.core.abilities import Dynamics
from worldloom.core.environment import is_answer
from worldloom.supervision.evidence import Evidence
from worldloom.supervision.sampling import LETTERS, Path, PathSampler
from worldloom.supervision.scene_data import EpisodePath

_STARTS_TRIED, _WALKS_TRIED = 40, 24


class Branches:
    """Samples sets of rivals in one scene. Without `Dynamics`, only episodes can supply them.

    `is_fair` says whether a path may be asked about, and `differ` whether two can be told apart.
    With `similar`, the lists of a set differ from its first in as few actions as they can.
    """

    def __init__(
        self,
        sampler: PathSampler,
        is_fair: Callable[[Evidence], bool],
        differ: Callable[[Evidence, Evidence], bool],
        similar: bool = False,
    ) -> None:
        self._sampler, self._is_fair, self._differ = sampler, is_fair, differ
        self._similar = similar
        self._recorded = functools.cache(self._read_segments)

    def rivals(self, length: int, fewest: int) -> list[Evidence] | None:
        """From `fewest` to four fresh paths, in random order."""
        sampler = self._sampler
        for candidates in self._by_start(length, fewest):
            rivals: list[Evidence] = []
            for path in candidates:
                is_new = all(path.target != rival.target for rival in rivals)
                is_usable = is_new and sampler.is_fresh(*path.path[:2]) and self._is_fair(path)
                if is_usable and all(self._differ(path, rival) for rival in rivals):
                    rivals.append(path)
                    if len(rivals) == len(LETTERS):
                        break
            if len(rivals) >= fewest:
                return sampler.rng.sample(rivals, len(rivals))
        return None

    def _by_start(self, length: int, fewest: int) -> Iterator[Iterator[Evidence]]:
        scene_data, rng = self._sampler.scene_data, self._sampler.rng
        if isinstance(scene_data.scene, Dynamics):
            starts = filter(scene_data.is_typical, self._sampler.usable_nodes(_STARTS_TRIED))
            return (self._walks(start, length) for start in starts)
        groups = [group for group in self._recorded(length) if len(group) >= fewest]
        chosen = rng.sample(groups, min(len(groups), _STARTS_TRIED))
        return (iter(rng.sample(group, len(group))) for group in chosen)

    def _walks(self, source: str, length: int) -> Iterator[Evidence]:
        scene_data, rng = self._sampler.scene_data, self._sampler.rng
        tried: list[Sequence[str]] = []
        for attempt in range(_WALKS_TRIED):
            kept = dict(enumerate(tried[0])) if self._similar and tried else {}
            for position in rng.sample(range(length), 1 + attempt * length // _WALKS_TRIED):
                kept.pop(position, None)
            actions = self._walk(scene_data.state(source), length, kept)
            if actions and actions not in tried:
                tried.append(actions)
                ends = scene_data.ends(source, actions)
                target = scene_data.node_for(max(ends, key=ends.__getitem__))
                yield Evidence(source, target, actions, "")

    def _walk(self, state: str, length: int, kept: dict[int, str]) -> list[str] | None:
        """Random actions where `kept` has none. None if a final state comes too soon."""
        scene, actions = self._sampler.scene_data.scene, list[str]()
        for position in range(length):
            if not (choices := scene.actions_at(state)):
                return None
            actions.append(kept.get(position) or self._sampler.rng.choice(choices))
            if not (outcomes := scene.outcomes(state, actions[-1])):
                return None
            state = outcomes[0][0]
        return actions

    def _read_segments(self, length: int) -> list[list[Evidence]]:
        """The episodes' distinct segments of one length, grouped by their start."""
        scene_data = self._sampler.scene_data
        by_source: dict[str, dict[Path, Evidence]] = defaultdict(dict)
        for rollout in scene_data.episode_paths():
            for offset in range(len(rollout.actions)):
                if (path := segment(rollout, offset, length)) and scene_data.is_usable(path.source):
                    by_source[path.source].setdefault(path.path, path)
        return [[*paths.values()] for paths in by_source.values()]


def segment(rollout: EpisodePath, offset: int, length: int) -> Evidence | None:
    """Consecutive actions of an episode, with no label yet. None if it has too few there."""
    actions = rollout.actions[offset : offset + length]
    if len(actions) < length or any(map(is_answer, actions)):
        return None
    ends = rollout.nodes[offset], rollout.nodes[offset + length]
    return Evidence(*ends, actions, "", details={"episode": rollout.episode, "offset": offset})
