"""Messages as chat templates and servers take them."""

import re
from collections.abc import Callable, Iterable, Sequence

from worldloom.core.observations import IMAGE, Message
from worldloom.core.settings import Json
from worldloom.models.reasoning import END_THINK, THINK, split_reply, with_think_tags

# What the common model families write where an image, a film or a sound goes.
MEDIA_TOKENS = (
    *("<image>", "<video>", "<audio>", "<|image|>", "<|video|>", "<|audio|>", "<|patch|>"),
    *("<|image_pad|>", "<|video_pad|>", "<|vision_start|>", "<|vision_end|>"),
    *("<fake_token_around_image>", "<global-img>", "<IMG_CONTEXT>", "[IMG]"),
    *("<start_of_image>", "<end_of_image>", "<image_soft_token>"),
)
_CONTROL_TOKEN = r"<\|\w{1,40}\|>|<(?:start|end)_of_\w{1,20}>"


class Marks:
    """Keeps text that spells a special token from being read as one.

    A stray media token would leave an image short, and a control token would end a turn.
    """

    def __init__(self, special: Iterable[str] = (), media: Iterable[str] = ()) -> None:
        self._media = _any_of({*MEDIA_TOKENS, *media})
        # Think tags end no turn, and both reply formats and training targets are written in them.
        special = {token for token in special if len(token.strip()) > 2} - {THINK, END_THINK}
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


def chat_of(
    messages: Sequence[Message], image: Callable[[bytes], Json], *, always_parts: bool = False
) -> list[Json]:
    """`image` makes the part that stands for an image."""
    chat = []
    for message in messages:
        first, *others = _texts(message)
        parts: list[Json] = [{"type": "text", "text": first}]
        for picture, text in zip(message.pictures, others, strict=True):
            parts += [image(picture.draw().data), {"type": "text", "text": text}]
        parts = [part for part in parts if part.get("text") != ""] or parts
        content = parts if others or always_parts else first
        chat.append({"role": message.role, "content": content})
    return chat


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
