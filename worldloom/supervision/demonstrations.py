"""How a dialogue's episode goes: it searches, approaches, may make a mistake, and answers.

The `details` of its evidence are:

- `horizon`, and `turns`: the actions of each turn that moves.
- `roles`: the `Role` of each reply.
- `overlaps`: for each reply, how much the view before it shares with the target, or None.
- `remaining`: the rest of the path, where the episode ends before the path does.
"""

import contextlib
import itertools
import random
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, cast

from worldloom.agents.episode import Episode
from worldloom.agents.replies import format_actions, most_actions
from worldloom.agents.scripted import answer_now
from worldloom.core.abilities import ORDINARY, Goals
from worldloom.core.errors import AbsentSceneError
from worldloom.core.viewpoints import Places
from worldloom.supervision.dataset import require
from worldloom.supervision.evidence import Evidence, Path
from worldloom.supervision.quality import OTHER_RENDERER
from worldloom.supervision.scene_data import SceneData

Role = Literal["search", "approach", "mistake", "estimate", "answer"]
Move = Sequence[str]

_SIGHT_OVERLAP = 0.15  # the least overlap at which a view shows where the target is
_ESTIMATE_OVERLAP, _ESTIMATE_ACTIONS = 0.5, 3  # the least overlap, and the most actions remaining
_MISTAKE_SHARE, _ESTIMATE_SHARE = 0.3, 0.5  # of the demonstrations that try to make one
_MISTAKES_TRIED = 3


class Leg(NamedTuple):
    """Consecutive turns of one role. The actions of an `approach` are a shortest path."""

    role: Role
    actions: Move


def roles_of(details: Mapping[str, Any]) -> Sequence[Role]:
    """The role of each reply. The dialogues of 0.1.0 store none, and only approach."""
    return details.get("roles") or ["approach"] * len(details["turns"])


def legs_of(details: Mapping[str, Any]) -> list[Leg]:
    """The whole path from the start to the target, with the part that was not walked."""
    turns = [*zip(roles_of(details), details["turns"], strict=False)]
    turns.append(("approach", details.get("remaining", ())))
    return [
        Leg(role, [action for _, move in group for action in move])
        for role, group in itertools.groupby(turns, lambda turn: turn[0])
    ]


def start_episode(path: Path, horizon: int, scene_data: SceneData) -> Episode | None:
    """An episode whose task is to get from a path's source to its target, if that is a task."""
    scene = scene_data.scene
    start, goal = map(scene_data.state, path[:2])
    instance = cast(Goals, scene).instance_between(start, goal, path.actions)
    return None if instance is None else Episode(scene, instance, horizon, seed=0)


def shown_states(episode: Episode) -> list[str]:
    """The state that the agent sees before each of its replies."""
    assert episode.start is not None
    return [episode.start, *(turn.states[-1] for turn in episode.turns[:-1])]


def goal_overlap(state: str, goal: str, episode: Episode, scene_data: SceneData) -> float | None:
    """How much a state's view shares with an episode's goal. None without depth."""
    is_shown = cast(Goals, episode.scene).goal_in_view(state, episode.environment.instance)
    overlap = scene_data.overlap(state, goal) if is_shown is None else float(is_shown)
    return overlap and round(overlap, 3)


def final_answer(episode: Episode) -> str:
    return format_actions(episode.turns[-1].actions)


def end_of(state: str, actions: Move, scene_data: SceneData) -> str:
    return next(iter(scene_data.scene.distribution(state, actions)))


def known_path(state: str, target: str, length: int, scene_data: SceneData) -> Move | None:
    """A path of at most `length` actions that stays in the graph, and so has images along it."""
    graph, source = scene_data.graph, scene_data.scene.node(state)
    if source not in graph or target not in graph:
        return None
    return graph.path_at(graph.position(source), graph.position(target), length)


