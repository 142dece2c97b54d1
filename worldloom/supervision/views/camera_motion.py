"""Given two views, tell which way the camera moved, or how far."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, ClassVar, Literal, NamedTuple, cast

import numpy as np
from pydantic import Field

from worldloom.core.abilities import HasState
from worldloom.core.geometry import MEASURED_WIDTH, ViewGeometry
from worldloom.core.observations import Message
from worldloom.core.viewpoints import ViewPairs
from worldloom.supervision.dataset import require
from worldloom.supervision.evidence import Evidence
from worldloom.supervision.grading.quantities import grade_quantity
from worldloom.supervision.graph_dataset import GraphDataset, split_options
from worldloom.supervision.quality import LEAST_OVERLAP, OTHER_RENDERER
from worldloom.supervision.sampling import PathSampler
from worldloom.supervision.scene_data import SceneData
from worldloom.supervision.templates import list_options, question

# Along the camera's X, Y and Z, and then about them: the negative motion, and the positive.
_AXES = (
    *(("move_left", "move_right"), ("move_up", "move_down"), ("move_backward", "move_forward")),
    *(("look_down", "look_up"), ("turn_left", "turn_right"), ("rotate_ccw", "rotate_cw")),
)
_ASKED = {"direction": range(5), "distance": range(3), "angle": range(3, 5)}  # their axes
_WORDS = {
    **{f"move_{way}": f"it moved {way}" for way in ("left", "right", "up", "down")},
    **{f"move_{way}": f"it moved {way}" for way in ("forward", "backward")},
    **{f"turn_{way}": f"it turned {way}" for way in ("left", "right")},
    **{f"look_{way}": f"it tilted {way}" for way in ("up", "down")},
}
_QUESTIONS: Mapping[str, Sequence[str]] = {  # stored samples refer to these by position
    "direction": (
        "What did the camera mainly do?",
        "Which of these best describes the camera's motion?",
        "How did the camera get from the first view to the second?",
        "Choose the dominant motion of the camera.",
        "What explains most of the change?",
    ),
    "distance": (
        "How many metres did the camera travel?",
        "Estimate the distance between the two camera positions, in metres.",
        "How far did the camera move? Answer in metres.",
    ),
    "angle": (
        "By how many degrees did the camera rotate?",
        "Estimate the angle between the two viewing directions, in degrees.",
        "How far did the camera swing? Answer in degrees.",
    ),
}
_LEAST_DOMINANCE = 2.0  # times the motion along, or about, any other axis
_LEAST_RADIANS = np.radians(4)  # by which the motion shifts the image
_MOST_DOMINANCE = 100.0
_OTHER_DEPTHS = 0.95  # how far another platform's depth maps may move a ratio
_MOST_FAILURES = 300  # starts in a row


class Motion(NamedTuple):
    """The largest part of a camera's motion."""

    axis: int
    name: str  # as the actions of `views` are named
    dominance: float
    radians: float  # by which it shifts a surface at the median depth
    metres: float | None  # the whole translation, if the scale is known
    degrees: float  # the whole rotation

    def is_clear(self, slack: float = 1.0) -> bool:
        return self.dominance >= slack * _LEAST_DOMINANCE and self.radians >= slack * _LEAST_RADIANS

    def answer(self, question: str) -> str | None:
        if self.axis not in _ASKED[question] or (question == "distance" and self.metres is None):
            return None
        if question == "direction":
            return _WORDS[self.name]
        return f"{self.metres:.2f}" if question == "distance" else f"{self.degrees:.1f}"


