"""The contract of a dataset kind: draw evidence, check it by replay, and word it."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, ClassVar, NamedTuple, Self

from pydantic import Field, model_validator

from worldloom.agents.replies import action_block, format_reply
from worldloom.core.abilities import Dynamics, HasFacts, HasState
from worldloom.core.environment import BadActionError, Generator, Scene, is_answer
from worldloom.core.errors import InputError
from worldloom.core.observations import Message, Observation
from worldloom.core.plugins import Plugin
from worldloom.core.settings import Count, Name, Settings, refusal
from worldloom.supervision.drawing import LETTERS, Drawer, Path, is_likeliest_end
from worldloom.supervision.material import Material
from worldloom.supervision.templates import fill, template_problem

# Proving that no shorter way exists takes five times as long for each two actions more.
LONGEST_PROOF = 8
PathLength = Annotated[int, Field(ge=1, le=LONGEST_PROOF)]

_NO_GRAPH = "it has no graph whose edges can be replayed"
_WITHOUT: dict[type, str] = {
    HasState: _NO_GRAPH,
    Dynamics: _NO_GRAPH,
    HasFacts: "it states no facts",
}


class Evidence(NamedTuple):
    """All that a sample rests on. It is stored, so that the sample can be checked and rewritten."""

    source: str
    target: str
    actions: Sequence[str] | None
    answer: str
    options: Sequence[Any] | None = None
    details: Mapping[str, Any] = {}

    @property
    def path(self) -> Path:
        return Path(self.source, self.target, tuple(self.actions or ()))


class WrongLabelError(Exception):
    """Evidence does not replay."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise WrongLabelError(otherwise)


class Lengths(Settings):
    """The actions in a path. Each length gets an equal share."""

    min: PathLength = 1
    max: PathLength = 3

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.max < self.min:
            raise refusal(f"max ({self.max}) is below min ({self.min})")
        return self

    @property
    def all(self) -> range:
        return range(self.min, self.max + 1)


class Dataset(Plugin):
    wordings: ClassVar[Sequence[str]]  # stored samples refer to these by position: only append
    optional_fields: ClassVar[Sequence[str]] = ("map",)
    needs: ClassVar[Sequence[type]] = (HasState, Dynamics)  # the environment's abilities
    allows_chance: ClassVar[bool] = False
    needs_distances: ClassVar[bool] = False  # whether its labels say that a way is the shortest

    name: Name
    """By default the kind."""
    samples: Count | None = None
    """New train samples in each round: 100, unless `per_scene` is given."""
    per_scene: Count | None = None
    """New samples for each scene in each round, in place of `samples`."""
    environments: Annotated[list[str], Field(min_length=1)] | None = None
    """By default all that this kind can be made from."""
    every: Count = 1
    """Made in every n-th round."""
    templates: Annotated[list[str], Field(min_length=1)] | None = None
    """Wordings of your own, in place of the built-in ones."""

    @model_validator(mode="before")
    @classmethod
    def _fill_defaults(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        sized = given.get("samples") is not None or given.get("per_scene") is not None
        name = str(given.get("kind", cls.__name__)).rpartition(":")[2]
        return {"name": name, **given, **({} if sized else {"samples": 100})}

    @model_validator(mode="after")
    def _check_choices(self) -> Self:
        if self.samples and self.per_scene:
            raise refusal("give `samples` or `per_scene`, not both", "per_scene")
        for number, template in enumerate(self.templates or []):
            if problem := template_problem(template, self.required_fields, self.optional_fields):
                raise refusal(problem, "templates", number)
        return self

    @property
    @abstractmethod
    def required_fields(self) -> Sequence[str]:
        """The fields without which a template would not pose the question."""

    @abstractmethod
    def draw(self, drawer: Drawer) -> Iterator[Evidence]:
        """Evidence for fresh samples of one scene, for as long as it has any."""

    @abstractmethod
    def check(self, evidence: Evidence, material: Material) -> None:
        """Replay the evidence in the environment, and raise WrongLabelError if it does not hold."""

    @abstractmethod
    def write(self, evidence: Evidence, material: Material, template: str) -> list[Message]: ...

    def accepts(self, reply: str, evidence: Evidence, material: Material) -> bool:
        """Whether a reply to a sample is right, though it may differ from the label."""
        if evidence.options is None:
            raise InputError(f"replies to '{self.kind}' cannot be judged: it offers no options")
        try:
            chosen = "".join(action_block(reply).split())
        except BadActionError:
            return False
        return chosen.lower() == f"answer({evidence.answer})".lower()

    @property
    def template_choices(self) -> Sequence[str]:
        return self.templates or self.wordings

    def obstacle(self, environment: Generator) -> str | None:
        """Why this kind cannot be made from an environment, if it cannot."""
        for ability in self.needs:
            if not environment.can(ability):
                return _WITHOUT.get(ability, f"it lacks the ability {ability.__name__}")
        if environment.stochastic and not self.allows_chance:
            return "its actions have random outcomes"
        if self.needs_distances and not environment.has_distances:
            return "its actions are too many to prove that a way is the shortest"
        return None


def question(
    material: Material,
    template: str,
    reply: str,
    example: str,
    chance_note: str = "Whatever chance does, only one option is possible.",
    **fields: Observation | str,
) -> list[Message]:
    """A sample of one turn."""
    scene = material.scene
    chance = f" {chance_note}" if scene.settings.stochastic else ""
    system = f"{scene.rules}\n\nReply in the form {format_reply([example])}.{chance}"
    return [
        Message("system", system),
        Message("user", *fill(template, {"map": scene.overview(), **fields})),
        Message("assistant", format_reply([reply])),
    ]


def check_path(evidence: Evidence, material: Material) -> Path:
    """The actions join two usable nodes, with no detour or by the likeliest outcome."""
    path, scene = evidence.path, material.scene
    require(all(map(material.is_usable, path[:2])), "it shows a node that is not a usable view")
    check_actions(path.actions, scene)
    require(is_likeliest_end(material, path), "its actions do not lead to its target")
    if scene.settings.has_distances:
        shorter = material.shortest(path.source, path.target, len(path.actions) - 1)
        require(shorter is None, f"{shorter} is a shorter way to its target")
    return path


def check_actions(actions: Sequence[str], scene: Scene) -> None:
    are_valid = all(_is_canonical(action, scene) for action in actions)
    require(actions and are_valid, "its actions are not valid")


def _is_canonical(action: str, scene: Scene) -> bool:
    try:
        return scene.parse_action(action) == action and not is_answer(action)
    except BadActionError:
        return False


def split_options(options: Sequence[Any] | None, letter: str) -> tuple[Any, list[Any]]:
    """The option that the letter names, and the others."""
    others = list(options or ())
    require(len(others) == len(LETTERS) and letter in tuple(LETTERS), "it has no valid choice")
    return others.pop(LETTERS.index(letter)), others
