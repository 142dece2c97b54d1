"""Reading a chat completion, in the shapes that OpenAI-compatible servers give it."""

import re
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from worldloom.core.settings import Json
from worldloom.models.calls import ToolCall, UnreadableCallError, call_block, calls_in
from worldloom.models.client import Completion
from worldloom.models.reasoning import END_THINK, THINK, split_reply

# Servers that fill several of these put the same text in each, so the first one is taken.
_REASONING_FIELDS = (
    *("reasoning_content", "reasoning", "reasoning_text", "reasoning_details"),
    *("thinking", "thinking_blocks"),
)
_REASONING_PART = re.compile("think|thought|reasoning")
_FINISH_REASONS = {
    **dict.fromkeys(("max_tokens", "max_output_tokens", "model_length"), "length"),
    "model_context_window_exceeded": "length",
    **dict.fromkeys(("eos", "eos_token", "end_turn", "stop_sequence"), "stop"),
    **dict.fromkeys(("safety", "recitation", "sensitive", "content_filtered"), "content_filter"),
}
_FAILURES = ("error", "abort", "insufficient_system_resource", "network_error")
_TAG = re.compile(r"<(/?)([a-z_]{1,30})>", re.IGNORECASE)


def read_completion(response: Json) -> Completion:
    """Reasoning that the server separated goes back before the answer, between think tags. Tool
    calls go after it, as blocks.

    Raises LookupError, TypeError, AttributeError or ValueError if the response holds no reply.
    """
    choice, usage = response["choices"][0], response.get("usage") or {}
    reason = str(choice.get("finish_reason") or "").lower() or None
    reason = _FINISH_REASONS.get(reason or "", reason)
    if reason in _FAILURES or choice.get("error"):
        raise ValueError("the server gave up on the request")
    # Gemini sends no message if the reply was withheld, or if reasoning took all of its tokens.
    message = choice.get("message") or {"content": choice.get("text") if reason else choice["text"]}
    reasoning, answer, refusal = _parts(message)
    if blocks := _call_blocks(message):  # which some servers leave in the content too
        answer = "\n".join(filter(None, (calls_in(answer).text.rstrip(), *blocks)))
    text = (f"{THINK}{reasoning}{END_THINK}" if reasoning else "") + (answer or refusal)
    entries = (choice.get("logprobs") or {}).get("content")
    tokens, prompt = choice.get("token_ids"), response.get("prompt_token_ids")
    if tokens is None and entries and all("id" in entry for entry in entries):
        tokens = [entry["id"] for entry in entries]
    logprobs = entries and [entry.get("logprob") for entry in entries]
    if logprobs and (None in logprobs or (tokens and len(logprobs) != len(tokens))):
        logprobs = None
    return Completion(
        text.encode(errors="replace").decode(),  # JSON can hold half a character, and Parquet not
        tokens,
        logprobs,
        prompt and array("i", prompt),
        usage.get("prompt_tokens") or (prompt and len(prompt)),
        usage.get("completion_tokens") or (tokens and len(tokens)),
        "refusal" if refusal else reason,
        has_tool_calls=bool(blocks),
    )


def read_message(message: Any) -> Completion:
    """An assistant message in OpenAI's form: a mapping, or the object that its client returns."""
    fields = message.model_dump() if hasattr(message, "model_dump") else dict(message)
    return read_completion({"choices": [{"message": {"content": None} | fields}]})


def reasoning_tokens(response: Json) -> int:
    """How many tokens the server says that the model spent on reasoning."""
    usage = response.get("usage") or {}
    return (usage.get("completion_tokens_details") or usage).get("reasoning_tokens") or 0


def matched_stops(response: Json, requested: Any, *, always_reports: bool) -> list[str]:
    """The stop strings that may have ended a reply: the one reported, or else those requested."""
    choice = response["choices"][0]
    reported = choice.get("stop_reason") or choice.get("matched_stop")
    if isinstance(reported, str) and reported.lower() not in ("stop", *_FINISH_REASONS):
        return [reported]
    if isinstance(reported, int) or always_reports:  # the model ended the reply itself
        return []
    return [requested] if isinstance(requested, str) else list(requested or ())


def with_stop_restored(text: str, stops: Sequence[str]) -> str:
    """Servers remove a stop string from the text. Put it back if it closes an open tag.

    Any other stop string, such as the start of the next turn, is no part of the reply.
    """
    reply = split_reply(text)
    if reply.unclosed:
        return text
    last = {name.lower(): is_closing for is_closing, name in _TAG.findall(reply.answer)}
    for closing in reversed([f"</{name}>" for name, is_closing in last.items() if not is_closing]):
        for stop in stops:
            if (start := stop.lower().find(closing)) >= 0:
                return text + stop[: start + len(closing)]
            if stop.strip() and closing.startswith(stop.strip().lower()):
                return text + closing
    return text


def _parts(message: Json) -> tuple[str, str, str]:
    """A message's reasoning, answer and refusal."""
    content = message.get("content") or []
    reasoning, answer, refusal = "", "", message.get("refusal") or ""
    for part in content if isinstance(content, list) else [content]:
        kind = "text" if isinstance(part, str) else part.get("type") or "text"
        if _REASONING_PART.search(kind) or (isinstance(part, dict) and part.get("thought")):
            reasoning += "".join(_texts(part))
        elif kind == "refusal":
            refusal += "".join(_texts(part))
        elif kind in ("text", "output_text"):
            answer += "".join(_texts(part))
    fields = ("".join(_texts(message.get(name))) for name in _REASONING_FIELDS)
    return next(filter(None, fields), reasoning), answer, refusal


def _call_blocks(message: Json) -> list[str]:
    """A call that cannot be read is kept as it came, and makes its turn malformed."""
    functions = [call.get("function", call) for call in message.get("tool_calls") or ()]
    blocks = []
    for function in functions or filter(None, [message.get("function_call")]):
        with suppress(UnreadableCallError):
            function = ToolCall.of(function)._asdict()
        blocks.append(call_block(function))
    return blocks


def _texts(value: Any) -> Iterator[str]:
    """The readable text in nested parts. Signatures and encrypted reasoning are left out."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for part in value:
            yield from _texts(part)
    elif isinstance(value, dict):
        keys = ("text", "thinking", "reasoning", "content", "summary", "refusal", "value")
        yield from _texts(next(filter(None, map(value.get, keys)), None))
