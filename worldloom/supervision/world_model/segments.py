"""Stretches of stored episodes: the transitions that any environment with states can vouch for."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar

from worldloom.agents.episode import Episode
from worldloom.agents.replies import format_reply
from worldloom.core.abilities import Dynamics, HasState, ShowsStates
from worldloom.core.environment import Generator, is_answer
from worldloom.supervision.dataset import require
from worldloom.supervision.graph_dataset import Evidence, GraphDataset, Lengths, check_actions
from worldloom.supervision.sampling import Drawer
from worldloom.supervision.scene_data import Material, Walk

# A chance must beat the next by this much to be the likeliest, and not a tie blurred by rounding.
MARGIN = 1e-9


class FromStretches(GraphDataset):
    """A kind whose evidence is a few actions in a row from an episode."""

    needs: ClassVar[Sequence[type]] = (HasState, ShowsStates)
    allows_chance: ClassVar[bool] = True

    length: Lengths = Lengths()

    def obstacle(self, environment: Generator) -> str | None:
        return super().obstacle(environment) or unlisted_chance(environment)

    def stretches(
        self, drawer: Drawer, label: Callable[[Evidence], Evidence | None]
    ) -> Iterator[Evidence]:
        """Fresh stretches of each length in turn, with `label` giving each its answer or None."""
        material = drawer.material
        starts = [(walk, i) for walk in material.walks() for i in range(len(walk.nodes) - 1)]
        drawer.rng.shuffle(starts)

        def of_length(length: int) -> Iterator[Evidence]:
            tried = set()
            for walk, offset in starts:
                found = _stretch(walk, offset, length)
                if found and found.path not in tried and drawer.is_fresh(*found.path[:2]):
                    tried.add(found.path)
                    if material.is_usable(found.source) and (labelled := label(found)):
                        yield labelled

        streams = {length: of_length(length) for length in self.length.all}
        return drawer.by_length(self.length.all, lambda length: next(streams[length], None))


def unlisted_chance(environment: Generator) -> str | None:
    """One episode's luck is no label."""
    if environment.stochastic and not environment.can(Dynamics):
        return "its actions have random outcomes, and it cannot list them"
    return None


def outcomes_of(evidence: Evidence, material: Material) -> dict[str, float]:
    """The states in which a stretch may end. A scene that cannot list them has its episode's."""
    path = evidence.path
    require(material.is_usable(path.source), "it shows a node that is not a usable view")
    check_actions(path.actions, material.scene)
    if isinstance(material.scene, Dynamics):
        return material.ends(path.source, path.actions)
    walk, offset = material.walk(evidence.details["episode"]), evidence.details["offset"]
    taken = walk and _stretch(walk, offset, len(path.actions))
    require(taken and taken.path == path, "its episode did not take these actions between them")
    return {material.state(path.target): 1.0}


def chance_of(node: str, outcomes: dict[str, float], material: Material) -> float:
    return sum(p for state, p in outcomes.items() if material.scene.node(state) == node)


def replay(walk: Walk, material: Material) -> Episode | None:
    """A stored episode without its malformed turns, if it goes the way that it went then."""
    if not walk.can_replay:
        return None
    episode = Episode(material.scene, walk.instance, walk.horizon, walk.seed)
    try:
        for actions in walk.turns:
            if actions and not episode.stop_reason:
                episode.respond(format_reply(actions))
    finally:
        episode.close()
    states = itertools.chain([episode.start], *(turn.states for turn in episode.turns))
    is_same = [state and material.scene.node(state) for state in states] == list(walk.nodes)
    return episode if is_same else None


def _stretch(walk: Walk, offset: int, length: int) -> Evidence | None:
    actions = walk.actions[offset : offset + length]
    if len(actions) < length or any(map(is_answer, actions)):
        return None
    details = {"episode": walk.episode, "offset": offset}
    return Evidence(walk.nodes[offset], walk.nodes[offset + length], actions, "", details=details)
