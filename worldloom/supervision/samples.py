"""A dataset's rows on their way to a shard, and their images."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from worldloom.core.observations import Message
from worldloom.core.seeds import content_hash


class Draft(NamedTuple):
    """A row that `EpisodeDataset.write` yields: its columns, and the frame ids of its images."""

    row: dict[str, Any]
    frames: list[str]


def image_cell(frame: str, data: bytes) -> dict[str, Any]:
    suffix = "png" if data.startswith(b"\x89PNG") else "jpg"
    return {"bytes": data, "path": f"{frame}.{suffix}"}


def frames_of(row: Mapping[str, Any]) -> list[str]:
    return [content_hash(image["bytes"]) for image in row["images"]]


def message_rows(messages: Iterable[Message]) -> list[dict[str, Any]]:
    """Messages as the `messages` column stores them."""
    return [{"role": message.role, "content": message.content} for message in messages]
