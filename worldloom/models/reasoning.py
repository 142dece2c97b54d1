"""Separating a model's reasoning from its answer, whichever way its family marks it.

Agents, judges and scorers all read replies through `split_reply`, and act only on the answer.
"""

import re
from collections.abc import Callable, Sequence, Set
from typing import NamedTuple

THINK, END_THINK = "<think>", "</think>"


class _Delimiters(NamedTuple):
    """Regular expressions for the start and the end of a block of reasoning."""

    opening: str
    closing: str
    # Whether the closing delimiter counts alone, as it must if a template can write the opening.
    may_be_prefilled: bool = True


_THINK_TAG = r"(?:\w{1,12}[:|])?(?:think|thinking|thought|scratchpad)(?:[:_]\w{1,20})?"
_HARMONY_TURN = r"(?:<\|start\|>assistant)?<\|channel\|>"
_DELIMITERS = {
    # DeepSeek, Qwen, GLM and most others; also <thinking>, <thought>, <seed:think> and <mm:think>.
    "think": _Delimiters(f"<{_THINK_TAG}>", f"</{_THINK_TAG}>"),
    "reasoning": _Delimiters("<reasoning>", "</reasoning>", may_be_prefilled=False),
    "mistral": _Delimiters(r"\[THINK\]", r"\[/THINK\]"),
    "kimi": _Delimiters("◁think▷", "◁/think▷"),
    "kimi_k3": _Delimiters(r"<\|open\|> ?think ?<\|sep\|>", r"<\|close\|> ?think ?<\|sep\|>"),
    "gemma": _Delimiters(r"<\|channel>(?:thought\n?)?", r"<channel\|>"),
    "cohere": _Delimiters(r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),
    "apertus": _Delimiters(r"<\|inner_prefix\|>", r"<\|inner_suffix\|>"),
    "plamo": _Delimiters(r"<\|plamo:begin_think:plamo\|>", r"<\|plamo:end_think:plamo\|>"),
    "open_thoughts": _Delimiters(r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),
    "muse": _Delimiters(r"to=self<\|message\|>", r"<\|eom\|>", may_be_prefilled=False),
    "harmony": _Delimiters(
        rf"{_HARMONY_TURN}(?:analysis|commentary)[^<]{{0,80}}(?:<\|message\|>)?",
        rf"(?:<\|end\|>)?{_HARMONY_TURN}final(?:.{{0,40}}?<\|message\|>)?",
    ),
    # What is left of gpt-oss's channels when a server drops special tokens.
    "bare_harmony": _Delimiters(r"\A(?-i:analysis(?=[A-Z]))", "(?-i:assistantfinal)"),
    "granite": _Delimiters(
        r"\A\s{0,9}Here(?: is|'s) my thought process:",
        r"Here(?: is|'s) my response:",
        may_be_prefilled=False,
    ),
}
_DELIMITER = re.compile(
    "|".join(
        f"(?P<open_{name}>{pair.opening})|(?P<close_{name}>{pair.closing})"
        for name, pair in _DELIMITERS.items()
    ),
    re.IGNORECASE,
)
# What some families put around the answer.
_WRAPPER = re.compile(
    r"<\|(?:return|end|eot|(?:START|END)_(?:RESPONSE|TEXT)|(?:begin|end)_of_solution)\|>"
    r"|<\|(?:open|close)\|>(?:response|message)<\|sep\|>"
    r"|(?:<\|start\|>assistant)? ?to=user<\|message\|>"
)
# Special tokens that spell delimiters together. Other models have some of them for other uses.
_SPELLINGS = (
    {"<|start|>", "<|channel|>", "<|message|>", "<|end|>"},
    {"<|start|>", "<|message|>", "<|eom|>"},
    {"<|open|>", "<|close|>", "<|sep|>"},
)


class Block(NamedTuple):
    """One block of reasoning, without its delimiters."""

    start: int  # where `text` begins in the reply
    text: str


class SplitReply(NamedTuple):
    """A reply's reasoning, and the text outside it."""

    answer: str
    blocks: Sequence[Block] = ()
    unclosed: Block | None = None  # reasoning that was still going on when the reply ended

    @property
    def has_reasoning(self) -> bool:
        """Whether the reply marks any reasoning, even an empty block."""
        return bool(self.blocks or self.unclosed)

    @property
    def starts_in_reasoning(self) -> bool:
        """Whether the reply closes reasoning that it did not open."""
        return bool(self.blocks) and self.blocks[0].start == 0


