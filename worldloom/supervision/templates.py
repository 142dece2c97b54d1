"""Prompt templates: text with `{fields}`, each of which may bring images."""

from collections.abc import Mapping, Sequence
from string import Formatter

from worldloom.core.environment import is_answer
from worldloom.core.errors import suggest
from worldloom.core.observations import IMAGE, Message, Observation, joined
from worldloom.supervision.evidence import Evidence
from worldloom.supervision.formats import answer_instruction, format_answer
from worldloom.supervision.sampling import LETTERS
from worldloom.supervision.scene_data import SceneData


def template_problem(template: str, required: Sequence[str], optional: Sequence[str]) -> str | None:
    try:
        fields = [field for _, field, _, _ in Formatter().parse(template) if field is not None]
    except ValueError as error:
        return f"is not a valid template ({error}); write a plain brace as {{{{ or }}}}"
    for field in fields:
        if field not in (*required, *optional):
            return f"has the unknown field {{{field}}}; {suggest(field, [*required, *optional])}"
    if missing := [field for field in required if field not in fields]:
        return f"lacks the field {{{missing[0]}}}"
    if IMAGE in template:
        return f"may not hold {IMAGE}: the fields bring their own images"
    return None


def fill(template: str, fields: Mapping[str, Observation | str]) -> Observation:
    """An empty field takes its line break with it."""
    parts: list[Observation | str] = []
    after_empty = False
    for text, field, _, _ in Formatter().parse(template):
        parts.append(text.removeprefix("\n") if after_empty else text)
        value = joined(fields[field]) if field else Observation("")
        parts.append(value)
        after_empty = bool(field) and not value.text
    text, pictures = joined(*parts)
    return Observation(text.rstrip(), pictures)


def list_options(options: Sequence[Observation | str]) -> Observation:
    """The options of a multiple-choice question as one observation, lettered from A."""
    lines = []
    for letter, option in zip(LETTERS[: len(options)], map(joined, options), strict=True):
        lines.append(joined(f"{letter}.", option, separator="\n" if "\n" in option.text else " "))
    return joined(*lines, separator="\n")


def question(
    evidence: Evidence,
    scene_data: SceneData,
    template: str,
    reply: str,
    example: str,
    reasoning: str = "",
    stochastic_note: str = "Whatever chance does, only one option is possible.",
    rules: str | None = None,
    **fields: Observation | str,
) -> list[Message]:
    """The system, user and assistant messages of a one-turn sample.

    `fields` fill the template. `reply` is the label, as a list of actions or `answer(...)`, and is
    written with its `reasoning` in the format of `evidence.replies`. The system message shows
    `example` in that format, and adds `stochastic_note` in a stochastic environment. It begins with
    `rules`, which are by default the scene's.
    """
    scene, replies = scene_data.scene, evidence.replies
    note = f" {stochastic_note}" if scene.settings.stochastic else ""
    instruction = answer_instruction(example, replies, bool(reasoning))
    system = f"{rules or scene.rules}\n\n{instruction}{note}"
    return [
        Message("system", system),
        Message("user", *fill(template, {"map": scene.overview(), **fields})),
        Message(
            "assistant",
            format_answer(reply, replies, reasoning, None if is_answer(reply) else scene),
        ),
    ]
