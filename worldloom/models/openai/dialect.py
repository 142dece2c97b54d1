"""What a server takes and gives beyond the bare chat API, as found by asking it.

Servers pass over the fields that they do not know, so only an answer shows what they can do.
"""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from worldloom.core.errors import InputError
from worldloom.core.observations import Message
from worldloom.core.settings import Json
from worldloom.core.tools import Tool
from worldloom.models.chat import MEDIA_TOKENS, to_chat, with_tools_as_text, without_system_role
from worldloom.models.client import Completion
from worldloom.models.openai import OpenAI
from worldloom.models.openai.http import (
    BrokenError,
    Connection,
    HttpError,
    RefusedError,
    SetupError,
)
from worldloom.models.openai.responses import (
    matched_stops,
    read_completion,
    reasoning_tokens,
    with_stop_restored,
)
from worldloom.models.reasoning import prefilled_opening, split_reply, with_opening, without_opening

GREETING = [Message("user", "Hello.")]
_WITH_SYSTEM = [Message("system", "Be brief."), *GREETING]
# Strict servers refuse what they do not know. These are given up in turn.
_OPTIONAL = ("return_token_ids", "logprobs", "seed")
# These change how replies are sampled, so they are given up only if an error names them.
_SAMPLING = ("top_p", "temperature", "stop")
_OUTPUT_LIMIT = re.compile("output limit was reached", re.IGNORECASE)
_ROLE = re.compile(r"\b(system|developer|roles?)\b", re.IGNORECASE)
# Hosted reasoning models count reasoning against the limit on a reply, and most need thousands.
_REASONING_TOKENS = 8192
_EMPTY_REPLY = "(No reply.)"
_GREETING_TOOLS = [Tool("wave", "Waves a hand.").schema]
_TEMPLATE_FIELDS = ("model", "messages", "tools", "chat_template_kwargs")
_NEED_TOOLS = ("tool_choice", "parallel_tool_calls")  # servers refuse these with no `tools`

_log = logging.getLogger("worldloom")


