"""The environment contract: a generator makes scenes, and a scene starts environments.

Actions are canonical strings, and one of the form `answer(...)` gives the agent's answer. Prompts
and reply parsing lie above this contract; optional abilities are in `abilities.py`.
"""

import functools
import json
import random
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import PurePosixPath
from typing import Any, ClassVar, Literal, NamedTuple, Self

from pydantic import SerializeAsAny, model_validator

from worldloom.core.errors import InputError, suggest
from worldloom.core.observations import Observation
from worldloom.core.plugins import Plugin
from worldloom.core.scene_files import SceneFiles
from worldloom.core.seeds import stable_id
from worldloom.core.settings import Count, Json, Positive, Settings, refusal
from worldloom.core.tools import ANY_ACTION, Tool, action_tools


class BadActionError(ValueError):
    """Raise it from `Scene.parse_action` to reject an action. The agent is shown the message."""


def is_answer(action: str) -> bool:
    return action.startswith("answer(")


class Outcome(NamedTuple):
    """What `Environment.step` returns: the reward of one step, and whether the episode is over."""

    reward: float = 0.0
    ended: bool = False  # by the environment's rules; running out of turns does not count
    success: bool = False
    measures: Mapping[str, float] | None = None  # stored metrics, such as an answer's error
    cut_off: bool = False  # truncated by the environment's own limit, with the task unfinished


class Environment(ABC):
    """One episode of one instance.

    `Scene.start` creates an environment for each episode, and `close` ends its life, so there is no
    reset. Implement `observe` and `step`. An `__init__` of your own should call this one, and then
    set up the start from `instance`. All randomness must come from `seed`, so that a replay gives
    the same episode.

    Optional abilities: `HasState`, `HasExpert`, `Answers` and `KeepsRecords`.
    """

    def __init__(self, scene: Any, instance: Json, seed: int) -> None:
        self.scene = scene
        self.instance = instance

    @abstractmethod
    def observe(self) -> Observation:
        """What the agent sees now. It must not change the state."""

    @abstractmethod
    def step(self, action: str) -> Outcome:
        """Carry out one action, in the canonical form that `Scene.parse_action` returns."""

    @property
    def task(self) -> str:
        """What the agent is to achieve. Override it if that differs between a scene's instances."""
        return self.scene.task

    def opening(self) -> Observation:
        """The first observation, which may add what the agent is told only once."""
        return self.observe()

    def random_actions(self, rng: random.Random, count: int) -> list[str]:
        """Sample actions to take in sequence. Override it if actions take arguments."""
        actions = self.scene.actions  # the same samples as `rng.choices`, in half the time
        return [actions[int(rng.random() * len(actions))] for _ in range(count)]

    def close(self) -> None:  # noqa: B027
        """Release the episode's resources. Override it if the environment holds any."""


