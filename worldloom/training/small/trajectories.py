"""Rows of any dataset as trajectories: what was seen in each turn, and what was done about it."""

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
from worldloom.supervision.demonstrations import Leg, legs_of
from worldloom.supervision.dialogues import Dialogue
from worldloom.supervision.views.action_sequence import ActionSequence
from worldloom.training.small.features import Input, Layout

_MOST_CACHED = 100_000  # so that a row is decoded once, and not in every epoch


class RunIndex:
    def __init__(self, log: Log, environments: Mapping[str, Generator]) -> None:
        self._log, self._generators = log, environments
        self._built: dict[str, Scene] = {}

    @functools.cached_property
    def layouts(self) -> dict[str, Layout]:
        """Of the environments that the policy can play. Any others are left out."""
        shards = {s.environment: s for s in self._log.shards("instances") if s.split == "train"}
        layouts, reason = {}, "none of its actions can be chosen from a list"
        for name in self._generators.keys() & shards.keys():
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
            generator, spec = self._generators[row["environment"]], json.loads(self._scenes[id])
            self._built[id] = generator.scene_class(generator, id, spec, None)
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
    input: Input | None
    state: str | None  # for auxiliary targets alone
    action: int | None = None  # the first of its turn; None if there is nothing to learn here
    logprob: float = 0.0  # with which it was played
    advantage: float = 0.0
    played: int | None = None  # the action, also if it is not to be learnt
    # On a path from a graph: the actions before it, and those ahead that could as well come first.
    done: int = 0
    first_actions: Sequence[tuple[int, int]] = ()  # each one's place in the path, and its number
    shortest_until: int = 0  # the path is shortest up to this place, so those steps can be goals


class Trajectory(NamedTuple):
    layout: Layout
    scene: Scene
    steps: Sequence[TrajectoryStep]
    goal: TrajectoryStep
    is_demonstrated: bool  # along a path from a graph, and not as an agent rolled it out


class Trajectories:
    def __init__(self, index: RunIndex, datasets: Sequence[Dataset]) -> None:
        self._index = index
        self._datasets = {dataset.name: dataset for dataset in datasets}
        self._cache: dict[str, Trajectory] = {}

    def __call__(self, row: Json) -> Trajectory:
        if (trajectory := self._cache.get(row["id"])) is None:
            layout, scene = self._index.layouts[row["environment"]], self._index.scene(row)
            dataset = self._datasets[row["dataset"]]
            if isinstance(dataset, ActionSequence):
                trajectory = self._between_nodes(row, layout, scene)
            elif isinstance(dataset, Dialogue):
                trajectory = self._along_path(row, layout, scene)
            else:
                trajectory = self._as_played(row, layout, scene)
            if len(self._cache) < _MOST_CACHED:
                self._cache[row["id"]] = trajectory
        return trajectory

    def _between_nodes(self, row: Json, layout: Layout, scene: Scene) -> Trajectory:
        """A wording may show the two in any order, so images are found by their frames."""
        assert isinstance(scene, Dynamics)
        images = {image["path"].partition(".")[0]: image["bytes"] for image in row["images"]}
        ends = []
        for node in (row["source"], row["target"]):
            state, frame = self._index.states[node], self._index.frames.get(node)
            pictures = [images[frame]] if frame else []
            ends.append(layout.featurise(scene, scene.show(state).text, pictures)[0])
        first, *_, last = self._path(row, [Leg("approach", row["actions"])], layout, scene)
        start, goal = first._replace(input=ends[0]), last._replace(input=ends[1])
        return Trajectory(layout, scene, [start], goal, is_demonstrated=True)

    def _along_path(self, row: Json, layout: Layout, scene: Scene) -> Trajectory:
        """The policy can answer only with its own pose, so an estimate teaches the next move."""
        details = json.loads(row["details"])
        path = self._path(row, legs_of(details), layout, scene)
        path[-1] = path[-1]._replace(action=layout.number(row["answer"]))  # if it goes on to answer
        inputs, shown_goal = _inputs(row, layout, scene)
        starts = itertools.accumulate(map(len, details["turns"]), initial=0)
        # A task may end before its path does, on coming near its goal.
        steps = [path[done]._replace(input=now) for now, done in zip(inputs, starts, strict=False)]
        goal = path[-1]._replace(input=shown_goal, state=self._index.states[row["target"]])
        return Trajectory(layout, scene, _masked(steps, row), goal, is_demonstrated=True)

    def _as_played(self, row: Json, layout: Layout, scene: Scene) -> Trajectory:
        details = json.loads(row.get("details") or "{}")
        inputs, goal = _inputs(row, layout, scene)
        if "tokens" in row:
            steps = [*self._sampled(row, inputs)]
        else:
            turns = details.get("turns", [row["actions"]])  # a sample may be of one turn alone
            nodes, steps = details.get("nodes", [row["source"]]), []
            if layout.sense == "window" and len(turns) < len(inputs):
                raise InputError("a policy with a memory needs `filtered_bc` with `per: episode`")
            for array, node, actions in zip(inputs[-len(turns) :], nodes, turns, strict=False):
                action = layout.number(actions[0]) if actions else None
                steps.append(TrajectoryStep(array, self._state(node), action, played=action))
            steps = _masked(steps, row)
        instance = row.get("instance") or details["instance"]
        spec = self._index.instances.get(instance) if isinstance(scene, Offsets) else None
        target = scene.goal_of(json.loads(spec)) if spec and isinstance(scene, Offsets) else None
        return Trajectory(layout, scene, steps, TrajectoryStep(goal, target), is_demonstrated=False)

    def _sampled(self, row: Json, inputs: Sequence[Input | None]) -> Iterator[TrajectoryStep]:
        # Only the small agent has one token for each turn, and none in its prompts.
        if len(row["tokens"]) == len(row["turns"]) and all(row["mask"]):
            columns = (row[name] for name in ("turns", "tokens", "logprobs", "advantages"))
            for array, turn, action, logprob, advantage in zip(inputs, *columns, strict=False):
                chosen, state = action if logprob else None, self._state(turn["source"])
                yield TrajectoryStep(array, state, chosen, logprob, advantage, played=action)

    def _path(
        self, row: Json, legs: Sequence[Leg], layout: Layout, scene: Scene
    ) -> list[TrajectoryStep]:
        assert isinstance(scene, Dynamics)
        return _steps_along(layout, scene, self._index.states[row["source"]], legs)

    def _state(self, node: str | None) -> str | None:
        return self._index.states.get(node) if node else None


