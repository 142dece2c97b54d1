"""The dataset kind: writing, checking and grading questions about objects."""

from collections.abc import Iterator, Sequence
from typing import Annotated, ClassVar, Self, cast

import numpy as np
from pydantic import Field, model_validator

from worldloom.core.abilities import Dynamics, HasState
from worldloom.core.environment import Generator
from worldloom.core.observations import Message
from worldloom.core.ranges import Range
from worldloom.core.settings import refusal
from worldloom.core.viewpoints import HasObjects
from worldloom.supervision.dataset import require
from worldloom.supervision.evidence import Evidence
from worldloom.supervision.grading.answers import numbers_in, read_numbers
from worldloom.supervision.grading.quantities import grade_quantity
from worldloom.supervision.graph_dataset import GraphDataset, split_options
from worldloom.supervision.quality import OTHER_RENDERER
from worldloom.supervision.sampling import PathSampler
from worldloom.supervision.scene_data import SceneData
from worldloom.supervision.spatial.choosing import ask, identity_of
from worldloom.supervision.spatial.questions import SCALE, TYPES, Subject, TypeName
from worldloom.supervision.spatial.walkthrough import LEAST_STEP_OVERLAP, Walkthrough, frames_in
from worldloom.supervision.spatial.wordings import AROUND_THE_QUESTION, wordings_of
from worldloom.supervision.templates import list_options, question

_LEAST_IOU = 0.5
_EXAMPLES = {"point": "X, Y", "box": "LEFT, TOP, RIGHT, BOTTOM"}


class Frames(Range):
    """The frames that a question shows. A longer walkthrough is cut into several."""

    min: Annotated[int, Field(ge=1, le=32)] = 4
    max: Annotated[int, Field(ge=1, le=32)] = 16


