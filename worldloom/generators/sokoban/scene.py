"""A room of walls and targets, and the task instances in it."""

import random
from collections.abc import Sequence

from worldloom.core.explanations import Claim
from worldloom.core.facts import Rubric
from worldloom.core.settings import Json
from worldloom.generators.grids.world import GridScene, board_of
from worldloom.generators.sokoban import reasons, rules
from worldloom.generators.sokoban.rooms import CELLS, IS_SHORTEST, LENGTH, draw_starts
from worldloom.generators.sokoban.solver import MOVES, solve, terrain_bytes
from worldloom.generators.sokoban.tiles import TILES


class SokobanScene(GridScene):
    """The spec of a level from a file also has that `level`'s own start."""

    task = "Push every box onto a target."
    symbols = {
        rules.TARGET: frozenset({"target"}),
        rules.BOX: frozenset({"box"}),
        rules.BOX_ON_TARGET: frozenset({"box", "target"}),
        rules.PLAYER: frozenset({"player"}),
        rules.PLAYER_ON_TARGET: frozenset({"player", "target"}),
    }
    rubric = Rubric({"target": 0.5, "box": 0.5})
    floor = rules.FLOOR
    tiles = TILES
    text_legend = (
        "In the grid, P is you, # a wall, _ floor, O a target, X a box, √ a box on a target and "
        "S you on a target."
    )
    picture_legend = (
        "In the picture, you are the blue robot, dark bricks are walls and red frames are targets. "
        "Boxes are brown, and turn green on a target."
    )

    @property
    def rules(self) -> str:  # type: ignore[override]
        return (
            f"You are in a warehouse, seen from above. {self.legend} Left, Down, Right and Up move "
            "you by one cell. Walking into a box pushes it, if the cell beyond it is free; boxes "
            "cannot be pulled. A blocked move does nothing. All movement ends once every box is on "
            "a target."
        )

    def draw_instances(self, rng: random.Random, count: int) -> list[Json]:
        if "level" not in self.spec:
            return self._sample_starts(rng, count)
        level = self.spec["level"]
        moves, is_certain = solve(self.first_board(level), self.settings.search)
        own = level | {"solution": moves, "shortest": bool(moves) and is_certain}
        drawn = self._sample_starts(rng, count) if count > 1 else []
        others = [other for other in drawn if self.first_board(other) != self.first_board(level)]
        return [own, *others][:count]

    def outcomes(self, state: str, action: str) -> Sequence[tuple[str, float]]:
        if rules.BOX not in state:
            return ()
        # A state's text is a board too, whose rows end in two characters, so it needs no parsing.
        return ((rules.moved(state, action, self.stride + 1), 1.0),)

    def why_outcome(self, state: str, action: str) -> Sequence[Claim]:
        return [reasons.why_outcome(board_of(state), action)]

    def why_chosen(self, state: str, plan: Sequence[str], instance: Json) -> Sequence[Claim]:
        return [*reasons.why_chosen(board_of(state), plan)]

    def first_board(self, instance: Json) -> str:
        player, *boxes = (r * self.stride + c for r, c in (instance["player"], *instance["boxes"]))
        return rules.furnished(self.empty_board, player, boxes)

    def instance_at(self, board: str) -> Json:
        (player,), boxes = self.cells_with("player", board), self.cells_with("box", board)
        return {"player": [*player], "boxes": [[*box] for box in boxes]}

    def _sample_starts(self, rng: random.Random, count: int) -> list[Json]:
        lengths, stride = self.settings.solution, self.stride
        terrain, budget = terrain_bytes(self.empty_board), self.settings.search
        starts, _ = draw_starts(
            terrain, stride, lengths.min, lengths.max, count, budget, rng.getrandbits(63)
        )
        moves = starts.shape[1] - lengths.max  # the column of the first
        return [
            {
                "player": [*divmod(start[CELLS], stride)],
                "boxes": [[*divmod(box, stride)] for box in sorted(start[CELLS + 1 : moves])],
                "solution": [MOVES[move] for move in start[moves : moves + start[LENGTH]]],
                "shortest": bool(start[IS_SHORTEST]),
            }
            for start in starts.tolist()
        ]
