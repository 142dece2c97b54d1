"""Stored episodes, with each reply rewritten to observe, reason, predict and answer."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import ClassVar, Literal, NamedTuple

from worldloom.agents.episode import Episode, build_conversation, system_fields
from worldloom.agents.formats import ReplyFormat
from worldloom.agents.replies import ReplyStyle, format_actions
from worldloom.agents.rules import Rules
from worldloom.core.abilities import HasExpert, HasFacts, HasState
from worldloom.core.environment import Generator, is_answer
from worldloom.core.explanations import Claim
from worldloom.core.observations import Message
from worldloom.core.representations import Representation
from worldloom.supervision.dataset import require
from worldloom.supervision.dialogues import Conversation, reply_text
from worldloom.supervision.evidence import Evidence
from worldloom.supervision.explanations import Explained, reasoning_of, reasons
from worldloom.supervision.sampling import PathSampler
from worldloom.supervision.scene_data import EpisodePath, SceneData
from worldloom.supervision.templates import fill
from worldloom.supervision.world_model.base import unlisted_outcomes


class WorldModelDialogue(Conversation, Explained):
    """An episode in which each reply observes, reasons, predicts and answers, from the facts."""

    needs: ClassVar[Sequence[type]] = (HasState, HasFacts)
    allows_stochastic: ClassVar[bool] = True

    format: ReplyFormat | None = None
    """Which fields a reply has. By default those of `replies`, or else world_modelling."""
    representation: Representation | None = None
    """How states are written. By default as in `replies`, or else natural."""
    reasoning: bool = True
    """Whether a reply's reasoning field gives reasons, or is left empty."""
    episodes: Literal["successful", "all"] = "successful"
    """Which episodes to use. In either case, mistakes are only context."""

    def obstacle(self, generator: Generator) -> str | None:
        return super().obstacle(generator) or unlisted_outcomes(generator)

    def draw(self, sampler: PathSampler) -> Iterator[Evidence]:
        scene_data, episode_paths = sampler.scene_data, sampler.scene_data.episode_paths()
        # A start and an end make one sample, so the episode with the fewest detours goes first.
        best = {(r.nodes[0], r.nodes[-1]): r for r in self._candidates(episode_paths)}
        for (start, end), rollout in sampler.rng.sample(list(best.items()), len(best)):
            if sampler.is_fresh(start, end) and self._is_usable(rollout, scene_data):
                evidence = _evidence_of(rollout)
                if any(targets := _targets(evidence, scene_data)):
                    yield evidence._replace(details={**evidence.details, "targets": targets})

    def check(self, evidence: Evidence, scene_data: SceneData) -> None:
        rollout = scene_data.episode_path(evidence.details["episode"])
        require(rollout and rollout.actions, "its episode is not stored")
        assert rollout is not None
        stored = _evidence_of(rollout)
        is_same = (evidence.path, evidence.answer) == (stored.path, stored.answer)
        require(is_same, "its actions or its ends are not those of its episode")
        require(self._is_usable(rollout, scene_data), "the episode does not replay or is unusable")

    def check_quality(self, evidence: Evidence, scene_data: SceneData) -> None:
        targets = _targets(evidence, scene_data)
        require(evidence.details["targets"] == targets, f"the turns worth imitating are {targets}")

    def loss_mask(self, evidence: Evidence) -> list[bool] | None:
        targets = evidence.details["targets"]
        return None if all(targets) else targets

    def explain(self, evidence: Evidence, scene_data: SceneData) -> list[list[Claim]]:
        episode = _episode_of(evidence, scene_data)
        instance = episode.environment.instance
        return [
            reasons.justify(
                episode.scene, turn.start, turn.moves, turn.expected, plan or (), instance
            )
            for turn, plan in zip(
                _turns(episode, scene_data), _plans(evidence, scene_data), strict=True
            )
        ]

    def write(self, evidence: Evidence, scene_data: SceneData, template: str) -> list[Message]:
        style = evidence.replies if isinstance(evidence.replies, ReplyStyle) else ReplyStyle()
        own = self.model_dump(include={"format", "representation"}, exclude_none=True)
        style, episode = style.model_copy(update=own), _episode_of(evidence, scene_data)
        seen, replies = [], []
        for number, turn in enumerate(_turns(episode, scene_data)):
            seen.append(turn.start)
            actions = format_actions(episode.turns[number].actions)
            reasoning = reasoning_of(evidence, number)
            replies.append(
                reply_text(actions, reasoning, seen, turn.expected, episode.scene, style)
            )
        system = fill(template, system_fields(episode.scene, episode.environment.task, style)).text
        observations = [episode.opening, *(turn.observation for turn in episode.turns[:-1])]
        rules = Rules(replies=style)
        return build_conversation(system, observations, replies, episode.horizon, rules)

    def _candidates(self, episode_paths: Sequence[EpisodePath]) -> list[EpisodePath]:
        """Longest first, so that the shortest is the last to claim its start and end."""
        eligible = (r for r in episode_paths if r.actions and (r.success or self.episodes == "all"))
        return sorted(eligible, key=lambda rollout: -len(rollout.actions))

    def _is_usable(self, rollout: EpisodePath, scene_data: SceneData) -> bool:
        episode = _replay(rollout, scene_data)
        if not episode or not (episode.success or self.episodes == "all"):
            return False
        shown = [scene_data.scene.node(turn.states[-1]) for turn in episode.turns[:-1]]
        return all(map(scene_data.is_usable, [rollout.nodes[0], *shown]))


