"""A site together with the rules of view planning in it."""

import functools
import math
import random
from collections.abc import Hashable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from worldloom.core.abilities import ORDINARY, Dynamics, Goals, HasPoses, Mirrors, Offsets, Spot
from worldloom.core.environment import BadActionError
from worldloom.core.geometry import MEASURED_WIDTH, NamedObject, ViewGeometry, share_seen
from worldloom.core.observations import IMAGE, Batchable, Observation, Picture, joined
from worldloom.core.scene_files import SceneFiles
from worldloom.core.settings import Json
from worldloom.core.tools import Tool, action_tools, required_parameters
from worldloom.core.viewpoints import HasObjects, Places, ViewPairs, Walks
from worldloom.generators.views.camera import Camera, ImageSettings
from worldloom.generators.views.displacements import displaced_poses, reoriented
from worldloom.generators.views.floor_plan import FloorPlan
from worldloom.generators.views.motion import Pose, Rig, axes
from worldloom.generators.views.poses import (
    POSE_NAMES,
    answer_text,
    bulk_coverage,
    bulk_links,
    canonical_answer,
    checked_pose,
    key_of,
    named_pose,
    parse_answer,
    pose_of,
    pose_text,
    poses_of,
    state_of,
)
from worldloom.generators.views.settings import ViewSettings, length_of
from worldloom.generators.views.sites import HouseSite, site_of
from worldloom.generators.views.walking import Walker
from worldloom.render.camera import pose_error
from worldloom.render.overhead import seen_from_above

OVERHEAD = "overhead"  # the key of the overhead image

_TASKS = {
    "submit": "Find the pose from which the target view was taken. Move the camera to compare "
    "views, then give the pose as answer(tx, ty, tz, rx, ry, rz). The answer ends the episode and "
    "is right if it is within the tolerance, wherever the camera stands.",
    "arrive": "Move the camera to the pose from which the target view was taken. The episode ends "
    "as soon as the camera is within the tolerance.",
}
_ANSWER = Tool(
    "answer",
    "Gives the target's pose, and ends the episode.",
    required_parameters(**{key: {"type": "number"} for key in POSE_NAMES}),
)
_GAZE = 2.0  # metres: about where the surface in the middle of an indoor view lies
# Logs give 0.1 mm and 0.01°. Without snapping, the error of a start's angles grows with each move.
_ROUNDING_METRES, _ROUNDING_DEGREES = 0.002, 0.05

_SOLUTION_ACTIONS = {"short": (2, 4), "long": (3, 10)}
# In the order that solutions take them, each with its choices and its weight.
_GROUPS = (
    (("turn_left", "turn_right"), 4),
    (("look_up", "look_down"), 1),
    (("move_forward", "move_forward", "move_backward"), 3),
    (("move_left", "move_right"), 2),
    (("move_up", "move_down"), 0.5),
)
_TILTS, _STARTS_PER_TILT, _TARGETS_PER_START = 80, 15, 40
_MISSES_BEFORE_GIVING_UP = 3


