"""Stored rows as a model's inputs, with the places of the tokens to learn."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress, groupby
from typing import Any, NamedTuple

from worldloom.core.errors import InputError
from worldloom.core.observations import IMAGE, Drawing, Message, Picture
from worldloom.core.settings import Json
from worldloom.models.calls import END_CALL, calls_in, write_calls
from worldloom.models.chat import messages_of
from worldloom.models.pretrained import TOKEN_TYPES, Encoder, Prompt, Tools, torch
from worldloom.models.reasoning import END_THINK, THINK, continuation, split_reply, with_think_tags
from worldloom.storage.loader import Loader
from worldloom.storage.loss_masks import target_positions
from worldloom.training.huggingface.settings import HuggingFace

_PLACEHOLDER = "PLACEHOLDER"
# Why a row may be left out, and what to say if all are.
SKIP_REASONS = {
    "too_long": "they are longer than `max_length`; raise it, or give the agent a `window`",
    "without_tokens": "they hold no tokens; the agent must be a model that reports its token ids",
    "with_media_tokens": "their replies hold the tokens that stand for images",
}


class TokenSequence(NamedTuple):
    """What one pass through the model reads. A row has several if its turns do not share one."""

    prompt: Prompt  # replies included
    positions: list[int]  # of the tokens to learn


class SkippedRowError(Exception):
    """A row that is left out. The message is a key of SKIP_REASONS."""


def contexts_of(row: Json, encoder: Encoder, max_length: int | None) -> list[TokenSequence]:
    """A row is never cut, since a cut could fall inside an image or take away the goal."""
    read = _from_tokens if "tokens" in row else _from_messages
    contexts = [context for context in read(row, encoder) if context.positions]
    if not contexts:
        raise SkippedRowError("without_tokens")
    if max_length and any(len(context.prompt.tokens) > max_length for context in contexts):
        raise SkippedRowError("too_long")
    return contexts


def _from_messages(sample: Json, encoder: Encoder) -> list[TokenSequence]:
    """Each target follows the very prompt that a policy would be given in its place."""
    messages, contexts = messages_of(sample["messages"], sample["images"]), list[TokenSequence]()
    tools = json.loads(sample.get("tools") or "null")
    for number in target_positions(sample):
        prompt = encoder.encode(messages[:number], tools=tools)
        reply = _reply(messages[number], tools, encoder)
        positions = [*range(len(prompt.tokens), len(prompt.tokens) + len(reply))]
        known = contexts[-1].prompt.tokens if contexts else None
        if known and prompt.tokens[: len(known)] == known:
            positions = contexts.pop().positions + positions
        contexts.append(TokenSequence(prompt.followed_by(reply), positions))
    return contexts


def _reply(reply: Message, tools: Tools, encoder: Encoder) -> list[int]:
    """What follows the prompt, up to the token that ends the turn.

    The chat template's own text is used if it continues the prompt and keeps all of the reply.
    Thinking templates often drop reasoning from a past turn, or open it only in the prompt.
    """
    [reply] = encoder.marks.defused([reply])
    content, calls = calls_in(reply.content) if tools and encoder.has_tools else (reply.content, ())
    parts = split_reply(content)
    content = with_think_tags(parts) if parts.starts_in_reasoning else content
    prompt, whole = encoder.exchange(write_calls(calls, content), tools)
    text = whole.removeprefix(prompt)
    # Some families make a call in a channel that looks like reasoning, and is never closed.
    is_closed = not split_reply(encoder.opening + text).unclosed or (calls and not encoder.opening)
    pieces = (parts.answer, *(block.text for block in parts.blocks))
    if whole.startswith(prompt) and is_closed and all(piece.strip() in text for piece in pieces):
        return _ended(text, encoder)
    # Some templates write a header, such as a channel's name, between prompt and reply.
    head, _, tail = encoder.exchange(_PLACEHOLDER, tools)[1].rpartition(_PLACEHOLDER)
    header = head.removeprefix(prompt) if head.startswith(prompt) else ""
    header = "" if calls or encoder.opening or split_reply(header).has_reasoning else header
    ending = encoder.spelt_calls(calls, tools) if calls else tail
    return _ended(header + continuation(encoder.opening, content) + ending, encoder)


def _ended(text: str, encoder: Encoder) -> list[int]:
    """The tokens of a turn, up to its last special one, or with the model's end token added."""
    tokens, added = encoder.tokens(text), encoder.tokenizer.added_tokens_decoder
    ends = [i for i, token in enumerate(tokens) if token in added and added[token].special]
    if ends and added[tokens[ends[-1]]].content not in (THINK, END_THINK, END_CALL):
        return tokens[: ends[-1] + 1]
    return [*encoder.tokens(text.rstrip()), encoder.tokenizer.eos_token_id]


def _from_tokens(trajectory: Json, encoder: Encoder) -> Iterator[TokenSequence]:
    """The stored tokens are used as they are."""
    tokens, media = trajectory["tokens"], set(encoder.media_tokens)
    if not media.isdisjoint(compress(tokens, trajectory["mask"])):
        raise SkippedRowError("with_media_tokens")
    if tokens and max(tokens) >= encoder.config.get_text_config().vocab_size:
        raise InputError(f"{trajectory['policy']} has other tokens than the `model` to train")
    for first, group in groupby(trajectory["turns"], lambda turn: turn["context"]):
        turns = list(group)
        if any(turn["start"] in (first, turn["stop"]) for turn in turns):
            raise SkippedRowError("without_tokens")
        context_tokens = tokens[first : turns[-1]["stop"]]
        pictures = [_picture(trajectory["images"][i]) for i in turns[-1]["images"]]
        positions = [i - first for turn in turns for i in range(turn["start"], turn["stop"])]
        vision = _vision(context_tokens, pictures, encoder) if pictures else {}
        yield TokenSequence(Prompt(context_tokens, vision), positions)


def _vision(tokens: list[int], pictures: Sequence[Picture], encoder: Encoder) -> dict[str, Any]:
    """The tensors for some images, which must fill just the room that the tokens leave them."""
    alone = encoder.encode([Message("user", f"{IMAGE}." * len(pictures), tuple(pictures))])
    media = set(encoder.media_tokens)
    stored, needed = (sum(token in media for token in ids) for ids in (tokens, alone.tokens))
    if stored != needed:
        raise InputError(
            f"the agent's images took {stored} tokens, and the trainer's would take {needed}; "
            "give the trainer the `processor` settings that the agent's model ran with"
        )
    vision = dict(alone.vision)
    for name in vision.keys() & TOKEN_TYPES:
        types = dict(zip(alone.tokens, vision[name][0].tolist(), strict=True))
        vision[name] = torch.tensor([[types.get(token, 0) for token in tokens]])
    return vision


def _picture(image: Json) -> Picture:
    return Picture(image["path"], lambda: Drawing(image["bytes"]))


class Example(NamedTuple):
    row: Json
    contexts: list[TokenSequence]


class Reader:
    def __init__(self, settings: HuggingFace, encoder: Encoder) -> None:
        self.skipped: Counter[str] = Counter()  # on this rank, by reason
        self._encoder = encoder
        self._max_length = settings.max_length or encoder.context_length

    def batches(self, loader: Loader) -> Iterator[list[Example]]:
        """The rest of an epoch. A batch may be empty."""
        for rows in loader:
            examples = []
            for row in (row for row in rows if not row["padding"]):
                try:
                    examples.append(Example(row, contexts_of(row, self._encoder, self._max_length)))
                except SkippedRowError as reason:
                    self.skipped[str(reason)] += 1
            yield examples