class Demonstrator:
    """Rolls out one episode towards the target of a shortest path."""

    def __init__(self, episode: Episode, path: Path, scene_data: SceneData, rng: random.Random):
        self._episode, self._path, self._scene_data, self._rng = episode, path, scene_data, rng
        self._scene = scene_data.scene
        self._here, self._goal = map(scene_data.state, path[:2])
        self._remaining = list(path.actions)
        self._visited = {self._scene.key(self._here)}
        self._turns: list[Move] = []
        self._roles: list[Role] = []

    def demonstrate(self, actions_per_turn: int, allows_detours: bool) -> Evidence | None:
        """None unless the episode succeeds within its horizon, and shows only usable views."""
        episode = self._episode
        if not _is_in_sight(self._overlap()) and not (allows_detours and self._search()):
            return None
        self._approach(actions_per_turn, may_err=allows_detours)
        if not episode.stop_reason and (answer := answer_now(episode)):
            self._roles.append("answer")
            episode.respond(answer)
        if not episode.success or self._roles[-1] == "mistake":
            return None
        if not all(map(self._can_show, shown_states(episode))):
            return None
        details = {
            "horizon": episode.horizon,
            "turns": self._turns,
            "roles": self._roles,
            "remaining": self._remaining,
        }
        return Evidence(*self._path, final_answer(episode), details=details)

    def _search(self) -> bool:
        """Look around until the target is in sight, and find a path to it from there.

        The target decides only when the search stops.
        """
        for move in cast(Goals, self._scene).look_around(self._here):
            if self._episode.stop_reason:
                break
            self._take("search", move)
            if _is_in_sight(self._overlap()):
                path = self._path_from(self._here, len(self._remaining))
                self._remaining = list(path or ())
                return path is not None
        return False

    def _approach(self, actions_per_turn: int, may_err: bool) -> None:
        episode, rng = self._episode, self._rng
        errs = may_err and rng.random() < _MISTAKE_SHARE
        errs_with = rng.randint(1, len(self._path.actions)) if errs else 0  # actions remaining
        estimates = rng.random() < _ESTIMATE_SHARE
        while self._remaining and not episode.stop_reason:
            if len(self._remaining) <= errs_with:
                errs_with = 0
                self._make_mistake()
            elif estimates and (estimate := self._estimate()):
                self._roles.append("estimate")
                episode.respond(episode.reply_for([estimate]))
            else:
                move = self._next_move(actions_per_turn)
                del self._remaining[: len(move)]
                self._take("approach", move)

    def _next_move(self, actions_per_turn: int) -> Move:
        """From 1 to `actions_per_turn` actions, and more only to pass unusable views."""
        longest = self._remaining[: most_actions(self._scene)]
        wanted = self._rng.randint(1, min(actions_per_turn, len(longest)))
        shorter = (longest[:count] for count in range(wanted, len(longest)))
        return next((move for move in shorter if self._can_show(self._after(move))), longest)

    def _make_mistake(self) -> None:
        """Take an action that is on no shortest path, if there are turns enough to recover."""
        scene, graph, distance = self._scene, self._scene_data.graph, len(self._remaining)
        if self._episode.turns_left < distance + 3:  # the mistake, its undoing and an answer
            return
        ends = {a: self._after([a]) for a in scene.actions_at(self._here)}
        wrong = [
            action
            for action, end in ends.items()
            if action not in self._remaining
            and scene.key(end) not in self._visited
            and scene.appeal(end) >= ORDINARY
            and not self._scene_data.is_near(end, [self._goal])
        ]
        # Views that the graph holds need no rendering.
        wrong.sort(key=lambda action: (scene.node(ends[action]) not in graph, self._rng.random()))
        for action in wrong[:_MISTAKES_TRIED]:
            recovery = self._path_from(ends[action], distance + 1)
            if recovery and len(recovery) >= distance and self._can_show(ends[action]):
                self._remaining = list(recovery)
                self._take("mistake", [action])
                return

    def _estimate(self) -> str | None:
        if not (self._turns and answer_now(self._episode)):
            return None
        estimate = _estimate(self._here, self._goal, self._remaining, self._scene_data)
        return estimate if estimate and _allows_estimate(self._overlap()) else None

    def _take(self, role: Role, move: Move) -> None:
        self._roles.append(role)
        self._turns.append(list(move))
        self._here = self._after(move)
        self._visited.add(self._scene.key(self._here))
        self._episode.respond(self._episode.reply_for(move))

    def _path_from(self, state: str, limit: int) -> Move | None:
        path = self._scene.shortest_near(state, self._goal, limit)
        return path and (known_path(state, self._path.target, len(path), self._scene_data) or path)

    def _after(self, move: Move) -> str:
        return end_of(self._here, move, self._scene_data)

    def _overlap(self) -> float | None:
        return goal_overlap(self._here, self._goal, self._episode, self._scene_data)

    def _can_show(self, state: str) -> bool:
        is_ordinary = self._scene.appeal(state) >= ORDINARY
        return is_ordinary and self._scene_data.is_clear(self._scene_data.node_for(state))


