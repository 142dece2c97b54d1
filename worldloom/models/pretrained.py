"""Messages as Hugging Face models' inputs, for policies and trainers alike."""

import functools
import io
import json
import os
import threading
from array import array
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from PIL import Image

from worldloom.core.errors import InputError, import_extra
from worldloom.core.observations import IMAGE, Drawing, Message, Picture
from worldloom.core.settings import Json
from worldloom.models.call_syntax import PROBE_TOOLS, CallReader, learn_reader
from worldloom.models.calls import CallingReply, ToolCall, calls_in, write_calls
from worldloom.models.chat import (
    MEDIA_TOKENS,
    Marks,
    chat_of,
    with_tools_as_text,
    without_system_role,
)
from worldloom.models.client import Completion
from worldloom.models.loading import VISION_MODELS, from_pretrained
from worldloom.models.reasoning import (
    END_THINK,
    THINK,
    prefilled_opening,
    split_reply,
    with_opening,
    without_opening,
)
from worldloom.models.templates import decode, hidden_tokens, takes_system_message, takes_tools

torch = import_extra("torch", "train")
transformers = import_extra("transformers", "train")

_MEDIA_SETTINGS = ("image", "video", "audio", "vision_start", "vision_end", "boi", "eoi")
TOKEN_TYPES = ("token_type_ids", "mm_token_type_ids")  # 0 for text
_QUESTION = Message("user", "?")
_REPLY_MARK = "THE-LAST-REPLY"

Tools = Sequence[Json] | None


class Prompt(NamedTuple):
    tokens: list[int]  # with each image's own
    vision: dict[str, Any]  # the further tensors for this prompt alone; none without images

    def followed_by(self, tokens: Sequence[int]) -> "Prompt":
        return Prompt([*self.tokens, *tokens], self.vision)


