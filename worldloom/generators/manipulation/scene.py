"""A table together with the rules of manipulation on it."""

import functools
import random
import threading
from collections.abc import Iterable, Mapping, Sequence

from worldloom.core.abilities import Dynamics, HasFacts, HasPoses
from worldloom.core.explanations import Claim, Explains
from worldloom.core.facts import Axis, Fact, Terms
from worldloom.core.observations import Drawing, Observation
from worldloom.core.scene_files import SceneFiles
from worldloom.core.settings import Json
from worldloom.generators.manipulation import reasons
from worldloom.generators.manipulation.actions import TOOLS, WORKSPACE, read_action
from worldloom.generators.manipulation.bench import Bench
from worldloom.generators.manipulation.camera import GRID, Camera, Square, solids_in
from worldloom.generators.manipulation.expert import next_action, sensible_actions
from worldloom.generators.manipulation.layouts import draw_starts
from worldloom.generators.manipulation.settings import ManipulationSettings
from worldloom.generators.manipulation.spec import DRAWER, Arrangement, Table
from worldloom.generators.manipulation.tasks import SHUT, TASKS, is_solved

_POSE_PARTS = ("x", "y", "z", "qw", "qx", "qy", "qz", "held")
_STEPS_CACHED = 4096  # groups, the expert's plans and the checks of labels all repeat steps