class ViewScene(Dynamics, Goals, Mirrors, Offsets, Places, HasObjects, HasPoses, ViewPairs, Walks):
    mirrored_actions = (
        ("move_left", "move_right"),
        ("turn_left", "turn_right"),
        ("rotate_ccw", "rotate_cw"),
    )
    offset_signs = (-1, 1, 1, -1, 1, 1, -1)
    settings: ViewSettings

    def __init__(
        self, settings: ViewSettings, id: str, spec: Json, files: SceneFiles | None
    ) -> None:
        super().__init__(settings, id, spec, files)
        self.site = site_of(spec, files)
        self.camera = Camera(self.site, settings.image)
        self.rig = settings.rig
        appeal = functools.partial(settings.start.appeal, self.site, self.rig)
        self._appeal = functools.lru_cache(1 << 14)(appeal)
        self.actions = self.rig.actions
        self.tools = [*action_tools(self.actions), *[_ANSWER] * (settings.ending == "submit")]
        self.task = _TASKS[settings.ending]
        self.rules = _rules(self.rig, settings.image)

    def draw_instances(self, rng: random.Random, count: int) -> Iterator[Json]:
        wanted = self.settings.length
        lengths = rng.sample(["short", "long"], 2) if wanted == "mixed" else [wanted]
        misses = dict.fromkeys(lengths, 0)
        for index in range(count):
            length = lengths[index % len(lengths)]
            if misses[length] < _MISSES_BEFORE_GIVING_UP:
                instance = self._draw_instance(rng, length)
                misses[length] = misses[length] + 1 if instance is None else 0
                if instance is not None:
                    yield instance

    def instance_between(self, start: str, goal: str, actions: Sequence[str]) -> Json | None:
        first, last = pose_of(start), pose_of(goal)
        if self.settings.tolerance.for_solution(len(actions)).separation(first, last) <= 1:
            return None
        return {
            "start": list(first),
            "target": list(last),
            "solution": list(actions),
            "length": length_of(first, last),
        }

    def look_around(self, start: str) -> Sequence[Sequence[str]]:
        """A full circle, a view's width at a time, towards the side where the view is deeper."""
        depth = self.geometry(start, 16).depth
        assert depth is not None
        left, right = (half.mean() for half in np.array_split(depth, 2, axis=1))
        action = "turn_left" if left > 1.05 * right else "turn_right"  # a tie must not wobble
        degrees, _ = self.settings.image.intrinsics().fields_of_view
        stride = max(1, round(degrees / self.rig.turn))
        stride = min(stride, self.settings.actions_per_turn or stride)
        return [[action] * stride] * (math.ceil(360 / (stride * self.rig.turn)) - 1)

    def goal_of(self, instance: Json) -> str:
        return state_of(tuple(instance["target"]))

    def offset(self, state: str, goal: str) -> Sequence[float]:
        """Along the camera's axes: the translation, the change of gaze, and then the roll."""
        here, there = pose_of(state), pose_of(goal)
        own, (right, _, forward) = np.array(axes(here[3:])), axes(there[3:])
        translation = own @ np.subtract(there[:3], here[:3]) / self.rig.step
        turns = np.append(own @ forward - (0, 0, 1), own[1] @ right) / math.radians(self.rig.turn)
        return [*translation.tolist(), *turns.tolist()]

    def parse_action(self, text: str) -> str:
        answer = parse_answer(text)
        if answer is None:
            return super().parse_action(text)
        if self.settings.ending != "submit":
            raise BadActionError("this task takes no answer; move to the target")
        return canonical_answer(answer)

    def key(self, state: str) -> str:
        return key_of(state)

    def outcomes(self, state: str, action: str) -> Sequence[tuple[str, float]]:
        return [(state_of(self.rig.after(pose_of(state), action)), 1.0)]

    def shortest(self, start: str, goal: str, limit: int) -> list[str] | None:
        return self.rig.shortest(pose_of(start), pose_of(goal), limit)

    def shortest_near(self, start: str, goal: str, limit: int) -> list[str] | None:
        return self.rig.shortest_near(pose_of(start), pose_of(goal), limit)

    def links(self, states: pa.Array) -> np.ndarray:
        return bulk_links(self.rig, poses_of(states))

    def coverage(self, states: pa.Array) -> float | None:
        return bulk_coverage(self.site.areas, poses_of(states)) if self.site.areas else None

    def show(self, state: str) -> Observation:
        render = Batchable(self.camera.render_many, pose_of(state))
        return Observation(IMAGE, (Picture(self.key(state), render),))

    def overview(self) -> Observation:
        if self.site.overhead_pose is None:
            return Observation("")
        picture = Picture(OVERHEAD, self.camera.render_overhead)
        pose = pose_text(self.site.overhead_pose)
        return Observation(f"Overhead view: {IMAGE}\nOverhead pose: {pose}", (picture,))

    def map(self) -> Observation:
        """A house needs no files, so it can be rendered again at a higher resolution."""
        return self.camera.map() if isinstance(self.site, HouseSite) else self.overview()

    def spot(self, state: str) -> Spot | None:
        """The floor below the camera."""
        if self.site.overhead_pose is None or not self.site.areas:
            return None  # an imported map's intrinsics and floor are unknown
        pose = pose_of(state)
        _, down, forward = axes(pose[3:])
        # A camera that looks straight down faces where the top of its image lies.
        ahead = forward if abs(forward[2]) < 0.99 else [part * forward[2] for part in down]
        x, y = seen_from_above(self.site.overhead_pose, (*pose[:2], self.site.floor))
        return Spot(x, y, math.degrees(math.atan2(ahead[0], ahead[1])))

    def describe(self, state: str) -> Observation:
        return joined(self.show(state), f" taken at {pose_text(pose_of(state))}")

    def answer_for(self, state: str) -> str:
        return answer_text(pose_of(state))

    def state_for(self, numbers: Sequence[float]) -> str:
        return state_of(tuple(numbers))

    def share_seen(self, target: str, others: Sequence[str]) -> float:
        view, *rest = (self.geometry(state, MEASURED_WIDTH) for state in (target, *others))
        return share_seen(view, rest)

    def poses(self, state: str) -> Mapping[str, float]:
        return named_pose(state)

    def geometry(self, state: str, width: int | None = None) -> ViewGeometry:
        return self.camera.geometry(pose_of(state), width)

    @property
    def named_objects(self) -> Mapping[int, NamedObject]:
        return self.site.named_objects

    @property
    def floor_height(self) -> float:
        return self.site.floor

    def pairs_near(self, state: str, rng: random.Random) -> tuple[str, Iterator[str]]:
        first = reoriented(pose_of(state), rng)
        others = (pose for pose in displaced_poses(first, rng) if self._can_reach(first, pose))
        return state_of(first), map(state_of, others)

    def walk(self, state: str, turns: int, rng: random.Random) -> Sequence[Sequence[str]]:
        return self._walker.walk(pose_of(state), turns, rng)

    @functools.cached_property
    def _walker(self) -> Walker:
        floor_plan = FloorPlan(self.site.mesh, self.site.floor)
        return Walker(floor_plan, self.rig, self.camera, self.settings.actions_per_turn)

    def separation(self, first: str, second: str) -> float:
        return self.settings.tolerance.separation(pose_of(first), pose_of(second))

    def adopt_state(self, logged: Json) -> str:
        return state_of(self.rig.load(checked_pose(logged.get("pose"))))

    def agrees(self, state: str, logged: Json) -> bool:
        metres, degrees = pose_error(pose_of(state), checked_pose(logged.get("pose")))
        return metres <= _ROUNDING_METRES and degrees <= _ROUNDING_DEGREES

    def regions(self, state: str) -> Sequence[Hashable]:
        pose, floor = pose_of(state), math.floor
        (x, y, z), (dx, dy, dz) = pose[:3], axes(pose[3:])[2]
        place = floor(x), floor(y), floor(z)
        direction = round(2 * dx), round(2 * dy), round(2 * dz)
        gaze = floor(x + _GAZE * dx), floor(y + _GAZE * dy), floor(z + _GAZE * dz)
        return [(place, direction), ("gaze", gaze), ("place", place), ("direction", direction)]

    def posture(self, state: str) -> Hashable:
        return tuple(round(angle / self.rig.turn) for angle in pose_of(state)[3:5])

    def hints(self, state: str) -> Sequence[Hashable]:
        _, _, z, rx, ry, _ = pose_of(state)
        return [("height", z // 0.5), ("pitch", round(rx / 30)), ("roll", round(ry / 30))]

    def appeal(self, state: str) -> float:
        return self._appeal(pose_of(state))

    def is_fair(self, start: Pose, target: Pose) -> bool:
        """Whether a start and a target make a usable task. The cheapest checks come first."""
        camera = self.camera
        return (
            self._appeal(target) >= ORDINARY
            and camera.seems_usable(target)
            and camera.has_clear_line(start, target)
            and camera.is_usable(target)
            and camera.is_usable(start)
        )

    def _can_reach(self, start: Pose, end: Pose) -> bool:
        return self.site.has_room(*end[:3]) and self.camera.has_clear_line(start, end)

    def _draw_instance(self, rng: random.Random, length: str) -> Json | None:
        for start in self._starts(rng):
            for _ in range(_TARGETS_PER_START):
                solution = draw_solution(rng, length)
                target = self.rig.follow(start, solution)
                instance = self.instance_between(state_of(start), state_of(target), solution)
                if instance and length_of(start, target) == length and self.is_fair(start, target):
                    return instance
        return None

    def _starts(self, rng: random.Random) -> Iterator[Pose]:
        """Each tilt gets several tries, or the one that is most often usable would dominate."""
        start = self.settings.start
        for tilt in rng.choices(start.tilts(self.rig), k=_TILTS):
            for _ in range(_STARTS_PER_TILT):
                pose = start.sample(self.site, self.rig, tilt, rng)
                if self._appeal(pose) == 1 and self.camera.seems_usable(pose):
                    yield pose


def draw_solution(rng: random.Random, length: str, count: int | None = None) -> list[str]:
    actions = [rng.choice(choices) for choices, _ in _GROUPS]
    count = count or rng.randint(*_SOLUTION_ACTIONS[length])
    groups = rng.choices(range(len(_GROUPS)), [weight for _, weight in _GROUPS], k=count)
    return [actions[group] for group in sorted(groups)]


def _rules(rig: Rig, image: ImageSettings) -> str:
    rolls = ", rotate_ccw and rotate_cw" if rig.roll else ""
    snapping = f" Each angle is then rounded to a multiple of {rig.turn:g}°." if rig.snap else ""
    return (
        "You control a camera in an indoor scene. Nothing blocks its way. Its field of view is "
        f"{image.field_of_view_text}.\n"
        f"- move_forward, move_backward, move_left, move_right, move_up and move_down shift it by "
        f"{rig.step:g} m along its own axes, so a tilted camera changes height.\n"
        f"- turn_left, turn_right, look_up, look_down{rolls} rotate it by {rig.turn:g}° about its "
        f"own axes.{snapping}\n"
        "A pose is [tx, ty, tz, rx, ry, rz] in metres and degrees, with z up. A level camera has "
        "rx=-90 and ry=0; rz=0 faces +y and rz=90 faces -x. In the overhead view +x is right and "
        "+y is up."
    )
