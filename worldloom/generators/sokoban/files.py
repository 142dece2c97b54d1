"""Reading levels in the XSB format, which Boxoban's files have too."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from worldloom.core.environment import SceneDraft
from worldloom.core.errors import InputError
from worldloom.core.text import decode_text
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


class _Row(NamedTuple):
    line: int
    cells: str


class _LineError(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")


def find_level_files(matches: Sequence[str]) -> list[str]:
    if not (found := files_among(matches, SUFFIXES)):
        raise InputError(f"found no level file in {matches[0]}; expected {', '.join(SUFFIXES)}")
    return found


def read_levels(data: bytes, name: str) -> list[SceneDraft]:
    """Levels are named by the `; NUMBER` above each, or else by counting from 1."""
    text = decode_text(data, name, fallback="latin-1")
    lines = text.replace("\N{NO-BREAK SPACE}", " ").split("\n")  # as copied from a web page
    try:
        levels = list(_levels(lines))
        numbers = [number for number, _ in levels]
        if "" in numbers or len(set(numbers)) < len(numbers):
            numbers = [str(number + 1) for number in range(len(levels))]
        drafts = [_draft(rows, part) for part, (_, rows) in zip(numbers, levels, strict=True)]
    except _LineError as error:
        raise InputError(f"{name}, {error}") from None
    if not drafts:
        raise InputError(f"{name}: it holds no level; expected rows of the symbols # @ + $ * .")
    return drafts


def _levels(lines: Sequence[str]) -> Iterator[tuple[str, list[_Row]]]:
    """Each run of rows, with its number if it has one. Titles and comments lie between runs."""
    number, rows = "", list[_Row]()
    for line, text in enumerate([*map(str.rstrip, lines), ""], start=1):
        is_drawn = WALL in text and not _NOT_IN_A_ROW.search(text)
        if is_drawn and "\t" in text and re.search(r"[@+$*]", text):
            raise _LineError(line, "a tab has no width on a board; use spaces")
        if is_drawn and len(text) > _LONGEST_LINE:
            raise _LineError(line, _TOO_LARGE)
        if is_drawn and _ROWS.fullmatch(text):
            spelt = re.sub(r"(\d+)(.)", lambda run: run[2] * int(run[1]), text)
            rows += [_Row(line, cells[: LARGEST + 1]) for cells in spelt.split("|") if cells]
            continue
        if rows and _ROW_WITH_A_TYPO.fullmatch(text):
            odd = re.sub(_SYMBOL, "", text)[0]
            raise _LineError(line, f"{odd!r} is not a symbol; use # @ + $ * . and spaces")
        # A lone line of hashes is a comment's decoration.
        if any(row.cells.strip("#-_ ") for row in rows):
            yield number, rows
            number = ""
        rows = []
        if found := _NUMBER.fullmatch(text):
            number = found[1]


def _draft(rows: Sequence[_Row], part: str) -> SceneDraft:
    line = rows[0].line
    if max(len(rows), *(len(row.cells) for row in rows)) > LARGEST:
        raise _LineError(line, _TOO_LARGE)
    cells = {(r, c): s for r, row in enumerate(rows) for c, s in enumerate(row.cells)}
    players = [cell for cell, symbol in cells.items() if symbol in _PLAYERS]
    if len(players) != 1:
        line = rows[players[1][0]].line if players else line
        raise _LineError(line, f"a level needs one player (@ or +), and this has {len(players)}")
    inside = _enclosed(players[0], cells, rows)
    for cell, symbol in cells.items():
        # A box on a target out there is an ornament, and becomes wall like the rest.
        if cell not in inside and (symbol in _BOXES) != (symbol in _TARGETS):
            problem = f"the player cannot reach the {symbol} in column {cell[1] + 1}"
            raise _LineError(rows[cell[0]].line, problem)
    boxes, targets = ({c for c in inside if cells[c] in kind} for kind in (_BOXES, _TARGETS))
    if len(boxes) != len(targets):
        counts = f"{len(boxes)} and {len(targets)}"
        raise _LineError(line, f"a level needs as many boxes as targets, and this has {counts}")
    if boxes == targets:
        raise _LineError(line, "this level has no box to push onto a target")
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
                raise _LineError(rows[r].line, f"the level's wall is open at column {c + 1}")
            if cells[cell] != WALL and cell not in inside:
                inside.add(cell)
                queue.append(cell)
    return inside
