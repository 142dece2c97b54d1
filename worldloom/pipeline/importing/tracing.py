"""Following a logged episode through a scene's own rules, believing only what they bear out.

A log shows a state after some turns and not after others. So the turns since the last known state
are judged together, when the next one is shown.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from worldloom.agents.replies import SEPARATOR
from worldloom.core.abilities import Dynamics
from worldloom.core.environment import BadActionError, is_answer
from worldloom.core.settings import Json
from worldloom.pipeline.importing.logged import LoggedTurn

# Only the first opening tag is tried, or a reply that repeats it would take quadratic time.
_BLOCK = re.compile(r"(?>.*?<action>)(.*?)</action>", re.IGNORECASE | re.DOTALL)
_MOST_READINGS = 1024  # of one stretch of turns

Move = tuple[int, str]  # a turn's position in its stretch, and one of its actions


class Traced(NamedTuple):
    actions: Sequence[str]  # those that are known to have been carried out
    states: Sequence[str]  # after each of them
    end: str  # differs from where the actions lead only if the turn did not replay
    refusal: str | None = None  # why it did not


def trace(scene: Dynamics, start: str, turns: Sequence[LoggedTurn]) -> Iterator[Traced]:
    """What happened in each turn. After one that does not replay, the log's state is taken up."""
    state, waiting = start, []
    for turn in turns:
        waiting.append(_readings(scene, turn))
        if turn.observation.state is not None:
            stretch = _confirmed(scene, state, waiting, turn.observation.state)
            yield from stretch
            state, waiting = stretch[-1].end, []
    yield from _unconfirmed(scene, state, waiting)


def _readings(scene: Dynamics, turn: LoggedTurn) -> list[list[str]]:
    """What a turn may have done, likeliest first.

    The published environment refuses some replies whole, and carries out others up to their first
    bad action. Either way it then shows no state.
    """
    block = _BLOCK.match(turn.reply)
    written = (block[1].split(SEPARATOR) if block else ()) if turn.actions is None else turn.actions
    actions: list[str] = []
    for text in filter(None, map(str.strip, written)):
        try:
            actions.append(scene.parse_action(text))
        except BadActionError:
            break
        if is_answer(actions[-1]):
            break
    is_sure = turn.actions is not None or turn.observation.state is not None
    return [actions] if is_sure or all(map(is_answer, actions)) else [actions, []]


def _confirmed(
    scene: Dynamics, start: str, readings: Sequence[list[list[str]]], logged: Json
) -> list[Traced]:
    refusal = "wrong_state" if any(turn[0] for turn in readings) else "no_action"
    for reading in itertools.islice(itertools.product(*readings), _MOST_READINGS):
        moves = [(turn, action) for turn, actions in enumerate(reading) for action in actions]
        paths = _paths(scene, start, moves)
        matching = [path for end, path in paths.items() if scene.agrees(end, logged)]
        if len(matching) == 1 and matching[0] is not None:
            return _by_turn(start, moves, matching[0], len(readings))
        if matching:
            refusal = "ambiguous"
            break
    stays = [Traced((), (), start)] * (len(readings) - 1)
    end = start if scene.agrees(start, logged) else scene.adopt_state(logged)
    return [*stays, Traced((), (), end, refusal)]


def _unconfirmed(scene: Dynamics, start: str, readings: Sequence[list[list[str]]]) -> list[Traced]:
    """Turns after the last state that the log shows count only while they leave no doubt."""
    moves: list[Move] = []
    for turn, (actions, *others) in enumerate(readings):
        if others or (scene.settings.stochastic and not all(map(is_answer, actions))):
            break
        moves += [(turn, action) for action in actions]
    (path,) = _paths(scene, start, moves).values()
    assert path is not None
    return _by_turn(start, moves, path, len(readings))


def _paths(scene: Dynamics, start: str, moves: Sequence[Move]) -> dict[str, list[str] | None]:
    """For each possible end, the states on the way there, or None if there are several ways."""
    paths: dict[str, list[str] | None] = {start: []}
    for _, action in moves:
        following: dict[str, list[str] | None] = {}
        for state, path in paths.items():
            ends = [state] if is_answer(action) else [s for s, _ in scene.outcomes(state, action)]
            for end in ends or [state]:  # nothing is carried out in a final state
                is_only = path is not None and end not in following
                following[end] = [*(path or ()), *([end] if ends else ())] if is_only else None
        paths = following
    return paths


def _by_turn(start: str, moves: Sequence[Move], path: Sequence[str], turns: int) -> list[Traced]:
    traced, state = [], start
    for turn in range(turns):
        done = [(action, end) for (of, action), end in zip(moves, path, strict=False) if of == turn]
        state = done[-1][1] if done else state
        traced.append(Traced([action for action, _ in done], [end for _, end in done], state))
    return traced
