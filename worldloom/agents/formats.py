"""The published reply formats, in which an agent may describe the world before it acts."""

import re
from typing import Literal, NamedTuple

from worldloom.core.environment import BadActionError
from worldloom.models.reasoning import END_THINK, THINK, SplitReply

ReplyFormat = Literal[
    "no_think", "free_think", "state_estimation", "transition_modelling", "world_modelling"
]

_LAYOUTS: dict[ReplyFormat, str] = {
    "no_think": "<answer>{answer}</answer>",
    "free_think": "<think>{reasoning}</think><answer>{answer}</answer>",
    "state_estimation": (
        "<think><observation>{observation}</observation><reasoning>{reasoning}</reasoning></think>"
        "<answer>{answer}</answer>"
    ),
    "transition_modelling": (
        "<think><reasoning>{reasoning}</reasoning><prediction>{prediction}</prediction></think>"
        "<answer>{answer}</answer>"
    ),
    "world_modelling": (
        "<think><observation>{observation}</observation><reasoning>{reasoning}</reasoning>"
        "<prediction>{prediction}</prediction></think><answer>{answer}</answer>"
    ),
}
_TAG = re.compile(r"(</?(?:think|observation|reasoning|prediction|answer)>)", re.IGNORECASE)
_ANSWER_TAG = re.compile(r"</?(?:think|answer)>", re.IGNORECASE)


class Reply(NamedTuple):
    """The fields of a reply. Those that its format lacks are empty."""

    answer: str  # the actions
    observation: str = ""
    reasoning: str = ""
    prediction: str = ""
    has_stray_text: bool = False  # outside its fields, which the published format reward refuses


def has_field(format: ReplyFormat | Literal["tool_calls"], name: str) -> bool:
    return format != "tool_calls" and f"{{{name}}}" in _LAYOUTS[format]


def on_own_lines(text: str) -> str:
    """A field of several lines starts on a new one, so that a grid's columns line up."""
    return f"\n{text}\n" if "\n" in text else text


def write_reply(reply: Reply, format: ReplyFormat) -> str:
    fields = {name: on_own_lines(str(text)) for name, text in reply._asdict().items()}
    return _LAYOUTS[format].format(**fields)


def read_reply(text: str, format: ReplyFormat) -> Reply:
    """Raises BadActionError unless the text has the format's tags, once each and in order."""
    parts, layout = _TAG.split(text), _TAG.split(_LAYOUTS[format])
    if [tag.lower() for tag in parts[1::2]] != layout[1::2]:
        form = write_reply(Reply("...", "...", "...", "..."), format)
        raise BadActionError(f"its tags should be {form}")
    pairs = [(slot.strip("{}"), part) for slot, part in zip(layout, parts, strict=True)][::2]
    # An answer may be a program, whose indentation matters.
    fields = {name: part if name == "answer" else part.strip() for name, part in pairs if name}
    return Reply(**fields, has_stray_text=any(part.strip() for name, part in pairs if not name))


def read_split_reply(reply: SplitReply, format: ReplyFormat) -> Reply:
    """Like `read_reply`, with the last block of reasoning as the format's think block.

    Earlier blocks are a thinking model's own. Reasoning may quote any tag that is not its field.
    """
    reasoning = reply.blocks[-1].text if reply.blocks else None
    if reasoning is None:
        return read_reply(reply.answer, format)
    if format == "no_think":
        fields = read_reply(reply.answer, format)
        has_reasoning = any(block.text.strip() for block in reply.blocks)
        return fields._replace(has_stray_text=fields.has_stray_text or has_reasoning)
    if format == "free_think":
        fields = read_reply(f"{THINK}{END_THINK}{reply.answer}", format)
        return fields._replace(reasoning=reasoning.strip())
    return read_reply(f"{THINK}{_ANSWER_TAG.sub('', reasoning)}{END_THINK}{reply.answer}", format)