class ManipulationScene(Dynamics, HasFacts, HasPoses, Explains):
    settings: ManipulationSettings
    tools = TOOLS
    terms = Terms(
        axes=(
            Axis("x", "behind", "in front of"),
            Axis("y", "left of", "right of"),
            Axis("z", "below", "above"),
        ),
        unit="mm",
        origin="table centre",
        tolerance=10,
        conditions=("held", "open", "shut"),
    )

    def __init__(
        self, settings: ManipulationSettings, id: str, spec: Json, files: SceneFiles | None = None
    ) -> None:
        super().__init__(settings, id, spec, files)
        self.table = Table.model_validate(spec)
        self.task = TASKS[self.table.task].instruction
        self.rules = _rules(self.table, settings)
        self._bench_lock = threading.Lock()  # episodes in several threads share the one simulation
        self.after = functools.lru_cache(_STEPS_CACHED)(self._simulate)
        self._out_of_sight = functools.lru_cache(_STEPS_CACHED)(self._look)

    @property
    def example_actions(self) -> Sequence[str]:
        return ("pick(60,-120,20)", "place(-40,80,22)")

    def draw_instances(self, rng: random.Random, count: int) -> Iterable[Json]:
        for start in draw_starts(rng, self.table, self.settings, count):
            yield {"start": {"poses": start.poses, "opened": start.opened}}

    def parse_action(self, text: str) -> str:
        return str(read_action(text))

    def outcomes(self, state: str, action: str) -> Sequence[tuple[str, float]]:
        is_final = is_solved(self.table, Arrangement.of(state))
        return [] if is_final else [(self.after(state, action), 1.0)]

    def actions_at(self, state: str) -> Sequence[str]:
        now = Arrangement.of(state)
        return [] if is_solved(self.table, now) else sensible_actions(self.table, now)

    def show(self, state: str) -> Observation:
        text = "\n".join(map(_line, self._all_facts(state)))
        return self.settings.shown(text, self.key(state), functools.partial(self._render, state))

    def poses(self, state: str) -> Mapping[str, float]:
        """In millimetres, with unit quaternions. The arm is parked in every state."""
        now = Arrangement.of(state)
        values = {"drawer.opened": float(now.opened)} if self.table.cabinet else {}
        for name, pose in now.poses.items():
            numbers = [*pose[:3], *(part / 1000 for part in pose[3:]), float(name in now.held)]
            values |= {f"{name}.{part}": n for part, n in zip(_POSE_PARTS, numbers, strict=True)}
        return values

    def facts(self, state: str) -> Sequence[Fact]:
        return [fact for fact in self._all_facts(state) if fact.thing not in self._hidden(state)]

    def foreseeable(self, state: str, seen: Sequence[str]) -> Sequence[Fact]:
        return [
            fact
            for fact in self.facts(state)
            if any(fact.thing not in self._hidden(earlier) for earlier in seen)
        ]

    def facts_in_image(self, state: str) -> Sequence[Fact]:
        return [fact for fact in self.facts(state) if fact.thing not in self._out_of_sight(state)]

    def why_outcome(self, state: str, action: str) -> Sequence[Claim]:
        after = self.after(state, action)
        shown = {fact.thing for fact in self.facts(state)}
        step = Arrangement.of(state), read_action(action), Arrangement.of(after)
        return [*reasons.why_outcome(self.table, *step, shown)]

    def why_chosen(self, state: str, plan: Sequence[str], instance: Json) -> Sequence[Claim]:
        now, shown = Arrangement.of(state), {fact.thing for fact in self.facts(state)}
        is_experts = plan[0] == next_action(self.table, now)
        return [*reasons.why_chosen(self.table, now, shown)] if is_experts else []

    def separation(self, first: str, second: str) -> float:
        """The furthest that anything lies apart along an axis, in tolerances."""
        one, other = Arrangement.of(first), Arrangement.of(second)
        gaps = [one.opened - other.opened] + [
            a - b
            for name in one.poses
            for a, b in zip(one.position(name), other.position(name), strict=True)
        ]
        return max(map(abs, gaps)) / self.terms.tolerance

    def shortest_near(self, start: str, goal: str, limit: int) -> list[str] | None:
        """Actions take coordinates, so only the empty list can be searched."""
        return [] if self.separation(start, goal) <= 1 else None

    @functools.cached_property
    def _bench(self) -> Bench:
        return Bench(self.table)

    @functools.cached_property
    def _camera(self) -> Camera:
        table = self.table
        squares = [Square(t.centre, t.size, table.thing(t.thing).rgb) for t in table.targets]
        return Camera(table.rgb, self.settings.image, squares=squares)

    def _simulate(self, state: str, action: str) -> str:
        with self._bench_lock:
            return self._bench.after(Arrangement.of(state), read_action(action)).state

    def _render(self, state: str) -> Drawing:
        with self._bench_lock:
            self._bench.arrange(Arrangement.of(state))
            solids = solids_in(self._bench.simulation)
        return Drawing(self._camera.render(solids))

    def _hidden(self, state: str) -> set[str]:
        """Text lists everything, but an image does not show what is in a shut drawer."""
        return self._out_of_sight(state) if self.settings.observation == "image" else set()

    def _look(self, state: str) -> set[str]:
        with self._bench_lock:
            self._bench.arrange(now := Arrangement.of(state))
            return set(now.poses) - self._camera.bodies_seen(self._bench.simulation)

    def _all_facts(self, state: str) -> list[Fact]:
        now, table = Arrangement.of(state), self.table
        facts = [Fact(thing.name, now.position(thing.name)) for thing in table.things]
        facts += [Fact(name, "held") for name in now.held]
        facts += [Fact(target.name, (*target.centre, 0)) for target in table.targets]
        if table.cabinet:
            facts += [
                Fact(DRAWER, table.cabinet.drawer(now.opened)),
                Fact(DRAWER, "shut" if now.opened <= SHUT else "open"),
                Fact("knob", table.cabinet.handle(now.opened)),
            ]
        return facts


def _line(fact: Fact) -> str:
    return f"{fact.thing}: {fact.value}"


def _rules(table: Table, settings: ManipulationSettings) -> str:
    ranges = zip("xyz", WORKSPACE, strict=True)
    limits = ", ".join(f"{axis} from {low} to {high}" for axis, (low, high) in ranges)
    image = (
        f" The lines on the table are {GRID} mm apart, and the dark ones cross at its centre. The "
        f"camera's field of view is {settings.image.field_of_view_text}."
    ) * (settings.observation != "text")
    skills = "".join(f"- {tool.description}\n" for tool in TOOLS)
    drawer = (
        " The drawer's position is the middle of its floor. It slides along y when its knob is "
        "pushed, from either side."
    )
    return (
        "You control a robot arm that faces you across a table. Coordinates are millimetres from "
        f"the table centre: x towards you, y to your right and z up.{image} "
        f"Loose things are {table.things[0].size} mm across, and their position is their middle."
        f"{drawer * bool(table.cabinet)}\n"
        f"{skills}"
        "place does nothing with an empty hand, and the others do nothing with a full one. The "
        "hand stops if it is blocked, and withdraws after each action. "
        f"Points are clipped to {limits}."
    )
