"""Dataset kinds made from graphs: sample evidence, check it by replay, and word it."""

import json
import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, model_validator

from worldloom.core.abilities import Dynamics, HasState
from worldloom.core.environment import BadActionError, Generator, Scene, is_answer
from worldloom.core.observations import Message
from worldloom.core.secrets import redact_data
from worldloom.core.settings import Count, refusal
from worldloom.graphs.explored import image_id
from worldloom.supervision.dataset import Dataset, require
from worldloom.supervision.evidence import Evidence, Path
from worldloom.supervision.formats import SAMPLE_FORMAT, SampleFormat, tools_offered
from worldloom.supervision.grading.labels import matches_label
from worldloom.supervision.quality import (
    LEAST_OVERLAP,
    OTHER_RENDERER,
    is_likeliest_end,
    path_problem,
)
from worldloom.supervision.released_rows import check_released_messages, fields_alone
from worldloom.supervision.samples import Draft, frames_of, message_rows
from worldloom.supervision.sampling import LETTERS, PathSampler
from worldloom.supervision.scene_data import MOST_VOID, SceneData
from worldloom.supervision.templates import template_problem


class GraphDataset(Dataset):
    """A dataset kind whose samples are made from a scene's graph.

    Set `wordings` and `required_fields`. Implement `draw`, which samples `Evidence`, `check`,
    which replays it, and `write`, which turns it into messages. Verification calls the last two
    again. Override `accepts` or `grade` to judge replies in a way of your own, `measure` and
    `check_quality` to show that a sample is answerable, and `loss_mask` to mask replies.
    """

    wordings: ClassVar[Sequence[str]]  # stored samples refer to these by position: only append
    optional_fields: ClassVar[Sequence[str]] = ("map",)
    needs: ClassVar[Sequence[type]] = (HasState, Dynamics)
    allows_stochastic: ClassVar[bool] = False
    is_dialogue: ClassVar[bool] = False  # whether a sample may have several turns
    needs_distances: ClassVar[bool] = False  # whether its labels say that a path is the shortest
    why_empty: ClassVar[str] = (  # shown if graphs with edges give no sample
        "the graphs hold no new path with usable views that fits its settings; explore more, "
        "raise the horizon, or ask for shorter paths"
    )

    samples: Count | None = None
    """New train samples in each round: 100, unless `per_scene` is given."""
    per_scene: Count | None = None
    """New samples for each scene in each round, in place of `samples`."""
    templates: Annotated[list[str], Field(min_length=1)] | None = None
    """Wordings of your own, in place of the built-in ones."""
    replies: SampleFormat = None
    """A reply format, or `plain` for just the letter or number. By default the agent's format."""

    @model_validator(mode="before")
    @classmethod
    def _fill_size(cls, settings: Any) -> Any:
        if not isinstance(settings, dict):
            return settings
        has_size = settings.get("samples") is not None or settings.get("per_scene") is not None
        return settings if has_size else {**settings, "samples": 100}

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
    def draw(self, sampler: PathSampler) -> Iterator[Evidence]:
        """Evidence for fresh samples of one scene, for as long as it has any."""

    @abstractmethod
    def check(self, evidence: Evidence, scene_data: SceneData) -> None:
        """Replay the evidence in the environment, and raise WrongLabelError if it does not hold."""

    @abstractmethod
    def write(self, evidence: Evidence, scene_data: SceneData, template: str) -> list[Message]:
        """The sample's messages, from the evidence alone. `question` builds those of one turn."""

    def identity(self, evidence: Evidence) -> Sequence[str]:
        """What no two samples of a dataset share, however they are worded. By default two nodes."""
        return evidence.source, evidence.target

    def measure(self, evidence: Evidence, scene_data: SceneData) -> dict[str, float]:
        """Evidence that the sample is answerable, for `samples.measures`."""
        states = [scene_data.state(node) for node in (evidence.source, evidence.target)]
        shared = scene_data.overlap(*states) if states[0] != states[1] else None
        return {} if shared is None else {"overlap": shared}

    def check_quality(self, evidence: Evidence, scene_data: SceneData) -> None:
        """Raise WrongLabelError if a correct sample is unanswerable or has a shortcut.

        Unlike `check`, this is not applied to rows that 0.1.0 wrote.
        """

    def loss_mask(self, evidence: Evidence) -> list[bool] | None:
        """For each reply, whether it is a target and not only context. None if all are targets."""
        return None

    def accepts(self, reply: str, evidence: Evidence, scene_data: SceneData) -> bool | None:
        """Whether a reply is right, though it may differ from the label. None if it is unreadable.

        `reply` holds no reasoning. By default it is read as the label is written: as a letter, a
        number, a pose, an action list that is replayed, or text.
        """
        return matches_label(reply, evidence, scene_data)

    def grade(self, reply: str, evidence: Evidence, scene_data: SceneData) -> float | None:
        """A reply's score from 0 to 1, or None as for `accepts`. Override it for partial credit."""
        verdict = self.accepts(reply, evidence, scene_data)
        return None if verdict is None else float(bool(verdict))

    def draft(self, evidence: Evidence, scene_data: SceneData, id: str) -> Draft | None:
        """None if the sample would show a view that is full of holes, or that cannot be had."""
        wording = int(id, 16) % len(self.template_choices)
        details = {**evidence.details, "wording": wording}
        if replies := self.replies or scene_data.replies:
            details["replies"] = SAMPLE_FORMAT.dump_python(replies, mode="json")
        evidence = evidence._replace(details=details)
        messages = self.write(evidence, scene_data, self.template_choices[wording])
        measures = self._measures(evidence, messages, scene_data)
        if measures.get("void", 0) > MOST_VOID:
            return None
        for node in (*_image_ids(messages, scene_data), *evidence.texts):
            if node in scene_data.on_demand.states:
                scene_data.on_demand.store(node)
        frames = _frames(messages, scene_data)
        if frames is None:
            return None
        row = {
            "id": id,
            "dataset": self.name,
            "kind": self.kind,
            "scene": scene_data.scene.id,
            "messages": message_rows(messages),
            "answer": evidence.answer,
            "labelled_by": "environment",
            "source": evidence.source,
            "target": evidence.target,
            "actions": evidence.actions and list(evidence.actions),
            "options": evidence.options and json.dumps(evidence.options),
            "details": json.dumps(details),
            "measures": measures,
            "loss_mask": self.loss_mask(evidence),
            "tools": tools_offered(messages, evidence.replies, scene_data.scene),
        }
        return Draft(row, frames)

    def check_row(self, row: Mapping[str, Any], scene_data: SceneData) -> None:
        evidence = Evidence.of(row)
        self.check(evidence, scene_data)
        if row["measures"] is None:  # 0.1.0 had other wordings, and no quality rules
            self._check_released_row(row, evidence, scene_data)
            return
        self.check_quality(evidence, scene_data)
        template = self.template_choices[evidence.details["wording"]]
        messages = self.write(evidence, scene_data, template)
        # The system message holds no label, and its wording may improve between releases.
        masked = [message._replace(content=redact_data(message.content)) for message in messages]
        is_same = message_rows(masked)[1:] == row["messages"][1:]
        require(is_same, "its messages do not match its evidence")
        require(
            frames_of(row) == _frames(messages, scene_data), "its images are not those of its nodes"
        )
        require(row["loss_mask"] == self.loss_mask(evidence), "its loss mask is not its evidence's")
        tools = tools_offered(messages, evidence.replies, scene_data.scene)
        require(row["tools"] == tools, "its tools are not those that its replies need")
        stored = dict(row["measures"])
        for name, value in self._measures(evidence, messages, scene_data).items():
            is_stored = abs(stored.get(name, math.inf) - value) <= OTHER_RENDERER
            require(is_stored, f"its {name} is {value}, not {stored.get(name)}")
        require(stored.get("void", 0) <= MOST_VOID, "it shows a view that is full of holes")

    def _check_released_row(
        self, row: Mapping[str, Any], evidence: Evidence, scene_data: SceneData
    ) -> None:
        """A wording keeps the order of its fields, and so of its images, when its words change."""
        template = self.template_choices[evidence.details["wording"]]
        messages = self.write(evidence, scene_data, fields_alone(template))
        # A dialogue's template words only its system message.
        check_released_messages(row["messages"], messages, has_fields_alone=not self.is_dialogue)
        is_same = frames_of(row) == _frames(messages, scene_data)
        require(is_same, "its images are not those of its nodes")
        require(row["loss_mask"] is None, "it has a loss mask, but no measures")

    def _measures(
        self, evidence: Evidence, messages: Sequence[Message], scene_data: SceneData
    ) -> dict[str, float]:
        """Rounded, so that the digest does not depend on the last bits of a depth map."""
        names = _image_ids(messages, scene_data)
        views = (scene_data.geometry(scene_data.state(n)) for n in names if n in scene_data)
        voids = [view.void for view in views if view]
        measures = ({"void": max(voids)} if voids else {}) | self.measure(evidence, scene_data)
        return {name: round(value, 4) for name, value in measures.items()}

    @property
    def least_overlap(self) -> float:
        """For the paths of `PathSampler`. A dialogue's target may be out of sight at its start."""
        return 0.0 if self.is_dialogue else LEAST_OVERLAP

    @property
    def template_choices(self) -> Sequence[str]:
        return self.templates or self.wordings

    def obstacle(self, generator: Generator) -> str | None:
        if reason := super().obstacle(generator):
            return reason
        if Dynamics in self.needs and not generator.has_foreseeable_actions:
            return "its observations do not tell what its actions do"
        if generator.stochastic and not self.allows_stochastic:
            return "its actions have random outcomes"
        if self.needs_distances and not generator.has_distances:
            return "its actions are too many to prove that a path is the shortest"
        return None


