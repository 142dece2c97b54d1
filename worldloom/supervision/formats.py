"""The format of a sample's replies: the agent's own, or one that the dataset names."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, TypeAdapter

from worldloom.agents.formats import Reply, has_field, write_reply
from worldloom.agents.replies import ReplyStyle, format_reply
from worldloom.core.environment import is_answer
from worldloom.models.reasoning import END_THINK, THINK


def _by_name(value: Any) -> Any:
    return {"format": value} if isinstance(value, str) and value.lower() != "plain" else value


# None stands for an <action> block, and "plain" for the answer alone, such as a letter.
SampleFormat = Annotated[ReplyStyle | Literal["plain"] | None, BeforeValidator(_by_name)]
SAMPLE_FORMAT: TypeAdapter[SampleFormat] = TypeAdapter(SampleFormat)


def format_answer(answer: str, replies: SampleFormat, reasoning: str = "") -> str:
    """The reply that gives `answer`: a list of actions, or `answer(...)`.

    `reasoning` goes where the format has a place for it, and else in a think block before it.
    """
    thought = reasoning and f"{THINK}{reasoning}{END_THINK}"
    if replies == "plain":
        return thought + bare_answer(answer)
    if reasoning and replies and has_field(replies.format, "reasoning"):
        return write_reply(Reply(answer, reasoning=reasoning), replies.format)
    return thought + format_reply([answer], replies)


def answer_instruction(example: str, replies: SampleFormat, has_reasoning: bool = False) -> str:
    """The sentence that asks for a reply as `format_answer` writes it."""
    form = format_answer(example, replies, "YOUR THOUGHTS" if has_reasoning else "")
    return f"Reply in the form {form}{', with nothing else' if replies == 'plain' else ''}."


def bare_answer(answer: str) -> str:
    """What `answer(...)` holds, or a list of actions as it is."""
    return answer.removeprefix("answer(").removesuffix(")") if is_answer(answer) else answer
