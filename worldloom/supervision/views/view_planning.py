"""Find a target view over several turns, as an agent does in an episode."""

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from worldloom.core.abilities import ORDINARY
from worldloom.supervision.dataset import require
from worldloom.supervision.demonstrations import Move, end_of, roles_of
from worldloom.supervision.dialogues import Dialogue, roll_out
from worldloom.supervision.evidence import Evidence
from worldloom.supervision.graph_dataset import split_options
from worldloom.supervision.sampling import LETTERS, PathSampler
from worldloom.supervision.scene_data import SceneData

Search = Callable[[str, str, int], list[str] | None]  # `shortest` or `shortest_near`

_PATHS_TRIED = 80
_MOVES_TRIED, _CANDIDATES, _NEAREST = 60, 12, 6
_SETS_TRIED = 16
_RIVAL_PATHS = 4  # of which the one that gives least away is kept
_WARM_UP_CHOICES = 250  # sampled and discarded, so that the first samples are balanced too


class _Fork(NamedTuple):
    """The moment before a move."""

    start: str
    here: str
    goal: str
    done: Move  # the actions so far
    left: int  # actions to go, this move's included
    move: Move


class _Offer(NamedTuple):
    """Four moves, the right one first, and the traits of each that show in the text."""

    moves: Sequence[Move]
    traits: Sequence[Sequence[Hashable]]
    leak: float  # by how much the right one stands out


class ViewPlanning(Dialogue):
    """Find a target view over several turns, as an agent does in an episode."""

    format: Literal["open", "choice", "mixed"] = "open"
    """Whether moves are written out or chosen among four; mixed tosses a coin for each.

    The text would give away a move after a search or a mistake. So `choice` has neither, and
    `mixed` writes out all moves from there on.
    """
    distractors: Literal["easy", "hard"] = "easy"
    """For choices: any moves that lose ground, or those that stay closest to the target."""

    @property
    def allows_detours(self) -> bool:
        return self.format != "choice"

    def draw(self, sampler: PathSampler) -> Iterator[Evidence]:
        if self.format == "open":
            return sampler.by_length(
                self.length.all, lambda n: next(self._dialogues(n, sampler), None)
            )
        sampler.avoid_predictable(lambda state: _is_unusual(state, sampler))
        for _ in range(_WARM_UP_CHOICES):
            if sampler.balancer.offers < _WARM_UP_CHOICES:
                self._with_choices(sampler.rng.choice(self.length.all), sampler)
        return sampler.by_length(self.length.all, lambda n: self._with_letters(n, sampler))

    def check(self, evidence: Evidence, scene_data: SceneData) -> None:
        super().check(evidence, scene_data)
        _check_choices(evidence, scene_data, scene_data.scene.shortest)

    def check_quality(self, evidence: Evidence, scene_data: SceneData) -> None:
        super().check_quality(evidence, scene_data)
        _check_choices(evidence, scene_data, scene_data.scene.shortest_near)

    def _dialogues(self, length: int, sampler: PathSampler) -> Iterator[Evidence]:
        for _ in range(_PATHS_TRIED):
            if (path := sampler.path(length)) is None:
                return
            if evidence := self.evidence_of(path, sampler.scene_data, sampler.rng):
                yield evidence

    def _with_letters(self, length: int, sampler: PathSampler) -> Evidence | None:
        if (dialogue := self._with_choices(length, sampler)) is None:
            return None
        evidence, offers = dialogue
        choices: list[dict[str, Any] | None] = [None] * len(evidence.details["turns"])
        for turn, offer in enumerate(offers):
            if offer:
                options, letter = sampler.shuffle_options(offer.moves[0], offer.moves[1:])
                choices[turn] = {"options": [list(move) for move in options], "answer": letter}
        return evidence._replace(details={**evidence.details, "choices": choices})

    def _with_choices(
        self, length: int, sampler: PathSampler
    ) -> tuple[Evidence, list[_Offer | None]] | None:
        """A dialogue, and an offer for each turn that is a choice."""
        is_choice = [self.format == "choice" or sampler.rng.random() < 0.5 for _ in range(length)]
        rivals: list[tuple[float, Evidence, list[_Offer | None]]] = []
        for evidence in self._dialogues(length, sampler):
            if (offers := self._offers(evidence, is_choice, sampler)) is not None:
                leak = sum(offer.leak for offer in offers if offer)
                rivals.append((leak, evidence, offers))
                if leak <= 0 or len(rivals) == _RIVAL_PATHS:
                    break
        if not rivals:
            return None
        _, evidence, offers = min(rivals, key=lambda rival: rival[0])
        for offer in filter(None, offers):
            sampler.balancer.note(offer.traits[0], offer.traits[1:])
        return evidence, offers

    def _offers(
        self, evidence: Evidence, is_choice: Sequence[bool], sampler: PathSampler
    ) -> list[_Offer | None] | None:
        forks = list(_forks(evidence, sampler.scene_data))
        choice_turns = [turn for turn in range(len(forks)) if is_choice[turn]]
        offers: list[_Offer | None] = [None] * len(forks)
        for turn in reversed(choice_turns):  # near the goal, wrong moves run out soonest
            offers[turn] = self._offer(forks[turn], sampler)
            if offers[turn] is None:
                return None
        return offers

    def _offer(self, fork: _Fork, sampler: PathSampler) -> _Offer | None:
        scene_data, wrong = sampler.scene_data, self._wrong_moves(fork, sampler)
        own = {move: _own_traits(fork, move, scene_data) for move in (tuple(fork.move), *wrong)}
        sets = list(itertools.combinations(wrong, len(LETTERS) - 1))

        def offer(others: Sequence[tuple[str, ...]]) -> _Offer:
            moves = (tuple(fork.move), *others)
            traits = [[*own[move], *_shared_traits(move, moves)] for move in moves]
            right, *rest = map(sampler.balancer.bias, traits)
            return _Offer(moves, traits, len(rest) * right - sum(rest))

        sampled_sets = sampler.rng.sample(sets, min(len(sets), _SETS_TRIED))
        return min(map(offer, sampled_sets), key=lambda offer: offer.leak, default=None)

    def _wrong_moves(self, fork: _Fork, sampler: PathSampler) -> list[tuple[str, ...]]:
        scene_data, scene, rng = sampler.scene_data, sampler.scene_data.scene, sampler.rng
        tries = (tuple(rng.choices(scene.actions, k=len(fork.move))) for _ in range(_MOVES_TRIED))
        wrong = {}
        for move in list(dict.fromkeys(tries))[:_CANDIDATES]:
            end = end_of(fork.here, move, scene_data)
            if scene_data.is_near(end, [fork.goal]) or _is_unusual(end, sampler):
                continue
            # A move that undoes an earlier one could be ruled out without the images.
            undoes = scene.shortest(fork.start, end, len(fork.done) + len(move) - 1) is not None
            if not undoes and _loses_ground(fork, move, scene_data, scene.shortest_near):
                wrong[move] = scene.separation(end, fork.goal)
        nearest_first = sorted(wrong, key=wrong.__getitem__)
        return nearest_first[:_NEAREST] if self.distractors == "hard" else nearest_first


