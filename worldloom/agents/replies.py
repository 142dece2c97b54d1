"""The form of an agent's replies, shared by all environments."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal

from worldloom.agents.formats import Reply, ReplyFormat, has_field, read_split_reply, write_reply
from worldloom.core.abilities import HasFacts
from worldloom.core.environment import BadActionError, Scene, is_answer
from worldloom.core.errors import suggest
from worldloom.core.representations import Representation, explain, write_facts
from worldloom.core.settings import Settings
from worldloom.core.tools import ANY_ACTION, Tool, required_parameters
from worldloom.models.calls import ToolCall, UnreadableCallError, read_calls, write_calls
from worldloom.models.reasoning import SplitReply, split_reply

SEPARATOR = "|"
_BLOCK = re.compile(r"<action>((?:(?!<action>).)*?)</action>", re.IGNORECASE | re.DOTALL)
_UNCLOSED = "its reasoning is never closed, so it has no answer"
# For a sample's question, whose `answer(...)` is no action of the scene.
ANSWER_TOOL = Tool(
    "give_answer", "Answers the question.", required_parameters(answer={"type": "string"})
)


class ReplyStyle(Settings):
    """A published format or tool calls, to ask for in place of a plain action block."""

    format: Literal[ReplyFormat, "tool_calls"] = "world_modelling"
    """Which fields a reply must have, or `tool_calls`."""
    representation: Representation = "natural"
    """How observations and predictions are written."""

    @property
    def describes_states(self) -> bool:
        return has_field(self.format, "observation") or has_field(self.format, "prediction")


def format_actions(actions: Iterable[str]) -> str:
    """Join actions as they are written inside an action block."""
    return SEPARATOR.join(actions)


def format_reply(
    actions: Iterable[str], style: ReplyStyle | None = None, scene: Scene | None = None
) -> str:
    """The shortest reply that takes these actions.

    Tool calls need the `scene`, but for the `answer(...)` to a question.
    """
    if style is None:
        block = format_actions(actions)
        return block if scene and scene.takes_whole_replies else f"<action>{block}</action>"
    if style.format == "tool_calls":
        return write_calls(_call_for(action, scene.tools if scene else ()) for action in actions)
    return write_reply(Reply(format_actions(actions)), style.format)


def _call_for(action: str, tools: Sequence[Tool]) -> ToolCall:
    for tool in tools:
        if (arguments := tool.arguments(action)) is not None:
            return ToolCall(tool.name, arguments)
    if is_answer(action):
        return ToolCall(ANSWER_TOOL.name, {"answer": action.removeprefix("answer(")[:-1]})
    # The episode then says what is wrong, as it does of a bad action in any other format.
    return ToolCall(ANY_ACTION.name, {"action": action})


def most_actions(scene: Scene) -> int | None:
    """How many actions a reply may hold, if there is a limit."""
    return scene.settings.actions_per_turn if scene.separator else 1


def reply_instructions(scene: Scene, style: ReplyStyle | None = None) -> str:
    limit = most_actions(scene)
    amount = {None: "one or more actions", 1: "one action"}.get(limit, f"up to {limit} actions")
    examples = scene.example_actions[:limit]
    if style is None and scene.takes_whole_replies:
        return ""
    if style is None:
        return f"Reply with {amount} in each turn, as in {format_reply(examples)}."
    if style.format == "tool_calls":
        return f"Act by calling tools. Take {amount} in each turn, with one call for each action."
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
    if style and style.format == "tool_calls":
        return parse_calls(reply, scene)[1]
    return parse_actions(reply_fields(reply, style, None, scene).answer, scene, most_actions(scene))


def parse_calls(reply: str, scene: Scene) -> tuple[str, list[str], list[Tool]]:
    """A reply's text outside its tool calls, the calls' canonical actions, and their tools."""
    text, calls = _read_calls(reply)
    if not calls:
        split = split_reply(reply)
        if split.unclosed:
            raise BadActionError(_UNCLOSED)
        return text, [scene.parse_message(split.answer.strip())], []
    tools = [_tool_for(call, scene.tools) for call in calls]
    texts = (tool.action(call.arguments) for tool, call in zip(tools, calls, strict=True))
    actions = [scene.parse_action(text.strip() if scene.separator else text) for text in texts]
    return text, _checked(actions, most_actions(scene)), tools


def called_block(reply: str, scene: Scene | None = None) -> str:
    """What an action block would hold in place of a reply's tool calls; empty if it has none.

    With no `scene`, only the answer to a question can be read. Raises BadActionError.
    """
    tools, actions = [*(scene.tools if scene else ()), ANSWER_TOOL], []
    for call in _read_calls(reply)[1]:
        if call.name == ANSWER_TOOL.name and "answer" in call.arguments:
            actions.append(f"answer({call.arguments['answer']})")  # a model may give a number
        else:
            actions.append(_tool_for(call, tools).action(call.arguments))
    return format_actions(actions)


def _read_calls(reply: str) -> tuple[str, Sequence[ToolCall]]:
    try:
        return read_calls(reply)
    except UnreadableCallError as error:
        raise BadActionError(str(error)) from None


def _tool_for(call: ToolCall, tools: Sequence[Tool]) -> Tool:
    """The tool that a call names, if the call's arguments fit it."""
    by_name = {tool.name: tool for tool in tools}
    if call.name not in by_name:
        raise BadActionError(f"there is no tool '{call.name}'; {suggest(call.name, by_name)}")
    if problem := by_name[call.name].problem(call.arguments):
        raise BadActionError(problem)
    return by_name[call.name]


def reply_fields(
    reply: str,
    style: ReplyStyle | None,
    split: SplitReply | None = None,
    scene: Scene | None = None,
) -> Reply:
    """With no style, whatever lies around the action block is the reasoning.

    Pass `split` to say which part of the reply is its answer. The actions of tool calls depend on
    the scene, so that format has only reasoning here.
    """
    split = split or split_reply(reply)
    if split.unclosed and not split.answer.strip():
        raise BadActionError(_UNCLOSED)
    if style:
        if style.format == "tool_calls":
            return Reply("", reasoning=_read_calls(reply)[0])
        fields = read_split_reply(split, style.format)
        return fields._replace(has_stray_text=True) if split.unclosed else fields
    if scene and scene.takes_whole_replies:
        if not split.answer.strip():
            raise BadActionError("it is empty")
        return Reply(split.answer, reasoning="\n".join(block.text for block in split.blocks))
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
    return _checked(actions, limit)


def _checked(actions: list[str], limit: int | None) -> list[str]:
    if limit is not None and len(actions) > limit:
        raise BadActionError(f"it has {len(actions)} actions, and a turn takes at most {limit}")
    if any(map(is_answer, actions[:-1])):
        raise BadActionError("an answer must be the last action")
    return actions
