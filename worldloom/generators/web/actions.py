"""A web agent's actions. Texts are JSON strings in the canonical form, so they may be anything."""

import json
import re
from collections.abc import Collection
from typing import NamedTuple

from worldloom.core.environment import BadActionError
from worldloom.core.errors import suggest
from worldloom.core.settings import Json

FORMS = {
    "click": "click(N)",
    "type": 'type(N, "TEXT")',
    "scroll": "scroll(up) or scroll(down)",
    "back": "back",
    "search": 'search("WORDS")',
    "answer": 'answer("TEXT")',
}
_CONTROL, _TEXT = {"type": "integer"}, {"type": "string"}
# The JSON schemas of each verb's arguments, as a tool takes them.
PARAMETERS: dict[str, Json] = {
    "click": {"control": _CONTROL},
    "type": {"control": _CONTROL, "text": _TEXT},
    "scroll": {"direction": {"type": "string", "enum": ["up", "down"]}},
    "back": {},
    "search": {"words": _TEXT},
    "answer": {"text": _TEXT},
}
_LONGEST_TEXT = 10_000
_MARK = r"\[?(?P<mark>\d{1,6})\]?"
_ARGUMENTS = {
    "click": rf"\(\s*{_MARK}\s*\)",
    "type": rf"\(\s*{_MARK}\s*,(?P<text>.*)\)",
    "scroll": r"""\(\s*["']?(?P<text>up|down)["']?\s*\)""",
    "back": r"(?:\(\s*\))?",
    "search": r"\((?P<text>.*)\)",
    "answer": r"\((?P<text>.*)\)",
}
_ANOTHER = re.compile(
    rf"(?:^back|\))(?:\s*+[|;]|[^\S\n]*+\n)\s*+(?:{'|'.join(FORMS)})\b", re.IGNORECASE
)


class Action(NamedTuple):
    verb: str
    mark: int = 0
    text: str = ""

    def __str__(self) -> str:
        # No text may pass for a tag of the reply around it.
        text = json.dumps(self.text, ensure_ascii=False).replace("<", "\\u003c")
        arguments = {"click": self.mark, "type": f"{self.mark}, {text}", "scroll": self.text}
        return "back" if self.verb == "back" else f"{self.verb}({arguments.get(self.verb, text)})"


BACK, UP, DOWN = Action("back"), Action("scroll", text="up"), Action("scroll", text="down")


def parse_action(written: str, verbs: Collection[str] = FORMS) -> Action:
    written = written.strip()
    name = re.split(r"\W", written[:40], maxsplit=1)[0]
    if (verb := name.lower()) not in verbs:
        raise BadActionError(f"'{name}' is not an action; {suggest(name, verbs)}")
    rest = written[len(name) :].lstrip()
    match = re.fullmatch(_ARGUMENTS[verb], rest, re.IGNORECASE | re.DOTALL | re.ASCII)
    given = match.groupdict() if match else {}
    text, is_exact = _unquoted(given.get("text", "").strip())
    if not is_exact and _ANOTHER.search(written):
        raise BadActionError("a turn takes one action")
    if match is None or (verb in ("search", "answer") and not text.strip()):
        raise BadActionError(f"write it as {FORMS[verb]}")
    if len(text) > _LONGEST_TEXT or re.search("[\ud800-\udfff]", text):
        raise BadActionError(f"its text must be at most {_LONGEST_TEXT:,} whole characters")
    return Action(verb, int(given.get("mark", 0)), text.lower() if verb == "scroll" else text)


def _unquoted(text: str) -> tuple[str, bool]:
    """The text, and whether it was one proper string. Quotes may be left out, or be sloppy."""
    if len(text) < 2 or text[0] != text[-1] or text[0] not in "\"'":
        return text, False
    try:
        return json.loads(text, strict=False), True
    except ValueError:
        return text[1:-1], False
