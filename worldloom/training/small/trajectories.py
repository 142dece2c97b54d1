"""Rows of any dataset as trails: what was seen in each turn, and what was done about it."""

import functools
import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from worldloom.agents.episode import Episode
from worldloom.core.abilities import Dynamics, Offsets
from worldloom.core.environment import Generator, Scene
from worldloom.core.errors import InputError
from worldloom.core.observations import IMAGE
from worldloom.core.settings import Json
from worldloom.storage.log import Log
from worldloom.storage.shards import read_table
from worldloom.supervision import Dataset
from worldloom.supervision.dialogues import Dialogue
from worldloom.supervision.views.action_sequence import ActionSequence
from worldloom.training.small.features import Input, Layout

_TRAILS_KEPT = 100_000  # so that a row is decoded once, and not in every epoch


class World:
    def __init__(self, log: Log, environments: Mapping[str, Generator]) -> None:
        self._log, self._environments = log, environments
        self._built: dict[str, Scene] = {}

    @functools.cached_property
    def layouts(self) -> dict[str, Layout]:
        """Of the environments that the policy can play. Any others are left out."""
        shards = {s.environment: s for s in self._log.shards("instances") if s.split == "train"}
        layouts, reason = {}, "none of its actions can be chosen from a list"
        for name in self._environments.keys() & shards.keys():
            [row] = read_table("instances", [shards[name]]).slice(0, 1).to_pylist()
            if (scene := self.scene(row)).actions:
                with Episode(scene, json.loads(row["spec"]), horizon=1, seed=0) as episode:
                    try:
                        layouts[name] = Layout.of(episode)
                    except InputError as error:
                        reason = str(error)
        if shards and not layouts:
            raise InputError(f"the small trainer can learn nothing from this run: {reason}")
        return layouts

    def scene(self, row: Json) -> Scene:
        """That of any row which names its environment and scene."""
        if (id := row["scene"]) not in self._built:
            environment, spec = self._environments[row["environment"]], json.loads(self._scenes[id])
            self._built[id] = environment.scene_class(environment, id, spec, None)
        return self._built[id]

    @functools.cached_property
    def states(self) -> dict[str, str]:
        return self._column("nodes", "node", "state")

    @functools.cached_property
    def frames(self) -> dict[str, str]:
        return self._column("nodes", "node", "frame")

    @functools.cached_property
    def instances(self) -> dict[str, str]:
        return self._column("instances", "instance", "spec")

    @functools.cached_property
    def _scenes(self) -> dict[str, str]:
        return self._column("scenes", "scene", "spec")

    def _column(self, table: str, key: str, column: str) -> dict[str, str]:
        shards = [shard for shard in self._log.shards(table) if shard.split == "train"]
        pairs = zip(*read_table(table, shards, [key, column]).to_pydict().values(), strict=True)
        return {name: value for name, value in pairs if value is not None}


class TrajectoryStep(NamedTuple):
    seen: Input | None
    state: str | None  # for auxiliary targets alone
    action: int | None = None  # the first of its turn; None if there is nothing to learn here
    logprob: float = 0.0  # with which it was played
    advantage: float = 0.0
    # On a shortest way: the actions before it, and those ahead that could as well come first.
    done: int = 0
    openers: Sequence[tuple[int, int]] = ()  # each one's place in the way, and its number


class Trajectory(NamedTuple):
    layout: Layout
    scene: Scene
    stops: Sequence[TrajectoryStep]
    goal: TrajectoryStep
    is_shortest: bool  # then so is each part of it, and any later stop will do for a goal