def _masked(steps: Sequence[TrajectoryStep], row: Json) -> list[TrajectoryStep]:
    """The steps of a sample's last replies, with no action to learn where its mask says so."""
    mask = (row.get("loss_mask") or [True] * len(steps))[-len(steps) :]
    pairs = zip(steps, mask, strict=True)
    return [step if is_target else step._replace(action=None) for step, is_target in pairs]


def _steps_along(
    layout: Layout, scene: Dynamics, start: str | None, legs: Sequence[Leg]
) -> list[TrajectoryStep]:
    """A step before each action and one after the last, with nothing seen yet."""

    def after(state: str | None, action: str) -> str | None:
        outcomes = scene.outcomes(state, action) if state else ()
        return outcomes[0][0] if outcomes else None

    def commute(done: int, later: str) -> bool:
        if later == actions[done]:
            return True
        one = after(states[done + 1], later)
        other = after(after(states[done], later), actions[done])
        return bool(one and other and scene.key(one) == scene.key(other))

    actions = [action for leg in legs for action in leg.actions]
    states = [start]
    for action in actions:
        states.append(after(states[-1], action))
    steps = [TrajectoryStep(None, states[-1], done=len(actions))]
    for leg in reversed(legs):
        end, positions = steps[-1].done, list[int]()
        until = end if leg.role == "approach" else 0
        for done in reversed(range(end - len(leg.actions), end)):
            positions = [done, *(at for at in positions if until and commute(done, actions[at]))]
            first = [(at, layout.actions.index(actions[at])) for at in positions]
            step = TrajectoryStep(None, states[done], first[0][1], done=done, first_actions=first)
            steps.append(step._replace(shortest_until=until))
    return steps[::-1]


def _inputs(row: Json, layout: Layout, scene: Scene) -> tuple[list[Input | None], Input | None]:
    """What each reply of a conversation was last shown, and the conversation's goal."""
    pictures = (image["bytes"] for image in row["images"])
    inputs: list[Input | None] = []
    latest = goal = None
    for message in row["messages"]:
        images = list(itertools.islice(pictures, message["content"].count(IMAGE)))
        if message["role"] == "assistant":
            inputs.append(latest)
        elif message["role"] != "system":
            now, shown_goal = layout.featurise(scene, message["content"], images, not inputs)
            goal = goal if inputs else shown_goal
            latest = latest if now is None else now
    return inputs, goal