def dominant_motion(first: ViewGeometry, second: ViewGeometry) -> Motion:
    """Translations are compared with rotations by how far they shift the image.

    Where the scale is known, the motion must also dominate if a metre counts as a radian.
    """
    from scipy.spatial.transform import Rotation  # slow to import

    relative = np.linalg.inv(first.camera_to_world) @ second.camera_to_world
    rotation = Rotation.from_matrix(relative[:3, :3]).as_rotvec()
    # In the axes of the camera half way, so that the reversed pair has just the opposite motion.
    shift = Rotation.from_rotvec(rotation / 2).inv().apply(relative[:3, 3])
    depths = [depth for view in (first, second) if (depth := view.median_depth)]
    scales = [np.mean(depths) if depths else np.inf, *[1.0] * first.is_metric]
    parts = np.array([[*shift / scale, *rotation] for scale in scales])
    sizes, axis = np.abs(parts), int(np.abs(parts[0]).argmax())
    ratios = sizes[:, axis] / np.maximum(np.delete(sizes, axis, axis=1).max(axis=1), 1e-9)
    return Motion(
        axis,
        _AXES[axis][int(parts[0, axis] > 0)],
        min(float(ratios.min()), _MOST_DOMINANCE),
        float(sizes[0, axis]),
        float(np.linalg.norm(shift)) if first.is_metric else None,
        float(np.degrees(np.linalg.norm(rotation))),
    )


class CameraMotion(GraphDataset):
    """Given two rendered views or photographs, tell which way the camera moved, or how far."""

    needs: ClassVar[Sequence[type]] = (HasState, ViewPairs)
    required_fields: ClassVar[Sequence[str]] = ("start", "target", "question", "options")
    optional_fields: ClassVar[Sequence[str]] = ()
    wordings: ClassVar[Sequence[str]] = (
        "First view:\n{start}\nSecond view:\n{target}\n{question}\n{options}",
        "Before:\n{start}\nAfter:\n{target}\n{question}\n{options}",
        "A camera took this image:\n{start}\nand then this one:\n{target}\n{question}\n{options}",
        "Compare the two views.\nEarlier:\n{start}\nLater:\n{target}\n{question}\n{options}",
        "I filmed a still scene, starting here:\n{start}\nand ending here:\n{target}\n"
        "{question}\n{options}",
        "Image 1: {start}\nImage 2: {target}\nImage 1 was taken first. {question}\n{options}",
    )
    why_empty: ClassVar[str] = (
        "no two overlapping views differ by one clearly dominant motion that its `questions` ask "
        "about; `distance` also needs a known scale"
    )

    questions: Annotated[list[Literal["direction", "distance", "angle"]], Field(min_length=1)] = [
        "direction",
        "distance",
        "angle",
    ]
    """Which way the camera moved, by how many metres, or by how many degrees."""

    def draw(self, sampler: PathSampler) -> Iterator[Evidence]:
        # "Which way" gets as many samples as "how far", which is two types.
        streams = {name: _ask(name, sampler) for name in self.questions}
        twice = {"direction again": streams["direction"]} if len(streams) == len(_ASKED) else {}
        return sampler.by_question(streams | twice)

    def identity(self, evidence: Evidence) -> Sequence[str]:
        return evidence.source, evidence.target, evidence.details["question"]

    def check(self, evidence: Evidence, scene_data: SceneData) -> None:
        ends = evidence.source, evidence.target
        require(all(map(scene_data.is_usable, ends)), "it shows an unusable view")
        motion, given = _motion(*ends, scene_data), evidence.answer
        require(motion.name == evidence.details["motion"], f"its motion is {motion.name}")
        require(motion.is_clear(_OTHER_DEPTHS), "no one motion clearly dominates")
        if evidence.options:
            given, wrong = split_options(evidence.options, given, len(evidence.options))
            require(given not in wrong, "a distractor is right too")
        answer = motion.answer(evidence.details["question"])
        require(given == answer, f"the answer is {answer}")

    def check_quality(self, evidence: Evidence, scene_data: SceneData) -> None:
        states = scene_data.state(evidence.source), scene_data.state(evidence.target)
        overlaps = scene_data.overlaps(*states, LEAST_OVERLAP - OTHER_RENDERER)
        require(overlaps, f"its views share less than {LEAST_OVERLAP:.0%} of their surface")

    def measure(self, evidence: Evidence, scene_data: SceneData) -> dict[str, float]:
        motion = _motion(evidence.source, evidence.target, scene_data)
        return super().measure(evidence, scene_data) | {"other_motion": 1 / motion.dominance}

    def write(self, evidence: Evidence, scene_data: SceneData, template: str) -> list[Message]:
        across, down = _view(evidence.source, scene_data).fields_of_view
        return question(
            evidence,
            scene_data,
            template,
            reply=f"answer({evidence.answer})",
            example="answer(LETTER)" if evidence.options else "answer(NUMBER)",
            rules=(
                f"You are shown two views of a still scene, from a camera that sees {across:.0f}° "
                f"horizontally and {down:.0f}° vertically. To move is to change its position, "
                "along its own axes. To turn or to tilt is to change its direction."
            ),
            start=scene_data.show(evidence.source),
            target=scene_data.show(evidence.target),
            question=_QUESTIONS[evidence.details["question"]][evidence.details["phrasing"]],
            options=list_options(evidence.options or ()),
        )

    def grade(self, reply: str, evidence: Evidence, scene_data: SceneData) -> float | None:
        if evidence.options:
            return super().grade(reply, evidence, scene_data)
        return grade_quantity(reply, evidence.answer)