def split_reply(text: str, *, keep: str | None = None) -> SplitReply:
    """Separate reasoning from the answer.

    A closing delimiter with no opening one makes reasoning of everything before it: either the
    chat template wrote the opening, or the reasoning quoted a closing delimiter. `keep` names a tag
    that the caller asked the model for, and that is therefore part of the answer.
    """
    blocks: list[Block] = []
    outside: list[str] = []
    family, position, first = None, 0, 0
    for match in _DELIMITER.finditer(text):
        side, _, name = str(match.lastgroup).partition("_")
        passed = match.start()
        if name == keep:
            continue
        if family is None and side == "open":
            outside.append(text[position:passed])
            if not blocks and not outside[0].strip():
                first = match.end()
            family, position = name, match.end()
        elif side == "close" and family == name:
            blocks.append(Block(position, text[position:passed]))
            family, position = None, match.end()
        elif side == "close" and family is None and _DELIMITERS[name].may_be_prefilled:
            blocks, outside, position = [Block(first, text[first:passed])], [], match.end()
    unclosed = Block(position, text[position:]) if family else None
    answer = "".join(outside) + ("" if family else text[position:])
    return SplitReply(_WRAPPER.sub("", answer) if blocks else answer, blocks, unclosed)


def with_think_tags(reply: SplitReply, delimiters: tuple[str, str] = (THINK, END_THINK)) -> str:
    """The reply as text, with all of its reasoning first."""
    opening, closing = delimiters
    closed = "".join(f"{opening}{block.text}{closing}" for block in reply.blocks)
    return closed + reply.answer + (opening + reply.unclosed.text if reply.unclosed else "")


def replace_delimiters(text: str, replacement: Callable[[str], str]) -> str:
    """The text with each delimiter of reasoning rewritten."""
    return _DELIMITER.sub(lambda match: replacement(match[0]), text)


def delimiter_tokens(special: Set[str]) -> set[str]:
    """Those of a model's special tokens that mark reasoning, and so must survive decoding."""
    whole = {token for token in special if _DELIMITER.fullmatch(token)}
    return whole.union(*(tokens for tokens in _SPELLINGS if tokens <= special))


def prefilled_opening(prompt: str) -> str:
    """The opening delimiter with which a chat template ends a prompt, or an empty string."""
    tail = prompt[-100:]
    for match in _DELIMITER.finditer(tail):
        if str(match.lastgroup).startswith("open_") and not tail[match.end() :].strip():
            return tail[match.start() :]
    return ""


def continuation(opening: str, text: str) -> str:
    """What follows a prompt that ends with `opening`, so that the assistant's turn reads `text`.

    The opening delimiter is not repeated. Text with no reasoning closes the block at once, or it
    would be reasoning itself.
    """
    if not opening:
        return text
    reply, delimiters = split_reply(text), (opening.strip(), _closing_of(opening.strip()))
    if not reply.has_reasoning:
        return f"{delimiters[1]}{text}"
    return with_think_tags(reply, delimiters).lstrip().removeprefix(delimiters[0]).lstrip("\n")


def with_opening(opening: str, text: str) -> str:
    """A whole reply, given what a model wrote after a prompt that ends with `opening`."""
    return opening + without_opening(opening, text)


def without_opening(opening: str, prefix: str) -> str:
    """The start of a reply, after a prompt that ends with `opening`. It may stop inside a block."""
    match = _DELIMITER.match(prefix.lstrip()) if opening else None
    if match and str(match.lastgroup).startswith("open_"):
        return prefix.lstrip()[match.end() :].lstrip("\n")
    return prefix


def _closing_of(opening: str) -> str:
    if opening.startswith("<|channel>"):
        return "<channel|>"
    if opening.endswith("<|message|>"):
        is_harmony = "<|channel|>" in opening
        return "<|end|><|start|>assistant<|channel|>final<|message|>" if is_harmony else "<|eom|>"
    pairs = {"open": "close", "START": "END", "begin": "end", "prefix": "suffix"}
    for first, last in pairs.items():
        if first in opening and opening.startswith("<|"):
            return opening.replace(first, last, 1)
    return f"{opening[0]}/{opening[1:]}"