def _is_unusual(state: str, sampler: PathSampler) -> bool:
    """Paths seldom enter an odd state, such as a tilted one, and leave it the way they came."""
    return sampler.scene_data.scene.appeal(state) < ORDINARY


def _own_traits(fork: _Fork, move: Move, scene_data: SceneData) -> list[Hashable]:
    contexts = [(), *scene_data.scene.hints(fork.here), *fork.done, ("last", *fork.done[-1:])]
    repeats = [("repeats", fork.done.count(action)) for action in move]
    return [*repeats, *itertools.product(move, contexts)]


def _shared_traits(move: Move, moves: Sequence[Move]) -> list[Hashable]:
    return [(a, "beside", b) for other in moves if other is not move for a in move for b in other]


def _forks(evidence: Evidence, scene_data: SceneData) -> Iterator[_Fork]:
    """The moves that may be choices: those before any search or mistake."""
    path, details = evidence.path, evidence.details
    start, goal = map(scene_data.state, path[:2])
    here, done, turns = start, 0, roll_out(evidence, scene_data).turns
    for move, role, turn in zip(details["turns"], roles_of(details), turns, strict=False):
        if role != "approach":
            return
        yield _Fork(start, here, goal, path.actions[:done], len(path.actions) - done, move)
        here, done = turn.states[-1], done + len(move)


def _check_choices(evidence: Evidence, scene_data: SceneData, search: Search) -> None:
    choices = evidence.details.get("choices", ())
    forks = list(_forks(evidence, scene_data)) if choices else []
    require(not any(choices[len(forks) :]), "it offers a choice after a search or a mistake")
    for fork, choice in zip(forks, choices, strict=False):
        if choice is not None:
            right, wrong = split_options(choice["options"], choice["answer"])
            require(right == fork.move, f"option {choice['answer']} is not its move")
            for move in wrong:
                require(_loses_ground(fork, move, scene_data, search), f"{move} is right too")


def _loses_ground(fork: _Fork, move: Move, scene_data: SceneData, search: Search) -> bool:
    """Whether a move is on no shortest path to the goal, and does not end within its tolerance."""
    end = end_of(fork.here, move, scene_data)
    if scene_data.is_near(end, [fork.goal]):
        return False
    return search(end, fork.goal, fork.left - len(move)) is None
