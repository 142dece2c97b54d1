"""A house together with the rules of walking through it."""

import copy
import functools
import itertools
import math
import random
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Self, get_args

import pyarrow as pa

from worldloom.core.abilities import ORDINARY, Dynamics, Goals, HasFacts, HasPoses, Spot
from worldloom.core.explanations import Claim, Explains
from worldloom.core.facts import Axis, Fact, Terms
from worldloom.core.geometry import NamedObject, ViewGeometry
from worldloom.core.observations import Batchable, Observation
from worldloom.core.representations import write_facts
from worldloom.core.scene_files import SceneFiles
from worldloom.core.seeds import seeded
from worldloom.core.settings import Json
from worldloom.core.tools import action_tools
from worldloom.core.viewpoints import HasObjects
from worldloom.generators.navigation import reasons, visibility
from worldloom.generators.navigation.instructions import Instruction, Style, instruction_for
from worldloom.generators.navigation.settings import NavigationSettings
from worldloom.generators.navigation.walking import ACTIONS, MOVES, TILT, Cell, Floor, Stance
from worldloom.generators.views.camera import Camera
from worldloom.generators.views.poses import named_pose, pose_of, state_of
from worldloom.generators.views.sites import HouseSite
from worldloom.render.overhead import seen_from_above

# The names of the first published version, which some models were trained on.
_OLDER_NAMES = {
    "moveahead": "move_forward",
    "moveback": "move_backward",
    "moveright": "move_right",
    "moveleft": "move_left",
    "rotateright": "turn_right",
    "rotateleft": "turn_left",
    "lookup": "look_up",
    "lookdown": "look_down",
}
_GOALS_TRIED, _STARTS_TRIED = 40, 8


