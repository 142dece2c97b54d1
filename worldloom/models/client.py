"""What a model can be asked, whatever runs it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple

from worldloom.core.errors import WorldloomError
from worldloom.core.observations import Message
from worldloom.core.settings import Json
from worldloom.models.chat import Marks, with_tools_as_text
from worldloom.models.reasoning import split_reply
from worldloom.models.sharing import slot_of
from worldloom.models.waiting import waiting

if TYPE_CHECKING:
    from worldloom.models.model import Model

Ability = Literal["token ids", "log-probabilities", "prompt log-probabilities", "images"]

# By `finish_reason`: why a reply is incomplete. Agents are told these words.
INCOMPLETE = {
    "length": "it was cut off at `max_tokens`",
    "content_filter": "the server's content filter withheld it",
    "refusal": "it is a refusal",
}


class OutageError(WorldloomError):
    """A model has stayed out of reach. The run stops, and no episode is the worse for it."""


class RequestError(Exception):
    """One request fails though the model works, so only its episode has a fault."""


class TooLongError(RequestError):
    """A prompt and its longest reply would not fit."""

    @classmethod
    def unless_fits(cls, prompt_length: int, reply_length: int, most: int | None) -> None:
        if most and prompt_length + reply_length > most:
            raise cls(
                f"a prompt of {prompt_length:,} tokens and a reply of up to {reply_length:,} would "
                f"not fit in {most:,}"
            )


class Completion(NamedTuple):
    """A reply, and how it came about. What a server does not tell is None."""

    text: str  # with any reasoning, which `answer` leaves out
    tokens: Sequence[int] | None = None  # as they were sampled, with any end token
    logprobs: Sequence[float] | None = None  # of those, at temperature 1 and with nothing banned
    prompt_tokens: Sequence[int] | None = None  # the model's input, image tokens and all
    prompt_length: int | None = None
    reply_length: int | None = None
    finish_reason: str | None = None  # "stop", "length", "refusal", "content_filter", or another
    version: str | None = None
    messages: Sequence[Message] | None = None  # as the model was shown them
    flaw: str | None = None  # "media_token" for a reply that spells one
    starts_outside_reasoning: bool = False  # if the chat template is known to pre-fill no opening
    has_tool_calls: bool = False  # whether some came in the message's `tool_calls`; `text` has them

    @property
    def incomplete(self) -> str | None:
        """Why the model did not finish the reply, or None if it did."""
        return INCOMPLETE.get(self.finish_reason or "")

    @property
    def is_cut_outside_reasoning(self) -> bool:
        """Whether the reply reached `max_tokens` with its reasoning provably over or absent.

        Only then may an episode play a complete action in a cut-off reply. Unmarked text proves
        nothing: it may be all reasoning, whose opening tag the chat template wrote.
        """
        if self.finish_reason != "length" or split_reply(self.text).unclosed:
            return False
        # The published reply formats put <reasoning> inside the think block, which may go on.
        has_closed_block = bool(split_reply(self.text, keep="reasoning").blocks)
        return has_closed_block or self.starts_outside_reasoning

    @property
    def answer(self) -> str:
        """The text outside the reasoning. An incomplete reply has no answer."""
        return "" if self.incomplete else split_reply(self.text).answer


class Request(NamedTuple):
    """What a `Client` is asked to complete: the messages, sampling settings and token limits."""

    messages: Sequence[Message]
    seed: int
    temperature: float
    top_p: float
    max_tokens: int
    token_budget: int | None
    tools: Sequence[Json] | None = None  # in OpenAI's form; `to_chat` gives the messages to match

    def check_fits(self, prompt_length: int, context_length: int | None) -> None:
        most = min(filter(None, (self.token_budget, context_length)), default=None)
        TooLongError.unless_fits(prompt_length, self.max_tokens, most)


class Client(ABC):
    """Calls block, and may come from many threads, whose work is then batched."""

    # Whether `score` computes in the caller's thread, so that more threads would only queue.
    scores_in_turn: ClassVar[bool] = False

    def __init__(self, model: "Model", marks: Marks | None = None) -> None:
        self.model = model
        self.marks = marks or Marks()

    def complete(
        self,
        messages: Sequence[Message],
        *,
        seed: int,
        max_tokens: int | None = None,
        temperature: float | None = None,
        token_budget: int | None = None,
        tools: Sequence[Json] | None = None,
    ) -> Completion:
        """The next assistant turn. Raises TooLongError, having sampled nothing, unless prompt
        and `max_tokens` together fit in the model's context and in `token_budget`.

        `tools` are offered to the model, and its calls come back as `<tool_call>` blocks of text.
        """
        model, shown = self.model, self.marks.defused(messages)
        temperature = model.temperature if temperature is None else temperature
        limit = max_tokens or model.max_tokens
        request = Request(shown, seed, temperature, model.top_p, limit, token_budget, tools)
        with waiting(), slot_of(model):
            completion = self.sample(request)
        flaw = "media_token" if self.marks.spell_media(completion.text) else None
        return completion._replace(version=model.version, messages=shown, flaw=flaw)

    def score(
        self, messages: Sequence[Message], prefix: str, continuations: Sequence[str]
    ) -> list[list[float]]:
        """The log-probability of each token of each continuation, in an assistant turn that
        starts with `prefix`. A continuation is tokenised by itself, so alike after any prompt."""
        plain, shown = self.marks.plain, self.marks.defused(with_tools_as_text(messages, None))
        distinct = [text for text in dict.fromkeys(continuations) if text]
        if not distinct:
            return [[] for _ in continuations]
        with waiting():
            scores = self.force(shown, plain(prefix), [*map(plain, distinct)])
        by_text = dict(zip(distinct, scores, strict=True))
        return [by_text.get(text, []) for text in continuations]

    @abstractmethod
    def sample(self, request: Request) -> Completion: ...

    @abstractmethod
    def force(
        self, messages: Sequence[Message], prefix: str, continuations: Sequence[str]
    ) -> list[list[float]]:
        """`score`, for continuations that differ and are not empty."""
