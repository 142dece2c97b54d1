"""VAGEN's logs of view planning: the trainer's `STEP.jsonl` files and the evaluator's folders."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, Field

from worldloom.core.observations import IMAGE
from worldloom.core.seeds import content_hash
from worldloom.pipeline.importing.logged import (
    Entry,
    LoggedEpisode,
    LoggedObservation,
    LoggedTurn,
    Place,
    Skipped,
)
from worldloom.storage.files import Store
from worldloom.storage.lines import json_lines, parse_json, read_lines

MESSAGES, METRICS = "messages.json", "metrics.json"

_OPEN, _CLOSE = "<|im_start|>", "<|im_end|>"
_IDLE_TOKENS = re.compile(r"<\|(?:endoftext|vision_start|vision_end)\|>")
_IMAGE_TOKENS = re.compile(r"<\|image_pad\|>(?:<\|image_pad\|>)*")
_SCENE = re.compile(r"scene\d+_\d+")
_AXES = ("tx", "ty", "tz", "rx", "ry", "rz")
_POSE = re.compile(r"\[" + ",".join(rf"\s*{axis}=(-?\d+(?:\.\d*)?)°?" for axis in _AXES) + r"\s*\]")
_ANSWER = re.compile(r"<action>[^<]*answer\s*\(", re.IGNORECASE)
_GRADED = "[answer]"  # begins the message that quotes the answer and the target
_TARGET, _START, _OVERHEAD = range(3)  # the images of the first message


class _ChatMessage(NamedTuple):
    role: str
    text: str
    images: Sequence[str | None] = ()


class _TrainerRow(BaseModel):
    input: str
    output: str
    score: float | None = None
    traj_success: float | None = None


class _Part(BaseModel):
    type: str
    text: str = ""


class _Message(BaseModel):
    role: str
    content: str | list[_Part] | None = None

    @property
    def text(self) -> str:
        if not isinstance(self.content, list):
            return self.content or ""
        return "".join(IMAGE if "image" in part.type else part.text for part in self.content)


class _Transcript(BaseModel):
    messages: list[_Message]


class _Metrics(BaseModel):
    success: bool | None = None
    cumulative_reward: float | None = None
    rewards: list[float] = []
    finish_reason: str = ""
    max_turns: Annotated[int, Field(ge=0, lt=2**31)] | None = None
    infos: list[dict[str, Any] | None] = []


def read_trainer_log(url: str) -> Iterator[Entry]:
    store, name = Store.around(url)
    first_lines: dict[str, int] = {}
    for number, value in json_lines(url):
        place = Place(url, number)
        row = place.validated(_TrainerRow, value)
        chat = _IDLE_TOKENS.sub("", _IMAGE_TOKENS.sub(IMAGE, row.input + row.output))
        # The trainer pads a batch by repeating rows, which would count their moves twice.
        first = first_lines.setdefault(content_hash(ascii((chat, row.score)).encode()), number)
        if first != number:
            yield Skipped(place, "duplicate", f"it repeats line {first}")
            continue
        saved = _images_in(store, f"image_{PurePosixPath(name).stem}/images_{number - 1}")
        dialogue, marks = [], 0
        for role, text in _closed_messages(chat):
            count = text.count(IMAGE) if role == "user" else 0
            images = [saved.get(str(marks + k)) for k in range(count)]
            dialogue.append(_ChatMessage(role, text, images))
            marks += count
        entry = _episode(place, dialogue, scene=None, rewards=())
        if isinstance(entry, LoggedEpisode):
            success = _finite(row.traj_success)
            entry = entry._replace(
                reward=_finite(row.score),
                success=None if success is None else success > 0.5,
                stop_reason=None if chat.rstrip().endswith(_CLOSE) else "cut_off",
            )
        yield entry


def read_evaluator_log(url: str) -> Iterator[Entry]:
    """One episode, given its `messages.json`."""
    store, place = Store.around(url)[0], Place(url)
    messages = place.validated(_Transcript, {"messages": _document(url)}).messages
    metrics = _Metrics()
    with suppress(FileNotFoundError):  # it is written last
        beside = store.locate(METRICS)
        metrics = Place(beside).validated(_Metrics, _document(beside))
    saved, dialogue, turn = _images_in(store, "images"), [], 0
    for message in messages:
        turn += message.role == "user"
        count = message.text.count(IMAGE) if message.role == "user" else 0
        images = [saved.get(f"turn_{turn:02}_{k:02}") for k in range(1, count + 1)]
        dialogue.append(_ChatMessage(message.role, message.text, images))
    scene = next((info.get("scene_id") for info in metrics.infos if info), None)
    scene = scene if isinstance(scene, str) and scene.isprintable() else None
    entry = _episode(place, dialogue, scene, metrics.rewards)
    if isinstance(entry, LoggedEpisode):
        entry = entry._replace(horizon=metrics.max_turns)
        if metrics.finish_reason.endswith("error"):
            entry = entry._replace(stop_reason="fault")
        else:
            reward = _finite(metrics.cumulative_reward)
            entry = entry._replace(success=metrics.success, reward=reward)
    yield entry


def _episode(
    place: Place, dialogue: Sequence[_ChatMessage], scene: str | None, rewards: Sequence[float]
) -> Entry:
    first = next((m for m in dialogue if m.role == "user"), _ChatMessage("user", ""))
    poses, named = _poses(first.text), _SCENE.search(first.text)
    scene = scene or (named and named[0])
    if not (scene and poses):
        lacking = "start pose" if scene else "scene id"
        return Skipped(place, "not_view_planning", f"its first user message has no {lacking}")
    # The target comes first, so the first image must not be taken for the start's.
    own = _START if len(first.images) in (_START + 1, _OVERHEAD + 1) else None
    overview = first.images[_OVERHEAD] if own and len(first.images) > _OVERHEAD else None
    has_map = overview is not None and len(poses) > 1
    turns: list[LoggedTurn] = []
    for message, following in zip(dialogue, [*dialogue[1:], _ChatMessage("", "")], strict=True):
        if message.role == "assistant":
            reward = _finite(rewards[len(turns)]) if len(turns) < len(rewards) else None
            observation = _observation_after(message, following)
            turns.append(LoggedTurn(message.text, None, observation, reward))
    return LoggedEpisode(
        place,
        scene,
        LoggedObservation({"pose": poses[0]}, first.text, first.images, own),
        turns,
        spec={"overhead": poses[1]} if has_map else None,
        overview=overview if has_map else None,
    )


def _observation_after(reply: _ChatMessage, following: _ChatMessage) -> LoggedObservation:
    if following.role != "user":
        return LoggedObservation()
    # The poses that follow an answer are the answer's and the target's, not the camera's.
    is_verdict = _ANSWER.search(reply.text) or _GRADED in following.text
    poses = [] if is_verdict else _poses(following.text)
    own = 0 if poses and following.images else None
    state = {"pose": poses[0]} if poses else None
    return LoggedObservation(state, following.text, following.images, own)


def _closed_messages(chat: str) -> Iterator[tuple[str, str]]:
    for part in chat.split(_OPEN)[1:]:
        message, closed, _ = part.partition(_CLOSE)
        if closed:
            role, _, text = message.partition("\n")
            yield role.strip(), text


def _poses(text: str) -> list[list[float]]:
    return [[float(part) for part in pose] for pose in _POSE.findall(text)]


def _images_in(store: Store, folder: str) -> dict[str, str]:
    """URLs by their names without suffix."""
    return {PurePosixPath(name).stem: store.locate(name) for name in store.names(folder)}


def _document(url: str) -> Any:
    return parse_json("\n".join(read_lines(url)), url)


def _finite(number: float | None) -> float | None:
    return number if number is not None and math.isfinite(number) else None
