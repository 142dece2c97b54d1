"""The environment contract: a generator makes scenes, and a scene starts environments.

Actions are canonical strings, and one of the form `answer(...)` gives the agent's answer. Prompts
and reply parsing lie above this contract; optional abilities are in `abilities.py`.
"""

import json
import random
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import PurePosixPath
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Self

from pydantic import SerializeAsAny, model_validator

from worldloom.core.errors import InputError, suggest
from worldloom.core.observations import Observation
from worldloom.core.plugins import Plugin
from worldloom.core.seeds import stable_id
from worldloom.core.settings import Count, Json, Positive, Settings, refusal


class BadActionError(ValueError):
    """A reply cannot be carried out. The message is shown to the agent."""


def is_answer(action: str) -> bool:
    return action.startswith("answer(")


class Outcome(NamedTuple):
    reward: float = 0.0
    ended: bool = False  # by the environment's rules; running out of turns is not its concern
    success: bool = False
    measures: Mapping[str, float] | None = None  # kept with the episode, such as an answer's error
    cut_off: bool = False  # by a limit of the environment's own, though its task goes on


class Environment(ABC):
    """One episode of one instance, so there is no reset. All chance comes from `seed`."""

    def __init__(self, scene: Any, instance: Json, seed: int) -> None:
        self.scene = scene
        self.instance = instance

    @abstractmethod
    def observe(self) -> Observation: ...

    @abstractmethod
    def step(self, action: str) -> Outcome: ...

    @property
    def task(self) -> str:
        """What the agent is to achieve, for an instance that does not set the scene's own task."""
        return self.scene.task

    def opening(self) -> Observation:
        """The first observation, which may add what the agent is told only once."""
        return self.observe()

    def random_actions(self, rng: random.Random, count: int) -> list[str]:
        """Actions to take one after another by chance. Override it if they take arguments."""
        actions = self.scene.actions  # as `rng.choices` draws them, in half the time
        return [actions[int(rng.random() * len(actions))] for _ in range(count)]

    def close(self) -> None:  # noqa: B027
        """Release whatever the episode holds."""


class SceneFiles(Protocol):
    """A file or folder of the user's, and its companions. All that is read is pinned by content."""

    @property
    def name(self) -> str:
        """The base name of the file or folder."""

    def contents(self) -> list[str]:
        """For a folder, the paths of the files in it, each starting with `name`."""

    def read(self, relative: str) -> bytes:
        """A file, by its path from the folder that holds `name`."""

    def skip(self, reason: str, item: str = "") -> None:
        """Leave out one unsupported item of the file, such as "level 2". `status` names it.

        Items are counted by `reason`, which should therefore hold no name or position.
        """

    def keep(self, data: bytes) -> str:
        """Store something costly that was derived from the files with the run; get its handle."""

    def kept(self, handle: str) -> bytes: ...


class Scene(ABC):
    """All that fixes transitions and looks, rebuilt from `spec` with no random draw.

    Construction should be cheap: load meshes and the like on first use.
    """

    # Or set it on the generator, if the environment's module imports the scene's.
    environment_class: ClassVar[type[Environment] | None] = None
    # Between the actions of a turn. None if a reply holds one action, which may be any text.
    separator: ClassVar[Literal["|"] | None] = "|"

    task: str  # what the agent is to achieve
    rules: str  # what it sees, and what its actions do
    actions: Sequence[str] = ()  # those that take no arguments

    def __init__(self, settings: Any, id: str, spec: Json, files: SceneFiles | None = None) -> None:
        self.settings = settings
        self.id = id
        self.spec = spec
        self.files = files

    @abstractmethod
    def draw_instances(self, rng: random.Random, count: int) -> Iterable[Json]:
        """Up to `count` different tasks. Giving fewer is reported as a shortfall."""

    @property
    def instances_wanted(self) -> int:
        """How many tasks to ask for. A scene whose tasks are given may know that it has fewer."""
        return self.settings.instances_per_scene

    @property
    def unreplayable(self) -> str | None:
        """Why its episodes cannot be played again, if they cannot: a live site, or a judge."""
        return None

    def start(self, instance: Json, seed: int) -> Environment:
        return (self.environment_class or self.settings.environment_class)(self, instance, seed)

    def task_of(self, instance: Json) -> str:
        """An instance's `task`. Override it if starting an environment is costly."""
        with closing(self.start(instance, 0)) as environment:
            return environment.task

    @property
    def example_actions(self) -> Sequence[str]:
        """Show an agent how actions are written."""
        return self.actions[:2]

    def parse_action(self, text: str) -> str:
        """The canonical form of what an agent wrote."""
        for action in self.actions:
            if action.lower() == text.lower():
                return action
        raise BadActionError(f"'{text[:40]}' is not an action; {suggest(text[:40], self.actions)}")

    def key(self, state: str) -> str:
        """States with equal keys are one node."""
        return state

    def node(self, state: str) -> str:
        return stable_id(self.id, self.key(state))