class Dialect:
    def __init__(self, model: OpenAI, server: Connection, card: Json) -> None:
        self._model = model
        self._limit_field = "max_tokens"
        self._dropped: set[str] = set()
        self._banned: dict[str, int] = {}
        self._program = card.get("owned_by")
        self._is_known = self.has_tokenizer = self._program in ("vllm", "llamacpp")
        self.context_length = card.get("max_model_len") or (card.get("meta") or {}).get("n_ctx")
        self._reasons = False
        self._has_system_role: bool | None = None  # unknown until a system message has been sent
        self._shows_tools: bool | None = None  # unknown until there are tools to offer
        self._opening = ""  # of reasoning, if the chat template writes it
        self._prefills_nothing = False  # known only if the server shows its chat template's output
        self._replies_start_in_reasoning = False  # as seen in replies, where no template is shown
        self.greeting = self._negotiate(server)
        try:
            media_ids = [self.tokens(server, text) for text in MEDIA_TOKENS if self.has_tokenizer]
        except SetupError:  # a gateway may pass on the API alone
            self.has_tokenizer, media_ids = False, []
        self._banned = {str(tokens[0]): -100 for tokens in media_ids if len(tokens) == 1}
        if self.has_tokenizer:
            self._inspect_template(server)

    @property
    def scores_prompts(self) -> bool:
        return self._program == "vllm" and self.has_tokenizer

    def body(
        self,
        messages: Sequence[Message],
        max_tokens: int,
        tools: Sequence[Json] | None = None,
        **fields: Any,
    ) -> Json:
        if tools and self._shows_tools is False:
            messages, tools = with_tools_as_text(messages, tools), None
        if self._has_system_role is False:
            messages = without_system_role(messages)
        if not self._is_known:  # some services refuse a conversation with an empty message
            messages = [
                m._replace(content=_EMPTY_REPLY) if m.role == "assistant" and not m.content else m
                for m in messages
            ]
        body: Json = {
            "model": self._model.version,
            "messages": to_chat(messages, "openai", tools),
            "tools": tools or None,
            self._limit_field: max_tokens,
            "logprobs": True,
            "return_token_ids": True,
            "logit_bias": self._banned or None,
        }
        if self._is_known:  # its own defaults may narrow the choice
            body |= {"top_k": 0, "min_p": 0.0, "repetition_penalty": 1.0}
            body["parallel_tool_calls"] = True
        body |= fields | self._model.extra_body
        if not body["tools"]:
            body |= dict.fromkeys(_NEED_TOOLS)
        return {k: value for k, value in body.items() if not (value is None or k in self._dropped)}

    def sample(
        self, server: Connection, messages: Sequence[Message], max_tokens: int, **fields: Any
    ) -> Completion:
        """A reply. If the model turns out to have no system role, the request is sent again."""
        is_untried = self._has_system_role is not False and messages[0].role == "system"
        most = max_tokens + _REASONING_TOKENS * self._reasons
        try:
            completion = self._chat(server, self.body(messages, most, **fields))
        except (RefusedError, BrokenError) as error:
            # llama.cpp reports a template's error with status 500.
            is_suspect = isinstance(error, RefusedError) or _ROLE.search(str(error))
            if not (is_untried and is_suspect and not self._takes_system_message(server)):
                raise
            return self.sample(server, messages, max_tokens, **fields)
        if is_untried and self._has_system_role is None:
            self._has_system_role = True
        return completion

    def check_tools(self, server: Connection) -> None:
        """Find whether the chat template shows tools. If it does not, they are sent as text."""
        if self._shows_tools is not None:
            return
        try:
            offered = self._chat(server, self._greeting_body(GREETING, tools=_GREETING_TOOLS))
        except (RefusedError, BrokenError) as error:
            self.greet(server)  # which fails too if the server is unwell
            if not re.search("tool|function", str(error), re.IGNORECASE):
                raise
            raise InputError(
                f"`replies: tool_calls` offers the model tools, but {server.url} refuses them "
                f"({error}); start vLLM with --enable-auto-tool-choice and the model's "
                "--tool-call-parser, or llama.cpp with --jinja"
            ) from error
        length = offered.prompt_length
        self._shows_tools = length is None or length > (self.greeting.prompt_length or 0)

    def greet(self, server: Connection, messages: Sequence[Message] = GREETING) -> Completion:
        return self._chat(server, self._greeting_body(messages))

    def tokens(self, server: Connection, text: str, *, is_prompt: bool = False) -> list[int]:
        if self._program == "llamacpp":
            return _tokenized(server, {"content": text, "add_special": is_prompt})
        body = {"model": self._model.version, "prompt": text, "add_special_tokens": is_prompt}
        return _tokenized(server, body)

    def prompt_tokens(
        self,
        server: Connection,
        messages: Sequence[Message],
        prefix: str = "",
        tools: Sequence[Json] | None = None,
    ) -> list[int]:
        """Those of a conversation in text alone, and of the start of the next reply."""
        body, prefix = self._template_body(messages, tools), without_opening(self._opening, prefix)
        if self._program == "llamacpp":
            text = part_of(server.ask("/apply-template", body), "prompt")
            return self.tokens(server, text + prefix, is_prompt=True)
        tokens = _tokenized(server, body)
        return tokens + self.tokens(server, prefix) if prefix else tokens

    def _greeting_body(self, messages: Sequence[Message], **fields: Any) -> Json:
        fields |= {"temperature": self._model.temperature, "top_p": self._model.top_p, "seed": 0}
        few = 2 if self._is_known else 16  # some services take no lower limit
        return self.body(messages, few, **fields)

    def _template_body(
        self, messages: Sequence[Message], tools: Sequence[Json] | None = None
    ) -> Json:
        body = self.body(messages, 1, tools)
        return {k: body[k] for k in _TEMPLATE_FIELDS if k in body}

    def _chat(self, server: Connection, body: Json) -> Completion:
        try:
            answer = server.ask("chat/completions", body)
        except RefusedError as error:
            if not _OUTPUT_LIMIT.search(str(error)):
                raise
            self._reasons = True  # and its reasoning took all of its tokens
            return Completion("", finish_reason="length")
        if self._model.checkpoint and answer.get("model", body["model"]) != body["model"]:
            raise SetupError(f"it answered as {answer['model']}, not as {body['model']}")
        try:
            completion = read_completion(answer)
            stops = matched_stops(answer, body.get("stop"), always_reports=self._program == "vllm")
            is_cut = completion.finish_reason == "length"
            is_all_reasoning = is_cut and not split_reply(completion.text).answer
            # A server that states its context length is one's own, and `max_tokens` is all it gets.
            if not (self._is_known or self.context_length):
                self._reasons |= is_all_reasoning or reasoning_tokens(answer) > 0
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            quoted = server.quoted(str(answer))
            raise BrokenError(f"its answer is no chat completion: {quoted}") from error
        text = self._as_written(completion, stops)
        starts_outside = self._prefills_nothing and not self._replies_start_in_reasoning
        return completion._replace(text=text, starts_outside_reasoning=starts_outside)

    def _as_written(self, completion: Completion, stops: Sequence[str]) -> str:
        """A reply's text, with the opening delimiter and the stop string that a server omits."""
        text = completion.text
        # A server with a reasoning parser would have separated the greeting's reasoning too.
        if self._opening and self.greeting.text and not split_reply(self.greeting.text).blocks:
            text = with_opening(self._opening, text)
        reply = split_reply(text)
        self._replies_start_in_reasoning |= reply.starts_in_reasoning
        is_reasoning = self._replies_start_in_reasoning and not reply.blocks
        return text if completion.incomplete or is_reasoning else with_stop_restored(text, stops)

    def _takes_system_message(self, server: Connection) -> bool:
        if self._has_system_role is None:
            try:
                self.greet(server, _WITH_SYSTEM)
                self._has_system_role = True
            except (RefusedError, BrokenError):
                self.greet(server)  # which fails too if the server is unwell
                self._has_system_role = False
        return self._has_system_role

    def _inspect_template(self, server: Connection) -> None:
        """Find whether the chat template opens reasoning, and whether it keeps a system message."""
        longer = [Message("system", "Be brief, and keep to the rules."), *GREETING]
        with suppress(SetupError, RefusedError, BrokenError):  # a gateway may block these requests
            self._opening = prefilled_opening(self._greeting_prompt(server))
            self._prefills_nothing = not self._opening
        try:
            lengths = {len(self.prompt_tokens(server, chat)) for chat in (_WITH_SYSTEM, longer)}
            self._has_system_role = len(lengths) > 1
        except SetupError:
            pass
        except (RefusedError, BrokenError):
            self._takes_system_message(server)

    def _greeting_prompt(self, server: Connection) -> str:
        if self._program == "llamacpp":
            return part_of(server.ask("/apply-template", self._template_body(GREETING)), "prompt")
        body = {"model": self._model.version, "tokens": self.prompt_tokens(server, GREETING)}
        return part_of(server.ask("/detokenize", body), "prompt")

    def _negotiate(self, server: Connection) -> Completion:
        while True:
            try:
                return self.greet(server)
            except (RefusedError, SetupError) as error:
                if isinstance(error, SetupError) and error.status != 403:
                    raise
                if "max_completion_tokens" in str(error) and self._limit_field == "max_tokens":
                    self._limit_field = "max_completion_tokens"
                elif name := self._field_to_drop(server, error):
                    self._dropped.add(name)
                elif isinstance(error, SetupError):
                    raise
                else:
                    raise SetupError(
                        f"it refuses even a greeting ({error}); a null under `extra_body` removes "
                        "a field from every request"
                    ) from error

    def _field_to_drop(self, server: Connection, error: HttpError) -> str | None:
        """Of the fields that an error names, the one whose loss changes replies least."""
        body = self._greeting_body(GREETING)
        harmless = [name for name in _OPTIONAL if name in body]
        harmless += [name for name in ("top_p", "temperature") if body.get(name) == 1]
        for name in (*harmless, *(name for name in _SAMPLING if name in body)):
            if re.search(rf"\b{name.replace('_', '_?')}\b", str(error), re.IGNORECASE):
                if name not in harmless:
                    _log.warning("%s is sent no `%s`: it refused (%s)", server.url, name, error)
                return name
        return harmless[0] if harmless and error.status != 403 else None


def part_of(answer: Json, name: str) -> Any:
    """A gateway whose server is gone may answer with a page of its own, and status 200."""
    if name not in answer:
        raise SetupError(f"its answer holds no `{name}`")
    return answer[name]


def _tokenized(server: Connection, body: Json) -> list[int]:
    return part_of(server.ask("/tokenize", body), "tokens")