def check_demonstration(evidence: Evidence, episode: Episode, scene_data: SceneData) -> None:
    """Raise WrongLabelError unless each turn of the evidence's episode is what its role says."""
    details, shown = evidence.details, shown_states(episode)
    roles, overlaps = roles_of(details), details.get("overlaps", ())
    goal = scene_data.state(evidence.target)
    require(len(roles) == len(overlaps) == len(shown), "its roles are not those of its turns")
    for state, stored in zip(shown, overlaps, strict=True):
        overlap = goal_overlap(state, goal, episode, scene_data)
        if overlap is not None:  # or else the mesh is absent
            is_same = stored is not None and abs(stored - overlap) <= OTHER_RENDERER
            require(is_same, f"one of its overlaps is {overlap}, not {stored}")
    _check_search(details, shown[0], scene_data)
    _check_legs(legs_of(details), shown[0], goal, scene_data)
    if len(roles) == len(details["turns"]):
        require(roles[-1] in ("search", "approach"), "its last move is not one that arrives")
    elif roles[-1] == "estimate":
        estimate = _estimate(shown[-1], goal, details["remaining"], scene_data)
        is_estimate = evidence.answer == estimate and _allows_estimate(overlaps[-1])
        require(is_estimate, "its estimate does not follow from what it has seen")
    else:
        is_copy = answer_now(episode) == episode.reply_for([evidence.answer])
        require(roles[-1] == "answer" and is_copy, "its answer is not the state that it reached")


def _check_search(details: Mapping[str, Any], start: str, scene_data: SceneData) -> None:
    """It looks around for as long as the target is out of sight, and no longer."""
    blind = len([*itertools.takewhile(lambda seen: not _is_in_sight(seen), details["overlaps"])])
    before, after = details["roles"][:blind], details["roles"][blind:]
    require(set(before) <= {"search"}, "it heads for a target that it has not seen")
    require("search" not in after, "it searches for a target that it has seen")
    if blind:
        with contextlib.suppress(AbsentSceneError):
            search = [*map(list, cast(Goals, scene_data.scene).look_around(start))]
            require(search[:blind] == details["turns"][:blind], "its search is not its start's")


def _check_legs(legs: Sequence[Leg], start: str, goal: str, scene_data: SceneData) -> None:
    """Each approach is part of a shortest path, and each mistake is part of none."""
    scene, states = scene_data.scene, [start]
    for leg in legs:
        states.append(end_of(states[-1], leg.actions, scene_data))
    require(scene.shortest_near(states.pop(), goal, 0) == [], "its path ends away from its target")
    distance = 0
    for (role, actions), state in zip(reversed(legs), reversed(states), strict=True):
        if role != "search" and actions:
            distance += len(actions)
            shorter = scene.shortest_near(state, goal, distance - 1)
            if role == "mistake":
                require(shorter, f"{actions} is no mistake")
                distance = len(shorter or ())
            else:
                require(role == "approach" and shorter is None, f"{shorter} is a shorter approach")


def _is_in_sight(overlap: float | None) -> bool:
    """A scene with no depth, such as a board, is taken to show all of itself."""
    return overlap is None or overlap >= _SIGHT_OVERLAP


def _allows_estimate(overlap: float | None) -> bool:
    return overlap is not None and overlap >= _ESTIMATE_OVERLAP


def _estimate(here: str, goal: str, remaining: Move, scene_data: SceneData) -> str | None:
    """The pose that a few remaining actions lead to, where a copy of this pose would be wrong."""
    scene, is_few = scene_data.scene, len(remaining) <= _ESTIMATE_ACTIONS
    if not (isinstance(scene, Places) and is_few) or scene_data.is_near(here, [goal]):
        return None
    return scene.answer_for(end_of(here, remaining, scene_data))
