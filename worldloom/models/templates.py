"""What differs between Hugging Face models' chat templates and tokenizers."""

from collections.abc import Sequence
from typing import Any

from worldloom.core.observations import Message
from worldloom.models.call_syntax import PROBE_CALLS, PROBE_TOOLS
from worldloom.models.calls import CALL, END_CALL, write_calls
from worldloom.models.chat import chat_of
from worldloom.models.reasoning import delimiter_tokens

_PROBE = [Message("system", "Keep to the rules."), Message("user", "Hello.")]


def takes_system_message(processor: Any, *, always_parts: bool) -> bool:
    """False if the chat template raises an error at a system message, or leaves it out."""
    chat = chat_of(_PROBE, lambda data: {}, always_parts=always_parts)
    try:
        text = processor.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
    except Exception:  # a template can raise anything
        return False
    return _PROBE[0].content in text


def takes_tools(processor: Any, *, always_parts: bool) -> bool:
    """Whether the chat template writes tools, calls and results."""
    called = [Message("assistant", write_calls(PROBE_CALLS[:1])), Message("tool", "RESULT")]
    chat = chat_of([_PROBE[1], *called], lambda data: {}, always_parts=always_parts, arguments=dict)
    try:
        text = processor.apply_chat_template(
            chat, tools=PROBE_TOOLS, add_generation_prompt=True, tokenize=False
        )
    except Exception:  # a template can raise anything
        return False
    return all(word in text for word in ("DESCRIPTION", "VALUE_A", "RESULT"))


def hidden_tokens(tokenizer: Any) -> frozenset[int]:
    """The special tokens to leave out of a reply: all but those that mark reasoning or a call."""
    special = {id: t.content for id, t in tokenizer.added_tokens_decoder.items() if t.special}
    delimiters = delimiter_tokens(set(special.values())) | {CALL, END_CALL}
    return frozenset(id for id, token in special.items() if token not in delimiters)


def decode(tokenizer: Any, tokens: Sequence[int], hidden: frozenset[int]) -> str:
    """A reply's text, without the `hidden` tokens."""
    visible = [token for token in tokens if token not in hidden]
    return tokenizer.decode(visible, skip_special_tokens=False, clean_up_tokenization_spaces=False)
