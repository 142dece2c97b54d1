"""All that the policy is given: the images or boards of its task, and none of the text."""

import functools
import io
import itertools
import json
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, Self

import numpy as np
from PIL import Image

from worldloom.agents.episode import Episode
from worldloom.agents.scripted import answer_now
from worldloom.core.abilities import Goals, HasFacts, Offsets, Windows
from worldloom.core.environment import Generator, Scene, is_answer
from worldloom.core.errors import InputError
from worldloom.core.facts import Board
from worldloom.core.seeds import seeded, stable_id
from worldloom.generators.graded import ShownGenerator

# An image as (rows, columns, 3) colours, or a board as (rows, columns) symbols; both uint8.
Input = np.ndarray

ANSWER = "answer"  # the action that takes the present state for the goal
CELLS = 8  # along each side of an image's features
CELL_PIXELS = 4

_NO_INPUT = "it shows neither images nor a board"
_NO_CHOICES = "all its actions take arguments"
_MOST_CACHED = 1 << 17  # 3 kB each


class Layout(NamedTuple):
    """What fixes the shape of a network. Environments with equal layouts share one."""

    # "views" are an image and its goal's; "tiles" are an image of a board; a "window" is the
    # agent's surroundings as text, and is remembered.
    sense: Literal["views", "picture", "tiles", "board", "window"]
    actions: tuple[str, ...]
    things: tuple[str, ...]  # that may lie on the board; in a window, each symbol in each place
    offsets: int

    @classmethod
    def of(cls, episode: Episode) -> Self:
        scene, (text, pictures) = episode.scene, episode.opening
        board = board_of(scene)
        actions = (*scene.actions, ANSWER) if answer_now(episode) else tuple(scene.actions)
        things = tuple(sorted(frozenset().union(*board.symbols.values()))) if board else ()
        offsets = len(scene.offset_signs) if isinstance(scene, Offsets) else 0
        if isinstance(scene, Windows):
            places = itertools.product(range(scene.window_size**2), scene.window_symbols)
            return cls("window", actions, tuple(f"{s}{place}" for place, s in places), offsets=0)
        is_written = board and _boards_in(text, board)
        if not (scene.actions and (is_written or pictures)):
            reason = _NO_INPUT if scene.actions else _NO_CHOICES
            raise InputError(f"the small policy cannot play '{scene.settings.kind}': {reason}")
        if is_written:
            return cls("board", actions, things, offsets)
        if board:
            return cls("tiles", actions, things, offsets)
        has_goal = isinstance(scene, Goals) and len(pictures) > 1
        return cls("views" if has_goal else "picture", actions, things, offsets)

    @property
    def name(self) -> str:
        return f"{self.sense}-{stable_id(json.dumps(self))[:8]}"

    def number(self, action: str) -> int | None:
        """None for an action that the policy does not have."""
        name = ANSWER if is_answer(action) else action
        return self.actions.index(name) if name in self.actions else None

    def featurise(
        self, scene: Scene, text: str, pictures: Iterable[bytes], is_opening: bool = False
    ) -> tuple[Input | None, Input | None]:
        """The present and the goal in one observation. The answer to a bad reply has neither."""
        if isinstance(scene, Windows):
            return _window_in(text, scene.window_size, scene.window_symbols), None
        board, most = board_of(scene), 2 if is_opening and isinstance(scene, Goals) else 1
        if board and self.sense == "board":
            shown = _boards_in(text, board)[:most]
        else:
            cells = (len(board.background[0]), len(board.background)) if board else (CELLS, CELLS)
            shown = [_pixels(data, cells) for _, data in zip(range(most), pictures, strict=False)]
        return (shown[-1] if shown else None), (shown[0] if len(shown) > 1 else None)


def board_of(scene: Scene | None) -> Board | None:
    return scene.terms.board if isinstance(scene, HasFacts) else None


def sample_scene(generator: Generator) -> Scene | None:
    """For asking at planning what only a scene can tell. None for a kind that only reads files."""
    try:
        spec = generator.draw_scene(seeded(0)).spec
    except InputError:
        return None
    return generator.scene_class(generator, "", spec, None)


def obstacle(generator: Generator) -> str | None:
    """Why the policy cannot play an environment, as far as can be told with no episode."""
    if (scene := sample_scene(generator)) is None:
        return None
    if not scene.actions:
        return _NO_CHOICES
    is_text = isinstance(generator, ShownGenerator) and generator.observation == "text"
    return f"{_NO_INPUT}; set `observation: image`" if is_text and not board_of(scene) else None


def _boards_in(text: str, board: Board) -> list[Input]:
    height, width = len(board.background), len(board.background[0])
    alphabet = {*board.symbols, *"".join(board.background)}
    rows = [line for line in text.split("\n") if len(line) == width and alphabet.issuperset(line)]
    return [_symbols(rows[top : top + height]) for top in range(0, len(rows) - height + 1, height)]


@functools.lru_cache(maxsize=1 << 14)
def _window_in(text: str, size: int, symbols: str) -> Input | None:
    """For each place and symbol, whether that is there."""
    rows = [line for line in text.split("\n") if len(line) == size and set(line) <= set(symbols)]
    if len(rows) < size:
        return None
    return (_symbols(rows[:size]).reshape(-1, 1) == _symbols([symbols])).flatten().astype(np.uint8)


def _symbols(rows: Sequence[str]) -> Input:
    """Each symbol as the low byte of its code point, which needs no list of all that may occur."""
    return np.frombuffer("".join(rows).encode("utf-32-le"), np.uint8)[::4].reshape(len(rows), -1)


@functools.lru_cache(maxsize=_MOST_CACHED)
def _pixels(data: bytes, cells: tuple[int, int]) -> Input:
    image = Image.open(io.BytesIO(data), formats=["JPEG", "PNG"]).convert("RGB")
    size = (cells[0] * CELL_PIXELS, cells[1] * CELL_PIXELS)
    return np.asarray(image.resize(size, Image.Resampling.BOX))