class NavigationScene(Dynamics, HasFacts, Goals, HasObjects, HasPoses, Explains):
    settings: NavigationSettings
    actions = ACTIONS
    tools = action_tools(ACTIONS)
    terms = Terms(
        axes=(Axis("right", "left of", "right of"), Axis("ahead", "behind", "ahead of")),
        unit="m",
        origin="camera",
        tolerance=0.2,
        plurals=("books",),
    )

    def __init__(
        self, settings: NavigationSettings, id: str, spec: Json, files: SceneFiles | None = None
    ) -> None:
        super().__init__(settings, id, spec, files)
        self._site = HouseSite(spec)
        self.house = self._site.house
        self.floor = Floor(self.house, settings.step)
        self.camera = Camera(self._site, settings.image)
        self._landmarks = visibility.landmarks_of(self.house)
        self._sight = functools.lru_cache(4096)(self._look)
        self._is_filtered = True
        self.moves_to = functools.lru_cache(64)(self._count_moves)
        self.task = (
            f"Come within {settings.radius:g} m of the middle of the object that the instruction "
            "asks for, in the same room. If several objects fit it, any of them will do."
        )
        self.rules = (
            "You walk through a house and see it through a camera at eye level. Its field of view "
            f"is {settings.image.field_of_view_text}.\n"
            "- move_forward, move_backward, move_right and move_left take a step of "
            f"{settings.step:g} m, unless a wall or furniture is in the way.\n"
            "- turn_right and turn_left turn you by 90°.\n"
            f"- look_up and look_down tilt the camera by {TILT}°, as far as 30° up and 60° down."
        )

    def draw_instances(self, rng: random.Random, count: int) -> Iterator[Json]:
        """Yields fewer in a house that is too small for the distance, or lacks the objects."""
        tasks = set()
        for style in itertools.islice(itertools.cycle(self._styles(rng)), count):
            for instance in self._candidates(style, rng):
                if (task := (*instance["start"], *instance["targets"])) not in tasks:
                    tasks.add(task)
                    yield instance
                    break

    def instance_between(self, start: str, goal: str, actions: Sequence[str]) -> Json | None:
        """A task that these actions solve in the fewest moves. Its object is seen at one end."""
        stances = list(itertools.accumulate(actions, self.floor.after, initial=self._stance(start)))
        rng, furniture = seeded(self.id, str(stances)), self.house.furniture
        seen = self.in_view(stances[0]) | self.in_view(stances[-1])
        reached = [
            piece
            for number, piece in enumerate(furniture)
            if number in seen
            and self.floor.distance(stances[-1].cell, piece) <= self.settings.radius
        ]
        for style, piece in itertools.product(self._styles(rng), rng.sample(reached, len(reached))):
            if instruction := instruction_for(self.house, piece, style, rng):
                moves = self.moves_to(tuple(instruction.targets))
                move_count = sum(action in MOVES for action in actions)
                if 0 < move_count == moves.get(stances[0].cell) and actions[-1] in MOVES:
                    return self._instance(stances[0], instruction, style)
        return None

    def look_around(self, start: str) -> Sequence[Sequence[str]]:
        return [["turn_right"]] * 3

    def goal_in_view(self, state: str, instance: Json) -> bool:
        return not self.in_view(self._stance(state)).isdisjoint(instance["targets"])

    def parse_action(self, text: str) -> str:
        return _OLDER_NAMES.get(text.lower()) or super().parse_action(text)

    def state_of(self, stance: Stance) -> str:
        return state_of(self.floor.pose(stance))

    def outcomes(self, state: str, action: str) -> Sequence[tuple[str, float]]:
        return [(self.state_of(self.floor.after(self._stance(state), action)), 1.0)]

    def shortest(self, start: str, goal: str, limit: int) -> list[str] | None:
        return self.floor.shortest(self._stance(start), self._stance(goal), limit)

    def show(self, state: str) -> Observation:
        text = "" if self.settings.observation == "image" else self._describe(state)
        render = Batchable(self.camera.render_many, pose_of(state))
        return self.settings.shown(text, self.key(state), render)

    def poses(self, state: str) -> Mapping[str, float]:
        return named_pose(state)

    def geometry(self, state: str, width: int | None = None) -> ViewGeometry:
        return self.camera.geometry(pose_of(state), width)

    @property
    def named_objects(self) -> Mapping[int, NamedObject]:
        return self._site.named_objects

    def in_view(self, stance: Stance) -> frozenset[int]:
        """The indices of the landmarks that facts name."""
        sight = self._sight(stance)
        return sight.clear if self._is_filtered else sight.showing

    @functools.cached_property
    def unfiltered(self) -> Self:
        scene = copy.copy(self)
        scene._is_filtered = False
        scene.terms = self.terms._replace(plurals=())  # 0.1.0's rows, which it replays, had none
        return scene

    def facts(self, state: str) -> Sequence[Fact]:
        return self.foreseeable(state, [state])

    def foreseeable(self, state: str, seen: Sequence[str]) -> Sequence[Fact]:
        """The things in view that were in view before too, nearest first."""
        known = frozenset().union(*(self.in_view(self._stance(earlier)) for earlier in seen))
        landmarks = [
            self._landmarks[number] for number in self.in_view(self._stance(state)) & known
        ]
        pose = pose_of(state)
        landmarks.sort(key=lambda landmark: (math.dist(landmark.centre[:2], pose[:2]), landmark))
        return [visibility.fact_about(landmark, pose) for landmark in landmarks]

    def why_outcome(self, state: str, action: str) -> Sequence[Claim]:
        stance = self._stance(state)
        has_effect = self.floor.after(stance, action) != stance
        return [reasons.why_outcome(action, has_effect, self.settings.step)]

    def why_chosen(self, state: str, plan: Sequence[str], instance: Json) -> Sequence[Claim]:
        stance = self._stance(state)
        end = functools.reduce(self.floor.after, plan, stance).cell
        wanted = [
            visibility.fact_about(self._landmarks[number], pose_of(state))
            for number in sorted(self.in_view(stance).intersection(instance["targets"]))
            if self.floor.distance(end, self.house.furniture[number]) <= self.settings.radius
        ]
        return [reasons.why_chosen(wanted, self.terms)]

    def regions(self, state: str) -> Sequence[Hashable]:
        x, y, _, pitch, _, yaw = pose_of(state)
        place = math.floor(x), math.floor(y)
        return [(place, yaw, pitch), (place, yaw), ("pitch", pitch)]

    def posture(self, state: str) -> Hashable:
        return self._stance(state).tilt

    def appeal(self, state: str) -> float:
        """Questions start at varied tilts, or one image alone would tell a look."""
        return 1.0 if abs(self._stance(state).tilt) <= 1 else ORDINARY

    def coverage(self, states: pa.Array) -> float:
        visited = {self._stance(state).cell for state in states.to_pylist()}
        return len(visited) / len(self.floor.cells)

    def map(self) -> Observation:
        return self.camera.map()

    def spot(self, state: str) -> Spot:
        x, y, *_, yaw = pose_of(state)
        return Spot(*seen_from_above(self._site.overhead_pose, (x, y, 0.0)), heading=-yaw)

    def _styles(self, rng: random.Random) -> list[Style]:
        wanted, every = self.settings.instructions, get_args(Style)
        return rng.sample(every, len(every)) if wanted == "mixed" else [wanted]

    def _candidates(self, style: Style, rng: random.Random) -> Iterator[Json]:
        furniture, wanted = self.house.furniture, self.settings.distance
        for piece in rng.sample(furniture, min(_GOALS_TRIED, len(furniture))):
            if instruction := instruction_for(self.house, piece, style, rng):
                moves = self.moves_to(tuple(instruction.targets))
                cells = [cell for cell, count in moves.items() if wanted.min <= count <= wanted.max]
                for cell in rng.sample(cells, min(_STARTS_TRIED, len(cells))):
                    if self._is_fair(start := Stance(cell, rng.randrange(4)), instruction):
                        yield self._instance(start, instruction, style)

    def _is_fair(self, start: Stance, instruction: Instruction) -> bool:
        sight, targets = self._sight(start), instruction.targets
        is_clear, is_hidden = not sight.clear.isdisjoint(targets), sight.showing.isdisjoint(targets)
        fits = {True: is_clear, False: is_hidden, None: True}[self.settings.in_view]
        return fits and self.camera.seems_usable(self.floor.pose(start))

    def _instance(self, start: Stance, instruction: Instruction, style: Style) -> Json:
        return {
            "start": list(self.floor.pose(start)),
            "instruction": instruction.text,
            "style": style,
            "targets": instruction.targets,
            "distance": self.moves_to(tuple(instruction.targets))[start.cell],
        }

    def _stance(self, state: str) -> Stance:
        return self.floor.stance(pose_of(state))

    def _look(self, stance: Stance) -> visibility.Sight:
        view = self.camera.geometry(self.floor.pose(stance), visibility.WIDTH)
        return visibility.sight_of(self.house, view)

    def _count_moves(self, targets: tuple[int, ...]) -> dict[Cell, int]:
        """From each cell to the nearest of some objects; empty if none can be reached."""
        floor, pieces = self.floor, [self.house.furniture[number] for number in targets]
        return floor.moves_to(
            cell
            for cell in floor.cells
            if any(floor.distance(cell, piece) <= self.settings.radius for piece in pieces)
        )

    def _describe(self, state: str) -> str:
        stance = self._stance(state)
        side = "up" if stance.tilt > 0 else "down"
        gaze = f"{TILT * abs(stance.tilt)}° {side}" if stance.tilt else "straight ahead"
        return (
            f"You look {gaze}. Free steps forward: {self.floor.steps_ahead(stance)}.\n"
            f"In view: {write_facts(self.facts(state), self.terms, 'natural')}"
        )
