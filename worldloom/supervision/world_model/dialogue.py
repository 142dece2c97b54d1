"""Stored episodes, with each reply rewritten to observe, reason, predict and answer."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, Literal, NamedTuple

from worldloom.agents.episode import SYSTEM_TEMPLATE, Episode, Turn, system_fields
from worldloom.agents.formats import Reply, ReplyFormat, write_reply
from worldloom.agents.replies import ReplyStyle, format_actions
from worldloom.core.environment import Generator, is_answer
from worldloom.core.facts import Fact, Terms, unmatched
from worldloom.core.observations import Message
from worldloom.supervision.dataset import require
from worldloom.supervision.graph_dataset import Evidence
from worldloom.supervision.sampling import PathSampler
from worldloom.supervision.scene_data import EpisodePath, SceneData
from worldloom.supervision.templates import fill
from worldloom.supervision.world_model.base import (
    DescribesStates,
    fact_scene,
    replay,
    unlisted_outcomes,
)


class WorldModelDialogue(DescribesStates):
    """An episode in which each reply observes, reasons, predicts and answers, from the facts."""

    is_dialogue: ClassVar[bool] = True
    required_fields: ClassVar[Sequence[str]] = ()
    wordings: ClassVar[Sequence[str]] = (SYSTEM_TEMPLATE,)
    optional_fields: ClassVar[Sequence[str]] = ("rules", "task", "reply_format")

    format: ReplyFormat = "world_modelling"
    """Which fields a reply has."""
    episodes: Literal["successful", "all"] = "successful"
    """Failed episodes have true observations and predictions too, but poor actions."""

    def obstacle(self, generator: Generator) -> str | None:
        return super().obstacle(generator) or unlisted_outcomes(generator)

    def draw(self, sampler: PathSampler) -> Iterator[Evidence]:
        scene_data, episode_paths = sampler.scene_data, sampler.scene_data.episode_paths()
        # A start and an end make one sample, so the episode with the fewest detours goes first.
        best = {(r.nodes[0], r.nodes[-1]): r for r in self._candidates(episode_paths)}
        for (start, end), rollout in sampler.rng.sample(list(best.items()), len(best)):
            if sampler.is_fresh(start, end) and self._replayed(rollout, scene_data):
                yield _evidence_of(rollout)

    def check(self, evidence: Evidence, scene_data: SceneData) -> None:
        rollout = scene_data.episode_path(evidence.details["episode"])
        require(rollout and rollout.actions, "its episode is not stored")
        assert rollout is not None
        stored = _evidence_of(rollout)
        is_same = (evidence.path, evidence.answer) == (stored.path, stored.answer)
        require(is_same, "its actions or its ends are not those of its episode")
        require(self._replayed(rollout, scene_data), "the episode does not replay or is unusable")

    def write(self, evidence: Evidence, scene_data: SceneData, template: str) -> list[Message]:
        rollout = scene_data.episode_path(evidence.details["episode"])
        episode = rollout and replay(rollout, scene_data)
        assert episode and episode.start
        style = ReplyStyle(format=self.format, representation=self.representation)
        fields = system_fields(episode.scene, episode.environment.task, style)
        messages = episode.messages()[: 2 * len(episode.turns) + 1]
        messages[0] = Message("system", fill(template, fields).text)
        seen = [episode.start]
        for number, turn in enumerate(episode.turns, start=1):
            reply = write_reply(self._reply(turn, seen, scene_data), self.format)
            messages[2 * number] = Message("assistant", reply)
            seen.append(turn.states[-1])
        return messages

    def _candidates(self, episode_paths: Sequence[EpisodePath]) -> list[EpisodePath]:
        """Longest first, so that the shortest is the last to claim its start and end."""
        eligible = (r for r in episode_paths if r.actions and (r.success or self.episodes == "all"))
        return sorted(eligible, key=lambda rollout: -len(rollout.actions))

    def _replayed(self, rollout: EpisodePath, scene_data: SceneData) -> Episode | None:
        episode = replay(rollout, scene_data)
        if not episode or not (episode.success or self.episodes == "all"):
            return None
        shown = [scene_data.scene.node(turn.states[-1]) for turn in episode.turns[:-1]]
        return episode if all(map(scene_data.is_usable, [rollout.nodes[0], *shown])) else None

    def _reply(self, turn: Turn, seen: Sequence[str], scene_data: SceneData) -> Reply:
        scene, steps = fact_scene(scene_data), []
        for done, action in enumerate(turn.actions, start=1):
            state, probability = turn.states[done - 1], 1.0
            if scene.settings.stochastic:  # what did happen may have been bad luck
                moves = [move for move in turn.actions[:done] if not is_answer(move)]
                outcomes = scene_data.scene.distribution(seen[-1], moves)
                state, probability = max(outcomes.items(), key=lambda outcome: outcome[1])
            steps.append(_Prediction(action, scene.foreseeable(state, seen), probability))
        present = scene.facts(seen[-1])
        return Reply(
            answer=format_actions(turn.actions),
            observation=self.describe(present, scene_data),
            reasoning=_reasoning_for(present, steps, scene.terms),
            prediction=self.describe(steps[-1].facts, scene_data),
        )


def _evidence_of(rollout: EpisodePath) -> Evidence:
    last = next(actions for actions in reversed(rollout.turns) if actions)
    path = (rollout.nodes[0], rollout.nodes[-1], rollout.actions)
    return Evidence(*path, format_actions(last), details={"episode": rollout.episode})


class _Prediction(NamedTuple):
    action: str
    facts: Sequence[Fact]  # those that can be foreseen after it
    probability: float


def _reasoning_for(present: Sequence[Fact], steps: Sequence[_Prediction], terms: Terms) -> str:
    sentences, before = [], present
    for number, (action, after, probability) in enumerate(steps):
        changes = [_fact_sentence(fact, after) for fact in unmatched(after, before, terms)]
        if not changes:
            is_gone = len(after) < len(before)
            changes = ["less of what I have seen is in view" if is_gone else "I expect no change"]
        odds = f" (a chance of {100 * probability:.3g}%)" if probability < 1 - 1e-9 else ""
        opening = f"Then after {action}" if number else f"After {action}"
        sentences.append(f"{opening}, {' and '.join(changes)}{odds}.")
        before = after
    return " ".join(sentences)


def _fact_sentence(fact: Fact, among: Sequence[Fact]) -> str:
    if isinstance(fact.value, str):
        return f"the {fact.thing} is {fact.value}"
    alike = sum(thing == fact.thing and not isinstance(value, str) for thing, value in among)
    place = ", ".join(f"{number + 0:g}" for number in fact.value)  # adding 0 unsigns a -0.0
    return f"{'one' if alike > 1 else 'the'} {fact.thing} is at ({place})"