class _Turn(NamedTuple):
    start: str
    moves: list[str]  # its actions, without any answer
    expected: str  # their likeliest end, since what did happen may have been bad luck
    is_idle: bool  # whether a move changed nothing, or was not expected to


def _turns(episode: Episode, scene_data: SceneData) -> Iterator[_Turn]:
    scene, start = scene_data.scene, episode.start
    for turn in episode.turns:
        assert start is not None
        moves = [action for action in turn.actions if not is_answer(action)]
        states = expected = [start, *turn.states[: len(moves)]]
        if scene.settings.stochastic:
            ends = (scene.distribution(start, moves[:done]) for done in range(len(states)))
            expected = [max(end, key=end.__getitem__) for end in ends]
        steps = (*itertools.pairwise(states), *itertools.pairwise(expected))
        yield _Turn(start, moves, expected[-1], any(scene.key(a) == scene.key(b) for a, b in steps))
        start = turn.states[-1]


def _targets(evidence: Evidence, scene_data: SceneData) -> list[bool]:
    return [plan is not None for plan in _plans(evidence, scene_data)]


def _plans(evidence: Evidence, scene_data: SceneData) -> Iterator[Sequence[str] | None]:
    """For each turn, a good list of actions that begins with its moves. None for a mistake.

    A turn is good if it follows the expert or does as well. With no expert to ask, it is good
    unless the episode later comes back to where it started.
    """
    episode, scene = _episode_of(evidence, scene_data), scene_data.scene
    turns, advice = [*_turns(episode, scene_data)], _expert_plans(evidence, episode, scene_data)
    visits = [scene.key(state or "") for state in (*(turn.start for turn in turns), episode.state)]
    for number, turn in enumerate(turns):
        answers = is_answer(episode.turns[number].actions[-1])
        if turn.is_idle or (answers and not episode.success):
            yield None
        elif advice is None:
            is_undone = turn.moves and visits[number] in visits[number + 1 :]
            yield None if is_undone else turn.moves
        elif advice[number][: len(turn.moves)] == turn.moves:
            yield advice[number]
        else:
            rest, finishes = advice[number + 1], episode.success and number + 1 == len(turns)
            is_as_short = (rest or finishes) and len(turn.moves + rest) <= len(advice[number])
            yield turn.moves + rest if is_as_short and not scene.settings.stochastic else None


def _expert_plans(
    evidence: Evidence, episode: Episode, scene_data: SceneData
) -> list[list[str]] | None:
    """The expert's actions before each turn and after the last, if there is an expert."""
    if not isinstance(episode.environment, HasExpert):
        return None
    rollout = _rollout_of(evidence, scene_data)
    with closing(episode.scene.start(rollout.instance, rollout.seed)) as environment:
        assert isinstance(environment, HasExpert)
        plans = []
        for turn in episode.turns:
            plans.append(environment.expert_actions())
            for action in turn.actions:
                environment.step(action)
        return [*plans, [] if episode.stop_reason == "ended" else environment.expert_actions()]


def _replay(rollout: EpisodePath, scene_data: SceneData) -> Episode | None:
    """A stored episode without its malformed turns, if it goes as it went then."""
    if not rollout.can_replay:
        return None
    scene = scene_data.scene
    with Episode(scene, rollout.instance, rollout.horizon, rollout.seed) as episode:
        for actions in rollout.turns:
            if actions and not episode.stop_reason:
                episode.respond(episode.reply_for(actions))
    states = itertools.chain([episode.start], *(turn.states for turn in episode.turns))
    is_same = [state and scene.node(state) for state in states] == list(rollout.nodes)
    return episode if is_same else None


def _rollout_of(evidence: Evidence, scene_data: SceneData) -> EpisodePath:
    rollout = scene_data.episode_path(evidence.details["episode"])
    assert rollout is not None
    return rollout


def _episode_of(evidence: Evidence, scene_data: SceneData) -> Episode:
    episode = _replay(_rollout_of(evidence, scene_data), scene_data)
    assert episode is not None
    return episode


def _evidence_of(rollout: EpisodePath) -> Evidence:
    last = next(actions for actions in reversed(rollout.turns) if actions)
    path = (rollout.nodes[0], rollout.nodes[-1], rollout.actions)
    return Evidence(*path, format_actions(last), details={"episode": rollout.episode})
