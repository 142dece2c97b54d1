"""Drawing tasks: an instruction, and a start from which it can be carried out."""

import itertools
import random
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, get_args

from worldloom.core.seeds import seeded
from worldloom.core.settings import Json
from worldloom.generators.navigation.instructions import Instruction, Style, instruction_for
from worldloom.generators.navigation.walking import MOVES, Stance

if TYPE_CHECKING:
    from worldloom.generators.navigation.scene import NavigationScene

_GOALS_TRIED, _STARTS_TRIED = 40, 8


def draw_instances(scene: "NavigationScene", rng: random.Random, count: int) -> Iterator[Json]:
    """Gives fewer in a house that is too small for the distance, or lacks the objects."""
    drawn = set()
    for style in itertools.islice(itertools.cycle(_styles(scene, rng)), count):
        for instance in _candidates(scene, style, rng):
            if (task := (*instance["start"], *instance["targets"])) not in drawn:
                drawn.add(task)
                yield instance
                break


def instance_along(scene: "NavigationScene", start: Stance, actions: Sequence[str]) -> Json | None:
    """A task that these actions just solve with the fewest moves. Its object is seen at one end."""
    stances = list(itertools.accumulate(actions, scene.floor.after, initial=start))
    rng, furniture = seeded(scene.id, str(stances)), scene.house.furniture
    seen = scene.in_view(start) | scene.in_view(stances[-1])
    reached = [
        piece
        for number, piece in enumerate(furniture)
        if number in seen and scene.floor.distance(stances[-1].cell, piece) <= scene.settings.radius
    ]
    for style, piece in itertools.product(_styles(scene, rng), rng.sample(reached, len(reached))):
        if instruction := instruction_for(scene.house, piece, style, rng):
            moves = scene.moves_to(tuple(instruction.targets))
            taken = sum(action in MOVES for action in actions)
            if 0 < taken == moves.get(start.cell) and actions[-1] in MOVES:
                return _instance(scene, start, instruction, style)
    return None


def _styles(scene: "NavigationScene", rng: random.Random) -> list[Style]:
    wanted, every = scene.settings.instructions, get_args(Style)
    return rng.sample(every, len(every)) if wanted == "mixed" else [wanted]


def _candidates(scene: "NavigationScene", style: Style, rng: random.Random) -> Iterator[Json]:
    furniture, wanted = scene.house.furniture, scene.settings.distance
    for piece in rng.sample(furniture, min(_GOALS_TRIED, len(furniture))):
        if instruction := instruction_for(scene.house, piece, style, rng):
            moves = scene.moves_to(tuple(instruction.targets))
            cells = [cell for cell, count in moves.items() if wanted.min <= count <= wanted.max]
            for cell in rng.sample(cells, min(_STARTS_TRIED, len(cells))):
                if _is_fair(scene, start := Stance(cell, rng.randrange(4)), instruction):
                    yield _instance(scene, start, instruction, style)


def _is_fair(scene: "NavigationScene", start: Stance, instruction: Instruction) -> bool:
    wanted = scene.settings.in_view
    is_visible = not scene.in_view(start).isdisjoint(instruction.targets)
    return wanted in (None, is_visible) and scene.camera.seems_usable(scene.floor.pose(start))


def _instance(
    scene: "NavigationScene", start: Stance, instruction: Instruction, style: Style
) -> Json:
    return {
        "start": list(scene.floor.pose(start)),
        "instruction": instruction.text,
        "style": style,
        "targets": instruction.targets,
        "distance": scene.moves_to(tuple(instruction.targets))[start.cell],
    }