class Encoder:
    """Turns messages into a model's inputs, and tokens into text. Threads may share it."""

    def __init__(self, name: str, options: Json) -> None:
        self.config = from_pretrained(transformers.AutoConfig, name)
        self.sees_images = type(self.config) in VISION_MODELS
        loader = transformers.AutoProcessor if self.sees_images else transformers.AutoTokenizer
        self.processor = from_pretrained(loader, name, **options)
        self.tokenizer = getattr(self.processor, "tokenizer", self.processor)
        if not self.processor.chat_template:
            raise InputError(f"{name} has no chat template; choose an instruction-tuned model")
        added = self.tokenizer.added_tokens_decoder
        own = {getattr(self.config, f"{kind}_token_id", None) for kind in _MEDIA_SETTINGS}
        media = {i: t.content for i, t in added.items() if i in own or t.content in MEDIA_TOKENS}
        self.media_tokens = sorted(media)
        self.marks = Marks([t.content for t in added.values() if t.special], media.values())
        text_config = self.config.get_text_config()
        self.context_length: int | None = getattr(text_config, "max_position_embeddings", None)
        self._hidden_tokens = hidden_tokens(self.tokenizer)
        self._image_lengths: dict[tuple[int, int], int] = {}
        self._lock = threading.Lock()  # fast tokenizers refuse to be used twice at once

    @functools.cached_property
    def opening(self) -> str:
        """The delimiter with which the chat template opens a reply's reasoning, if it does."""
        return prefilled_opening(self.render([_QUESTION])[0])

    @functools.cached_property
    def _has_system_role(self) -> bool:
        return takes_system_message(self.processor, always_parts=self.sees_images)

    @functools.cached_property
    def has_tools(self) -> bool:
        """Whether the chat template writes tools. If not, the system message describes them."""
        return takes_tools(self.processor, always_parts=self.sees_images)

    def encode(self, messages: Sequence[Message], prefix: str = "", tools: Tools = None) -> Prompt:
        """The prompt for the next assistant turn, which starts with `prefix`."""
        return self.prompt(*self.render(messages, prefix, tools))

    def prompt(self, text: str, images: list[Any]) -> Prompt:
        """The inputs for what `render` gives."""
        if not images:
            return Prompt(self.tokens(text), {})
        with self._lock:
            inputs = self.processor(
                text=[text], images=[images], add_special_tokens=False, return_tensors="pt"
            )
        inputs.pop("attention_mask", None)
        return Prompt(inputs.pop("input_ids")[0].tolist(), dict(inputs))

    def render(
        self, messages: Sequence[Message], prefix: str = "", tools: Tools = None
    ) -> tuple[str, list[Any]]:
        """A prompt as text, with one token for each image, and those images."""
        images = []

        def part(data: bytes) -> Json:
            images.append(Image.open(io.BytesIO(data)).convert("RGB"))
            return {"type": "image"}

        if not self.sees_images and any(message.pictures for message in messages):
            raise InputError(f"{self.config.name_or_path} reads only text, and was shown an image")
        if tools and not self.has_tools:
            messages, tools = with_tools_as_text(messages, tools), None
        messages = messages if self._has_system_role else without_system_role(messages)
        text = self._templated(self.marks.defused(messages), tools, part, is_prompt=True)
        return text + without_opening(prefilled_opening(text), prefix), images

    def after_reply(
        self, messages: Sequence[Message], ends: Iterable[int], tools: Tools = None
    ) -> tuple[str, list[Any]]:
        """As `render`, but only from the token of `ends` that closes the last reply.

        A trainer appends this to the tokens that were sampled, which must not be encoded again.
        """
        last = max(n for n, message in enumerate(messages) if message.role == "assistant")
        calls = calls_in(messages[last].content).calls if messages[-1].role == "tool" else ()
        reply = Message("assistant", write_calls(calls, _REPLY_MARK))
        text, images = self.render([_QUESTION, reply, *messages[last + 1 :]], tools=tools)
        # A template may leave out the text beside tool calls.
        rest = text[
            max(
                text.find(_REPLY_MARK),
                len(self.render([_QUESTION], tools=tools)[0]) - len(self.opening),
            ) :
        ]
        closings = self.tokenizer.convert_ids_to_tokens([*ends])
        if not (places := [rest.index(closing) for closing in closings if closing in rest]):
            raise InputError(
                f"the chat template of {self.config.name_or_path} ends no reply with {closings}"
            )
        return rest[min(places) :], images

    def exchange(self, reply: str, tools: Tools = None) -> tuple[str, str]:
        """A short prompt as the chat template writes it, and the same with this reply after it."""
        tools = tools if tools and self.has_tools else None
        whole = self._templated([_QUESTION, Message("assistant", reply)], tools, is_prompt=False)
        return self._templated([_QUESTION], tools, is_prompt=True), whole

    def spelt_calls(self, calls: Sequence[ToolCall], tools: Tools = PROBE_TOOLS) -> str:
        """Calls in the model's own syntax, up to the end of the turn."""
        prompt, whole = self.exchange(write_calls(calls), tools)
        header = prompt.removesuffix(self.opening)
        text = whole[len(os.path.commonprefix([header, whole])) :]  # noqa: RUF071
        reply = split_reply(text)  # a template may write an empty block of reasoning
        return text if reply.unclosed else reply.answer.lstrip()

    def check_reads_calls(self, tools: Tools) -> None:
        """Raise InputError if the model would call these tools in a syntax that cannot be read."""
        if tools and self.has_tools and self._call_reader is None:
            raise InputError(
                f"the tool calls of {self.config.name_or_path} cannot be read in process: its "
                "tokenizer has no `response_template`; serve the model with its tool parser, and "
                "use the agent `openai`"
            )

    def _templated(
        self,
        messages: Sequence[Message],
        tools: Tools,
        image: Callable[[bytes], Json] = lambda data: {},
        *,
        is_prompt: bool,
    ) -> str:
        arguments = dict if tools else None
        chat = chat_of(messages, image, always_parts=self.sees_images, arguments=arguments)
        return self.processor.apply_chat_template(
            chat, tools=tools or None, add_generation_prompt=is_prompt, tokenize=False
        )

    @functools.cached_property
    def _call_reader(self) -> CallReader | None:
        has_parser = getattr(self.tokenizer, "response_template", None)
        return learn_reader(self.spelt_calls) or (self._parse_response if has_parser else None)

    def _parse_response(self, reply: str, tools: Sequence[Json]) -> CallingReply:
        message = self.tokenizer.parse_response(reply, prefix="", tools=tools)
        calls = [ToolCall.of(call["function"]) for call in message.get("tool_calls") or ()]
        reasoning = message.get("reasoning_content") or message.get("thinking")
        thought = f"{THINK}{reasoning}{END_THINK}" if reasoning else ""
        return CallingReply(thought + (message.get("content") or "").strip(), calls)

    def _with_call_blocks(self, tokens: Sequence[int], tools: Sequence[Json]) -> str | None:
        """A reply with its calls rewritten as blocks, or None if it has none that can be read."""
        assert self._call_reader is not None
        with self._lock:
            written = decode(self.tokenizer, tokens, frozenset())
        with suppress(ValueError, LookupError, TypeError):
            text, calls = self._call_reader(with_opening(self.opening, written), tools)
            if calls:
                return write_calls(calls, text)
        return None

    def image_length(self, size: tuple[int, int]) -> int:
        """How many tokens an image of a size adds to the one that stands for it."""
        if size not in self._image_lengths:
            Image.new("RGB", size).save(file := io.BytesIO(), "png")
            shown = [Message("user", IMAGE, (Picture("", lambda: Drawing(file.getvalue())),))]
            bare = self.tokens(self.render(shown)[0])
            self._image_lengths[size] = len(self.encode(shown).tokens) - len(bare)
        return self._image_lengths[size]

    def tokens(self, text: str) -> list[int]:
        with self._lock:
            return self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]

    def text(self, tokens: Sequence[int]) -> str:
        """The reply that sampled tokens spell, with any opening delimiter of the template's."""
        with self._lock:
            text = decode(self.tokenizer, tokens, self._hidden_tokens)
        return with_opening(self.opening, text)

    def completion(
        self,
        prompt: Sequence[int],
        tokens: list[int],
        logprobs: list[float] | None,
        finish_reason: str,
        tools: Tools = None,
    ) -> Completion:
        """A sampled reply. If `finish_reason` is "stop", its last token is the end token."""
        text = self.text(tokens[:-1] if finish_reason == "stop" else tokens)
        if tools and self.has_tools:
            text = self._with_call_blocks(tokens, tools) or text
        reply = Completion(text, tokens, logprobs, array("i", prompt), len(prompt), len(tokens))
        return reply._replace(
            finish_reason=finish_reason, starts_outside_reasoning=not self.opening
        )

    def batch(self, prompts: Sequence[Prompt], *, left: bool = False) -> dict[str, Any]:
        """The arguments of a model's `forward`, padded on the right or on the left."""
        width = max(len(prompt.tokens) for prompt in prompts)
        filler = self.tokenizer.pad_token_id or self.tokenizer.eos_token_id or 0

        def padded(rows: Sequence[list[int]], value: int) -> Any:
            gaps = ([value] * (width - len(row)) for row in rows)
            pairs = zip(rows, gaps, strict=True)
            return torch.tensor([gap + row if left else row + gap for row, gap in pairs])

        inputs = {
            "input_ids": padded([prompt.tokens for prompt in prompts], filler),
            "attention_mask": padded([[1] * len(prompt.tokens) for prompt in prompts], 0),
        }
        for name in {name: None for prompt in prompts for name in prompt.vision}:
            if name in TOKEN_TYPES:
                inputs[name] = padded([_token_types(prompt, name) for prompt in prompts], 0)
            else:
                inputs[name] = _joined([prompt.vision.get(name) for prompt in prompts])
        return inputs


def load_encoder(name: str, options: Json | None = None) -> Encoder:
    """`options` are the settings' `processor`."""
    return _encoder(name, json.dumps(options or {}, sort_keys=True))


@functools.lru_cache(maxsize=8)
def _encoder(name: str, options: str) -> Encoder:
    return Encoder(name, json.loads(options))


def _token_types(prompt: Prompt, name: str) -> list[int]:
    known = prompt.vision[name][0].tolist() if name in prompt.vision else []
    return known + [0] * (len(prompt.tokens) - len(known))


def _joined(parts: list[Any]) -> Any:
    """Most models take one list of all images or patches. Some take a row for each prompt, of
    images that are filled up with blank ones."""
    present = [part for part in parts if part is not None]
    if all(len(part) == 1 and part.ndim > 3 + part.is_floating_point() for part in present):
        parts = [present[0][:, :0] if part is None else part for part in parts]
    else:
        parts = present
    shape = [max(sizes) for sizes in zip(*(part.shape[1:] for part in parts), strict=True)]
    joined = parts[0].new_zeros([sum(map(len, parts)), *shape])
    for part, rows in zip(parts, joined.split([*map(len, parts)]), strict=True):
        rows[tuple(map(slice, part.shape))] = part
    return joined