def _ask(name: str, sampler: PathSampler) -> Iterator[Evidence]:
    """Each start takes its turn, until none has given a sample for a whole round of them."""
    scene_data, starts, failures = sampler.scene_data, sampler.starts(), 0
    while starts:
        for start in sampler.rng.sample(starts, len(starts)):
            if failures >= min(2 * len(starts) + 8, _MOST_FAILURES):
                return
            failures += 1
            if evidence := _around(scene_data.state(start), name, sampler):
                failures = 0
                yield evidence


def _around(state: str, name: str, sampler: PathSampler) -> Evidence | None:
    """A choice offers both directions of two axes if it can, and its answer is picked last."""
    scene_data, rng = sampler.scene_data, sampler.rng
    state, others = cast(ViewPairs, scene_data.scene).pairs_near(state, rng)
    own, orders = scene_data.node_for(state), dict[int, list[tuple[str, str]]]()
    for other in map(scene_data.node_for, others) if scene_data.is_clear(own) else ():
        fresh = [pair for pair in ((own, other), (other, own)) if sampler.is_fresh(*pair, name)]
        motion = fresh and _motion(own, other, scene_data)
        if not (motion and motion.is_clear() and motion.answer(name)) or motion.axis in orders:
            continue
        overlaps = scene_data.overlaps(state, scene_data.state(other), LEAST_OVERLAP)
        if overlaps and scene_data.is_clear(other):
            orders[motion.axis] = fresh
        if len(orders) == (2 if name == "direction" else 1):
            break
    if not orders:
        return None
    source, target = rng.choice(rng.choice([*orders.values()]))
    motion = _motion(source, target, scene_data)
    answer, options = str(motion.answer(name)), None
    if name == "direction":
        wrong = [_WORDS[each] for axis in orders for each in _AXES[axis] if each != motion.name]
        options, answer = sampler.shuffle_options(answer, wrong)
    phrasing = rng.randrange(len(_QUESTIONS[name]))
    details = {"question": name, "motion": motion.name, "phrasing": phrasing}
    return Evidence(source, target, None, answer, options, details)


def _view(node: str, scene_data: SceneData) -> ViewGeometry:
    state, scene = scene_data.state(node), cast(ViewPairs, scene_data.scene)
    return scene_data.geometry(state) or scene.geometry(state, MEASURED_WIDTH)


def _motion(source: str, target: str, scene_data: SceneData) -> Motion:
    return dominant_motion(_view(source, scene_data), _view(target, scene_data))
