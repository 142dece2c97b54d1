"""Prompt templates: text with `{fields}`, each of which may bring images."""

from collections.abc import Mapping, Sequence
from string import Formatter

from worldloom.agents.replies import format_reply
from worldloom.core.errors import suggest
from worldloom.core.observations import IMAGE, Message, Observation, joined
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
    for letter, option in zip(LETTERS, map(joined, options), strict=True):
        lines.append(joined(f"{letter}.", option, separator="\n" if "\n" in option.text else " "))
    return joined(*lines, separator="\n")


def question(
    scene_data: SceneData,
    template: str,
    reply: str,
    example: str,
    stochastic_note: str = "Whatever chance does, only one option is possible.",
    **fields: Observation | str,
) -> list[Message]:
    """The system, user and assistant messages of a one-turn sample.

    `fields` fill the template, and `reply` is the label. The system message shows `example` as the
    form of a reply, and adds `stochastic_note` in a stochastic environment.
    """
    scene = scene_data.scene
    note = f" {stochastic_note}" if scene.settings.stochastic else ""
    system = f"{scene.rules}\n\nReply in the form {format_reply([example])}.{note}"
    return [
        Message("system", system),
        Message("user", *fill(template, {"map": scene.overview(), **fields})),
        Message("assistant", format_reply([reply])),
    ]