def check_path(evidence: Evidence, scene_data: SceneData) -> Path:
    """The actions join two usable nodes, with no detour or by the likeliest outcome."""
    path, scene = evidence.path, scene_data.scene
    require(all(map(scene_data.is_usable, path[:2])), "it shows a node that is not a usable view")
    check_actions(path.actions, scene)
    require(is_likeliest_end(scene_data, path), "its actions do not lead to its target")
    if scene.settings.has_distances:
        shorter = scene_data.shortest(path.source, path.target, len(path.actions) - 1)
        require(shorter is None, f"{shorter} is a shorter path to its target")
    return path


def check_fair_path(
    evidence: Evidence, scene_data: SceneData, least_overlap: float = LEAST_OVERLAP
) -> None:
    """For `check_quality`: the path passes the rules by which `PathSampler` samples."""
    problem = path_problem(evidence.path, scene_data, least_overlap, OTHER_RENDERER)
    require(problem is None, problem or "")


def check_actions(actions: Sequence[str], scene: Scene) -> None:
    are_valid = all(_is_canonical(action, scene) for action in actions)
    require(actions and are_valid, "its actions are not valid")


def _is_canonical(action: str, scene: Scene) -> bool:
    try:
        return scene.parse_action(action) == action and not is_answer(action)
    except BadActionError:
        return False


def split_options(
    options: Sequence[Any] | None, letter: str, count: int = len(LETTERS)
) -> tuple[Any, list[Any]]:
    """The option that the letter names, and the others. There must be `count` in all."""
    others = list(options or ())
    require(len(others) == count and letter in tuple(LETTERS[:count]), "it has no valid choice")
    return others.pop(LETTERS.index(letter)), others


def _image_ids(messages: Sequence[Message], scene_data: SceneData) -> list[str]:
    return [image_id(scene_data.scene, p) for message in messages for p in message.pictures]


def _frames(messages: Sequence[Message], scene_data: SceneData) -> list[str] | None:
    names = _image_ids(messages, scene_data)
    if not all(name in scene_data.frame_refs for name in names):
        return None
    return [scene_data.frame_refs[name].frame for name in names]
