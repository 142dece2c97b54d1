"""Find a target view over several turns, as an agent does in an episode."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from worldloom.supervision.dataset import Evidence, require, split_options
from worldloom.supervision.dialogues import Dialogue, play
from worldloom.supervision.drawing import LETTERS, Drawer
from worldloom.supervision.material import Material

_PATHS_TRIED = 24
_MOVES_TRIED = 48


class _Fork(NamedTuple):
    """The moment before a move."""

    start: str
    here: str
    goal: str
    done: int  # actions so far
    left: int  # actions to go, this move's included
    move: Sequence[str]


class ViewPlanning(Dialogue):
    """Find a target view over several turns, as an agent does in an episode."""

    format: Literal["open", "choice", "mixed"] = "open"
    """Whether moves are written out or chosen among four; mixed tosses a coin for each."""
    distractors: Literal["easy", "hard"] = "easy"
    """For choices: any moves that lose ground, or those that stay closest to the target."""

    def draw(self, drawer: Drawer) -> Iterator[Evidence]:
        def draw_one(length: int) -> Evidence | None:
            for _ in range(_PATHS_TRIED):
                if (path := drawer.path(length)) is None:
                    return None
                evidence = self.staged(path, drawer.material, drawer.rng)
                if evidence and self.format != "open":
                    evidence = self._with_choices(evidence, drawer)
                if evidence:
                    return evidence
            return None

        return drawer.by_length(self.length.all, draw_one)

    def check(self, evidence: Evidence, material: Material) -> None:
        super().check(evidence, material)
        choices = evidence.details.get("choices", ())
        for fork, choice in zip(_forks(evidence, material), choices, strict=False):
            if choice is not None:
                right, wrong = split_options(choice["options"], choice["answer"])
                require(right == fork.move, f"option {choice['answer']} is not its move")
                for move in wrong:
                    require(_loses_ground(fork, move, material), f"{move} is a right move too")

    def _with_choices(self, evidence: Evidence, drawer: Drawer) -> Evidence | None:
        offers = []
        for fork in _forks(evidence, drawer.material):
            is_choice = self.format == "choice" or drawer.rng.random() < 0.5
            wrong = self._wrong_moves(fork, drawer) if is_choice else []
            if is_choice and len(wrong) < len(LETTERS) - 1:
                return None
            offers.append((fork.move, wrong))
        choices: list[dict[str, Any] | None] = [
            dict(zip(("options", "answer"), drawer.lettered(move, wrong), strict=True))
            if wrong
            else None
            for move, wrong in offers
        ]
        return evidence._replace(details={**evidence.details, "choices": choices})

    def _wrong_moves(self, fork: _Fork, drawer: Drawer) -> list[Sequence[str]]:
        material, scene, rng = drawer.material, drawer.material.scene, drawer.rng
        tries = (rng.choices(scene.actions, k=len(fork.move)) for _ in range(_MOVES_TRIED))
        ends = {tuple(move): _end(fork, move, material) for move in tries}
        # A move that looks odd from the poses alone could be ruled out without the pictures.
        moves = sorted(ends, key=lambda move: -(rng.random() ** (1 / scene.appeal(ends[move]))))
        wanted = len(LETTERS) - 1 + 2 * (self.distractors == "hard")
        wrong = []
        for move in moves:
            # So could one that undoes an earlier move, which a shortest way never does.
            undoes = scene.shortest(fork.start, ends[move], fork.done + len(move) - 1) is not None
            if not undoes and _loses_ground(fork, move, material):
                wrong.append(move)
                if len(wrong) == wanted:
                    break
        wrong.sort(key=lambda move: scene.separation(ends[move], fork.goal))
        return [list(move) for move in wrong[: len(LETTERS) - 1]]


def _forks(evidence: Evidence, material: Material) -> Iterator[_Fork]:
    path, turns = evidence.path, evidence.details["turns"]
    episode = play(path, turns, evidence.details["horizon"], material)
    assert episode is not None
    start, goal = map(material.state, path[:2])
    here, done = start, 0
    for move, turn in zip(turns, episode.turns, strict=False):
        yield _Fork(start, here, goal, done, len(path.actions) - done, move)
        here, done = turn.states[-1], done + len(move)


def _end(fork: _Fork, move: Sequence[str], material: Material) -> str:
    return next(iter(material.scene.distribution(fork.here, move)))


def _loses_ground(fork: _Fork, move: Sequence[str], material: Material) -> bool:
    """Whether a move is on no shortest way to the goal, and does not end within its tolerance."""
    end = _end(fork, move, material)
    on_course = material.scene.shortest(end, fork.goal, fork.left - len(move)) is not None
    return not on_course and not material.passes_for(end, [fork.goal])
