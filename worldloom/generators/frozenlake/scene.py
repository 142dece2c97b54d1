"""A frozen lake: its rules, its transitions and its optimal policy."""

import functools
import random
from collections import defaultdict
from collections.abc import Iterable, Sequence

import pyarrow as pa

from worldloom.core.explanations import Claim
from worldloom.core.facts import Rubric
from worldloom.core.representations import write_offsets
from worldloom.core.search import distances_from
from worldloom.core.settings import Json
from worldloom.generators.frozenlake import reasons
from worldloom.generators.frozenlake.tiles import TILES
from worldloom.generators.grids import DIRECTIONS, Cell, beyond
from worldloom.generators.grids.world import GridScene, state_of

ICE, HOLE, GOAL = "_", "O", "G"
_PLAYER_ON = {ICE: "P", HOLE: "X", GOAL: "√"}
_NAMES = {ICE: "ice", HOLE: "a hole", GOAL: "the goal"}
_DISCOUNT = 0.95  # makes the expert prefer the shorter of two safe routes


def distances_to_goal(terrain: Sequence[str]) -> dict[Cell, int]:
    """The fewest moves from each cell that has a path around the holes."""
    cells = {(r, c): tile for r, row in enumerate(terrain) for c, tile in enumerate(row)}

    def ice_beside(cell: Cell) -> list[Cell]:
        return [c for c in (beyond(cell, action) for action in DIRECTIONS) if cells.get(c) == ICE]

    return distances_from([cell for cell, tile in cells.items() if tile == GOAL], ice_beside)


class FrozenLakeScene(GridScene):
    task = "Reach the goal without falling into a hole."
    symbols = {
        HOLE: frozenset({"hole"}),
        GOAL: frozenset({"goal"}),
        _PLAYER_ON[ICE]: frozenset({"player"}),
        _PLAYER_ON[HOLE]: frozenset({"player", "hole"}),
        _PLAYER_ON[GOAL]: frozenset({"player", "goal"}),
    }
    rubric = Rubric({"goal": 0.7, "hole": 0.3}, partial_credit=True)
    floor = ICE
    tiles = TILES
    text_legend = (
        "In the grid, P is you, _ ice, O a hole, G the goal, X you in a hole and √ you on the goal."
    )
    picture_legend = (
        "In the picture, you are the blue robot, dark water is a hole and the yellow square with "
        "a flag is the goal."
    )

    @property
    def rules(self) -> str:  # type: ignore[override]
        slip = self.spec["slip"]
        slippery = f" The ice is slippery: {100 * slip:.3g}% of moves go to one side or the other."
        return (
            f"You are on a frozen lake, seen from above. {self.legend} Left, Down, Right and Up "
            "move you by one cell; at the edge you stay where you are. A hole or the goal ends all "
            "movement."
        ) + (slippery if slip else "")

    def draw_instances(self, rng: random.Random, count: int) -> Iterable[Json]:
        starts = [item for item in distances_to_goal(self.terrain).items() if item[1]]
        chosen = rng.sample(starts, min(count, len(starts)))
        return [{"start": list(cell), "distance": distance} for cell, distance in chosen]

    def outcomes(self, state: str, action: str) -> Sequence[tuple[str, float]]:
        cell = self._cells[state]
        if self.tile(cell) != ICE:
            return []
        return [
            (self.states[after], probability) for after, probability in self.slide(cell, action)
        ]

    def why_outcome(self, state: str, action: str) -> Sequence[Claim]:
        cell, names = self._cells[state], {cell: _NAMES[self.tile(cell)] for cell in self.boards}
        likeliest = self.slide(cell, action)[0][0] if self.tile(cell) == ICE else cell
        return [reasons.why_outcome(cell, action, likeliest, names)]

    def why_chosen(self, state: str, plan: Sequence[str], instance: Json) -> Sequence[Claim]:
        cell, [goal] = self._cells[state], self.cells_with("goal", self.empty_board)
        if "goal" in instance:
            goal = self._cells[state_of(instance["goal"])]
        holes = set(self.cells_with("hole", self.empty_board)) - {goal}
        risks = {
            action: round(sum(p for after, p in self.slide(cell, action) if after in holes), 6)
            for action in self.actions
        }
        text = f"I have to get {write_offsets(goal, cell, self.terms)} where I am."
        heading = Claim("goal_at", {"player": cell, "goal": goal}, text)
        return [heading, *reasons.why_safe(plan[0], risks, bool(self.spec["slip"]))]

    def coverage(self, states: pa.Array) -> float:
        return len(states) / len(self.states)

    def first_board(self, instance: Json) -> str:
        return self.boards[tuple(instance["start"])]

    def instance_at(self, board: str) -> Json:
        return {"start": list(self._cells[state_of(board)])}

    def tile(self, cell: Cell) -> str:
        return self.terrain[cell[0]][cell[1]]

    def slide(self, cell: Cell, action: str) -> list[tuple[Cell, float]]:
        """Where a move may end, likeliest first."""
        if (ends := self._slides.get((cell, action))) is None:
            slip, (dr, dc) = self.spec["slip"], DIRECTIONS[action]
            probabilities: dict[Cell, float] = defaultdict(float)
            for (r, c), probability in (
                ((dr, dc), 1 - slip),
                ((dc, dr), slip / 2),
                ((-dc, -dr), slip / 2),
            ):
                after = (cell[0] + r, cell[1] + c)
                if probability:
                    probabilities[after if after in self.boards else cell] += probability
            ends = self._slides[cell, action] = sorted(
                probabilities.items(), key=lambda item: -item[1]
            )
        return ends

    @functools.cached_property
    def boards(self) -> dict[Cell, str]:
        """By the player's cell."""
        text = self.empty_board
        return {
            divmod(i, self.stride): text[:i] + _PLAYER_ON[tile] + text[i + 1 :]
            for i, tile in enumerate(text)
            if tile != "\n"
        }

    @functools.cached_property
    def states(self) -> dict[Cell, str]:
        return {cell: state_of(board) for cell, board in self.boards.items()}

    @functools.cached_property
    def best_actions(self) -> dict[Cell, str]:
        """By value iteration, so the expert keeps away from holes on slippery ice."""
        distances = distances_to_goal(self.terrain)
        values: dict[Cell, float] = defaultdict(float)
        values.update({cell: _DISCOUNT**distance for cell, distance in distances.items()})
        ice = [cell for cell in self.boards if self.tile(cell) == ICE]

        def action_value(cell: Cell, action: str) -> float:
            return _DISCOUNT * sum(p * values[after] for after, p in self.slide(cell, action))

        change = 1.0
        while change > 1e-4:
            change = 0.0
            for cell in ice:
                best = max(action_value(cell, action) for action in self.actions)
                change, values[cell] = max(change, abs(best - values[cell])), best
        return {cell: max(self.actions, key=functools.partial(action_value, cell)) for cell in ice}

    @functools.cached_property
    def _cells(self) -> dict[str, Cell]:
        return {state: cell for cell, state in self.states.items()}

    @functools.cached_property
    def _slides(self) -> dict[tuple[Cell, str], list[tuple[Cell, float]]]:
        return {}
