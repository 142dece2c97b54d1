"""Scoring given text through vLLM's prompt log-probabilities."""

from collections.abc import Sequence

from worldloom.core.errors import InputError
from worldloom.core.observations import Message
from worldloom.core.settings import Json
from worldloom.models.openai import OpenAI
from worldloom.models.openai.dialect import Dialect, part_of
from worldloom.models.openai.http import Connection, UnfitError

NO_SCORES = "leaves the prompt's log-probabilities out of its answers; vLLM gives them"
_PROMPTS_PER_REQUEST = 16


def force(
    model: OpenAI,
    messages: Sequence[Message],
    prefix: str,
    continuations: Sequence[str],
    server: Connection,
    dialect: Dialect,
) -> list[list[float]]:
    if not dialect.scores_prompts:
        raise InputError(f"{server.url} cannot score text: it {NO_SCORES}")
    endings = [dialect.tokens(server, text) for text in continuations]
    told: list[Json] = []
    if any(message.pictures for message in messages):
        # Only the chat API takes pictures, and it takes text, not tokens.
        go_on = {"continue_final_message": True, "add_generation_prompt": False}
        for text in continuations:
            chat = [*messages, Message("assistant", prefix + text)]
            body = dialect.body(chat, 1, prompt_logprobs=0, **go_on)
            told.append(server.ask("chat/completions", body))
    else:
        start = dialect.prompt_tokens(server, messages, prefix)
        for first in range(0, len(endings), _PROMPTS_PER_REQUEST):
            prompts = [start + ending for ending in endings[first : first + _PROMPTS_PER_REQUEST]]
            body = {"model": model.version, "prompt": prompts, "max_tokens": 1}
            answer = server.ask("completions", body | {"prompt_logprobs": 0})
            told += sorted(part_of(answer, "choices"), key=lambda choice: choice["index"])
    return [_last_scores(answer, len(end)) for answer, end in zip(told, endings, strict=True)]


def _last_scores(answer: Json, count: int) -> list[float]:
    places = (answer.get("prompt_logprobs") or [])[-count:]
    if len(places) < count or not all(places):
        raise UnfitError(f"it {NO_SCORES}")
    # With no alternatives asked for, each place holds only the token that stands there.
    return [next(iter(place.values()))["logprob"] for place in places]
