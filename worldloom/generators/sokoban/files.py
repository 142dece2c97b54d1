"""Reading levels in the XSB format, which Boxoban's files have too."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from worldloom.core.environment import SceneDraft
from worldloom.core.errors import InputError
from worldloom.core.util.text import decode_text
from worldloom.generators.grids import DIRECTIONS, Cell, up_to_symmetry
from worldloom.generators.sokoban.rules import FLOOR, TARGET, WALL
from worldloom.storage.inputs import files_among

SUFFIXES = (".sok", ".txt", ".xsb")
LARGEST = 64  # cells along a side

_PLAYERS, _BOXES, _TARGETS = "@+pP", "$*bB", ".+*PB"
_SYMBOL = r"[-_ #@+pP$*bB.]"
_ROWS = re.compile(rf"(?:\d{{0,3}}{_SYMBOL}|\|)+")  # counts and bars are the run-length form
_NOT_IN_A_ROW = re.compile(r"[^-_ #@+pP$*bB.|\d\t]")
_LONGEST_LINE = 4 * LARGEST**2  # holds any level in that form, and bounds what counts expand to
_TOO_LARGE = f"this level is larger than {LARGEST} by {LARGEST} cells"
_ROW_WITH_A_TYPO = re.compile(r"[-_ ]*#.*#[-_ ]*")
_NUMBER = re.compile(r";\s*(\d+)")


class _LevelError(Exception):
    """Why a level cannot be used. The place is kept apart, so that equal problems group."""

    def __init__(self, line: int, problem: str, column: int | None = None) -> None:
        super().__init__(problem)
        self.place = f"line {line}" if column is None else f"line {line}, column {column + 1}"


class _Row(NamedTuple):
    line: int
    cells: str
    problem: str | None = None  # why the line is not a valid row


def find_level_files(matches: Sequence[str]) -> list[str]:
    if not (urls := files_among(matches, SUFFIXES)):
        raise InputError(f"found no level file in {matches[0]}; expected {', '.join(SUFFIXES)}")
    return urls


def read_levels(
    data: bytes, name: str, skip: Callable[[str, str], None] | None = None
) -> list[SceneDraft]:
    """Levels are named by the `; NUMBER` above each, or else by counting from 1.

    `skip` is given the problem and the place of each invalid level. Without it, one is an error.
    """
    text = decode_text(data, name)
    lines = text.replace("\N{NO-BREAK SPACE}", " ").split("\n")  # as copied from a web page
    if not (levels := list(_levels(lines))):
        raise InputError(f"{name}: it holds no level; expected rows of the symbols # @ + $ * .")
    numbers = [number for number, _ in levels]
    if "" in numbers or len(set(numbers)) < len(numbers):
        numbers = [str(number + 1) for number in range(len(levels))]
    drafts = []
    for part, (_, rows) in zip(numbers, levels, strict=True):
        try:
            drafts.append(_draft(rows, part))
        except _LevelError as error:
            if skip is None:
                raise InputError(f"{name}, {error.place}: {error}") from None
            skip(str(error), f"level {part}, {error.place}")
    return drafts


def _levels(lines: Sequence[str]) -> Iterator[tuple[str, list[_Row]]]:
    """Each run of rows, with its number if it has one. Titles and comments lie between runs."""
    number, rows = "", list[_Row]()
    for line, text in enumerate([*map(str.rstrip, lines), ""], start=1):
        if more := _rows_in(line, text, rows):
            rows += more
            continue
        # A lone line of hashes is a comment's decoration.
        if any(row.problem or row.cells.strip("#-_ ") for row in rows):
            yield number, rows
            number = ""
        rows = []
        if match := _NUMBER.fullmatch(text):
            number = match[1]


def _rows_in(line: int, text: str, above: Sequence[_Row]) -> list[_Row]:
    """The rows on a line that follows the rows `above`. A title or comment has none."""
    if WALL in text and not _NOT_IN_A_ROW.search(text):
        if "\t" in text and (re.search(r"[@+$*]", text) or (above and above[-1].problem)):
            return [_Row(line, "", "a tab has no width on a board; use spaces")]
        if len(text) > _LONGEST_LINE:
            return [_Row(line, "", _TOO_LARGE)]
        if _ROWS.fullmatch(text):
            spelt = re.sub(r"(\d+)(.)", lambda run: run[2] * int(run[1]), text)
            return [_Row(line, cells[: LARGEST + 1]) for cells in spelt.split("|") if cells]
    if above and _ROW_WITH_A_TYPO.fullmatch(text):
        odd = re.sub(_SYMBOL, "", text)[0]
        return [_Row(line, "", f"{odd!r} is not a symbol; use # @ + $ * . and spaces")]
    return []


def _draft(rows: Sequence[_Row], part: str) -> SceneDraft:
    for row in rows:
        if row.problem:
            raise _LevelError(row.line, row.problem)
    line = rows[0].line
    if max(len(rows), *(len(row.cells) for row in rows)) > LARGEST:
        raise _LevelError(line, _TOO_LARGE)
    cells = {(r, c): s for r, row in enumerate(rows) for c, s in enumerate(row.cells)}
    players = [cell for cell, symbol in cells.items() if symbol in _PLAYERS]
    if len(players) != 1:
        line = rows[players[1][0]].line if players else line
        raise _LevelError(line, f"a level needs one player (@ or +), and this has {len(players)}")
    inside = _enclosed(players[0], cells, rows)
    for cell, symbol in cells.items():
        # A box on a target out there is an ornament, and becomes wall like the rest.
        if cell not in inside and (symbol in _BOXES) != (symbol in _TARGETS):
            problem = f"the player cannot reach a {symbol}"
            raise _LevelError(rows[cell[0]].line, problem, cell[1])
    boxes, targets = ({c for c in inside if cells[c] in kind} for kind in (_BOXES, _TARGETS))
    if len(boxes) != len(targets):
        counts = f"{len(boxes)} and {len(targets)}"
        raise _LevelError(line, f"a level needs as many boxes as targets, and this has {counts}")
    if boxes == targets:
        raise _LevelError(line, "this level has no box to push onto a target")
    tiles = dict.fromkeys(inside, FLOOR) | dict.fromkeys(targets, TARGET)
    columns = range(max(column for _, column in cells) + 1)
    terrain = ["".join(tiles.get((r, c), WALL) for c in columns) for r in range(len(rows))]
    level = {"player": [*players[0]], "boxes": [[*box] for box in sorted(boxes)]}
    return SceneDraft({"terrain": terrain, "level": level}, up_to_symmetry(terrain), part)


def _enclosed(player: Cell, cells: dict[Cell, str], rows: Sequence[_Row]) -> set[Cell]:
    """The cells that the player could reach if no box were in the way."""
    queue, inside = [player], {player}
    for r, c in queue:
        for dr, dc in DIRECTIONS.values():
            if (cell := (r + dr, c + dc)) not in cells:
                raise _LevelError(rows[r].line, "the level's wall is open", c)
            if cells[cell] != WALL and cell not in inside:
                inside.add(cell)
                queue.append(cell)
    return inside
