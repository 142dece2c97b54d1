"""Asking a model through its replicas."""

import io
import re
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from PIL import Image

from worldloom.core.errors import InputError
from worldloom.core.observations import IMAGE, Drawing, Message, Picture
from worldloom.core.settings import Json
from worldloom.models.client import Ability, Client, Completion, Request, RequestError, TooLongError
from worldloom.models.openai import OpenAI
from worldloom.models.openai.dialect import GREETING, Dialect, part_of
from worldloom.models.openai.http import (
    BrokenError,
    Connection,
    HttpError,
    RefusedError,
    SetupError,
)
from worldloom.models.openai.replicas import Replicas
from worldloom.models.openai.versions import admit

_OVERFLOW = re.compile(
    r"context[ _](length|size|window|limit)|maximum (model|prompt) length|too long"
    r"|too many (input )?tokens|reduce the length|exceed\w* (the )?(model )?token limit"
    r"|(input|prompt) (tokens?|length)\b.{0,60}\b(exceed|longer than)|max_new_tokens` must be <=",
    re.IGNORECASE,
)
_TOKENS_AROUND = 16  # at most, that a chat template puts around a message
_IMAGE_SLACK = 2  # tokens, as those beside an image may be cut otherwise than in the test
_NO_SCORES = "leaves the prompt's log-probabilities out of its answers; vLLM gives them"
_PROMPTS_PER_REQUEST = 16

T = TypeVar("T")


class OpenAIClient(Client):
    model: OpenAI

    def __init__(self, model: OpenAI) -> None:
        super().__init__(model)
        key = model.api_key.get_secret_value().strip() if model.api_key else None
        self._servers = [Connection(u, key, model.timeout, model.concurrency) for u in model.urls]
        self._replicas = Replicas(self._servers, model.patience, self._admit, self._test)
        self._dialects: dict[Connection, Dialect] = {}
        self._first: Completion | None = None  # what the first replica to answer had to give
        self._image_lengths: dict[tuple[int, int], int] = {}
        self._sees_images = False
        self._measuring, self._testing = threading.Lock(), threading.Lock()

    def sample(self, request: Request) -> Completion:
        self._check_sees(request.messages)
        completion = self._ask(partial(self._sample, request), request.messages)
        # A server with no tokenizer tells a prompt's length only now.
        request.check_fits(completion.prompt_length or 0, None)
        return completion

    def force(
        self, messages: Sequence[Message], prefix: str, continuations: Sequence[str]
    ) -> list[list[float]]:
        self._check_sees(messages)
        return self._ask(partial(_score, self.model, messages, prefix, continuations), messages)

    def lacks(self, ability: Ability | None) -> str | None:
        """Waits for one replica, and asks each of the others that answers at once."""
        cause = self._ask(partial(self._lacks, ability), GREETING)
        for server in self._servers if ability and len(self._servers) > 1 else ():
            with suppress(HttpError):
                dialect = Dialect(self.model, server, admit(self.model, server))
                cause = cause or self._lacks(ability, server, dialect)
        return cause

    def _ask(self, request: Callable[[Connection, Dialect], T], messages: Sequence[Message]) -> T:
        start = "".join(m.content + "".join(p.key for p in m.pictures) for m in messages[:2])
        try:
            return self._replicas.ask(lambda at: request(at, self._dialects[at]), start)
        except RefusedError as error:
            is_long = error.status == 413 or _OVERFLOW.search(str(error))
            kind = TooLongError if is_long else RequestError
            raise kind(f"the server refused a request ({error})") from error

    def _check_sees(self, messages: Sequence[Message]) -> None:
        """Only now is it known that there are images, which a server might drop unseen."""
        if not self._sees_images and any(message.pictures for message in messages):
            with self._testing:
                if not self._sees_images and (cause := self.lacks("images")):
                    raise InputError(f"the model is to be shown images, but {cause}")
                self._sees_images = True

    def _admit(self, server: Connection) -> None:
        dialect = Dialect(self.model, server, admit(self.model, server))
        self._first = self._first or dialect.greeting
        self._check_reports(dialect.greeting)
        self._dialects[server] = dialect

    def _test(self, server: Connection) -> None:
        self._dialects[server].greet(server)

    def _check_reports(self, completion: Completion) -> None:
        """A run must not hold the tokens of some replicas' replies and not of others'."""
        for ability in ("token ids", "log-probabilities"):
            if self._first and _reports(self._first, ability) and not _reports(completion, ability):
                raise SetupError(f"it leaves out the {ability} that were given before")

    def _sample(self, request: Request, server: Connection, dialect: Dialect) -> Completion:
        if request.tools:
            dialect.check_tools(server)
        if dialect.has_tokenizer and (request.token_budget or dialect.context_length):
            self._check_fits(request, server, dialect)
        seed = request.seed % 2**31  # which every server takes
        sampling = {"temperature": request.temperature, "top_p": request.top_p, "seed": seed}
        completion = dialect.sample(
            server, request.messages, request.max_tokens, tools=request.tools, **sampling
        )
        if completion.answer:
            self._check_reports(completion)
        return completion

    def _check_fits(self, request: Request, server: Connection, dialect: Dialect) -> None:
        """No token is shorter than a byte, which spares most prompts from being counted."""
        pictures = (picture for message in request.messages for picture in message.pictures)
        image_tokens = sum(self._image_length(picture, server, dialect) for picture in pictures)
        texts = [Message(role, text.replace(IMAGE, "")) for role, text, _ in request.messages]
        upper_bound = sum(len(message.content.encode()) + _TOKENS_AROUND for message in texts)
        upper_bound += dialect.greeting.prompt_length or 0
        if not request.tools:  # about which a template may write any amount
            with suppress(TooLongError):
                return request.check_fits(image_tokens + upper_bound, dialect.context_length)
        exact = len(dialect.prompt_tokens(server, texts, tools=request.tools))
        # A result's images are sent in a further message, which `texts` lack.
        exact += _TOKENS_AROUND * sum(len(m.pictures) for m in request.messages if m.role == "tool")
        return request.check_fits(image_tokens + exact, dialect.context_length)

    def _image_length(self, picture: Picture, server: Connection, dialect: Dialect) -> int:
        """Its tokens, which one request measures for all images of its size."""
        size = Image.open(io.BytesIO(picture.draw().data)).size
        with self._measuring:
            if size not in self._image_lengths:
                longer = dialect.greet(server, _greeting_with(picture)).prompt_length or 0
                plain = dialect.greeting.prompt_length or 0
                self._image_lengths[size] = longer - plain + _IMAGE_SLACK
        return self._image_lengths[size]

    def _lacks(self, ability: Ability | None, server: Connection, dialect: Dialect) -> str | None:
        if ability == "images":
            try:
                length = dialect.greet(server, _greeting_with(Picture("test", _grey))).prompt_length
            except (RefusedError, BrokenError) as error:
                if error.status == 408:
                    raise
                dialect.greet(server)  # which fails too if the server is unwell
                return f"{server.url} refuses them ({error})"
            is_blind = length is not None and length <= (dialect.greeting.prompt_length or 0)
            return f"{server.url} passes over them" if is_blind else None
        if ability == "prompt log-probabilities":
            body = dialect.body(GREETING, 1, prompt_logprobs=0)
            with suppress(RefusedError):
                logprobs = server.ask("chat/completions", body).get("prompt_logprobs")
                if logprobs and dialect.scores_prompts:
                    return None
            return f"{server.url} {_NO_SCORES}"
        if ability and not _reports(dialect.greeting, ability):
            return f"{server.url} leaves them out of its answers; vLLM gives them"
        return None