class Scene(ABC):
    """One world, such as a house or a level: all that fixes transitions and observations.

    Each worker rebuilds a scene from its stored `spec`, with no randomness, and shares it among
    many episodes. Keep an episode's state in its `Environment`. Construction should be cheap: load
    meshes and the like on first use. `settings` is the generator, and `files` is the scene's input,
    if it has one and it is available.

    Set `task`, `rules`, `actions` and `environment_class`, and implement `draw_instances`. Override
    `parse_action` and `example_actions` if actions take arguments, or declare those as `tools`.

    Optional abilities: `Dynamics`, `HasFacts`, `Pages`, `Goals`, `Offsets`, `Mirrors` and `Places`.
    """

    # Or set it on the generator, if the environment's module imports the scene's.
    environment_class: ClassVar[type[Environment] | None] = None
    # Between the actions of a turn. None if a reply holds one action, which may be any text.
    separator: Literal["|"] | None = "|"
    # Whether, with no reply format, all of a reply but its reasoning is the action, with no tags.
    takes_whole_replies: bool = False

    task: str  # what the agent is to achieve
    rules: str  # what the agent sees, and what its actions do
    actions: Sequence[str] = ()  # the actions that take no arguments

    def __init__(self, settings: Any, id: str, spec: Json, files: SceneFiles | None = None) -> None:
        self.settings = settings
        self.id = id
        self.spec = spec
        self.files = files

    @abstractmethod
    def draw_instances(self, rng: random.Random, count: int) -> Iterable[Json]:
        """Sample up to `count` distinct instances, as JSON. Fewer are reported as a shortfall."""

    @property
    def instances_wanted(self) -> int:
        """How many instances to request. Override it if the scene has a fixed list of them."""
        return self.settings.instances_per_scene

    @property
    def unreplayable(self) -> str | None:
        """Why episodes cannot be replayed, such as a live site or a judge; None if they can."""
        return None

    def start(self, instance: Json, seed: int) -> Environment:
        """Create the environment for one episode. The caller closes it."""
        return (self.environment_class or self.settings.environment_class)(self, instance, seed)

    def task_of(self, instance: Json) -> str:
        """An instance's `task`. Override it if starting an environment is costly."""
        with closing(self.start(instance, 0)) as environment:
            return environment.task

    @property
    def example_actions(self) -> Sequence[str]:
        """Examples for the prompt, which show the agent how actions are written."""
        return self.actions[:2]

    @functools.cached_property
    def tools(self) -> Sequence[Tool]:
        """What an agent may call under `replies: tool_calls`.

        By default each of `actions` is a tool, and if `parse_action` is overridden, `act` takes any
        other action as text. Set it to give arguments their names and JSON schemas.
        """
        parses_more = type(self).parse_action is not Scene.parse_action
        return [*action_tools(self.actions), *[ANY_ACTION] * parses_more]

    def parse_message(self, text: str) -> str:
        """The action of a reply that calls no tool. Override it to take such text as the answer."""
        raise BadActionError("it calls no tool")

    def parse_action(self, text: str) -> str:
        """The canonical form of an action that an agent wrote. Raises BadActionError."""
        for action in self.actions:
            if action.lower() == text.lower():
                return action
        for tool in self.tools:
            if tool is not ANY_ACTION and (arguments := tool.arguments(text)) is not None:
                if problem := tool.problem(arguments):
                    raise BadActionError(problem)
                return tool.action(arguments)
        names = self.actions or [tool.name for tool in self.tools]
        raise BadActionError(f"'{text[:40]}' is not an action; {suggest(text[:40], names)}")

    def key(self, state: str) -> str:
        """States with equal keys are one node. Override it to ignore parts that do not matter."""
        return state

    def goal_key(self, instance: Json) -> Hashable:
        """Instances with equal keys succeed in the same states, and so share their graph credit."""
        return json.dumps(instance, sort_keys=True)

    def node(self, state: str) -> str:
        """The id of a state's node in the graph."""
        return stable_id(self.id, self.key(state))


class SceneDraft(NamedTuple):
    """What a generator returns for a new scene, before the scene is assigned to a split.

    `spec` is the JSON from which the scene is rebuilt. A scene from a file may list further split
    keys in its spec, under `split_aliases`. Scenes that have any key in common share a split.
    """

    spec: Json
    split_key: str  # scenes that share it are too alike to be in different splits
    part: str = ""  # tells apart the scenes of one file