class SceneDraft(NamedTuple):
    """A scene that has no split yet.

    A scene from a file may list further split keys in its spec, under `split_aliases`. Scenes
    that have any key in common share a split.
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
    """Tasks of your own, each of which names its scene."""

    path: str
    """A JSON Lines file, a glob or a URL, relative to the recipe."""


class FormatRewards(Settings):
    """Rewards for the form of replies."""

    answer: float = 0.0
    """Paid with an answer, right or wrong, if no turn was malformed."""
    malformed: float = 0.0
    """Paid for each malformed turn."""


class Generator(Plugin):
    """A kind of environment: its recipe keys, and the source of its scenes."""

    scene_class: ClassVar[type[Scene]]
    environment_class: ClassVar[type[Environment]]  # unless the scene class sets its own
    # Sizes of a unit of work. They suit cheap scenes; costly ones should lower them.
    scenes_per_block: ClassVar[int] = 500
    turns_per_task: ClassVar[int] = 20_000

    scenes: SceneSource = SceneSource(procedural=10)
    instances_per_scene: Count = 10
    """How many tasks to draw in each scene."""
    instances: InstanceSource | None = None
    """Tasks to read from files, in place of drawing any."""
    actions_per_turn: Count | None = None
    """The most actions in one reply; null is no limit."""
    format_rewards: FormatRewards = FormatRewards()
    weight: Positive = 1.0
    """This environment's part of each round's episodes and samples."""
    seed: int | None = None
    """Fixes scenes and instances, whatever the recipe's seed."""
    agent: SerializeAsAny[Plugin] | None = None
    """Explores this environment in place of the recipe's agent."""
    horizon: SerializeAsAny[Plugin] | None = None
    """Takes the place of the curriculum's horizon."""

    @abstractmethod
    def draw_scene(self, rng: random.Random) -> SceneDraft: ...

    def find_inputs(self, matches: Sequence[str]) -> list[str]:
        """The URLs that hold scenes, given those that `scenes.path` matches."""
        raise InputError(f"the kind '{self.kind}' reads no files; use `procedural: COUNT`")

    @classmethod
    def check_together(cls, inputs: Sequence[tuple[Self, str]]) -> None:
        """Raise InputError if the inputs of a recipe's environments of this kind conflict.

        Each item is an environment and a URL from its `find_inputs`.
        """

    def name_input(self, relative: str) -> str:
        """What users call an input, given its path below the fixed part of `scenes.path`."""
        return str(PurePosixPath(relative).with_suffix(""))

    def read_scenes(self, files: SceneFiles) -> Iterable[SceneDraft]:
        """The scenes in one of the inputs.

        Pass an unsupported item to `files.skip`, or raise InputError to skip the whole input. The
        run stops only if the environment has no scene left.
        """
        return ()

    def read_instance(self, line: Json) -> tuple[str, Json]:
        """A scene's name and a task, from a line of `instances.path`. Raises ValueError."""
        if not (isinstance(line.get("scene"), str) and isinstance(line.get("instance"), dict)):
            raise ValueError('a line should be {"scene": NAME, "instance": {...}}')
        self.check_instance(line["instance"])
        return line["scene"], line["instance"]

    def check_instance(self, instance: Json) -> None:
        """Raise ValueError for a task from a file that would start, but fail later."""

    def adopt_scene(self, name: str, spec: Json) -> SceneDraft:
        """A scene that an imported log describes. Raises ValueError for a spec that is unfit."""
        return SceneDraft(spec, split_key=stable_id(json.dumps(spec, sort_keys=True)))

    @property
    def stochastic(self) -> bool:
        """Whether one action in one state can have several outcomes."""
        return False

    @property
    def has_distances(self) -> bool:
        """Whether a way between two states can be proved shortest, by trying every other.

        It cannot with chance, or if `Scene.actions` leaves out actions that change the state.
        """
        return not self.stochastic

    @property
    def difficulties(self) -> Sequence[str]:
        """The grades that this environment's tasks come in, from the easiest. There may be none."""
        return ()

    def difficulty_of(self, instance: Json) -> str:
        """One of `difficulties`. Curricula choose tasks and set horizons by it."""
        return self.difficulties[0] if self.difficulties else ""

    @property
    def model_needs(self) -> Mapping[Any, str]:
        """What a model among its own keys, such as a judge, must be able to do, and why."""
        return {}

    def check_installed(self) -> None:
        """Raise InputError if a library is missing, so that planning says so and not a worker."""

    def can(self, ability: type) -> bool:
        """Whether this kind's scenes or environments have one of the optional abilities."""
        classes = (self.scene_class, self.scene_class.environment_class or self.environment_class)
        return any(ability in found.__mro__ for found in classes)


# The keys that choose what to play and with whom. All others define the world itself.
PLAY_KEYS = frozenset(
    {"scenes", "instances", "instances_per_scene", "weight", "seed", "agent", "horizon"}
)
