"""The form of an agent's replies, shared by all environments."""

import re
from collections.abc import Iterable

from worldloom.core.environment import BadActionError, Scene, is_answer

SEPARATOR = "|"
_BLOCK = re.compile(r"<action>((?:(?!<action>).)*?)</action>", re.IGNORECASE | re.DOTALL)


def format_actions(actions: Iterable[str]) -> str:
    return SEPARATOR.join(actions)


def format_reply(actions: Iterable[str]) -> str:
    return f"<action>{SEPARATOR.join(actions)}</action>"


def reply_instructions(scene: Scene) -> str:
    most = scene.settings.actions_per_turn
    example = format_reply(scene.example_actions[:most])
    if most == 1:
        return f"Reply with one action in each turn, as in {example}."
    amount = "one or more" if most is None else f"up to {most}"
    return f"Reply with {amount} actions in each turn, as in {example}."


def parse_reply(reply: str, scene: Scene) -> list[str]:
    """The canonical actions in a reply's first action block. Text around it is ignored."""
    block = _BLOCK.search(reply)
    if block is None:
        raise BadActionError("it has no <action>...</action> block")
    actions = [
        scene.parse_action(text) for part in block[1].split(SEPARATOR) if (text := part.strip())
    ]
    most = scene.settings.actions_per_turn
    if not actions:
        raise BadActionError("its action block is empty")
    if most is not None and len(actions) > most:
        raise BadActionError(f"it has {len(actions)} actions, and a turn takes at most {most}")
    if any(map(is_answer, actions[:-1])):
        raise BadActionError("an answer must be the last action")
    return actions
