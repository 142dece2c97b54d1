"""The format of a sample's replies: the agent's own, or one that the dataset names."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, TypeAdapter

from worldloom.agents.formats import Reply, has_field, write_reply
from worldloom.agents.replies import ANSWER_TOOL, ReplyStyle, format_reply, split_actions
from worldloom.core.environment import Scene, is_answer
from worldloom.core.observations import Message
from worldloom.core.tools import tools_cell
from worldloom.models.calls import calls_in
from worldloom.models.reasoning import END_THINK, THINK


def _by_name(value: Any) -> Any:
    return {"format": value} if isinstance(value, str) and value.lower() != "plain" else value


# None stands for an <action> block, and "plain" for the answer alone, such as a letter.
SampleFormat = Annotated[ReplyStyle | Literal["plain"] | None, BeforeValidator(_by_name)]
SAMPLE_FORMAT: TypeAdapter[SampleFormat] = TypeAdapter(SampleFormat)


def format_answer(
    answer: str, replies: SampleFormat, reasoning: str = "", scene: Scene | None = None
) -> str:
    """The reply that gives `answer`: a list of actions, or `answer(...)`.

    `reasoning` goes where the format has a place for it, and else in a think block before it. Give
    the `scene` if `answer` holds its actions, and not the answer to a question: tool calls need it.
    """
    thought = reasoning and f"{THINK}{reasoning}{END_THINK}"
    if replies == "plain":
        return thought + bare_answer(answer)
    if replies is None:
        return thought + format_reply([answer])
    if replies.format == "tool_calls":
        actions = split_actions(answer, scene) if scene else [answer]
        return "\n".join(filter(None, (thought, format_reply(actions, replies, scene))))
    if reasoning and has_field(replies.format, "reasoning"):
        return write_reply(Reply(answer, reasoning=reasoning), replies.format)
    return thought + format_reply([answer], replies)


def answer_instruction(example: str, replies: SampleFormat, has_reasoning: bool = False) -> str:
    """The sentence that asks for a reply as `format_answer` writes it."""
    if isinstance(replies, ReplyStyle) and replies.format == "tool_calls":
        how = "a call for each action"
        if is_answer(example):
            how = f"a call to {ANSWER_TOOL.name}, whose answer has the form {bare_answer(example)}"
        return f"{'Think first, and then reply' if has_reasoning else 'Reply'} with {how}."
    form = format_answer(example, replies, "YOUR THOUGHTS" if has_reasoning else "")
    return f"Reply in the form {form}{', with nothing else' if replies == 'plain' else ''}."


def tools_offered(messages: Iterable[Message], replies: SampleFormat, scene: Scene) -> str | None:
    """A sample's `tools`: the scene's if its replies act, and `give_answer` if they answer."""
    if not (isinstance(replies, ReplyStyle) and replies.format == "tool_calls"):
        return None
    texts = (message.content for message in messages if message.role == "assistant")
    called = {call.name for text in texts for call in calls_in(text).calls}
    tools = [*scene.tools] if called - {ANSWER_TOOL.name} else []
    tools += [ANSWER_TOOL] * (ANSWER_TOOL.name in called)
    return tools_cell(tools) if tools else None


def bare_answer(answer: str) -> str:
    """What `answer(...)` holds, or a list of actions as it is."""
    return answer.removeprefix("answer(").removesuffix(")") if is_answer(answer) else answer
