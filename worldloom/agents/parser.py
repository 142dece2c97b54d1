"""Reading an episode's replies, live or stored, under its rules."""

from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from worldloom.agents.formats import Reply
from worldloom.agents.replies import (
    format_actions,
    most_actions,
    parse_actions,
    parse_calls,
    reply_fields,
)
from worldloom.agents.rules import Rules
from worldloom.core.environment import BadActionError, Scene, is_answer
from worldloom.core.errors import InputError
from worldloom.core.observations import IMAGE
from worldloom.core.settings import Json
from worldloom.core.tools import Tool
from worldloom.models.calls import calls_in, write_calls
from worldloom.models.client import INCOMPLETE, Completion
from worldloom.models.reasoning import SplitReply

DEFAULT_RULES = Rules()
_CACHE_SIZE, _LONGEST_CACHED = 200, 100


class ParsedReply(NamedTuple):
    """A well-formed reply."""

    fields: Reply
    actions: list[str]
    tools: Sequence[Tool] = ()  # the tool of each action, if the reply calls tools


# Scripted agents give the same few short replies again and again, so a scene parses each once.
_CACHES: WeakKeyDictionary[Scene, dict[str, ParsedReply]] = WeakKeyDictionary()


class ReplyParser:
    """Each method returns a reply's fields and actions, or why the reply is malformed."""

    def __init__(self, scene: Scene, rules: Rules) -> None:
        self._scene, self._rules = scene, rules
        self._cache = _CACHES.setdefault(scene, {}) if rules is DEFAULT_RULES else {}

    def parse(self, reply: str) -> ParsedReply | str:
        return self._cache.get(reply) or self._parse(reply)

    def parse_completion(self, reply: Completion) -> ParsedReply | str:
        """A reply that was cut off counts only if it holds a whole action outside its reasoning."""
        if reply.has_tool_calls and not self._rules.calls_tools:
            raise InputError(
                "the model replied with a tool call, which this reply format does not read; set "
                "`rules: {replies: tool_calls}`, and give the model no `tools` of your own"
            )
        if not reply.incomplete:
            return self.parse(reply.text)
        parsed = self.parse(reply.text) if reply.is_cut_outside_reasoning else reply.incomplete
        if isinstance(parsed, str) or (self._rules.calls_tools and not parsed.tools):
            return reply.incomplete
        return parsed

    def parse_stored(self, step: Json, answers_left: int) -> ParsedReply | str:
        """The reading of a stored reply that agrees with its row, or else the usual reading.

        The first release did not separate reasoning, so its rows took the whole reply as the
        answer. The wording of an error is not compared.
        """
        reply, error, actions = step["reply"], step["error"], list(step["actions"] or ())
        if error in (self._too_long, *INCOMPLETE.values()):  # which the stored text cannot show
            return error
        default = self.parse(reply)
        is_plain = not (
            isinstance(default, str) or self._rules.replies or default.actions != actions
        )
        if error is None and is_plain:
            return default
        parses = [default, self._parse(reply, SplitReply(reply))]
        if error is not None:
            return error if any(isinstance(parsed, str) for parsed in parses) else default
        without_format_reward = (0, self._scene.settings.format_rewards.answer)
        had_stray_text = dict(step["rewards"]).get("format") in without_format_reward

        def distance(parsed: ParsedReply) -> tuple[int, bool]:
            # A row lacks an answer that was to be checked again, and any action after the end.
            count = len(parsed.actions) - answers_early(parsed.actions, answers_left)
            return count, parsed.fields.has_stray_text != had_stray_text

        well_formed = (parsed for parsed in parses if not isinstance(parsed, str))
        agreeing = (r for r in well_formed if r.actions[: len(actions)] == actions)
        return min(agreeing, key=distance, default=default)

    @property
    def _too_long(self) -> str:
        return f"it has too many characters, and may have at most {self._rules.longest_reply}"

    def _parse(self, reply: str, split: SplitReply | None = None) -> ParsedReply | str:
        if len(reply) > self._rules.longest_reply:
            return self._too_long
        if IMAGE in (unescaped(reply) if self._rules.calls_tools else reply):
            return "it holds the mark that stands for an image"
        try:
            parsed = self._read(reply, split)
        except BadActionError as error:
            return without_image_marks(str(error))  # it may quote the reply
        if not split and len(self._cache) < _CACHE_SIZE and len(reply) <= _LONGEST_CACHED:
            self._cache[reply] = parsed
        return parsed

    def _read(self, reply: str, split: SplitReply | None) -> ParsedReply:
        scene = self._scene
        if self._rules.calls_tools:
            reasoning, actions, tools = parse_calls(reply, scene)
            return ParsedReply(Reply(format_actions(actions), reasoning=reasoning), actions, tools)
        try:
            fields = reply_fields(reply, self._rules.replies, split, scene)
        except BadActionError as error:
            if not calls_in(reply).calls:
                raise
            raise BadActionError(f"{error}; tool calls need `replies: tool_calls`") from None
        return ParsedReply(fields, parse_actions(fields.answer, scene, most_actions(scene)))


def answers_early(actions: Sequence[str], answers_left: int) -> bool:
    """Whether the actions end with an answer that must be checked again."""
    return answers_left > 1 and is_answer(actions[-1])


def unescaped(reply: str) -> str:
    """A reply whose calls hide no mark or special token in a JSON escape."""
    text, calls = calls_in(reply) if "\\u" in reply else (reply, ())
    return write_calls(calls, text)


def without_image_marks(reply: str) -> str:
    """A reply that can stand in a conversation, where every mark must have its image."""
    return reply.replace(IMAGE, "[image]")
