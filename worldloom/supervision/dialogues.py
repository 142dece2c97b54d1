"""Samples that are whole episodes, rolled out through the same code as an agent's."""

import random
from collections.abc import Sequence
from typing import Any, ClassVar, Self, cast

from pydantic import model_validator

from worldloom.agents.episode import SYSTEM_TEMPLATE, Episode, build_conversation, system_fields
from worldloom.agents.formats import Reply, ReplyFormat, write_reply
from worldloom.agents.replies import ReplyStyle, format_actions
from worldloom.agents.rules import Rules
from worldloom.core.abilities import Dynamics, Goals, HasFacts, HasState
from worldloom.core.environment import Scene
from worldloom.core.explanations import Claim
from worldloom.core.observations import Message
from worldloom.core.representations import write_facts
from worldloom.core.settings import Count, refusal
from worldloom.supervision.dataset import WrongLabelError, require
from worldloom.supervision.demonstrations import (
    Demonstrator,
    check_demonstration,
    final_answer,
    goal_overlap,
    roles_of,
    shown_states,
    start_episode,
)
from worldloom.supervision.evidence import Evidence, Path
from worldloom.supervision.explanations import Explained, reasoning_of, reasons
from worldloom.supervision.formats import answer_instruction, format_answer
from worldloom.supervision.graph_dataset import GraphDataset, check_fair_path, check_path
from worldloom.supervision.samples import Draft
from worldloom.supervision.sampling import Lengths, PathLength
from worldloom.supervision.scene_data import SceneData
from worldloom.supervision.templates import fill, list_options

# A third of the samples have an episode's own system message, so that it stays familiar.
_WORDINGS = (
    *[SYSTEM_TEMPLATE] * 10,
    "{task}\n\n{rules}\n\n{reply_format}",
    "{rules}\n{task}\n{reply_format}",
    "{task}\n\n{reply_format}\n\n{rules}",
    "Rules:\n{rules}\n\nTask:\n{task}\n\nReplies:\n{reply_format}",
    "# Task\n{task}\n\n# Environment\n{rules}\n\n# Reply format\n{reply_format}",
    "## Setting\n{rules}\n\n## Goal\n{task}\n\n## How to reply\n{reply_format}",
    "<rules>\n{rules}\n</rules>\n<task>\n{task}\n</task>\n\n{reply_format}",
    "Goal: {task}\nHow it works: {rules}\nOutput: {reply_format}",
    "You are an agent in an interactive environment.\n{rules}\n\nYour task: {task}\n{reply_format}",
    "This task takes several turns. {task}\n\nThese rules apply.\n{rules}\n\n{reply_format}",
    "{rules}\n\nHere is what you must do. {task}\n\n{reply_format}",
    "Read the rules, and then carry out the task.\n\n{rules}\n\n{task} {reply_format}",
    "{task} You will get a new observation after each move.\n\n{rules}\n\n{reply_format}",
    "{rules}\n\n{task} The number of turns is limited, so make each one count.\n\n{reply_format}",
    "Act step by step, and check each observation before you go on.\n\n{rules}\n\n{task}\n\n"
    "{reply_format}",
    "I will show you what you see, and you will tell me what to do.\n{rules}\n\n{task}\n"
    "{reply_format}",
    "Please help with this task. {task}\n\nYou need to know the following.\n{rules}\n\n"
    "{reply_format}",
    "{rules}\n\n{task} If a move turns out to be wrong, correct it and carry on.\n\n{reply_format}",
    "Objective\n{task}\n\nBackground\n{rules}\n\nInstructions\n{reply_format}",
    "{rules}\n\n{task} Base each decision on what you have seen so far.\n{reply_format}",
)
_CHOICE_WORDINGS = (
    "Choose your next move.",
    "Which move should come next?",
    "Pick the best of these moves.",
    "Only one of these moves is on a shortest path to the goal. Which one is it?",
    "In this turn, select one of the moves below.",
    "What is your next move?",
    "Decide among the following moves.",
)


class DialogueLengths(Lengths):
    """The actions in a shortest path to the target. Each length gets an equal share."""

    min: PathLength = 2
    max: PathLength = 5


class Conversation(GraphDataset):
    """A kind whose samples are whole episodes. Its templates word the system message."""

    is_dialogue: ClassVar[bool] = True
    required_fields: ClassVar[Sequence[str]] = ()
    wordings: ClassVar[Sequence[str]] = _WORDINGS
    optional_fields: ClassVar[Sequence[str]] = ("rules", "task", "reply_format")

    @model_validator(mode="after")
    def _has_an_agents_format(self) -> Self:
        if self.replies == "plain":
            raise refusal(
                "`plain` suits questions, but an episode cannot read it; name a format such as "
                "no_think, or leave `replies` out",
                "replies",
            )
        return self


