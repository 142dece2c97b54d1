"""The form of an agent's replies, shared by all environments."""

import re
from collections.abc import Iterable

from worldloom.agents.formats import Reply, ReplyFormat, describes_states, read_reply, write_reply
from worldloom.core.abilities import HasFacts
from worldloom.core.environment import BadActionError, Scene, is_answer
from worldloom.core.representations import Representation, explain
from worldloom.core.settings import Settings

SEPARATOR = "|"
_BLOCK = re.compile(r"<action>((?:(?!<action>).)*?)</action>", re.IGNORECASE | re.DOTALL)


class ReplyStyle(Settings):
    """A published format, to ask for in place of a plain action block."""

    format: ReplyFormat = "world_modelling"
    representation: Representation = "natural"
    """How observations and predictions are written."""


def format_actions(actions: Iterable[str]) -> str:
    return SEPARATOR.join(actions)


def format_reply(actions: Iterable[str]) -> str:
    return f"<action>{SEPARATOR.join(actions)}</action>"


def reply_instructions(scene: Scene, style: ReplyStyle | None = None) -> str:
    most = scene.settings.actions_per_turn
    amount = {None: "one or more actions", 1: "one action"}.get(most, f"up to {most} actions")
    examples = scene.example_actions[:most]
    if style is None:
        return f"Reply with {amount} in each turn, as in {format_reply(examples)}."
    fields = Reply(
        format_actions(examples), "THE STATE NOW", "YOUR THOUGHTS", "THE STATE AFTER YOUR ACTIONS"
    )
    told = f"Take {amount} in each turn. Reply as in {write_reply(fields, style.format)}."
    if describes_states(style.format) and isinstance(scene, HasFacts):
        return f"{told} {explain(scene.terms, style.representation)}"
    return told


def parse_reply(reply: str, scene: Scene, style: ReplyStyle | None = None) -> list[str]:
    """The canonical actions of one turn."""
    block = read_reply(reply, style.format).answer if style else action_block(reply)
    return parse_actions(block, scene, scene.settings.actions_per_turn)


def action_block(reply: str) -> str:
    """What a reply's first action block holds. Text around it is ignored."""
    block = _BLOCK.search(reply)
    if block is None:
        raise BadActionError("it has no <action>...</action> block")
    return block[1]


def parse_actions(block: str, scene: Scene, most: int | None) -> list[str]:
    actions = [
        scene.parse_action(text) for part in block.split(SEPARATOR) if (text := part.strip())
    ]
    if not actions:
        raise BadActionError("its action block is empty")
    if most is not None and len(actions) > most:
        raise BadActionError(f"it has {len(actions)} actions, and a turn takes at most {most}")
    if any(map(is_answer, actions[:-1])):
        raise BadActionError("an answer must be the last action")
    return actions
