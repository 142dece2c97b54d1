"""Messages as chat templates and servers take them."""

import base64
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import count, groupby, islice
from operator import attrgetter
from typing import Any, Literal, get_args

from PIL import Image

from worldloom.core.errors import InputError, suggest
from worldloom.core.observations import IMAGE, Drawing, Message, Observation, Picture, joined
from worldloom.core.settings import Json
from worldloom.models.calls import CALL, END_CALL, calls_in
from worldloom.models.reasoning import END_THINK, THINK, split_reply, with_think_tags

ChatForm = Literal["openai", "transformers"]

# What the common model families write where an image, a film or a sound goes.
MEDIA_TOKENS = (
    *("<image>", "<video>", "<audio>", "<|image|>", "<|video|>", "<|audio|>", "<|patch|>"),
    *("<|image_pad|>", "<|video_pad|>", "<|vision_start|>", "<|vision_end|>"),
    *("<fake_token_around_image>", "<global-img>", "<IMG_CONTEXT>", "[IMG]"),
    *("<start_of_image>", "<end_of_image>", "<image_soft_token>"),
)
_CONTROL_TOKEN = r"<\|\w{1,40}\|>|<(?:start|end)_of_\w{1,20}>"
_TOOLS = (
    "These are your tools:\n<tools>\n{}\n</tools>\nWrite each call as\n"
    f'{CALL}\n{{{{"name": "NAME", "arguments": {{{{"KEY": VALUE}}}}}}}}\n{END_CALL}'
)
_RESULT = "<tool_response>\n{}\n</tool_response>"
_IMAGE_BELOW = "(image below)"


class Marks:
    """Keeps text that spells a special token from being read as one.

    A stray media token would leave an image short, and a control token would end a turn.
    """

    def __init__(self, special: Iterable[str] = (), media: Iterable[str] = ()) -> None:
        self._media = _any_of({*MEDIA_TOKENS, *media})
        # These tags end no turn, and both reply formats and training targets are written in them.
        special = {token for token in special if len(token.strip()) > 2}
        special -= {THINK, END_THINK, CALL, END_CALL}
        spelt = _any_of({*MEDIA_TOKENS, *media, *special})
        self._special = re.compile(f"{spelt.pattern}|{_CONTROL_TOKEN}")

    def spell_media(self, text: str) -> bool:
        return self._media.search(text) is not None

    def plain(self, text: str) -> str:
        return self._special.sub(_escaped, text)

    def defused(self, messages: Sequence[Message]) -> list[Message]:
        """The messages with one IMAGE mark for each image, and no other special token."""
        return [
            message._replace(content=IMAGE.join(map(self.plain, _texts(message))))
            for message in map(self._with_plain_delimiters, messages)
        ]

    def _with_plain_delimiters(self, message: Message) -> Message:
        """A reply whose reasoning lies between special tokens would lose them when defused."""
        if message.role != "assistant" or message.pictures:
            return message
        reply = split_reply(message.content)
        if not (reply.has_reasoning and self._special.search(message.content)):
            return message
        return message._replace(content=with_think_tags(reply))


def without_system_role(messages: Sequence[Message]) -> list[Message]:
    """For a model that has no system role: the system text opens the first user message."""
    if not messages or messages[0].role != "system":
        return list(messages)
    system, *others = messages
    if not others or others[0].role != "user":
        return [system._replace(role="user"), *others]
    content = "\n\n".join(filter(None, (system.content, others[0].content)))
    return [Message("user", content, (*system.pictures, *others[0].pictures)), *others[1:]]


def with_tools_as_text(messages: Sequence[Message], tools: Sequence[Json] | None) -> list[Message]:
    """For a model whose chat template has no tools.

    The system message describes them, calls stay in the replies' text, and a turn's results are
    one user message.
    """
    lowered = list[Message]()
    for role, group in groupby(messages, attrgetter("role")):
        if role != "tool":
            lowered += group
            continue
        results = (Observation(_RESULT.format(m.content), m.pictures) for m in group)
        lowered.append(Message("user", *joined(*results, separator="\n")))
    if not tools:
        return lowered
    system = lowered.pop(0) if lowered and lowered[0].role == "system" else Message("system", "")
    schemas = "\n".join(json.dumps(tool, ensure_ascii=False) for tool in tools)
    content = "\n\n".join(filter(None, (system.content, _TOOLS.format(schemas))))
    return [system._replace(content=content), *lowered]