class SceneSource(Settings):
    """Where scenes come from: give `procedural` or `path`."""

    procedural: Count | None = None
    """How many scenes to generate."""
    path: str | None = None
    """A file, folder, glob or URL, relative to the recipe."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.procedural is None) == (self.path is None):
            raise refusal("give either `procedural: COUNT` or `path: FILES`")
        return self


class InstanceSource(Settings):
    """Task instances of your own, each of which names its scene."""

    path: str
    """A JSON Lines file, a glob or a URL, relative to the recipe."""


class FormatRewards(Settings):
    """Rewards for the format of replies."""

    answer: float = 0.0
    """The reward for an answer, right or wrong, if no turn was malformed."""
    malformed: float = 0.0
    """The reward for each malformed turn."""


class Generator(Plugin):
    """A kind of environment: its recipe keys, and the source of its scenes.

    A generator is an immutable settings object, whose fields are its recipe keys. One is built for
    each entry of a recipe's `environments` and is copied to the workers, so it must hold no state
    or connection.

    Set `scene_class` and implement `draw_scene`. To read scenes from files, also override
    `find_inputs` and `read_scenes`. Override `stochastic` if transitions are random.

    Optional ability: `HasSwitches`.
    """

    scene_class: ClassVar[type[Scene]]
    environment_class: ClassVar[type[Environment]]  # unless the scene class sets its own
    # The sizes of work items. By default a turn may take 3 s within `deadlines.task`.
    scenes_per_block: ClassVar[int] = 500
    turns_per_task: ClassVar[int] = 1_000
    # Whether the scenes of an input named like `test.jsonl` or `tasks_dev.jsonl` are held out.
    file_names_give_splits: ClassVar[bool] = False

    scenes: SceneSource = SceneSource(procedural=10)
    instances_per_scene: Count = 10
    """How many task instances to sample in each scene."""
    instances: InstanceSource | None = None
    """Task instances to read from files, in place of sampling any."""
    actions_per_turn: Count | None = None
    """The most actions in one reply; null is no limit."""
    format_rewards: FormatRewards = FormatRewards()
    weight: Positive = 1.0
    """This environment's relative share of each round's episodes and samples."""
    seed: int | None = None
    """Fixes scenes and instances, whatever the recipe's seed."""
    agent: SerializeAsAny[Plugin] | None = None
    """The agent that explores this environment, in place of the recipe's agent."""
    horizon: SerializeAsAny[Plugin] | None = None
    """This environment's horizon, in place of the curriculum's."""

    @abstractmethod
    def draw_scene(self, rng: random.Random) -> SceneDraft:
        """Sample one procedural scene. All randomness must come from `rng`."""

    def find_inputs(self, matches: Sequence[str]) -> list[str]:
        """The URLs that hold scenes, given those that `scenes.path` matches."""
        raise InputError(f"the kind '{self.kind}' reads no files; use `procedural: COUNT`")

    @classmethod
    def check_together(cls, inputs: Sequence[tuple[Self, str]]) -> None:
        """Raise InputError if the inputs of a recipe's environments of this kind conflict.

        Each item is a generator and a URL from its `find_inputs`.
        """

    def name_input(self, relative: str) -> str:
        """An input's name for users, given its path below the fixed part of `scenes.path`."""
        return str(PurePosixPath(relative).with_suffix(""))

    def read_scenes(self, files: SceneFiles) -> Iterable[SceneDraft]:
        """The scenes in one of the inputs.

        Pass an unsupported item to `files.skip`, or raise InputError to skip the whole input. The
        run stops only if the environment has no scene left.
        """
        return ()

    def read_instance(self, line: Json) -> tuple[str, Json]:
        """A scene's name and an instance, from a line of `instances.path`. Raises ValueError."""
        if not (isinstance(line.get("scene"), str) and isinstance(line.get("instance"), dict)):
            raise ValueError('a line should be {"scene": NAME, "instance": {...}}')
        self.check_instance(line["instance"])
        return line["scene"], line["instance"]

    def check_instance(self, instance: Json) -> None:
        """Raise ValueError for an instance from a file that would start, but fail later."""

    def adopt_scene(self, name: str, spec: Json) -> SceneDraft:
        """The scene that an imported log describes. Raises ValueError if the spec is invalid."""
        return SceneDraft(spec, split_key=stable_id(json.dumps(spec, sort_keys=True)))

    @property
    def stochastic(self) -> bool:
        """Whether one action in one state can have several outcomes."""
        return False

    @property
    def shows_images(self) -> bool:
        """False if observations are text alone, so that planning refuses what needs an image."""
        return True

    @property
    def has_random_actions(self) -> bool:
        """False if actions cannot be sampled. The recipe's agent then explores every split."""
        return True

    @property
    def needs_user_namespaces(self) -> bool:
        """True if it starts a sandbox, so that `submit` can say what its pods need."""
        return False

    @property
    def has_foreseeable_actions(self) -> bool:
        """False if no observation tells what an action does, as when it steps through a video."""
        return True

    @property
    def has_distances(self) -> bool:
        """Whether exhaustive search can prove that a path between two states is shortest.

        It cannot if transitions are stochastic, or if `Scene.actions` leaves out actions that
        change the state.
        """
        return not self.stochastic

    @property
    def difficulties(self) -> Sequence[str]:
        """The difficulty levels of this environment's tasks, easiest first. There may be none."""
        return ()

    def difficulty_of(self, instance: Json) -> str:
        """An instance's level among `difficulties`. Curricula choose tasks and horizons by it."""
        return self.difficulties[0] if self.difficulties else ""

    def solution_length(self, instance: Json) -> int | None:
        """The actions in an instance's solution, by which curricula and evaluations grade it."""
        return None

    @property
    def model_needs(self) -> Mapping[Any, str]:
        """The capabilities that a model among its keys, such as a judge, needs, and why."""
        return {}

    def check_installed(self) -> None:
        """Raise InputError if a library is missing, so that planning fails and not a worker."""

    def can(self, ability: type) -> bool:
        """Whether this kind's scenes or environments have one of the optional abilities."""
        classes = (self.scene_class, self.scene_class.environment_class or self.environment_class)
        return any(ability in cls.__mro__ for cls in classes)


# The keys that choose which instances are rolled out, and by which agent.
# All others define the world itself.
PLAY_KEYS = frozenset(
    {"scenes", "instances", "instances_per_scene", "weight", "seed", "agent", "horizon"}
)