class Dialogue(Conversation, Explained):
    """An episode that reaches a goal as an agent could."""

    needs: ClassVar[Sequence[type]] = (HasState, Dynamics, Goals)
    needs_distances: ClassVar[bool] = True

    length: DialogueLengths = DialogueLengths()
    actions_per_turn: Count = 1
    """A turn has from 1 to this many actions, and more only to search or to pass unusable views."""

    @property
    def allows_detours(self) -> bool:
        """Whether a dialogue may search and make mistakes."""
        return True

    def evidence_of(self, path: Path, scene_data: SceneData, rng: random.Random) -> Evidence | None:
        """The evidence of a dialogue that joins a shortest path's ends, if one succeeds."""
        if (episode := start_episode(path, scene_data.horizon, scene_data)) is None:
            return None
        with episode:
            demonstrator = Demonstrator(episode, path, scene_data, rng)
            return demonstrator.demonstrate(self.actions_per_turn, self.allows_detours)

    def draft(self, evidence: Evidence, scene_data: SceneData, id: str) -> Draft | None:
        """The overlaps are measured here, since most dialogues that are tried are not kept."""
        episode, goal = roll_out(evidence, scene_data), scene_data.state(evidence.target)
        overlaps = [goal_overlap(s, goal, episode, scene_data) for s in shown_states(episode)]
        measured = evidence._replace(details={**evidence.details, "overlaps": overlaps})
        return super().draft(measured, scene_data, id)

    def check(self, evidence: Evidence, scene_data: SceneData) -> None:
        check_path(evidence, scene_data)
        episode = roll_out(evidence, scene_data)
        shown_nodes = map(scene_data.node_for, shown_states(episode))
        require(all(map(scene_data.is_usable, shown_nodes)), "it shows a view that is not usable")
        require(evidence.answer == final_answer(episode), "its answer is not the episode's")

    def check_quality(self, evidence: Evidence, scene_data: SceneData) -> None:
        check_fair_path(evidence, scene_data, self.least_overlap)
        check_demonstration(evidence, roll_out(evidence, scene_data), scene_data)

    def measure(self, evidence: Evidence, scene_data: SceneData) -> dict[str, float]:
        roles, overlaps = evidence.details["roles"], evidence.details["overlaps"]
        searches = roles.count("search")
        measures = {
            "overlap": overlaps[0],
            "sighting_overlap": overlaps[searches] if searches < len(overlaps) else None,
            "estimate_overlap": overlaps[-1] if "estimate" in roles else None,
            "search_turns": searches,
            "mistakes": roles.count("mistake"),
            "estimates": roles.count("estimate"),
        }
        return {name: float(value) for name, value in measures.items() if value is not None}

    def loss_mask(self, evidence: Evidence) -> list[bool] | None:
        roles = roles_of(evidence.details)
        return [role != "mistake" for role in roles] if "mistake" in roles else None

    def explain(self, evidence: Evidence, scene_data: SceneData) -> list[list[Claim]]:
        episode, goal = roll_out(evidence, scene_data), scene_data.state(evidence.target)
        instance, roles = episode.environment.instance, roles_of(evidence.details)
        return [
            reasons.towards(scene_data, here, goal, move, instance, is_search=role == "search")
            for here, move, role in zip(
                shown_states(episode), _moves(evidence), roles, strict=False
            )
        ]

    def write(self, evidence: Evidence, scene_data: SceneData, template: str) -> list[Message]:
        episode, style = roll_out(evidence, scene_data), cast(ReplyStyle | None, evidence.replies)
        system = fill(template, system_fields(episode.scene, episode.environment.task, style)).text
        observations = [episode.opening, *(turn.observation for turn in episode.turns[:-1])]
        replies = [_reply(evidence, turn, episode, style) for turn in range(len(episode.turns))]
        rules = Rules(replies=style)
        messages = build_conversation(system, observations, replies, episode.horizon, rules)
        prompts = [n - 1 for n, message in enumerate(messages) if message.role == "assistant"]
        for n, choice in zip(prompts, evidence.details.get("choices", ()), strict=False):
            if choice:
                options = _options_text(choice, evidence.details["wording"], style)
                messages[n] = messages[n]._replace(content=f"{messages[n].content}\n{options}")
        return messages


def roll_out(evidence: Evidence, scene_data: SceneData) -> Episode:
    """The episode that a dialogue shows. Raises WrongLabelError unless it succeeds."""
    episode = start_episode(evidence.path, evidence.details["horizon"], scene_data)
    if episode is None:
        raise WrongLabelError("it starts at its target")
    with episode:
        for actions in _moves(evidence):
            if not episode.stop_reason:  # a task may end on coming near its goal
                episode.respond(episode.reply_for(actions))
    is_well_formed = not any(turn.error for turn in episode.turns)
    require(episode.success and is_well_formed, "it is not an episode that succeeds")
    return episode


def _moves(evidence: Evidence) -> list[Sequence[str]]:
    """The actions of each turn, and the answer in case the task asks for one."""
    return [*evidence.details["turns"], [evidence.answer]]


def _reply(evidence: Evidence, turn: int, episode: Episode, style: ReplyStyle | None) -> str:
    choice = dict(enumerate(evidence.details.get("choices", ()))).get(turn)
    answer = f"answer({choice['answer']})" if choice else format_actions(_moves(evidence)[turn])
    seen, after = shown_states(episode)[: turn + 1], episode.turns[turn].states[-1]
    reasoning, is_choice = reasoning_of(evidence, turn), bool(choice)
    return reply_text(answer, reasoning, seen, after, episode.scene, style, is_choice)


def reply_text(
    answer: str,
    reasoning: str,
    seen: Sequence[str],
    after: str,
    scene: Scene,
    style: ReplyStyle | None,
    is_choice: bool = False,
) -> str:
    """A turn's reply, with an observation and a prediction where format and scene have them."""
    if not (style and style.describes_states and isinstance(scene, HasFacts)):
        return format_answer(answer, style, reasoning, None if is_choice else scene)
    observation, prediction = (
        write_facts(facts, scene.terms, style.representation)
        for facts in (scene.facts(seen[-1]), scene.foreseeable(after, seen))
    )
    reply = Reply(answer, observation, reasoning, prediction)
    return write_reply(reply, cast(ReplyFormat, style.format))


def _options_text(choice: dict[str, Any], wording: int, style: ReplyStyle | None) -> str:
    question = _CHOICE_WORDINGS[wording % len(_CHOICE_WORDINGS)]
    options = list_options([format_actions(option) for option in choice["options"]]).text
    return f"{question} {answer_instruction('answer(LETTER)', style)}\n{options}"