def messages_of(rows: Sequence[Json], images: Iterable[Json]) -> list[Message]:
    """The messages of a stored sample, given its `messages` and its `images`."""
    pictures = (Picture(image["path"], partial(Drawing, image["bytes"])) for image in images)
    return [
        Message(row["role"], row["content"], tuple(islice(pictures, row["content"].count(IMAGE))))
        for row in rows
    ]


def to_chat(
    messages: Sequence[Message], form: ChatForm = "openai", tools: Sequence[Json] | None = None
) -> list[Json]:
    """Messages as the OpenAI client takes them or, for "transformers", `apply_chat_template`.

    The first has images as data URLs and a call's arguments as JSON text. The second has PIL images
    and arguments as objects. Only with `tools` do the calls in replies become `tool_calls`.
    """
    if form not in get_args(ChatForm):
        raise InputError(f"there is no chat form '{form}'; {suggest(form, get_args(ChatForm))}")
    if form == "openai":
        return chat_of(messages, _url_part, arguments=_json_text if tools else None)
    has_images = any(message.pictures for message in messages)
    return chat_of(messages, _pil_part, always_parts=has_images, arguments=dict if tools else None)


def chat_of(
    messages: Sequence[Message],
    image: Callable[[bytes], Json],
    *,
    always_parts: bool = False,
    arguments: Callable[[Json], Any] | None = None,
) -> list[Json]:
    """`image` makes the part that stands for an image. An empty system message is left out.

    With `arguments`, which writes those of a call, replies have `tool_calls` and results their ids.
    """
    chat: list[Json] = []
    ids, unanswered = (f"call{number:05}" for number in count()), list[str]()  # Mistral needs nine
    for message in _with_images_after_results(messages) if arguments else messages:
        fields: Json = {}
        if arguments and message.role == "assistant":
            text, calls = calls_in(message.content)
            message, unanswered = message._replace(content=text), list(islice(ids, len(calls)))
            functions = ({"name": c.name, "arguments": arguments(c.arguments)} for c in calls)
            for id, function in zip(unanswered, functions, strict=True):
                call = {"id": id, "type": "function", "function": function}
                fields.setdefault("tool_calls", []).append(call)
        elif message.role == "tool" and unanswered:
            fields["tool_call_id"] = unanswered.pop(0)
        elif message.role == "system" and not message.content:
            continue
        content = _content(message, image, always_parts)
        if "tool_calls" in fields and not message.content:  # templates test for an empty content
            content = content[:0]
        chat.append({"role": message.role, "content": content, **fields})
    return chat


def _content(
    message: Message, image: Callable[[bytes], Json], always_parts: bool
) -> str | list[Json]:
    first, *others = _texts(message)
    parts: list[Json] = [{"type": "text", "text": first}]
    for picture, text in zip(message.pictures, others, strict=True):
        parts += [image(picture.draw().data), {"type": "text", "text": text}]
    parts = [part for part in parts if part.get("text") != ""] or parts
    return parts if others or always_parts else first


def _with_images_after_results(messages: Sequence[Message]) -> Iterator[Message]:
    """OpenAI's API, TRL and many templates take no image in a result, so a user message has it."""
    for role, group in groupby(messages, attrgetter("role")):
        if role != "tool":
            yield from group
            continue
        pictures: tuple[Picture, ...] = ()
        for result in group:
            pictures += result.pictures
            yield Message(role, _IMAGE_BELOW.join(_texts(result)))
        if pictures:
            yield Message("user", IMAGE * len(pictures), pictures)


def _json_text(arguments: Json) -> str:
    return json.dumps(arguments, ensure_ascii=False)


def _url_part(data: bytes) -> Json:
    kind = "png" if data.startswith(b"\x89PNG") else "jpeg"
    url = f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def _pil_part(data: bytes) -> Json:
    return {"type": "image", "image": Image.open(io.BytesIO(data)).convert("RGB")}


def _texts(message: Message) -> list[str]:
    """What lies around a message's images."""
    texts = message.content.split(IMAGE, len(message.pictures))
    if len(texts) <= len(message.pictures):
        raise ValueError(f"a message has more images than {IMAGE} marks")
    return texts


def _any_of(texts: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(texts, key=lambda t: (-len(t), t)))))


def _escaped(token: re.Match[str]) -> str:
    text = token[0]
    return f"[{text[1:-1]}]" if text[0] + text[-1] == "<>" else f"{text[0]} {text[1:]}"