def _reports(reply: Completion, ability: str) -> bool:
    return bool(reply.tokens and reply.prompt_tokens if ability == "token ids" else reply.logprobs)


def _greeting_with(picture: Picture) -> list[Message]:
    return [Message("user", GREETING[0].content + IMAGE, (picture,))]


def _grey() -> Drawing:
    Image.new("RGB", (64, 64), "grey").save(file := io.BytesIO(), "png")
    return Drawing(file.getvalue())


def _score(
    model: OpenAI,
    messages: Sequence[Message],
    prefix: str,
    continuations: Sequence[str],
    server: Connection,
    dialect: Dialect,
) -> list[list[float]]:
    if not dialect.scores_prompts:
        raise InputError(f"{server.url} cannot score text: it {_NO_SCORES}")
    endings = [dialect.tokens(server, text) for text in continuations]
    responses: list[Json] = []
    if any(message.pictures for message in messages):
        # Only the chat API takes images, and it takes text, not tokens.
        continuing: Json = {"continue_final_message": True, "add_generation_prompt": False}
        for text in continuations:
            chat = [*messages, Message("assistant", prefix + text)]
            body = dialect.body(chat, 1, prompt_logprobs=0, **continuing)
            responses.append(server.ask("chat/completions", body))
    else:
        start = dialect.prompt_tokens(server, messages, prefix)
        for first in range(0, len(endings), _PROMPTS_PER_REQUEST):
            prompts = [start + ending for ending in endings[first : first + _PROMPTS_PER_REQUEST]]
            body = {"model": model.version, "prompt": prompts, "max_tokens": 1}
            answer = server.ask("completions", body | {"prompt_logprobs": 0})
            responses += sorted(part_of(answer, "choices"), key=lambda choice: choice["index"])
    return [_last_scores(answer, len(end)) for answer, end in zip(responses, endings, strict=True)]


def _last_scores(answer: Json, count: int) -> list[float]:
    positions = (answer.get("prompt_logprobs") or [])[-count:]
    if len(positions) < count or not all(positions):
        raise SetupError(f"it {_NO_SCORES}")
    # With no alternatives asked for, each place holds only the token that stands there.
    return [next(iter(position.values()))["logprob"] for position in positions]
