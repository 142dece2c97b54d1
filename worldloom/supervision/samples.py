"""Samples as rows: from evidence to the stored form, and back for checking."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from worldloom.core.observations import Message
from worldloom.core.seeds import content_hash
from worldloom.graphs.atlas import picture_id
from worldloom.supervision.dataset import Dataset, Evidence, require
from worldloom.supervision.material import Material


class Draft(NamedTuple):
    """A sample's row but for its images, which are named by their frames."""

    row: dict[str, Any]
    frames: list[str]


def draft_sample(dataset: Dataset, evidence: Evidence, material: Material, id: str) -> Draft | None:
    """None if the sample would show a picture that the run does not hold."""
    wording = int(id, 16) % len(dataset.template_choices)
    messages = dataset.write(evidence, material, dataset.template_choices[wording])
    frames = _frames(messages, material)
    if frames is None:
        return None
    row = {
        "id": id,
        "dataset": dataset.name,
        "kind": dataset.kind,
        "scene": material.scene.id,
        "messages": _plain(messages),
        "answer": evidence.answer,
        "labelled_by": "environment",
        "source": evidence.source,
        "target": evidence.target,
        "actions": evidence.actions and list(evidence.actions),
        "options": evidence.options and json.dumps(evidence.options),
        "details": json.dumps({**evidence.details, "wording": wording}),
    }
    return Draft(row, frames)


def image_cell(frame: str, data: bytes) -> dict[str, Any]:
    suffix = "png" if data.startswith(b"\x89PNG") else "jpg"
    return {"bytes": data, "path": f"{frame}.{suffix}"}


def evidence_of(row: Mapping[str, Any]) -> Evidence:
    details, options = json.loads(row["details"]), row["options"] and json.loads(row["options"])
    return Evidence(row["source"], row["target"], row["actions"], row["answer"], options, details)


def check_sample(dataset: Dataset, row: Mapping[str, Any], material: Material) -> None:
    """Raise WrongLabelError unless the evidence replays and the row says just what it implies."""
    evidence = evidence_of(row)
    dataset.check(evidence, material)
    template = dataset.template_choices[evidence.details["wording"]]
    messages = dataset.write(evidence, material, template)
    # The system message holds no label, and its wording may improve between releases.
    require(_plain(messages)[1:] == row["messages"][1:], "its messages do not match its evidence")
    shown = [content_hash(image["bytes"]) for image in row["images"]]
    require(shown == _frames(messages, material), "its images are not those of its nodes")


def _plain(messages: Sequence[Message]) -> list[dict[str, str]]:
    return [{"role": message.role, "content": message.content} for message in messages]


def _frames(messages: Sequence[Message], material: Material) -> list[str] | None:
    names = [picture_id(material.scene, p) for message in messages for p in message.pictures]
    if not all(name in material.sights for name in names):
        return None
    return [material.sights[name].frame for name in names]