class Trajectories:
    def __init__(self, world: World, datasets: Sequence[Dataset]) -> None:
        self._world = world
        self._datasets = {dataset.name: dataset for dataset in datasets}
        self._kept: dict[str, Trajectory] = {}

    def __call__(self, row: Json) -> Trajectory:
        if (trail := self._kept.get(row["id"])) is None:
            layout, scene = self._world.layouts[row["environment"]], self._world.scene(row)
            dataset = self._datasets[row["dataset"]]
            if isinstance(dataset, ActionSequence):
                trail = self._between_nodes(row, layout, scene)
            elif isinstance(dataset, Dialogue):
                trail = self._along_path(row, layout, scene)
            else:
                trail = self._as_played(row, layout, scene)
            if len(self._kept) < _TRAILS_KEPT:
                self._kept[row["id"]] = trail
        return trail

    def _between_nodes(self, row: Json, layout: Layout, scene: Scene) -> Trajectory:
        """A wording may show the two in any order, so pictures are found by their frames."""
        assert isinstance(scene, Dynamics)
        held = {image["path"].partition(".")[0]: image["bytes"] for image in row["images"]}
        ends = []
        for node in (row["source"], row["target"]):
            state, frame = self._world.states[node], self._world.frames.get(node)
            ends.append(
                layout.look(scene, scene.show(state).text, [held[frame]] if frame else [])[0]
            )
        first, *_, last = _way(layout, scene, self._world.states[row["source"]], row["actions"])
        return Trajectory(
            layout, scene, [first._replace(seen=ends[0])], last._replace(seen=ends[1]), True
        )

    def _along_path(self, row: Json, layout: Layout, scene: Scene) -> Trajectory:
        assert isinstance(scene, Dynamics)
        way = _way(layout, scene, self._world.states[row["source"]], row["actions"])
        way[-1] = way[-1]._replace(action=layout.number(row["answer"]))  # if it goes on to answer
        seen, goal = _glimpses(row, layout, scene)
        starts = itertools.accumulate(map(len, json.loads(row["details"])["turns"]), initial=0)
        # A task may end before its path does, on coming near its goal.
        stops = [way[done]._replace(seen=now) for now, done in zip(seen, starts, strict=False)]
        return Trajectory(layout, scene, stops, way[-1]._replace(seen=goal), is_shortest=True)

    def _as_played(self, row: Json, layout: Layout, scene: Scene) -> Trajectory:
        details = json.loads(row.get("details") or "{}")
        seen, goal = _glimpses(row, layout, scene)
        if "tokens" in row:
            stops = [*self._sampled(row, seen)]
        else:
            turns = details.get("turns", [row["actions"]])  # a sample may be of one turn alone
            taught = zip(
                seen[-len(turns) :], details.get("nodes", [row["source"]]), turns, strict=False
            )
            stops = [
                TrajectoryStep(glimpse, self._state(node), layout.number(actions[0]))
                for glimpse, node, actions in taught
                if actions
            ]
        instance = row.get("instance") or details["instance"]
        spec = self._world.instances.get(instance) if isinstance(scene, Offsets) else None
        target = scene.goal_of(json.loads(spec)) if spec and isinstance(scene, Offsets) else None
        return Trajectory(layout, scene, stops, TrajectoryStep(goal, target), is_shortest=False)

    def _sampled(self, row: Json, seen: Sequence[Input | None]) -> Iterator[TrajectoryStep]:
        # Only the small agent has one token for each turn, and none in its prompts.
        if len(row["tokens"]) == len(row["turns"]) and all(row["mask"]):
            columns = (row[name] for name in ("turns", "tokens", "logprobs", "advantages"))
            for glimpse, turn, action, logprob, advantage in zip(seen, *columns, strict=False):
                if logprob:  # or else it had no choice
                    yield TrajectoryStep(
                        glimpse, self._state(turn["source"]), action, logprob, advantage
                    )

    def _state(self, node: str | None) -> str | None:
        return self._world.states.get(node) if node else None


def _way(
    layout: Layout, scene: Dynamics, start: str, actions: Sequence[str]
) -> list[TrajectoryStep]:
    """A stop before each action and one after the last, with nothing seen yet."""

    def after(state: str | None, action: str) -> str | None:
        return next((found for found, _ in scene.outcomes(state, action)), None) if state else None

    def commute(done: int, later: str) -> bool:
        if later == actions[done]:
            return True
        one, other = (
            after(states[done + 1], later),
            after(after(states[done], later), actions[done]),
        )
        return bool(one and other and scene.key(one) == scene.key(other))

    states: list[str | None] = [start]
    for action in actions:
        states.append(after(states[-1], action))
    stops, places = [TrajectoryStep(None, states[-1], done=len(actions))], list[int]()
    for done in reversed(range(len(actions))):
        places = [done, *(place for place in places if commute(done, actions[place]))]
        openers = [(place, layout.actions.index(actions[place])) for place in places]
        stops.append(TrajectoryStep(None, states[done], openers[0][1], done=done, openers=openers))
    return stops[::-1]


def _glimpses(row: Json, layout: Layout, scene: Scene) -> tuple[list[Input | None], Input | None]:
    """What each turn of a conversation showed, and its goal."""
    pictures = (image["bytes"] for image in row["images"])
    seen: list[Input | None] = []
    goal = None
    for message in row["messages"]:
        own = list(itertools.islice(pictures, message["content"].count(IMAGE)))
        if message["role"] == "user":
            now, shown_goal = layout.look(scene, message["content"], own, is_opening=not seen)
            goal = goal if seen else shown_goal
            seen.append(seen[-1] if now is None and seen else now)
    return seen, goal
