"""What a server takes and gives beyond the bare chat API, as found by asking it.

Servers pass over the fields that they do not know, so only an answer shows what they can do.
"""

import base64
from array import array
from collections.abc import Sequence
from typing import Any

from worldloom.core.observations import Message
from worldloom.core.settings import Json
from worldloom.models.chat import MEDIA_TOKENS, chat_of
from worldloom.models.client import Completion
from worldloom.models.openai import OpenAI
from worldloom.models.openai.http import BrokenError, Connection, RefusedError, UnfitError

GREETING = [Message("user", "Hello.")]
# Strict servers refuse what they do not know. These are given up in turn.
_OPTIONAL = ("return_token_ids", "logprobs", "seed")


class Dialect:
    def __init__(self, model: OpenAI, server: Connection, card: Json) -> None:
        self._model = model
        self._limit_field = "max_tokens"
        self._dropped: set[str] = set()
        self._banned: dict[str, int] = {}
        self._program = card.get("owned_by")
        self._is_known = self.has_tokenizer = self._program in ("vllm", "llamacpp")
        self.context_length = card.get("max_model_len") or (card.get("meta") or {}).get("n_ctx")
        self.greeting = self._negotiate(server)
        try:
            spelt = [self.tokens(server, text) for text in MEDIA_TOKENS if self.has_tokenizer]
        except UnfitError:  # a gateway may pass on the API alone
            self.has_tokenizer, spelt = False, []
        self._banned = {str(tokens[0]): -100 for tokens in spelt if len(tokens) == 1}

    @property
    def scores_prompts(self) -> bool:
        return self._program == "vllm" and self.has_tokenizer

    def body(self, messages: Sequence[Message], max_tokens: int, **fields: Any) -> Json:
        body = {
            "model": self._model.version,
            "messages": chat_of(messages, _image_part),
            self._limit_field: max_tokens,
            "logprobs": True,
            "return_token_ids": True,
            "logit_bias": self._banned or None,
        }
        if self._is_known:  # its own defaults may narrow the choice
            body |= {"top_k": 0, "min_p": 0.0, "repetition_penalty": 1.0}
        body |= fields | self._model.extra_body
        return {k: value for k, value in body.items() if not (value is None or k in self._dropped)}

    def chat(self, server: Connection, body: Json) -> Completion:
        answer = server.ask("chat/completions", body)
        if self._model.checkpoint and answer.get("model", body["model"]) != body["model"]:
            raise UnfitError(f"it answered as {answer['model']}, not as {body['model']}")
        try:
            return _completion(answer)
        except (LookupError, TypeError, AttributeError) as error:
            said = server.quoted(str(answer))
            raise BrokenError(f"its answer is no chat completion: {said}") from error

    def greet(self, server: Connection, messages: Sequence[Message] = GREETING) -> Completion:
        model = self._model
        chances = {"temperature": model.temperature, "top_p": model.top_p, "seed": 0}
        few = 2 if self._is_known else 16  # some services take no lower limit
        return self.chat(server, self.body(messages, few, **chances))

    def tokens(self, server: Connection, text: str, *, is_prompt: bool = False) -> list[int]:
        if self._program == "llamacpp":
            return _tokenized(server, {"content": text, "add_special": is_prompt})
        body = {"model": self._model.version, "prompt": text, "add_special_tokens": is_prompt}
        return _tokenized(server, body)

    def prompt_tokens(
        self, server: Connection, messages: Sequence[Message], prefix: str = ""
    ) -> list[int]:
        """Those of a conversation in text alone, and of the start of the next reply."""
        body = self.body(messages, 1)
        body = {k: body[k] for k in ("model", "messages", "chat_template_kwargs") if k in body}
        if self._program == "llamacpp":
            text = part_of(server.ask("/apply-template", body), "prompt")
            return self.tokens(server, text + prefix, is_prompt=True)
        tokens = _tokenized(server, body)
        return tokens + self.tokens(server, prefix) if prefix else tokens

    def _negotiate(self, server: Connection) -> Completion:
        optional = list(_OPTIONAL)
        while True:
            try:
                return self.greet(server)
            except RefusedError as error:
                if "max_completion_tokens" in str(error) and self._limit_field == "max_tokens":
                    self._limit_field = "max_completion_tokens"
                elif optional:
                    name = next((name for name in optional if name in str(error)), optional[0])
                    optional.remove(name)
                    self._dropped.add(name)
                else:
                    raise UnfitError(f"it refuses even a greeting ({error})") from error


def part_of(answer: Json, name: str) -> Any:
    """A gateway whose server is gone may answer with a page of its own, and status 200."""
    if name not in answer:
        raise UnfitError(f"its answer holds no `{name}`")
    return answer[name]


def _tokenized(server: Connection, body: Json) -> list[int]:
    return part_of(server.ask("/tokenize", body), "tokens")


def _image_part(data: bytes) -> Json:
    kind = "png" if data.startswith(b"\x89PNG") else "jpeg"
    url = f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def _completion(answer: Json) -> Completion:
    choice, usage = answer["choices"][0], answer.get("usage") or {}
    message, told = choice["message"], (choice.get("logprobs") or {}).get("content")
    text = message.get("content") or ""
    if thought := message.get("reasoning_content") or message.get("reasoning"):
        text = (
            f"<think>{thought}</think>{text}"  # as it was before the server's parser took it apart
        )
    tokens, prompt = choice.get("token_ids"), answer.get("prompt_token_ids")
    if tokens is None and told and all("id" in token for token in told):
        tokens = [token["id"] for token in told]
    logprobs = told and [token["logprob"] for token in told]
    if logprobs and tokens and len(logprobs) != len(tokens):
        logprobs = None
    return Completion(
        text.encode(errors="replace").decode(),  # JSON can hold half a character, and Parquet not
        tokens,
        logprobs,
        prompt and array("i", prompt),
        usage.get("prompt_tokens") or (prompt and len(prompt)),
        usage.get("completion_tokens") or (tokens and len(tokens)),
        choice.get("finish_reason"),
    )
