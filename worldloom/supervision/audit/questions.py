"""Finding the questions in a stored sample: its prompt, its options and its answer."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from string import ascii_uppercase
from typing import Any, NamedTuple

from worldloom.core.observations import IMAGE
from worldloom.supervision.audit.images import ImageFeatures

MOST_IMAGES = 8  # of a prompt: the first seven and the last
_MOST_CHOICES = 8  # of one dialogue
_RECENT_MESSAGES = 8
# "A. ", "A) ", "(A) " or "A: ", at the start of a line or else within one.
_MARKERS = (r"(?m)^[ \t]*\(?{}[.):](?:\s|$)", r"(?<!\S)\(?{}[.):]\s")
_CHOSEN = re.compile(r"answer\(([A-Z])\)|<answer>\s*([A-Z])\s*</answer>|(?:^|>)\s*([A-Z])\s*$")

Row = Mapping[str, Any]


class Option(NamedTuple):
    name: str  # what a reply calls it, such as its letter
    text: str
    image: ImageFeatures | None = None  # its first


class Question(NamedTuple):
    """A one-turn sample, or a turn of a dialogue that offers options."""

    row: Row  # the sample's labels, with `details` parsed and without its messages and images
    context: str  # the system message and recent turns
    text: str  # the last prompt, without its options
    images: Sequence[ImageFeatures]  # those shown so far, without the options'
    options: Sequence[Option]
    answer: str  # with options, the right one's name


def replies_of(row: Row) -> list[tuple[int, bool]]:
    """The position of each reply from `loss_from` on, and whether it is a target."""
    positions = [i for i, m in enumerate(row["messages"] or ()) if m["role"] == "assistant"]
    mask = row["loss_mask"] or [True] * len(positions)
    return [
        pair for pair in zip(positions, mask, strict=False) if pair[0] >= (row["loss_from"] or 0)
    ]


def questions_in(row: Row, features: Callable[[bytes], ImageFeatures]) -> Iterator[Question]:
    """An agent's own replies are behaviour to imitate, and answer no question."""
    if row["labelled_by"] == "agent":
        return
    texts = [message["content"] or "" for message in row["messages"] or ()]
    replies, labels = replies_of(row), _labels(row)
    targets = [position for position, is_target in replies if is_target and position]

    def load(numbers: Sequence[int]) -> list[ImageFeatures]:
        return [
            features(image["bytes"]) for n in numbers for image in (row["images"] or ())[n:][:1]
        ]

    for position in targets if len(replies) == 1 else _choices(texts, targets):
        prompt, first = texts[position - 1], sum(t.count(IMAGE) for t in texts[: position - 1])
        stored = row["answer"] if position == replies[-1][0] else None
        answer = _letter(stored, texts[position])
        spans = option_spans(prompt)
        if answer not in [*ascii_uppercase[: len(spans)]]:
            spans, answer = [], stored
        if answer is None or (not spans and len(replies) > 1):
            continue
        shown, options = [*range(first + prompt.count(IMAGE))], []
        for letter, (_, start, stop) in zip(ascii_uppercase, spans, strict=False):
            own = [first + n for n in range(*(prompt[:end].count(IMAGE) for end in (start, stop)))]
            shown = [number for number in shown if number not in own]
            options.append(Option(letter, prompt[start:stop].strip(), *load(own[:1])))
        text = prompt[: spans[0][0]] + prompt[spans[-1][2] :] if spans else prompt
        images = load(shown[:-1][: MOST_IMAGES - 1] + shown[-1:])
        context = _context(texts[: position - 1])
        yield Question(labels, context, text, images, options, answer.strip())


def option_spans(prompt: str) -> list[tuple[int, int, int]]:
    """Where each option of the prompt's last lettered list has its letter, starts and stops."""
    for marker in _MARKERS:
        for first in reversed([*re.finditer(marker.format("A"), prompt)]):
            found = [first]
            for letter in ascii_uppercase[1:]:
                if not (match := re.compile(marker.format(letter)).search(prompt, found[-1].end())):
                    break
                found.append(match)
            if len(found) > 1:
                stops = [match.start() for match in found[1:]]
                stops.append(_end_of_last(prompt, found))
                return [(*match.span(), stop) for match, stop in zip(found, stops, strict=True)]
    return []


def _end_of_last(prompt: str, markers: Sequence[re.Match[str]]) -> int:
    """Text may follow the list. The last option ends at a break that the first has none of."""
    first = prompt[markers[0].end() : markers[1].start()].strip()
    for end in ("\n", "\n\n"):
        if end not in first and (stop := prompt.find(end, markers[-1].end())) >= 0:
            return stop
    return len(prompt)


def _choices(texts: Sequence[str], targets: Sequence[int]) -> list[int]:
    return [position for position in targets if option_spans(texts[position - 1])][:_MOST_CHOICES]


def _letter(stored: str | None, reply: str) -> str | None:
    """The `answer` column holds only the last reply's label. Other replies have to be read."""
    for text in filter(None, [stored, reply]):
        if found := _CHOSEN.findall(text):
            return "".join(found[-1])
    return None


def _context(texts: Sequence[str]) -> str:
    """Earlier lists of options are cut down to the option chosen, which is what was done."""
    kept = []
    for position, text in enumerate(texts):
        if position and position < len(texts) - _RECENT_MESSAGES:
            continue
        letter = _letter(None, texts[position + 1]) if position + 1 < len(texts) else None
        spans = dict(zip(ascii_uppercase, option_spans(text) if letter else (), strict=False))
        if letter and letter in spans:
            text = text[: spans["A"][0]] + text[slice(*spans[letter][1:])]
        kept.append(text)
    return "\n".join(kept)


def _labels(row: Row) -> Row:
    details = json.loads(row["details"] or "{}")
    labels = {name: row[name] for name in ("id", "environment", "scene", "split", "source")}
    return labels | {
        "actions": row["actions"] or [],
        "details": details if isinstance(details, dict) else {},
    }
