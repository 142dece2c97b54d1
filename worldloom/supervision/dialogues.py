"""Samples that are whole episodes, played through the same code as an agent's."""

import random
from collections.abc import Sequence
from typing import Any, ClassVar

from worldloom.agents.episode import SYSTEM_TEMPLATE, Episode
from worldloom.agents.replies import format_actions, format_reply
from worldloom.agents.scripted import answer_now
from worldloom.core.abilities import Dynamics, Goals, HasState
from worldloom.core.observations import Message
from worldloom.core.settings import Count
from worldloom.supervision.dataset import require
from worldloom.supervision.graph_dataset import Evidence, GraphDataset, check_path
from worldloom.supervision.sampling import Lengths, Path, PathLength
from worldloom.supervision.scene_data import SceneData
from worldloom.supervision.templates import fill, list_options


class DialogueLengths(Lengths):
    """The actions in a path. Each length gets an equal share."""

    min: PathLength = 2
    max: PathLength = 5


class Dialogue(GraphDataset):
    """A shortest path to a goal, as an episode. Its templates word the system message."""

    needs: ClassVar[Sequence[type]] = (HasState, Dynamics, Goals)
    needs_distances: ClassVar[bool] = True
    is_dialogue: ClassVar[bool] = True
    required_fields: ClassVar[Sequence[str]] = ()
    wordings: ClassVar[Sequence[str]] = (SYSTEM_TEMPLATE,)
    optional_fields: ClassVar[Sequence[str]] = ("rules", "task", "reply_format")

    length: DialogueLengths = DialogueLengths()
    actions_per_turn: Count = 1
    """A turn has from 1 to this many actions, and more only to pass states with no image."""

    def check(self, evidence: Evidence, scene_data: SceneData) -> None:
        path, details = check_path(evidence, scene_data), evidence.details
        actions = [action for turn in details["turns"] for action in turn]
        require(tuple(actions) == path.actions, "its turns are not its path")
        episode = roll_out(path, details["turns"], details["horizon"], scene_data)
        require(episode, "it is not an episode that succeeds")
        assert episode is not None
        shown_nodes = [scene_data.scene.node(turn.states[-1]) for turn in episode.turns[:-1]]
        require(all(map(scene_data.is_usable, shown_nodes)), "it shows a view that is not usable")
        require(evidence.answer == final_answer(episode), "its answer is not the episode's")

    def write(self, evidence: Evidence, scene_data: SceneData, template: str) -> list[Message]:
        path, details = evidence.path, evidence.details
        episode = roll_out(path, details["turns"], details["horizon"], scene_data)
        assert episode is not None
        messages = episode.messages()
        messages[0] = Message("system", fill(template, episode.system_fields()).text)
        for turn, choice in enumerate(details.get("choices", ())):
            if choice is not None:
                prompt = messages[2 * turn + 1]
                messages[2 * turn + 1] = prompt._replace(content=_with_options(prompt, choice))
                messages[2 * turn + 2] = Message("assistant", _choose(choice["answer"]))
        return messages

    def evidence_of(self, path: Path, scene_data: SceneData, rng: random.Random) -> Evidence | None:
        """The evidence for a path's dialogue, if it makes one that succeeds within the horizon."""
        turns = self._split_into_turns(path, scene_data, rng)
        episode = turns and roll_out(path, turns, scene_data.horizon, scene_data)
        if not episode:
            return None
        details = {"horizon": scene_data.horizon, "turns": turns}
        return Evidence(*path, final_answer(episode), details=details)

    def _split_into_turns(
        self, path: Path, scene_data: SceneData, rng: random.Random
    ) -> list[list[str]] | None:
        scene, state = scene_data.scene, scene_data.state(path.source)
        limit = scene.settings.actions_per_turn or len(path.actions)
        turns: list[list[str]] = []
        turn_length, can_stop = 0, True
        for action in path.actions:
            if not turns or (can_stop and len(turns[-1]) >= turn_length):
                turns.append([])
                turn_length = rng.randint(1, min(self.actions_per_turn, limit))
            turns[-1].append(action)
            state = scene.outcomes(state, action)[0][0]
            can_stop = scene_data.is_usable(scene.node(state))
        return turns if max(map(len, turns)) <= limit else None


def roll_out(
    path: Path, turns: Sequence[Sequence[str]], horizon: int, scene_data: SceneData
) -> Episode | None:
    """The episode that takes these turns towards the path's target, if it succeeds."""
    scene = scene_data.scene
    assert isinstance(scene, Goals)
    start, goal = map(scene_data.state, path[:2])
    instance = scene.instance_between(start, goal, path.actions)
    if instance is None:
        return None
    episode = Episode(scene, instance, horizon, seed=0)
    for actions in turns:
        if not episode.stop_reason:  # a task may end on coming near its goal
            episode.respond(episode.reply_for(actions))
    if not episode.stop_reason and (answer := answer_now(episode)):
        episode.respond(answer)
    episode.close()
    return episode if episode.success else None


def final_answer(episode: Episode) -> str:
    return format_actions(episode.turns[-1].actions)


def _with_options(prompt: Message, choice: dict[str, Any]) -> str:
    options = list_options([format_actions(option) for option in choice["options"]]).text
    return f"{prompt.content}\nChoose your next move, in the form {_choose('LETTER')}.\n{options}"


def _choose(letter: str) -> str:
    return format_reply([f"answer({letter})"])