class SpatialQuestions(GraphDataset):
    """Questions about the objects in one view or in a walkthrough."""

    wordings: ClassVar[Sequence[str]] = AROUND_THE_QUESTION
    required_fields: ClassVar[Sequence[str]] = ("frames", "question", "options")
    optional_fields: ClassVar[Sequence[str]] = ()
    needs: ClassVar[Sequence[type]] = (HasState, Dynamics, HasObjects)
    why_empty: ClassVar[str] = (
        "no episode has enough overlapping `frames` that clearly show objects with unambiguous "
        "names; explore with `agent: walkthrough` and a longer horizon, and give your own meshes "
        "`scenes.labels`"
    )

    questions: Annotated[list[TypeName], Field(min_length=1)] = ["distance", "direction", "order"]
    """The types of question. Each gets an equal share, as far as the scenes allow."""
    frames: Frames = Frames()

    @model_validator(mode="before")
    @classmethod
    def _fit_questions_to_one_view(cls, settings: object) -> object:
        if isinstance(settings, dict) and settings.get("frames") == 1:
            return {"questions": ["distance", "direction"], **settings}
        return settings

    @model_validator(mode="after")
    def _has_frames_to_order(self) -> Self:
        if "order" in self.questions and self.frames.max < 3:
            raise refusal("`order` needs at least 3 frames; leave it out of `questions`", "frames")
        return self

    def obstacle(self, generator: Generator) -> str | None:
        return super().obstacle(generator) or (
            None if generator.shows_images else "it has no images"
        )

    def draw(self, sampler: PathSampler) -> Iterator[Evidence]:
        scene_data = sampler.scene_data
        if not cast(HasObjects, scene_data.scene).named_objects:
            return
        stretches = dict.fromkeys(frames_in(scene_data, self.frames.min, self.frames.max))
        streams: dict[str, Iterator[Evidence]] = {
            name: ask(name, [*stretches], self.frames.min, sampler) for name in self.questions
        }
        yield from sampler.by_question(streams)

    def identity(self, evidence: Evidence) -> Sequence[str]:
        details = evidence.details
        return identity_of(details["question"], _subject(evidence), details["frames"])

    def check(self, evidence: Evidence, scene_data: SceneData) -> None:
        details, subject = evidence.details, _subject(evidence)
        nodes, kind = details["frames"], TYPES[details["question"]]
        require(all(map(scene_data.is_usable, nodes)), "it shows an unusable view")
        require((evidence.source, evidence.target) == (nodes[0], nodes[-1]), "it has other ends")
        walk = Walkthrough.of(nodes, scene_data)
        require(kind.may_name(subject, walk), "an object is not clearly seen, or is ambiguous")
        names = [walk.objects[id].category for id in subject.ids]
        require(details["objects"] == names, f"its objects are {names}")
        given = evidence.answer
        if evidence.options:
            given, wrong = split_options(evidence.options, given, len(evidence.options))
            require(given not in wrong, "a distractor is right too")
        answer = kind.answer(subject, walk)
        require(given == answer, f"the answer is {answer or 'in doubt'}")

    def check_quality(self, evidence: Evidence, scene_data: SceneData) -> None:
        walk = Walkthrough.of(evidence.details["frames"], scene_data)
        is_continuous = walk.overlap >= LEAST_STEP_OVERLAP - OTHER_RENDERER
        require(is_continuous, "two of its consecutive frames hardly overlap")

    def measure(self, evidence: Evidence, scene_data: SceneData) -> dict[str, float]:
        walk = Walkthrough.of(evidence.details["frames"], scene_data)
        area = min(walk.areas[id] for id in evidence.details["ids"])
        return {"object_area": area} | ({"overlap": walk.overlap} if walk.nodes[1:] else {})

    def write(self, evidence: Evidence, scene_data: SceneData, template: str) -> list[Message]:
        details = evidence.details
        walk = Walkthrough.of(details["frames"], scene_data)
        name, names = details["question"], details["objects"]
        text = wordings_of(name, _subject(evidence))[details["phrasing"]].format(
            *names,
            all=", ".join(f"the {each}" for each in names),
            in_frame=f" of frame {details.get('frame')}" if walk.nodes[1:] else "",
        )
        example = "LETTER" if evidence.options else _EXAMPLES.get(name, "NUMBER")
        return question(
            evidence,
            scene_data,
            template,
            reply=f"answer({evidence.answer})",
            example=f"answer({example})",
            rules=_rules(walk),
            frames=walk.shown,
            question=text,
            options=list_options(evidence.options or ()),
        )

    def grade(self, reply: str, evidence: Evidence, scene_data: SceneData) -> float | None:
        name = evidence.details["question"]
        if TYPES[name].form == "number":
            return grade_quantity(reply, evidence.answer)
        if TYPES[name].form == "choice":
            return super().grade(reply, evidence, scene_data)
        label = numbers_in(evidence.answer)
        if (given := read_numbers(reply, len(label))) is None:
            return None
        if name == "box":
            return float(_intersection_over_union(given, label) >= _LEAST_IOU)
        mask = Walkthrough.of(evidence.details["frames"], scene_data).mask(
            evidence.details["ids"][0]
        )
        if not all(0 <= number < SCALE for number in given):
            return 0.0
        row, column = (np.multiply(given[::-1], mask.shape) // SCALE).astype(int)
        return float(mask[row, column])


def _subject(evidence: Evidence) -> Subject:
    details = evidence.details
    variant = {key: details[key] for key in ("grade", "side", "frame") if key in details}
    return Subject(tuple(details["ids"]), variant)


def _rules(walk: Walkthrough) -> str:
    heights = [frame.position[2] - walk.scene.floor_height for frame in walk.sightings]
    height = " to ".join(dict.fromkeys(f"{pick(heights):.1f}" for pick in (min, max)))
    shown = "the frames of a walk through a scene, in order" if walk.nodes[1:] else "a scene"
    return (
        f"You are shown {shown}. The camera is {height} m above the floor. Its field of view is "
        "{:.0f}° horizontally and {:.0f}° vertically.".format(*walk.sightings[0].fields_of_view)
    )


def _intersection_over_union(first: Sequence[float], second: Sequence[float]) -> float:
    def area(box: Sequence[float]) -> float:
        return max(0, box[2] - box[0]) * max(0, box[3] - box[1])

    shared = area([*map(max, first[:2], second[:2]), *map(min, first[2:], second[2:])])
    return shared / (area(first) + area(second) - shared)
