"""What differs between Hugging Face models' chat templates and tokenizers."""

from collections.abc import Sequence
from typing import Any

from worldloom.core.observations import Message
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


def hidden_tokens(tokenizer: Any) -> frozenset[int]:
    """The special tokens to leave out of a reply's text: all but those that mark reasoning."""
    special = {id: t.content for id, t in tokenizer.added_tokens_decoder.items() if t.special}
    delimiters = delimiter_tokens(set(special.values()))
    return frozenset(id for id, token in special.items() if token not in delimiters)


def decode(tokenizer: Any, tokens: Sequence[int], hidden: frozenset[int]) -> str:
    """A reply's text, without the `hidden` tokens."""
    visible = [token for token in tokens if token not in hidden]
    return tokenizer.decode(visible, skip_special_tokens=False, clean_up_tokenization_spaces=False)
