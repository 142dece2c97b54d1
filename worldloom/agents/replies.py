"""The form of an agent's replies, shared by all environments."""

import re
from collections.abc import Iterable

from worldloom.agents.formats import Reply, ReplyFormat, has_field, read_split_reply, write_reply
from worldloom.core.abilities import HasFacts
from worldloom.core.environment import BadActionError, Scene, is_answer
from worldloom.core.representations import Representation, explain, write_facts
from worldloom.core.settings import Settings
from worldloom.models.reasoning import SplitReply, split_reply

SEPARATOR = "|"
_BLOCK = re.compile(r"<action>((?:(?!<action>).)*?)</action>", re.IGNORECASE | re.DOTALL)


class ReplyStyle(Settings):
    """A published format, to ask for in place of a plain action block."""

    format: ReplyFormat = "world_modelling"
    """Which fields a reply must have."""
    representation: Representation = "natural"
    """How observations and predictions are written."""

    @property
    def describes_states(self) -> bool:
        return has_field(self.format, "observation") or has_field(self.format, "prediction")


def format_actions(actions: Iterable[str]) -> str:
    """Join actions as they are written inside an action block."""
    return SEPARATOR.join(actions)


def format_reply(actions: Iterable[str], style: ReplyStyle | None = None) -> str:
    """The shortest reply that takes these actions."""
    if style:
        return write_reply(Reply(format_actions(actions)), style.format)
    return f"<action>{SEPARATOR.join(actions)}</action>"


def most_actions(scene: Scene) -> int | None:
    """How many actions a reply may hold, if there is a limit."""
    return scene.settings.actions_per_turn if scene.separator else 1


def reply_instructions(scene: Scene, style: ReplyStyle | None = None) -> str:
    limit = most_actions(scene)
    amount = {None: "one or more actions", 1: "one action"}.get(limit, f"up to {limit} actions")
    examples = scene.example_actions[:limit]
    if style is None:
        return f"Reply with {amount} in each turn, as in {format_reply(examples)}."
    fields = Reply(
        format_actions(examples), "THE STATE NOW", "YOUR THOUGHTS", "THE STATE AFTER YOUR ACTIONS"
    )
    instructions = f"Take {amount} in each turn. Reply as in {write_reply(fields, style.format)}."
    if style.describes_states and isinstance(scene, HasFacts):
        instructions += f" {explain(scene.terms, style.representation)}"
        if scene.terms.board is None:  # a board always has something on it
            nothing = write_facts((), scene.terms, style.representation)
            instructions += f' Write "{nothing}" if you know of nothing in view.'
    return instructions


def parse_reply(reply: str, scene: Scene, style: ReplyStyle | None = None) -> list[str]:
    """The canonical actions of one turn."""
    return parse_actions(reply_fields(reply, style).answer, scene, most_actions(scene))


def reply_fields(reply: str, style: ReplyStyle | None, split: SplitReply | None = None) -> Reply:
    """With no style, whatever lies around the action block is the reasoning.

    Pass `split` to say which part of the reply is its answer.
    """
    split = split or split_reply(reply)
    if split.unclosed and not split.answer.strip():
        raise BadActionError("its reasoning is never closed, so it has no answer")
    if style:
        fields = read_split_reply(split, style.format)
        return fields._replace(has_stray_text=True) if split.unclosed else fields
    block = _BLOCK.search(split.answer)
    if block is None:
        where = " outside its reasoning" if split.has_reasoning else ""
        raise BadActionError(f"it has no <action>...</action> block{where}")
    return Reply(block[1], reasoning=reply.replace(block[0], "", 1).strip())


def action_block(reply: str) -> str:
    """What the first action block outside a reply's reasoning holds."""
    return reply_fields(reply, None).answer


def split_actions(block: str, scene: Scene) -> list[str]:
    if scene.separator is None:
        return [block] if block.strip() else []
    return [text for part in block.split(SEPARATOR) if (text := part.strip())]


def parse_actions(block: str, scene: Scene, limit: int | None) -> list[str]:
    actions = [scene.parse_action(text) for text in split_actions(block, scene)]
    if not actions:
        raise BadActionError("its action block is empty")
    if limit is not None and len(actions) > limit:
        raise BadActionError(f"it has {len(actions)} actions, and a turn takes at most {limit}")
    if any(map(is_answer, actions[:-1])):
        raise BadActionError("an answer must be the last action")
    return actions
